from typing import Any

import click

import compress
from compress.cli.shared import json_option, model_options, show, threads_option


@click.command("eval", epilog="Example: compress eval out --data data.yaml")
@click.argument("model")
@click.option("--data", required=True, metavar="D", help="Labelled data; its validation split is scored.")
@model_options
@threads_option
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Measure accuracy, the same way for every format."""
    from compress.report.accuracy import accuracy_table

    show(compress.evaluate(**arguments), as_json, lambda result: accuracy_table(result).text())
