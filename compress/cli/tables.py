from typing import Any

import click

import compress
from compress.cli.shared import PATH, device_option, json_option, show, threads_option

_FORMATS = ("text", "markdown", "csv", "latex")


@click.command(
    "tables",
    epilog="\b\nExamples:\n  compress tables rice --device adb\n"
    "  compress tables rice --data data.yaml -o tables --width 0.25 --imgsz 256 --epochs 40",
)
@click.argument("paper", type=click.Choice(["rice", "ensemble"], case_sensitive=False))
@click.option("--data", type=PATH, metavar="D", help="Train on this data set, and fill in the accuracy tables.")
@click.option(
    "-o", "--output", type=PATH, metavar="DIR", help="Keeps the models and the tables. Give it again to resume."
)
@click.option("--width", type=float, default=1.0, show_default=True, help="Multiplies the channels of every model.")
@click.option("--imgsz", metavar="S", help="Input size of every model.  [default: the paper's]")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="For every model.  [default: the paper's recipe]")
@click.option(
    "--recipe", type=PATH, metavar="R", help="A training recipe for every model, in the place of the paper's."
)
@click.option(
    "--backbone", type=PATH, metavar="MODEL", help="Start Cluster-RCNN from an ImageNet ResNet-18: timm:resnet18."
)
@click.option("--rows", metavar="LIST", help="Measure only these, and what they need: yolov5s,compressed.")
@click.option("--budget", default="20m", show_default=True, metavar="T", help="Time for each `compress run` row.")
@click.option("--max-drop", type=float, metavar="P", help="Points that row may lose.  [default: rice 1, ensemble 2]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N")
@click.option("--seconds", type=float, default=2.0, show_default=True, metavar="S", help="Time each model this long.")
@device_option
@threads_option
@click.option("--format", "style", type=click.Choice(_FORMATS, case_sensitive=False), default="text", show_default=True)
@click.option("--html", type=PATH, metavar="FILE", help="Also write the tables as one page.")
@json_option
def command(as_json: bool, style: str, **arguments: Any) -> None:
    """Recreate a paper's tables, with the published figures beside ours."""
    from compress.papers.rendering import render

    show(compress.tables(**arguments), as_json, lambda result: render(result, style))
