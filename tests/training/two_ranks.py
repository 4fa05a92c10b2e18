"""Run by torchrun for test_ranks.py. Each rank writes what it saw into the folder given."""

import json
import math
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

from compress.errors import CompressError, InputError
from compress.training.loop import train
from compress.training.ranks import lead, on_every_rank, rank


def fit(halves, seed=0):
    """Only the second half of the batch reaches `rare`, and nothing reaches `unused`."""
    torch.manual_seed(seed)
    layers = {"body": nn.Conv2d(2, 3, 2), "rare": nn.Conv2d(2, 3, 2), "unused": nn.Linear(2, 2)}
    network = nn.ModuleDict(layers).to(torch.float64, memory_format=torch.channels_last)
    torch.manual_seed(5)
    inputs, targets = torch.randn(2, 8, 2, 4, 4).double(), torch.randn(2, 8, 3, 3, 3).double()

    def half_loss(half):
        outputs = network["body"](inputs[half]) + (network["rare"](inputs[half]) if half else 0)
        return (outputs - targets[half]).square().mean()

    train(network, lambda: sum(map(half_loss, halves)) / len(halves), rate=0.05, steps=12, seconds=math.inf, label="")
    return {name: weight.contiguous() for name, weight in network.state_dict().items()}


def fit_own_half(folder):
    save_file(fit([rank()], seed=rank()), folder / f"weights{rank()}.safetensors")
    return f"from rank {rank()}"


def run_out_of_time(folder):
    """Only rank 1 has a deadline."""
    network = nn.Linear(1, 1)
    seconds = 1e-9 if rank() else math.inf
    steps = train(network, lambda: network.weight.sum(), rate=0.1, steps=50, seconds=seconds, label="")
    (folder / f"steps{rank()}").write_text(str(steps))


def diverge_on(failing):
    network = nn.Linear(1, 1)
    factor = math.nan if rank() == failing else 1.0
    train(network, lambda: network.weight.sum() * factor, rate=0.1, steps=5, seconds=math.inf, label="")


def work(folder):
    seen = {}
    for failing in (0, 1):
        try:
            on_every_rank(diverge_on, failing)
        except CompressError as error:
            seen[f"failure{failing}"] = str(error)
    save_file(fit([0, 1]), folder / "alone.safetensors")
    time.sleep(0.2)
    seen["result"] = on_every_rank(fit_own_half, folder)
    on_every_rank(run_out_of_time, folder)
    (folder / "seen.json").write_text(json.dumps(seen))
    raise InputError("the leader gave up")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    try:
        outcome = lead(lambda: work(folder))
    except InputError as error:
        outcome = error
    (folder / f"outcome{rank()}").write_text(str(outcome))
