from typing import Any

import click

import compress
from compress.cli.shared import PATH, json_option, model_options, show, threads_option


@click.command("predict", epilog="Example: compress predict out leaf.jpg --conf 0.4")
@click.argument("model", type=PATH)
@click.argument("images", type=PATH, nargs=-1, required=True)
@click.option("--conf", type=float, default=0.25, show_default=True, metavar="C", help="Least score of a box.")
@click.option(
    "-o", "--output", default="predictions", show_default=True, type=PATH, metavar="DIR", help="Where pictures go."
)
@click.option("--heatmap", is_flag=True, help="Also draw which regions make the prediction, as NAME-heatmap.jpg.")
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
        drawn = ", ".join(result[key] for key in ("picture", "heatmap") if key in result)
        lines.append(result["image"] + (f" -> {drawn}" if drawn else ""))
        if "outputs" in result:
            lines += [f"  output {index}: {_output_text(output)}" for index, output in enumerate(result["outputs"])]
            continue
        found = result["detections" if "detections" in result else "classes"]
        for item in found:
            box = " ".join(f"{value:.0f}" for value in item.get("box", ()))
            lines.append(f"  {item['score']:.2f}  {item['class_name']}" + (f"  [{box}]" if box else ""))
        if not found:
            lines.append("  nothing found")
    return "\n".join(map(printable, lines))


def _output_text(output: dict[str, Any]) -> str:
    parts = ["x".join(map(str, output["shape"])) or "one number"]
    if "max" in output:
        parts.append("from {min:.4g} to {max:.4g}, mean {mean:.4g}, largest at {max_at}".format(**output))
    if output["not_finite"]:
        parts.append(f"{output['not_finite']} values are NaN or infinite")
    return ", ".join(parts)
