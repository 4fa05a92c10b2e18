from typing import Any

import click

import compress
from compress.cli.shared import json_option, model_options, show, threads_option


@click.command("bench", epilog="Example: compress bench stock out --threads 1")
@click.argument("models", nargs=-1, required=True)
@click.option("--seconds", type=click.FloatRange(0, 3600), default=2.0, show_default=True, help="Time for each model.")
@model_options
@threads_option
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Measure size, FLOPs, latency, CPU and RAM."""
    from compress.report.efficiency import efficiency_table

    result = compress.bench(**arguments)
    show(result, as_json, lambda _: efficiency_table(result["rows"], result["environment"]).text())
