"""Where a check may write its reports."""

from collections.abc import Iterable
from pathlib import Path

from compress.errors import InputError


def check_report_paths(reports: Iterable[Path], inputs: Iterable[Path]) -> None:
    """A report replaces only an ordinary file that is no input, lies in no input folder and is no other report."""
    taken = [path.resolve() for path in inputs]
    for report in reports:
        target = report.resolve()
        if report.exists() and not target.is_file():
            raise InputError(f"{report}: is not an ordinary file; give the report a file name")
        if any(target == path or (target.exists() and target.is_relative_to(path)) for path in taken):
            raise InputError(f"{report}: is one of this command's own files; give the report another name")
        taken.append(target)
