"""Whole checks of real NCNN models. Their differences in speed are many times any machine's noise."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import compress
from compress.data import open_dataset

EASY = {"latency_ms": 300}


def statuses(result, against=None):
    return {each["metric"]: each["status"] for each in result["findings"] if against in (None, each["against"])}


def test_the_baseline_is_versioned_and_keeps_the_host_name_out(recorded):
    document = json.loads(recorded.read_text())
    assert (document["format"], document["version"]) == ("compress-baseline", 1)
    assert document["model"] == {
        "runtime": "ncnn",
        "input": [96, 96],
        "params": 16 * 27,
        "size_mb": pytest.approx(0.002, abs=0.001),
        "gflops": round(2 * 16 * 27 * 96 * 96 / 1e9, 6),
    }
    assert len(document["timing"]["machine"]["host"]) == 12


def test_an_unchanged_model_passes_without_torch_and_leaves_the_baseline_alone(networks, baseline):
    before = baseline.read_bytes()
    script = (
        "import sys, compress\n"
        "result = compress.check(*sys.argv[1:], tolerance=['params=0', 'size_mb=0', 'gflops=0', 'latency_ms=300'])\n"
        "assert result['passed'] and result['environment']['threads'] == 1, result\n"
        "assert 'Not compared' not in result['verdict'] and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, networks["base"], baseline], check=True)
    assert baseline.read_bytes() == before


def test_a_bigger_model_exits_1_with_a_table_markdown_and_junit(cli, networks, foreign_baseline, tmp_path):
    model = tmp_path / "a&b `x` [y].param"
    shutil.copy(networks["wide"], model)
    shutil.copy(networks["wide"].with_suffix(".bin"), model.with_suffix(".bin"))
    reports = ["--markdown", "gate.md", "--junit", "gate.xml"]
    result = cli("check", model.name, "--baseline", foreign_baseline, "--threads", 1, *reports, status=1)
    assert "Failed: Params, Size MB, GFLOPs." in result.stderr
    assert result.stdout.splitlines()[2].split()[:6] == ["Params", "REGRESSED", "baseline", "432", "864", "+100.0"]
    assert r"a\&b \`x\` \[y\].param" in (tmp_path / "gate.md").read_text()
    suite = ElementTree.parse(tmp_path / "gate.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["5", "3", "2"]
    assert suite[0].get("classname") == model.name
    assert "432 -> 864" in suite[0].find("failure").get("message")


def test_a_timing_from_another_machine_is_never_compared(networks, foreign_baseline):
    result = compress.check(networks["slow"], foreign_baseline, threads=1, tolerance={"size_mb": 1000})
    assert result["passed"]
    assert result["verdict"] == "Passed. Not compared: Latency ms, RAM MB."
    assert "another machine" in result["findings"][-1]["note"]
    assert result["findings"][-1]["reference"] is None


def test_a_timing_with_other_threads_is_not_compared(networks, baseline):
    baseline.write_text(baseline.read_text().replace('"threads": 1', '"threads": 3'))
    latency = compress.check(networks["base"], baseline, threads=1)["findings"][3]
    assert latency["status"] == "not compared"
    assert "--threads 3" in latency["note"]


def test_a_slower_model_fails_against_the_old_one_after_two_measurements(cli, networks, foreign_baseline):
    references = ["--against", networks["base"], "--baseline", foreign_baseline, "--tolerance", "size_mb=1000%"]
    result = cli("check", networks["slow"], *references, "--threads", 1, "--json", status=1)
    assert statuses(result, "baseline") == {"params": "ok", "size_mb": "ok", "gflops": "ok"}
    assert statuses(result, "old model") == {"latency_ms": "regressed", "ram_mb": "ok"}
    assert "the last of 2 measurements" in result["findings"][3]["note"]


def test_a_faster_model_passes_against_the_old_one(networks):
    result = compress.check(networks["base"], against=networks["slow"], threads=1)
    assert set(statuses(result).values()) == {"ok"}


def test_a_much_slower_model_never_passes_a_strict_check_on_its_own_machine(networks, baseline):
    result = compress.check(networks["slow"], baseline, strict=True)
    assert result["findings"][3]["failed"]


def test_another_input_size_fails_even_when_it_is_cheaper(networks, foreign_baseline):
    result = compress.check(networks["base"], foreign_baseline, imgsz=64, threads=1)
    assert not result["passed"]
    assert (statuses(result)["input"], statuses(result)["gflops"]) == ("changed", "ok")


def test_budgets_need_no_baseline(networks):
    budgets = {"params": 432, "gflops": 0.001, "ram_mb": 1, "latency_ms": 10_000}
    result = compress.check(networks["base"], maximum=budgets, threads=1)
    assert statuses(result, "budget") == {"params": "ok", "gflops": "missed", "ram_mb": "missed", "latency_ms": "ok"}


def test_a_model_over_its_budget_is_not_recorded(networks, baseline):
    before = baseline.read_bytes()
    result = compress.check(networks["wide"], baseline, update=True, maximum=["latency_ms=0.0001"], threads=1)
    assert statuses(result, "budget") == {"latency_ms": "missed"}
    assert baseline.read_bytes() == before


@pytest.mark.parametrize("content", ['{"name": "my-app"}', "[]", "notes", '{"format": "compress-manifest"}'])
def test_update_never_overwrites_another_kind_of_file(networks, tmp_path, content):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(compress.InputError, match="leaves it alone"):
        compress.check(networks["base"], tmp_path / "mine.json", update=True)
    assert (tmp_path / "mine.json").read_text() == content


def test_reports_never_overwrite_inputs_or_each_other(networks, baseline, tmp_path):
    for report in (baseline, networks["base"].with_suffix(".bin"), tmp_path, tmp_path / "gate.xml"):
        with pytest.raises(compress.InputError, match="give the report"):
            compress.check(networks["base"], baseline, markdown=report, junit=tmp_path / "gate.xml")
    assert list(tmp_path.iterdir()) == [baseline]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "nothing to check against"),
        ({"update": True}, "give it --baseline"),
        ({"baseline": "absent.json"}, "record it with --update"),
        ({"minimum": ["map50=40"]}, "needs --data"),
        ({"maximum": ["params=9"], "device": "gpu"}, "expected local"),
    ],
)
def test_bad_usage_names_the_cause(networks, arguments, cause):
    with pytest.raises(compress.InputError, match=cause):
        compress.check(networks["base"], **arguments)


def test_formats_are_not_compared_with_each_other(rice_export, baseline):
    with pytest.raises(compress.InputError, match="give both in one format"):
        compress.check(rice_export, against=rice_export / "model.onnx")
    with pytest.raises(compress.InputError, match="records a model for ncnn"):
        compress.check(rice_export / "model.onnx", baseline)


@pytest.fixture
def few_pictures(rice_data, tmp_path):
    source = open_dataset(rice_data)
    for sample in source.val[::15]:
        labels = "".join(
            f"{class_id} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
            for class_id, (x1, y1, x2, y2) in zip(sample.truth.class_ids, sample.truth.corners, strict=True)
        )
        for folder in ("images", "labels"):
            (tmp_path / "few" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample.path, tmp_path / "few" / "images" / sample.path.name)
        (tmp_path / "few" / "labels" / f"{sample.path.stem}.txt").write_text(labels)
    (tmp_path / "few" / "data.yaml").write_text(f"train: images\nval: images\nnames: {list(source.classes)}\n")
    return tmp_path / "few"


def test_accuracy_is_compared_on_the_same_data_only(rice_export, few_pictures, tmp_path):
    path = tmp_path / "rice.json"
    compress.check(rice_export, path, update=True, data=few_pictures, threads=1)
    stored = json.loads(path.read_text())["model"]["accuracy"]["metrics"]
    assert stored["map50"] == pytest.approx(compress.evaluate(rice_export, few_pictures, threads=1)["map50"], abs=1e-6)

    moved, damaged = few_pictures.rename(tmp_path / "moved"), shutil.copytree(rice_export, tmp_path / "damaged")
    manifest = json.loads((damaged / "model.json").read_text())
    manifest["spec"]["preprocessing"]["std"] = [2550, 2550, 2550]
    (damaged / "model.json").write_text(json.dumps(manifest))
    result = compress.check(damaged, path, data=moved, tolerance=EASY, minimum=["map50=99"])
    assert statuses(result, "baseline").items() >= {"map50": "regressed", "gflops": "ok"}.items()
    assert statuses(result, "budget") == {"map50": "missed"}

    label = next(file for file in sorted((moved / "labels").iterdir()) if file.read_text())
    label.write_text("0 0.5 0.5 0.25 0.25\n")
    with pytest.raises(compress.InputError, match="other pictures or labels"):
        compress.check(rice_export, path, data=moved)
