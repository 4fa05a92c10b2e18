from typing import Any

import click

import compress
from compress.cli.shared import (
    PATH,
    device_option,
    json_option,
    model_options,
    precision_option,
    show_run,
    threads_option,
)
from compress.pipeline.options import DEFAULT_BUDGET


@click.command("run", epilog="Example: compress run best.pt --data data.yaml --imgsz 320 -o out")
@click.argument("model", type=PATH)
@click.option(
    "--data", required=True, type=PATH, metavar="D", help="A data set, or a folder of pictures without labels."
)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="DIR", help="A new folder, or one that compress made."
)
@click.option("--images", type=PATH, metavar="DIR", help="More pictures to learn from; they need no labels.")
@click.option("--max-drop", type=float, metavar="P", help="Points that may be lost.  [default: 1; with --speedup, any]")
@click.option("--speedup", type=float, metavar="X", help="Find the most accurate model at this speed-up instead.")
@click.option("--budget", default=DEFAULT_BUDGET, show_default=True, metavar="TIME", help="For the whole run: 90s, 1h.")
@click.option("--allow-resize", is_flag=True, help="Let the search make the input smaller, or rectangular.")
@precision_option
@click.option(
    "--recipe", type=PATH, metavar="R", help="Run these steps and no search: a recipe's name, or a YAML file."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@device_option
@threads_option
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Find the fastest model within an accuracy bound, export it and report."""
    if report := compress.run(**arguments):  # under torchrun, only rank 0 has one
        show_run(report, as_json)
