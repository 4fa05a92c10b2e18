from typing import Any

import click

import compress
from compress.cli.shared import PATH, json_option, model_options, show


@click.command("train", epilog="Example: compress train yolov5n.pt --data data.yaml --epochs 45 -o trained")
@click.argument("model", type=PATH)
@click.option(
    "--data", required=True, type=PATH, metavar="D", help="Labelled data; its validation split is only scored."
)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="DIR", help="A new folder, or that of a run to resume."
)
@click.option(
    "--recipe", type=PATH, metavar="R", help="The settings: default, short, rice, rice-siou, ensemble, or a YAML file."
)
@click.option("--epochs", type=int, metavar="N", help="Passes over the training split.  [default: the recipe's]")
@click.option("--batch", type=int, metavar="N", help="Pictures in a step.  [default: the recipe's]")
@click.option(
    "--from", "start_from", type=PATH, metavar="MODEL", help="Start from this model's weights, where layers match."
)
@click.option("--restart", is_flag=True, help="Discard the run in the output folder instead of resuming it.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@click.option("--threads", type=click.IntRange(1, 256), metavar="N", help="CPU threads.  [default: all cores]")
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Train or fine-tune a model on labelled data."""
    if result := compress.train(**arguments):  # under torchrun, only rank 0 has one
        show(result, as_json, _as_text)


def _as_text(result: dict[str, Any]) -> str:
    from compress.report.accuracy import accuracy_table
    from compress.report.table import printable

    return f"{accuracy_table(result).text()}\n\nThe model is {printable(result['model'])}"
