import os
import shutil

import pytest
from PIL import Image


@pytest.fixture
def picture(rice_data):
    return sorted((rice_data.parent / "images" / "val").iterdir())[0]


@pytest.fixture
def without_torch(tmp_path):
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked" / "torch.py").write_text("raise SystemExit('torch was imported')")
    return {**os.environ, "PYTHONPATH": str(tmp_path / "blocked")}


def test_help_lists_every_command_without_torch(cli, without_torch):
    listed = cli("--help", env=without_torch).stdout.partition("Commands:")[2].split()
    assert {"demo", "run", "export", "info", "eval", "predict", "bench", "check", "devices", "data"} <= set(listed)


@pytest.mark.parametrize("name", ["", "model.onnx"])
def test_exported_files_give_the_promised_json_without_torch(cli, rice_export, rice_data, picture, without_torch, name):
    model = rice_export / name
    info = cli("info", model, "--json", env=without_torch)
    assert (info["params"], round(info["gflops"], 2), info["task"], info["input"]) == (
        1763224,
        1.03,
        "detect",
        [320, 320],
    )
    assert info["classes"] == ["Brown_Spot", "Rice_Blast", "Bacterial_Blight"]

    scores = cli("eval", model, "--data", rice_data, "--json", env=without_torch)
    assert all(0.1 < scores[key] < 0.6 for key in ("map50", "map50_95", "precision", "recall", "f1"))
    assert list(scores["per_class"]) == info["classes"]

    (result,) = cli("predict", model, picture, "--json", env=without_torch)
    assert result["image"] == str(picture)
    assert set(result["detections"][0]) == {"box", "score", "class_id", "class_name"}

    bench = cli("bench", model, "--seconds", "0.1", "--threads", "1", "--json", env=without_torch)
    (row,) = bench["rows"]
    assert bench["environment"]["threads"] == 1
    assert min(row["samples_ms"]) <= row["latency_ms"] < row["end_to_end_ms"]
    assert (row["params"], row["size_mb"]) == (info["params"], info["size_mb"])


def test_predict_draws_pictures_of_the_same_name_apart(cli, rice_export, picture, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        shutil.copy(picture, tmp_path / folder / "leaf.jpg")
    drawn = {result["picture"] for result in cli("predict", rice_export, "a", "b", "--json")}
    assert len(drawn) == 2
    assert all(Image.open(tmp_path / path).size == Image.open(picture).size for path in drawn)


@pytest.mark.parametrize("name", ["model.ncnn.bin", "model.ncnn.param", "model.json"])
def test_a_truncated_export_gets_one_line_that_names_the_file(cli, rice_export, tmp_path, name):
    damaged = shutil.copytree(rice_export, tmp_path / "out") / name
    damaged.write_bytes(damaged.read_bytes()[:700])
    (line,) = cli("info", "out", status=2).stderr.splitlines()
    assert name in line
