from typing import Any

import click

import compress
from compress.cli.shared import json_option, model_options, show


@click.command("export", epilog="Example: compress export best.pt --imgsz 320 -o out")
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="DIR", help="A new folder, or one that compress made.")
@click.option(
    "--layout",
    type=click.Choice(["raw", "ultralytics"]),
    default="raw",
    show_default=True,
    help="ultralytics: boxes decoded in the graph, and metadata.yaml; name the folder NAME_ncnn_model.",
)
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Write ONNX and NCNN FP16 files of the unchanged network."""
    show(compress.export(**arguments), as_json, _text)


def _text(result: dict[str, Any]) -> str:
    return (
        f"Wrote {result['output']}: {', '.join(result['files'])}\n"
        f"The NCNN model is {result['size_mb']:.2f} MB. Relative error against the source: "
        f"ONNX {result['onnx_error']:.1e}, NCNN {result['ncnn_error']:.1e}."
    )
