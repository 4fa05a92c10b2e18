"""The GitHub Actions workflow that docs/ci.md shows."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from compress.cli.check import command

PAGE = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()
[WORKFLOW] = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_the_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint on the PATH")

    def lint(text):
        return subprocess.run(["actionlint", "-"], input=text, capture_output=True, text=True)

    result = lint(WORKFLOW)
    assert result.returncode == 0, result.stdout
    assert lint(WORKFLOW.replace("runs-on", "run-on")).returncode == 1


def test_every_command_on_the_page_parses():
    lines = re.findall(r"^ *compress check ([^#\n]*)", PAGE.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) >= 4
    for line in lines:
        assert command.make_context("check", shlex.split(line)).params["model"]
