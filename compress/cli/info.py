from typing import Any

import click

import compress
from compress.cli.shared import PATH, json_option, model_options, show


@click.command("info", epilog="Example: compress info best.pt --imgsz 320")
@click.argument("model", type=PATH)
@click.option("--classes", type=click.IntRange(1), metavar="N", help="How many a zoo:NAME model gets.  [default: 80]")
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Show parameters, FLOPs, size, input and classes."""
    show(compress.info(**arguments), as_json, _text)


def _text(info: dict[str, Any]) -> str:
    from compress.model.spec import Preprocessing
    from compress.report.table import printable

    classes = info["classes"]
    names = printable(", ".join(classes[:12])) + (", ..." if len(classes) > 12 else "")
    return (
        f"Task        {info['task']}\n"
        f"Input       {info['input'][0]}x{info['input'][1]}\n"
        f"Pictures    {Preprocessing(**info['preprocessing']).summary()}\n"
        f"Parameters  {info['params']:,}\n"
        f"GFLOPs      {info['gflops']:.3f}\n"
        f"Size        {info['size_mb']:.2f} MB\n"
        f"Classes     {f'{len(classes)}: {names}' if classes else 'unknown'}"
    )
