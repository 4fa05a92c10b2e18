"""`python -m compress.devices.runner [ABI...]` builds runners ahead of their first use, and prints their paths."""

import click

from compress.devices.runner.executable import build_runner
from compress.devices.runner.targets import TARGETS
from compress.errors import CompressError


@click.command()
@click.argument("abis", nargs=-1, type=click.Choice(list(TARGETS)))
def main(abis: tuple[str, ...]) -> None:
    try:
        for abi in abis or TARGETS:
            click.echo(build_runner(TARGETS[abi]))
    except CompressError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(error.exit_status) from error


if __name__ == "__main__":
    main()
