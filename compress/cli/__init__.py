"""The command line. A command parses, calls the API and prints; heavy imports wait until it runs."""

import atexit
import gc
import io
import sys
from importlib import import_module

import click

from compress.errors import CompressError, ToolError

_COMMANDS = (
    "demo",
    "run",
    "export",
    "info",
    "eval",
    "predict",
    "bench",
    "check",
    "app",
    "train",
    "tables",
    "devices",
    "data",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"compress.cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe cannot encode every class name
        atexit.register(gc.freeze)  # else Python goes through all of torch's objects before it exits
        try:
            super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except (CompressError, OSError) as error:
            click.echo(f"Error: {' '.join(str(error).split())}", err=True)
            sys.exit(getattr(error, "exit_status", ToolError.exit_status))
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="compress-kit")
def main() -> None:
    """Make vision models smaller and faster for phones, and measure what that did.

    \b
    Start with:  compress demo
    Then:        compress run best.pt --data data.yaml -o out

    Exit status: 0 done, 1 a target or gate was missed, 2 bad input, 3 a device or tool failed.
    """
