"""Running `compress` as a user does, and writing a benchmark's page."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from compress.report.table import Table
from compress.support.files import write_text

ROOT = Path(__file__).parents[1]
ASSETS = Path(os.environ.get("COMPRESS_TEST_ASSETS", ROOT.parent / "shared"))
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mb: float  # resident, together with its child processes


def compress_command(*arguments: object, allowed: Sequence[int] = (0,)) -> Finished:
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, "-m", "compress", *map(str, arguments)], stdout=output, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(max(POLL_SECONDS, (time.perf_counter() - start) / 500))  # polling costs the command CPU
        output.seek(0)
        log.seek(0)
        if process.returncode not in allowed:
            raise click.ClickException(f"compress {arguments[0]} failed:\n{log.read()}")
        return Finished(output.read(), time.perf_counter() - start, peak / 1e6)


def write_page(name: str, title: str, sections: dict[str, Table], case: str = "", machine: str = "") -> Path:
    command = " ".join(filter(None, [name, case, machine and f"--machine {machine}"]))
    page = f"# {title}\n\nWritten by `python -m benchmarks.{command}`.\n"
    for heading, table in sections.items():
        page += (f"\n## {heading}\n" if heading else "") + f"\n{table.markdown()}"
    path = ROOT / "benchmarks" / "results" / f"{'_'.join(filter(None, [name, case, machine]))}.md"
    write_text(path, page)
    click.echo(page)
    return path
