from typing import Any

import click

import compress
from compress.cli.shared import PATH, device_option, json_option, model_options, precision_option, show, threads_option
from compress.errors import TargetMissed


@click.command("export", epilog="Example: compress export best.pt --imgsz 320 -o out")
@click.argument("model", type=PATH)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="DIR", help="A new folder, or one that compress made."
)
@click.option(
    "--layout",
    type=click.Choice(["raw", "ultralytics"]),
    default="raw",
    show_default=True,
    help="ultralytics: boxes decoded in the graph, and metadata.yaml; name the folder NAME_ncnn_model.",
)
@precision_option
@click.option("--data", type=PATH, metavar="D", help="For INT8: a data set, or a folder of pictures without labels.")
@click.option("--max-drop", default=1.0, show_default=True, metavar="P", help="Points of accuracy that INT8 may lose.")
@device_option
@threads_option
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Write ONNX and NCNN files of the unchanged network, in FP16 or INT8."""
    result = compress.export(**arguments)
    show(result, as_json, _text)
    if misses := [_miss(each) for each in result.get("members", [result]) if not each.get("accepted", True)]:
        raise TargetMissed(" ".join(misses))


def _text(result: dict[str, Any]) -> str:
    if "members" in result:
        return "\n".join([*map(_text, result["members"]), f"Wrote {result['ensemble']}"])
    wrote = f"Wrote {result['output']}: {', '.join(result['files'])}\nThe NCNN model is {result['size_mb']:.2f} MB."
    if "candidates" not in result:
        errors = f"ONNX {result['onnx_error']:.1e}, NCNN {result['ncnn_error']:.1e}"
        return f"{wrote} Relative error against the source: {errors}."
    from compress.report.efficiency import METRIC_NAMES

    data = result["data"]
    measure = "Accuracy" if data["measured_against"] == "labels" else "Agreement with the original"
    lines = [wrote, f"{measure} on {data['reported_on']} pictures, and its change in points:"]
    for tried in result["candidates"]:
        scores = ", ".join(
            f"{METRIC_NAMES[key]} {100 * score:.1f} ({0 - tried['points_lost'][key]:+.2f})"
            for key, score in tried["accuracy"].items()
        )
        lines.append(f"  {'kept' if tried is result['candidates'][-1] else 'refused'}: {tried['note']}; {scores}")
    return "\n".join(lines)


def _miss(result: dict[str, Any]) -> str:
    rejected = f", and {result['rejected']} the INT8 model" if result["rejected"] else ""
    agreement = result["data"]["measured_against"] == "original"
    labels = "labelled data (agreement is far stricter than accuracy) or " if agreement else ""
    return (
        f"INT8 loses more than --max-drop {result['max_drop']:g}. {result['output']} holds the lossless export"
        f"{rejected}. Try {labels}a larger --max-drop."
    )
