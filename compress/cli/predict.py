from typing import Any

import click

import compress
from compress.cli.shared import json_option, model_options, show, threads_option


@click.command("predict", epilog="Example: compress predict out leaf.jpg --conf 0.4")
@click.argument("model")
@click.argument("images", nargs=-1, required=True)
@click.option("--conf", type=float, default=0.25, show_default=True, metavar="C", help="Least score of a box.")
@click.option("-o", "--output", default="predictions", show_default=True, metavar="DIR", help="Where pictures go.")
@click.option("--no-pictures", is_flag=True, help="Only print the results.")
@model_options
@threads_option
@json_option
def command(as_json: bool, output: str, no_pictures: bool, **arguments: Any) -> None:
    """Find objects or classes in pictures or folders, and draw them."""
    show(compress.predict(output=None if no_pictures else output, **arguments), as_json, _text)


def _text(results: list[dict[str, Any]]) -> str:
    from compress.report.table import printable

    lines = []
    for result in results:
        lines.append(result["image"] + (f" -> {result['picture']}" if "picture" in result else ""))
        found = result["detections" if "detections" in result else "classes"]
        for item in found:
            box = " ".join(f"{value:.0f}" for value in item.get("box", ()))
            lines.append(f"  {item['score']:.2f}  {item['class_name']}" + (f"  [{box}]" if box else ""))
        if not found:
            lines.append("  nothing found")
    return "\n".join(map(printable, lines))
