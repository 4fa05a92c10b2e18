from typing import Any

import click

import compress
from compress.cli.shared import json_option, model_options, show_run, threads_option


@click.command("run", epilog="Example: compress run best.pt --data data.yaml --imgsz 320 -o out")
@click.argument("model")
@click.option("--data", required=True, metavar="D", help="A data set, or a folder of pictures without labels.")
@click.option("-o", "--output", required=True, metavar="DIR", help="A new folder, or one that compress made.")
@click.option("--images", metavar="DIR", help="More pictures to learn from; they need no labels.")
@click.option("--recipe", metavar="R", help="The steps to run: a recipe's name, or a YAML file.")
@click.option("--max-drop", default=1.0, show_default=True, metavar="P", help="Points of accuracy that may be lost.")
@click.option("--budget", default="14m", show_default=True, metavar="TIME", help="For the whole run: 90s, 20m, 1h30m.")
@click.option("--device", default="local", metavar="DEV", help="adb or adb:SERIAL adds a phone's columns.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, metavar="N")
@model_options
@threads_option
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Compress a model, export it, measure it and report."""
    show_run(compress.run(**arguments), as_json)
