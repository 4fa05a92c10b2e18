"""Options and printing that several commands have in common."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from compress.pipeline.options import PRECISIONS

Command = TypeVar("Command", bound=Callable[..., Any])

# It checks nothing, as the API does that. Without it a shell would not complete file names.
PATH = click.Path(readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value and nothing else.")
device_option = click.option(
    "--device", default="local", show_default=True, metavar="DEV", help="local, adb or adb:SERIAL."
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Inference threads.  [default: big cores, at most 4]",
)
precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    default="fp16",
    show_default=True,
    help="int8: as many layers as --max-drop allows. auto: only where --device measures INT8 faster.",
)

# One for each field of LoadOptions.
_MODEL_OPTIONS = [
    click.option("--imgsz", metavar="S", help="Input size: 320, or 480x640 (height x width).  [default: the model's]"),
    click.option(
        "--weights", type=PATH, metavar="FILE", help="Your weights for timm:NAME, torchvision:NAME or a factory."
    ),
    click.option(
        "--keep-classes",
        metavar="LIST",
        help="Drop all other classes. Names, indices or WordNet ids with commas between them, or `data`.",
    ),
    click.option(
        "--class-names",
        metavar="LIST",
        help="Name the classes: a list with commas, a file with a name on each line, or `imagenet`.",
    ),
    click.option("--raw-outputs", is_flag=True, help="Do not read the outputs as boxes or classes."),
    click.option("--mean", metavar="M", help="Subtracted from pixels: 123.7,116.3,103.5 or 0.485,0.456,0.406."),
    click.option("--std", metavar="D", help="Then divides them: 255 gives inputs from 0 to 1, 1 leaves 0 to 255."),
    click.option("--color", type=click.Choice(["rgb", "bgr"], case_sensitive=False), help="Channel order."),
    click.option(
        "--resize", type=click.Choice(["letterbox", "center_crop", "stretch"]), help="How pictures are fitted."
    ),
    click.option("--crop-fraction", type=float, metavar="F", help="The share of the picture that center_crop keeps."),
]


def model_options(command: Command) -> Command:
    for option in reversed(_MODEL_OPTIONS):
        command = option(command)
    return command


def show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, indent=2) if as_json else as_text(result))


def show_run(report: dict[str, Any], as_json: bool) -> None:
    from compress.errors import TargetMissed
    from compress.report.stages import report_text
    from compress.report.table import printable

    runs = report.get("members", [report])
    show(report, as_json, lambda _: "\n\n".join(map(report_text, runs)))
    for run in runs:
        if run["accepted"] and not as_json:
            click.echo(f"\n{printable(run['verdict'])}")
    if not report["accepted"]:
        raise TargetMissed(" ".join(run["verdict"] for run in runs if not run["accepted"]))
