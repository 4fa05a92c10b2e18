from dataclasses import replace
from typing import Any

import click

import compress
from compress.cli.devices import phone_options
from compress.cli.reports import csv_option
from compress.cli.shared import PATH, device_option, json_option, model_options, show, threads_option


@click.command("eval", epilog="Example: compress eval out --data data.yaml")
@click.argument("model", type=PATH)
@click.option("--data", required=True, type=PATH, metavar="D", help="Labelled data; its validation split is scored.")
@click.option("--plots", type=PATH, metavar="DIR", help="Draw PR curves and AP by class, or top-1 by class, as PNG.")
@csv_option
@device_option
@phone_options
@model_options
@threads_option
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Measure accuracy, the same way for every format."""
    show(compress.evaluate(**arguments), as_json, _as_text)


def _as_text(result: dict[str, Any]) -> str:
    from compress.report.accuracy import accuracy_table
    from compress.report.efficiency import describe_environment

    table, environment = accuracy_table(result), result["environment"]
    if environment["device"] != "local":
        table = replace(table, notes=[*table.notes, describe_environment(environment)])
    if "plots" in result:
        table = replace(table, notes=[*table.notes, f"Drew {' and '.join(result['plots'])}."])
    return table.text()
