from typing import Any

import click

import compress
from compress.cli.devices import phone_options
from compress.cli.reports import csv_option, html_option
from compress.cli.shared import PATH, json_option, model_options, show, threads_option


@click.command("bench", epilog="Example: compress bench stock out --device adb")
@click.argument("models", type=PATH, nargs=-1, required=True)
@click.option("--seconds", type=click.FloatRange(0, 3600), default=2.0, show_default=True, help="Time for each model.")
@click.option(
    "--device",
    multiple=True,
    default=["local"],
    show_default=True,
    metavar="DEV",
    help="local, adb or adb:SERIAL. Repeat it to measure several side by side.",
)
@click.option("--cores", type=click.Choice(["big", "little", "all"]), help="A phone's cores to use.  [default: big]")
@phone_options
@click.option("--profile", is_flag=True, help="Also time each layer of an NCNN model.")
@html_option
@csv_option
@model_options
@threads_option
@json_option
def command(as_json: bool, html: str | None, csv: str | None, **arguments: Any) -> None:
    """Measure size, FLOPs, latency, CPU and RAM."""
    from compress.api.reports import check_destinations, write_bench_reports
    from compress.loaders.options import LoadOptions, source_paths

    options = LoadOptions(weights=arguments["weights"], class_names=arguments["class_names"])
    check_destinations(
        [path for model in arguments["models"] for path in source_paths(model, options)], html=html, csv=csv
    )
    result = compress.bench(**arguments)
    show(result, as_json, _as_text)
    write_bench_reports(result, html=html, csv=csv)


def _as_text(result: dict[str, Any]) -> str:
    from compress.report.efficiency import efficiency_table, layer_table

    profiles = [layer_table(row) for row in result["rows"] if "layers" in row]
    return "\n\n".join(table.text() for table in [efficiency_table(result["rows"], *result["environments"]), *profiles])
