import os
import subprocess
import sys
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from compress.cli import main
from tests.manual import commands_in, parse

NAMES = main.list_commands(click.Context(main))


@pytest.mark.parametrize("name", NAMES)
def test_every_command_shows_an_example_that_parses(name):
    examples = commands_in(CliRunner().invoke(main, [name, "--help"]).output.rpartition("Example")[2].lstrip("s:"))
    assert examples and all(parse(words).command.name == name for words in examples)


def test_the_version_is_the_packages(cli):
    assert cli("--version").stdout.split()[-1] == version("compress-kit")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ru", "plain,run"), ("run --max", "plain,--max-drop"), ("run be", "file,be"), ("eval out --data da", "file,da")],
)
def test_the_shell_completes_commands_options_and_files(typed, offered):
    asked = {"_COMPRESS_COMPLETE": "bash_complete", "COMP_WORDS": f"compress {typed}"}
    env = {**os.environ, **asked, "COMP_CWORD": str(len(typed.split()))}
    script = "from compress.cli import main; main(prog_name='compress')"
    assert subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True).stdout.split() == [
        offered
    ]
