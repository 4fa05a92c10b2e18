"""Finished models, each under a key of all that went into it. This is how a run resumes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from shutil import rmtree
from typing import Any

from compress.errors import InputError
from compress.model.file import model_digest, read_model, save_model
from compress.model.model import Model
from compress.passes.base import Pass
from compress.support.files import WORK_FOLDER, atomic_path, read_text


class ModelCache:
    def __init__(self, output: Path, original: Model, pictures: Sequence[Path], settings: object) -> None:
        self._folder = output / WORK_FOLDER / "stages"
        files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in pictures]
        tools = [version(name) for name in ("compress-kit", "torch", "torch-pruning", "ncnn")]
        self._inputs = _digest(files, tools, settings, model_digest(original))
        self._used: set[str] = set()

    def key(self, model: Model, passes: Sequence[Pass], *more: object) -> str:
        steps = [(type(step).__name__, step.model_dump()) for step in passes]
        key = _digest(self._inputs, model_digest(model), steps, more)
        self._used.add(key)
        return key

    def get(self, key: str) -> tuple[Model, dict[str, Any]] | None:
        try:
            facts = json.loads(read_text(self._folder / key / "stage.json"))
            return read_model(self._folder / key / "stage.safetensors"), facts
        except (InputError, OSError, ValueError):
            return None  # absent or damaged: the work is done again

    def put(self, key: str, model: Model, facts: Mapping[str, Any]) -> None:
        rmtree(self._folder / key, ignore_errors=True)
        with atomic_path(self._folder / key) as partial:
            save_model(model, partial / "stage.safetensors")
            (partial / "stage.json").write_text(json.dumps(facts))

    def drop_unused(self) -> None:
        for entry in self._folder.glob("*"):
            if entry.name not in self._used:
                rmtree(entry, ignore_errors=True)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
