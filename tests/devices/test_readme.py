"""The README's commands, in order, on the demo's detector and a stand-in phone."""

import json
import shutil

from compress.example import DETECTOR
from tests.manual import README, commands_on

BRIEF = {"run": ["--budget", "30s", "--max-drop", "60", "--device", "adb"], "bench": ["--seconds", "0.1"]}


def test_the_readmes_commands_run(cli, plug_in, leaves, tmp_path):
    plug_in()
    shutil.copy(next((leaves.parent / "images" / "val").iterdir()), tmp_path / "photo.jpg")
    files = {"best.pt": DETECTOR, "data.yaml": leaves}
    for words in commands_on(README):
        cli(*(files.get(word, word) for word in words), *BRIEF.get(words[0], []))
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["candidates"] and report["speedup"] == report["stages"][-1]["phone"]["speedup"]
    assert all((tmp_path / name).is_file() for name in ("predictions/photo.jpg", "baseline.json", "app/index.html"))
