"""Choosing the peer's settings one at a time, on pictures held out of the training split."""

from dataclasses import replace
from functools import cache

import click
import torch

from benchmarks.commands import ROOT
from benchmarks.peer.tuning import prune_and_tune, score
from compress.devices.local import LocalDevice
from compress.report.efficiency import METRIC_NAMES
from compress.report.table import Table
from compress.support.files import write_text
from compress.support.progress import say

IMPORTANCES = [("taylor", "none"), ("taylor", "mean"), ("magnitude", "mean"), ("magnitude", "lamp")]
OPTIMISERS = {
    "rice": [("adamw", 1e-3), ("adamw", 3e-3), ("adamw", 3e-4), ("sgd", 1e-2)],
    "resnet18": [("adamw", 1e-4), ("adamw", 3e-4), ("sgd", 3e-3)],
}
ROUNDS = [6, 1]


def run_trials(name, case, settings):
    """Each stage starts from the best settings so far."""
    stages = [
        [{"importance": kind, "normalizer": normalizer} for kind, normalizer in IMPORTANCES],
        [{"optimiser": kind, "rate": rate} for kind, rate in OPTIMISERS[name]],
        [{"rounds": rounds} for rounds in ROUNDS],
    ]
    # In runs, as neighbours look alike.
    held = [sample for index, sample in enumerate(case.dataset.train) if index // 5 % 5 == 0]
    loader = case.loader([sample for sample in case.dataset.train if sample not in held])
    rows = []

    def record(labels, module):
        accuracy = score(case, torch_runtime(case, module), held)
        params = sum(parameter.numel() for parameter in module.parameters())
        rows.append([*labels, f"{params:,}", *(f"{100 * value:.1f}" for value in accuracy.values())])
        say("  ".join(rows[-1]))
        return sum(accuracy.values())

    @cache
    def trial(tried):
        tuned = prune_and_tune(case, loader, tried)
        return record([*describe(tried), f"{tuned.steps}", f"{tuned.flops_ratio:.2f}"], tuned.module)

    record(["the original", "", "", "", "1.00"], case.original)
    best = replace(settings, **{key: value for stage in stages for key, value in stage[0].items()})
    for stage in stages:
        best = max((replace(best, **change) for change in stage), key=trial)
    headers = ["Importance, normalizer", "Optimiser, rate", "Rounds", "Steps", "FLOPs ratio", "Params"]
    notes = [
        f"The best: {'; '.join(describe(best))} rounds.",
        f"{settings.cpu_seconds:g} CPU seconds a trial on {LocalDevice().environment()['cpu']}, one seed. Scored on "
        f"{len(held)} pictures held out of the training split. The original was trained on such pictures.",
    ]
    table = Table([*headers, *(METRIC_NAMES[key] for key in case.metrics)], rows, notes, text_columns=2)
    options = f"--trials --flops-ratio {settings.flops_ratio:g} --cpu-seconds {settings.cpu_seconds:g}"
    page = f"# The peer's settings for {case.__doc__}\n\nWritten by `python -m benchmarks.peer {name} {options}`.\n\n"
    write_text(ROOT / "benchmarks" / "results" / f"peer_trials_{name}.md", page + table.markdown())
    click.echo(table.text())


def describe(settings):
    return [
        f"{settings.importance}, {settings.normalizer}",
        f"{settings.optimiser}, {settings.rate:g}",
        f"{settings.rounds}",
    ]


def torch_runtime(case, module):
    @torch.no_grad()
    def run(pixels):
        outputs = module(torch.from_numpy(pixels)[None].contiguous(memory_format=torch.channels_last))
        return [output.contiguous().numpy() for output in case.raw_outputs(outputs)]

    return run
