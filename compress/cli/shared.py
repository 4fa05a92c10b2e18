"""Options and printing that several commands have in common."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Inference threads.  [default: big cores, at most 4]",
)

# One for each field of LoadOptions.
_MODEL_OPTIONS = [
    click.option("--imgsz", metavar="S", help="Input size: 320, or 480x640 (height x width).  [default: the model's]"),
]


def model_options(command: Command) -> Command:
    for option in reversed(_MODEL_OPTIONS):
        command = option(command)
    return command


def show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, indent=2) if as_json else as_text(result))


def show_run(report: dict[str, Any], as_json: bool) -> None:
    from compress.errors import TargetMissed
    from compress.report.stages import stage_table

    show(report, as_json, lambda _: stage_table(report).text())
    if not report["accepted"]:
        raise TargetMissed(report["verdict"])
