from typing import Any

import click

import compress
from compress.cli.shared import PATH, json_option, model_options, show
from compress.webapp import DEFAULT_PORT


@click.command("app", epilog="Example: compress app stock out -o app --device adb")
@click.argument("models", type=PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", required=True, type=PATH, metavar="DIR", help="A new folder, or an app that compress made."
)
@click.option("--name", metavar="TEXT", help="The name on the home screen.  [default: the folder's]")
@click.option("--serve", is_flag=True, help="Then serve it to this machine alone, until Ctrl+C.")
@click.option("--device", metavar="DEV", help="Then open it on a phone, until Ctrl+C: adb or adb:SERIAL.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="The port in the app's address. 0 takes a free one.",
)
@model_options
@json_option
def command(as_json: bool, **arguments: Any) -> None:
    """Write an offline web app for Android and iOS."""
    compress.app(ready=lambda result: show(result, as_json, _text), **arguments)


def _text(result: dict[str, Any]) -> str:
    from compress.report.table import printable

    lines = [f"Wrote {result['output']}: {result['size_mb']:.1f} MB with the runtime."]
    for model in result["models"]:
        height, width = model["input"]
        lines.append(f"  {model['name']}: {model['task']}, {height}x{width}, {model['size_mb']:.2f} MB")
    if result["url"]:
        lines.append(f"Serving {result['url']} until Ctrl+C.")
    if result["phone_url"]:
        lines.append(f'Opened {result["phone_url"]} on the phone. Once it says "Works offline", press Ctrl+C.')
    if not (result["url"] or result["phone_url"]):
        lines.append("To try it, add --serve or --device adb. For an iPhone, put the folder on an HTTPS host.")
    return "\n".join(map(printable, lines))
