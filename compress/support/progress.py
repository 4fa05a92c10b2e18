"""Progress and remarks. Both go to standard error, which keeps standard output for results."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(items: Iterable[Any] | None, label: str, total: float | None = None) -> tqdm:
    """A bar with the time left. In a log it prints a line now and then instead of redrawing."""
    live = sys.stderr.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        file=sys.stderr,
        leave=False,
        delay=0.5 if live else 10,
        mininterval=0.2 if live else 20,
        maxinterval=60,
        bar_format="{desc}: {percentage:3.0f}% "
        + ("{bar} " if live else "")
        + "{elapsed} spent, {remaining} left{postfix}"
        + ("" if live else "\n"),
    )
