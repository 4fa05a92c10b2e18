"""Applying a command to each member of an ensemble, into a folder that is an ensemble again."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compress.exporting.folder import withdraw
from compress.formats.ensemble import ENSEMBLE_FILE, MEMBER_FOLDERS, read_ensemble, write_ensemble
from compress.loaders.ensembles import member_sources
from compress.pipeline.outputs import clear_run_results
from compress.support.files import output_folder
from compress.support.progress import say


def run_members(ensemble_path: Path, output: Path, run_one: Callable[[str, Path], dict[str, Any]]) -> dict[str, Any]:
    """`run_one` takes a member as a MODEL and the output folder for it, and returns its report.

    The new YAML is written last, so a folder that has one holds every member.
    """
    listed = read_ensemble(ensemble_path)
    sources = member_sources(ensemble_path, listed)
    folders = [output / name for name in MEMBER_FOLDERS]
    reports, entries = [], []
    with output_folder(output, [ensemble_path, *map(Path, sources)]):
        for entry, source, folder in zip(listed.members, sources, folders, strict=False):
            say(f"Member {len(reports) + 1} of {len(sources)}: {entry.model}")
            reports.append({**run_one(source, folder), "member": entry.model})
            entries.append(entry.model_copy(update={"model": folder.name}))
            if len(reports) == 1:  # not before: a mistake in the options must leave the old results whole
                withdraw(output)
                clear_run_results(output)
        for folder in folders[len(sources) :]:
            shutil.rmtree(folder, ignore_errors=True)
        write_ensemble(output / ENSEMBLE_FILE, listed.model_copy(update={"members": entries}))
    return {
        "output": str(output),
        "ensemble": str(output / ENSEMBLE_FILE),
        "members": reports,
        "accepted": all(report.get("accepted", True) for report in reports),
    }
