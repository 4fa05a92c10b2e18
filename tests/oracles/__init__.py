"""Checkpoints and reference outputs from the upstream YOLO packages, which `.ci/oracles` installs."""

import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.oracles.families import FAMILIES, REFUSED
from tests.oracles.releases import all_installed

__all__ = ["FAMILIES", "REFUSED", "Reference", "all_installed", "run_checkpoints", "save_families"]


@dataclass(frozen=True)
class Reference:
    checkpoint: Path
    images: np.ndarray = None  # (1, 3, height, width), from 0 to 1
    raw: list = None  # as compress's heads have them, without the batch
    decoded: np.ndarray = None  # (4 + classes, candidates)
    classes: list = None

    @property
    def size(self):
        return self.images.shape[2:]

    def load_error(self):
        """The largest absolute difference between upstream's raw outputs and those of compress's loaded model."""
        import torch

        from compress.loaders.yolo import load_yolo
        from compress.model.network import Network

        with torch.no_grad():
            ours = Network(load_yolo(self.checkpoint, self.size).graph)(torch.from_numpy(self.images))
        assert [output.shape[1:] for output in ours] == [output.shape for output in self.raw]
        return float(np.max([np.abs(a[0].numpy() - b).max() for a, b in zip(ours, self.raw, strict=True)]))


def save_families(names, folder):
    """Has upstream save each of FAMILIES or REFUSED with random weights. The latter get no outputs."""
    jobs = {
        name: (FAMILIES.get(name) or REFUSED[name], folder / f"{name}.pt", name in FAMILIES and folder / f"{name}.out")
        for name in names
    }
    _run_upstream(list(jobs.values()), [], folder)
    return {name: _read(checkpoint, outputs) for name, (_, checkpoint, outputs) in jobs.items()}


def run_checkpoints(paths, folder, size=(128, 192)):
    """Has upstream run trusted YOLOv5 or Ultralytics files. The references go by file name."""
    jobs = [(path.resolve(), size, folder / f"{path.name}.out") for path in paths]
    _run_upstream([], jobs, folder)
    return {path.name: _read(path, outputs) for path, _, outputs in jobs}


def _read(checkpoint, outputs):
    return Reference(checkpoint, *(pickle.loads(outputs.read_bytes()) if outputs else ()))


def _run_upstream(families, checkpoints, folder):
    settings = str(folder.resolve())  # upstream would write to the user's own
    env = {**os.environ, "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": settings}
    env |= {"YOLOV5_CONFIG_DIR": settings, "RANK": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-P", "-m", "tests.oracles.upstream"]
    result = subprocess.run(command, input=pickle.dumps((families, checkpoints)), env=env, capture_output=True)
    if result.returncode:
        raise RuntimeError(f"upstream failed:\n{result.stderr.decode(errors='replace')[-3000:]}")
