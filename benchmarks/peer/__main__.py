"""The peer: Torch-Pruning, fine-tuned with labels on one thread, then exported as the stock export is.

\b
    python -m benchmarks.peer rice|resnet18 --flops-ratio 0.5 --cpu-seconds 900 --keep DIR
    python -m benchmarks.peer rice|resnet18 --trials --cpu-seconds 20

DIR gets stock.ncnn.param, stock.ncnn.bin and result.json, whose accuracy is that of the NCNN file on the validation
split. The budget counts pruning and training. Loading, caching the pictures, export and scoring are free.
Settings that are left out are the best of the trials.
"""

import json
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import click
import torch

from benchmarks.peer.cases import CASES
from benchmarks.peer.pruning import IMPORTANCES
from benchmarks.peer.trials import run_trials
from benchmarks.peer.tuning import prune_and_tune, score
from compress.runtimes import start_runtime
from compress.runtimes.counting import count
from compress.support.files import write_text

POSITIVE = click.FloatRange(0, min_open=True)


def run_peer(case, settings, keep):
    tuned = prune_and_tune(case, case.loader(case.dataset.train), settings)
    with tempfile.TemporaryDirectory() as scratch:
        exported = case.export(tuned.module, Path(scratch) / "peer")
        for file in exported.files:
            shutil.copy(file, keep)
        counts = count(exported)
        return {
            "settings": asdict(settings),
            "steps": tuned.steps,
            "params": counts.params,
            "gflops": counts.gflops,
            "input_size": list(case.spec.input_size),
            "accuracy": score(case, start_runtime(exported, 1), case.dataset.val),
        }


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(CASES)))
@click.option("--flops-ratio", type=click.FloatRange(0, 1, min_open=True), help="The share to keep.  [default: 0.5]")
@click.option("--cpu-seconds", type=POSITIVE, required=True, help="For the run, or for each trial.")
@click.option("--importance", type=click.Choice(list(IMPORTANCES)))
@click.option("--normalizer", type=click.Choice(["none", "mean", "lamp"]))
@click.option("--optimiser", type=click.Choice(["adamw", "sgd"]))
@click.option("--rate", type=POSITIVE)
@click.option("--rounds", type=click.IntRange(1))
@click.option("--seed", type=click.IntRange(0))
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="The folder for the result.")
@click.option("--trials", is_flag=True, help="Compare settings on pictures held out of the training split instead.")
def main(name, keep, trials, **chosen):
    if trials == bool(keep):
        raise click.UsageError("give either --keep DIR or --trials")
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    case = CASES[name]()
    settings = replace(case.defaults, **{key: value for key, value in chosen.items() if value is not None})
    if trials:
        run_trials(name, case, settings)
    else:
        result = json.dumps(run_peer(case, settings, keep), indent=2)
        write_text(keep / "result.json", f"{result}\n")
        click.echo(result)


if __name__ == "__main__":
    main()
