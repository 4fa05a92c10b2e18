"""Finished steps, each under a digest of all that went into it. This is how the tables resume."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from compress.data.dataset import Boxes, Dataset
from compress.errors import InputError
from compress.support.documents import check_version, parse_json
from compress.support.files import WORK_FOLDER, file_digest, read_text, write_text

_FORMAT = "compress-tables-step"


def data_digest(dataset: Dataset) -> str:
    """Of the pictures' names, sizes and labels, so that a data set can move."""
    digest = hashlib.sha256(json.dumps([dataset.classes, len(dataset.train)]).encode())
    for sample in (*dataset.train, *dataset.val):
        with suppress(OSError):  # whoever opens the picture reports that
            digest.update(json.dumps([sample.path.name, sample.path.stat().st_size]).encode())
        if isinstance(sample.truth, Boxes):
            digest.update(sample.truth.corners.tobytes() + sample.truth.class_ids.tobytes())
    return digest.hexdigest()


def files_digest(folders: Iterable[Path]) -> str:
    """Of the NCNN files and manifests in these output folders, and in those of an ensemble's members."""
    patterns = [f"{below}{name}" for below in ("", "member*/") for name in ("*.ncnn.*", "model.json", "ensemble.yaml")]
    files = [path for folder in folders for pattern in patterns for path in sorted(folder.glob(pattern))]
    return hashlib.sha256("".join(map(file_digest, files)).encode()).hexdigest()


class Ledger:
    def __init__(self, output: Path) -> None:
        self._output, self._folder = output, output / WORK_FOLDER / "steps"

    def hold_to(self, settings: Mapping[str, Any]) -> None:
        """Refuse a folder whose models were trained otherwise: they would not compare, and took long to make."""
        before = self._read("settings")
        if before and (changed := [key for key, value in settings.items() if before["inputs"].get(key) != value]):
            raise InputError(
                f"{self._output}: holds models that were trained with another {', '.join(changed)}; "
                "give the same options to resume, or choose another folder with -o"
            )
        self._write("settings", settings, {})

    def once(self, step: str, inputs: Any, work: Callable[[], dict[str, Any]], made: Path | None = None) -> Any:
        """The result of `work`, which runs again if its inputs or the files in the folder that it `made` changed."""
        folders = [made] if made else []
        before = self._read(step)
        if before and before["inputs"] == [inputs, files_digest(folders)]:
            return before["result"]
        result = work()
        self._write(step, [inputs, files_digest(folders)], result)
        return result

    def _read(self, step: str) -> dict[str, Any] | None:
        path = self._folder / f"{step}.json"
        try:
            record = parse_json(read_text(path), path)
        except InputError:
            return None  # absent or damaged: the step runs again
        check_version(record, _FORMAT, 1, path)
        return record

    def _write(self, step: str, inputs: Any, result: Any) -> None:
        record = {"format": _FORMAT, "version": 1, "inputs": inputs, "result": result}
        write_text(self._folder / f"{step}.json", json.dumps(record))
