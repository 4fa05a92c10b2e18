from importlib.resources import files
from typing import Any

import click

import compress
from compress.cli.shared import PATH, Command, json_option, show


def phone_options(command: Command) -> Command:
    precision = click.option(
        "--precision", type=click.Choice(["fp16", "fp32"]), help="A phone's arithmetic.  [default: fp16]"
    )
    runner = click.option("--runner", type=PATH, metavar="PATH", help="Your own build of the phone's runner.")
    return precision(runner(command))


@click.command("devices", epilog="Example: compress devices")
@click.option("--header", is_flag=True, help="Print compress_vision.h, the C++ decoder for your app, instead.")
@json_option
def command(as_json: bool, header: bool) -> None:
    """List the phones that adb sees."""
    if header:
        show((files("compress.devices.runner") / "compress_vision.h").read_text().rstrip(), as_json, str)
    else:
        show(compress.list_devices(), as_json, _as_text)


def _as_text(phones: list[dict[str, Any]]) -> str:
    from compress.report.table import Table

    if not phones:
        return "No phone is attached. Plug one in and turn on USB debugging in its developer options."
    rows = [
        [
            *(phone.get(key, "") for key in ("device", "name", "soc", "android")),
            "".join(phone.get("abis", [])[:1]),
            "not usable" if phone["problem"] else "ready (emulated)" if phone["emulated"] else "ready",
        ]
        for phone in phones
    ]
    notes = [f"{phone['device']} {phone['problem']}." for phone in phones if phone["problem"]]
    return Table(["Device", "Name", "SoC", "Android", "ABI", "State"], rows, notes, text_columns=6).text()
