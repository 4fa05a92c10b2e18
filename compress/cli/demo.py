import click

import compress
from compress.cli.shared import PATH, json_option, show_run


@click.command("demo", epilog="Example: compress demo -o demo-out")
@click.option("-o", "--output", default="demo-out", show_default=True, type=PATH, metavar="DIR")
@json_option
def command(output: str, as_json: bool) -> None:
    """Run the whole pipeline on a small synthetic example."""
    show_run(compress.demo(output), as_json)
