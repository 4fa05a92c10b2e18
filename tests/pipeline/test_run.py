import json
import subprocess
import sys

import pytest

import compress
from compress.example import DETECTOR
from compress.exporting.folder import EXPORTED_FILES
from compress.model.file import model_digest


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (tmp_path / "recipe.yaml").write_text(text)
        return tmp_path / "recipe.yaml"

    return write


def test_a_killed_run_leaves_no_model_and_resumes_from_its_last_stage(cli, leaves, recipe, tmp_path):
    steps = recipe("[prune: {speedup: 2}, recover: {steps: 120}]")
    arguments = ["run", DETECTOR, "--data", leaves, "--recipe", steps, "--max-drop", "30", "-o", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "compress", *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert any("[1/2] prune" in line for line in process.stderr)
        process.kill()
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".compress"]

    result = cli(*arguments)
    assert "[1/2] prune" in next(line for line in result.stderr.splitlines() if "resumed" in line)
    assert result.stderr.count("resumed") == 1
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert [stage["stage"] for stage in report["stages"]] == ["original", "prune", "recover", "onnx", "ncnn"]
    for stage in report["stages"]:
        assert min(stage[key] for key in ("params", "size_mb", "gflops", "latency_ms", "cpu_percent", "ram_mb")) > 0
        assert f"{100 * stage['accuracy']['map50_95']:.1f}" in result.stdout
    final, scored = report["stages"][-1], compress.evaluate(tmp_path / "out", leaves)
    assert final["accuracy"] == pytest.approx({key: scored[key] for key in ("map50", "map50_95")})
    assert final["params"] == compress.info(tmp_path / "out")["params"] < compress.info(DETECTOR)["params"]
    assert report["verdict"] in result.stdout
    assert "| ncnn " in (tmp_path / "out" / "report.md").read_text()


def test_a_damaged_model_is_not_handed_over(cli, leaves, recipe, tmp_path):
    pictures = leaves.parent / "images" / "train"
    steps = recipe("[prune: {speedup: 90, limit: 1}]")
    report = cli("run", DETECTOR, "--data", pictures, "--recipe", steps, "-o", "out", "--json", status=1)
    assert not report["accepted"] and "instead of a recipe" in report["verdict"]
    data = report["data"]
    assert (data["measured_against"], data["learnt_from"], data["reported_on"]) == ("original", 32, 8)
    out = tmp_path / "out"
    assert model_digest(compress.load(out)) == model_digest(compress.load(DETECTOR))
    assert compress.info(out / "rejected")["params"] < compress.info(out)["params"]

    compress.export(DETECTOR, out)
    assert {path.name for path in out.iterdir()} == {".compress", *EXPORTED_FILES}


def test_a_target_out_of_reach_gives_the_lossless_export(leaves, recipe, tmp_path):
    report = compress.run(DETECTOR, leaves, tmp_path / "out", recipe=recipe("[prune: {speedup: 90}]"), budget="30s")
    assert not report["accepted"] and "cannot reach" in report["verdict"]
    assert compress.info(tmp_path / "out")["params"] == compress.info(DETECTOR)["params"]


def test_pictures_in_which_the_original_finds_nothing_are_refused(leaves, tmp_path):
    with pytest.raises(compress.InputError, match="the original finds nothing"):
        compress.run(DETECTOR, leaves, tmp_path / "out", imgsz=32)


def test_bad_input_is_refused_before_anything_is_written(leaves, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.safetensors").write_bytes(DETECTOR.read_bytes()[:5000])
    (tmp_path / "notes.pt").write_text("notes")
    other = f"path: {leaves.parent}\ntrain: images/train\nval: images/val\nnames: [cat, dog, bird]"
    (tmp_path / "other.yaml").write_text(other)
    cases = [
        ({"model": tmp_path / "missing.pt"}, "missing.pt: no such file"),
        ({"model": tmp_path / "cut.safetensors"}, "cut.safetensors: is damaged"),
        ({"model": tmp_path / "notes.pt"}, "notes.pt: "),
        ({"data": tmp_path / "empty"}, "empty: holds no pictures"),
        ({"images": tmp_path / "empty"}, "empty: holds no pictures"),
        ({"data": tmp_path / "other.yaml"}, "other.yaml: its classes .* are not the model's"),
        ({"recipe": "fastest"}, "fastest: no such recipe"),
        ({"imgsz": 100}, "multiples of 16"),
        ({"max_drop": float("nan")}, "--max-drop"),
        ({"seed": -1}, "--seed"),
        ({"speedup": 0.5}, "--speedup 0.5: must be more than 1"),
        ({"precision": "int4"}, "--precision int4"),
        ({"allow_resize": True, "recipe": "gentle"}, "--allow-resize applies to the search"),
        ({"allow_resize": True, "raw_outputs": True}, "--allow-resize needs a YOLO or a classifier"),
    ]
    for change, message in cases:
        with pytest.raises(compress.InputError, match=message):
            compress.run(**{"model": DETECTOR, "data": leaves, "output": tmp_path / "out", **change})
        assert not (tmp_path / "out").exists()


def test_a_folder_of_the_users_or_one_holding_the_input_is_never_overwritten(leaves, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "model.onnx").write_text("mine")
    with pytest.raises(compress.InputError, match="did not make it"):
        compress.run(DETECTOR, leaves, tmp_path / "mine")
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["mine"]
    compress.export(DETECTOR, tmp_path / "out")
    with pytest.raises(compress.InputError, match="holds the input"):
        compress.run(tmp_path / "out" / "model.safetensors", leaves, tmp_path / "out")
