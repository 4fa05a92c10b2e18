"""The commands that the README, the docs and the help show."""

import re
import shlex
from pathlib import Path

import click

from compress.cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(text):
    """The words after `compress`, of each line that begins with it."""
    lines = re.findall(r"^ *compress ([^>\n]*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def commands_on(page):
    return commands_in("\n".join(re.findall(r"(?s:```.*?```)|^    .*", page.read_text(), re.MULTILINE)))


def parse(words):
    """Raises on an unknown command or option, a bad value or a missing argument."""
    _, command, rest = main.resolve_command(click.Context(main), list(words))
    return command.make_context(command.name, rest)
