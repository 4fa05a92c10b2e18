from pathlib import Path
from typing import Any

from compress.api.run import run
from compress.example import DETECTOR
from compress.example.leaves import write_leaves
from compress.support.files import atomic_path, output_folder
from compress.support.progress import say


def demo(output: str | Path = "demo-out") -> dict[str, Any]:
    """`run` on the embedded example. Its pictures are drawn into the output folder, for trying other commands."""
    folder = Path(output)
    data = folder / "synthetic-leaves"
    say(f"A synthetic example: drawn leaves (in {data}) and a small detector trained on such drawings.")
    with output_folder(folder):
        if not data.exists():
            with atomic_path(data) as partial:
                write_leaves(partial, train=300, val=200)
    # The drawn boxes are exact, so mAP50-95 feels a fraction of a pixel, and a slow machine gets few steps.
    return run(DETECTOR, data / "data.yaml", folder, recipe="demo", budget="120s", max_drop=3)
