from typing import Any

import click

import compress
from compress.cli.devices import phone_options
from compress.cli.reports import csv_option, html_option
from compress.cli.shared import PATH, device_option, json_option, model_options, show, threads_option
from compress.errors import TargetMissed


@click.command("check", epilog="Example: compress check out --baseline baseline.json --against old-out --threads 1")
@click.argument("model", type=PATH)
@click.option("--baseline", type=PATH, metavar="FILE", help="The recorded figures to compare with.")
@click.option("--update", is_flag=True, help="Record the baseline instead of comparing with it.")
@click.option(
    "--against", type=PATH, metavar="OLD_MODEL", help="Time this model in turns with MODEL; use it on shared machines."
)
@click.option("--data", type=PATH, metavar="D", help="Labelled data, to check accuracy too.")
@click.option(
    "--tolerance",
    multiple=True,
    metavar="NAME=X",
    help="How much worse a figure may get. In percent: params=1, size_mb=1, gflops=1, latency_ms=5, ram_mb=10. "
    "In points: map50=1, map50_95=1, top1=1.",
)
@click.option("--max", "maximum", multiple=True, metavar="NAME=X", help="A budget, such as latency_ms=30.")
@click.option("--min", "minimum", multiple=True, metavar="NAME=X", help="Least accuracy in points, such as map50=45.")
@click.option("--strict", is_flag=True, help="Fail also when a timing is inconclusive.")
@click.option("--markdown", type=PATH, metavar="FILE", help="Write the table for a pull request.")
@click.option("--junit", type=PATH, metavar="FILE", help="Write JUnit XML.")
@html_option
@csv_option
@device_option
@phone_options
@model_options
@threads_option
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Fail when a model has got bigger, slower or less accurate."""
    from compress.report.gate import gate_table
    from compress.report.table import printable

    result = compress.check(**arguments)
    verdict = printable(result["verdict"])
    show(result, as_json, lambda _: gate_table(result).text() + (f"\n{verdict}" if result["passed"] else ""))
    if not result["passed"]:
        raise TargetMissed(verdict)
