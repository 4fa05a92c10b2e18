"""Finished stages, each under a key of all that went into it. This is how a run resumes."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from shutil import rmtree

from compress.errors import InputError
from compress.model.file import model_digest, read_model, save_model
from compress.model.model import Model
from compress.pipeline.recipe import Step
from compress.support.files import WORK_FOLDER, atomic_path, read_text


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model
    note: str
    seconds: float


def stage_keys(original: Model, pictures: Sequence[Path], steps: Sequence[Step], settings: object) -> list[str]:
    """Each key covers the one before it, so a changed step also changes all later ones."""
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in pictures]
    tools = [version(name) for name in ("compress-kit", "torch", "torch-pruning", "ncnn")]
    keys = [_digest(model_digest(original), files, tools, settings)]
    for step in steps:
        keys.append(_digest(keys[-1], step.name, step.action.model_dump()))
    return keys[1:]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


class StageCache:
    def __init__(self, output: Path) -> None:
        self._folder = output / WORK_FOLDER / "stages"

    def get(self, key: str) -> Stage | None:
        try:
            facts = json.loads(read_text(self._folder / key / "stage.json"))
            return Stage(model=read_model(self._folder / key / "stage.safetensors"), **facts)
        except (InputError, OSError, ValueError):
            return None  # absent or damaged: the stage runs again

    def put(self, key: str, stage: Stage) -> None:
        rmtree(self._folder / key, ignore_errors=True)
        with atomic_path(self._folder / key) as partial:
            save_model(stage.model, partial / "stage.safetensors")
            facts = {"name": stage.name, "note": stage.note, "seconds": stage.seconds}
            (partial / "stage.json").write_text(json.dumps(facts))

    def keep_only(self, keys: Collection[str]) -> None:
        for entry in self._folder.glob("*"):
            if entry.name not in keys:
                rmtree(entry, ignore_errors=True)
