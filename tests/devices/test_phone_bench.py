"""Benchmarks through the real adb and adbd. The x86_64 runner runs natively, and the ARM ones under qemu."""

import os
import shutil

import pytest

import compress
from compress.devices import open_device, phone
from compress.devices.phone_folder import FOLDER
from compress.devices.runner.executable import build_runner
from compress.devices.runner.targets import TARGETS
from compress.example import DETECTOR
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.report.efficiency import efficiency_table


def test_a_foreign_model_gets_the_same_table_on_the_phone_and_here(plug_in, cli, assets):
    stand_in = plug_in()
    model = assets / "checkpoints" / "squeezenet_v1.1.param"
    options = ["--imgsz", 227, "--seconds", 0.3, "--threads", 1, "--profile", "--json"]
    result = cli("bench", model, "--device", "adb", "--device", "local", *options)
    there, here = result["rows"]
    assert (there["device"], here["device"]) == (stand_in.device, "local")
    assert there.keys() == here.keys()
    assert there["params"] == here["params"] == 1_235_496
    assert len(there["samples_ms"]) >= phone.ROUNDS
    assert there["end_to_end_ms"] > there["latency_ms"] > 0
    assert there["load_ms"] > 0 and there["cpu_ms"] > 0 and 0 < there["cpu_percent"] < 110
    assert there["size_mb"] < there["ram_mb"] < 60
    assert there["output_error"] < 1e-3
    for row in (there, here):
        assert len(row["layers"]) == 47
        assert max(row["layers"], key=lambda layer: layer["ms"])["type"] == "Convolution"
    assert result["environment"]["name"] == "Test Bed"
    assert result["environment"]["after"] == {
        "thermal": "none",
        "battery_percent": 81,
        "battery_celsius": 29.4,
        "plugged_in": True,
    }


@pytest.mark.parametrize(
    ("abi", "processor", "precision", "arithmetic"),
    [
        ("arm64-v8a", "cortex-a76", "fp16", "fp16"),
        ("arm64-v8a", "cortex-a76", "fp32", "fp32"),
        ("arm64-v8a", "cortex-a53", "fp16", "fp32"),
        ("armeabi-v7a", "cortex-a15", "fp16", "fp32"),
    ],
)
def test_arm_runners_compute_as_reported_and_say_they_are_emulated(
    plug_in, convolutions, abi, processor, precision, arithmetic
):
    plug_in(abi, processor)
    result = compress.bench(convolutions(1, 1), device="adb", precision=precision, seconds=0)
    assert result["environment"]["arithmetic"] == arithmetic
    error = result["rows"][0]["output_error"]
    assert 1e-4 < error < 0.02 if arithmetic == "fp16" else error < 1e-3
    assert precision == "fp16" or error < 1e-5
    assert result["environment"]["emulated"]
    assert "emulated device" in efficiency_table(result["rows"], result["environment"]).text()


def test_an_overflow_is_a_failure_and_not_a_fast_model(plug_in, convolutions, cli):
    plug_in("arm64-v8a")
    model = convolutions(300, 300, 1e-3)
    failed = cli("bench", model, "--device", "adb", status=3)
    assert "NaN or infinite" in failed.stderr and not failed.stdout
    assert compress.bench(model, device="adb", precision="fp32", seconds=0)["rows"][0]["output_error"] < 1e-5


def test_finite_but_wrong_outputs_are_a_failure(plug_in, convolutions):
    plug_in("arm64-v8a")
    with pytest.raises(compress.ToolError, match="differ from this machine's"):
        compress.bench(convolutions(1e-5, 1e-5, 1e3), device="adb")  # underflows to zeros


def test_accuracy_on_the_phone_is_the_desktops(plug_in, rice_export, rice_data, tmp_path):
    from compress.data import open_dataset

    dataset = open_dataset(rice_data)
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
    for sample in dataset.val[::15]:
        shutil.copy(sample.path, tmp_path / "images")
        label = next(rice_data.parent.rglob(f"{sample.path.stem}.txt"))
        shutil.copy(label, tmp_path / "labels")
    (tmp_path / "data.yaml").write_text(f"val: images\nnames: {list(dataset.classes)}\n")
    stand_in = plug_in()
    there, here = (compress.evaluate(rice_export, tmp_path / "data.yaml", device=name) for name in ("adb", "local"))
    assert there["environment"]["device"] == stand_in.device
    assert here["map50"] > 0.1
    assert there["map50_95"] == pytest.approx(here["map50_95"], abs=1e-3)


def test_only_what_changed_is_copied_and_names_stay_text(plug_in, convolutions, capsys):
    stand_in = plug_in()
    name = 'it\'s a "net" $(touch hit) `touch hit`; touch hit'
    everything_else = f"find / -xdev; ls -A {os.path.dirname(FOLDER)} | grep -vx compress"  # noqa: PTH120
    before = stand_in.shell(everything_else)
    copied = []
    for gain in (1, 1, 2):
        compress.bench(convolutions(gain, name=name), device=stand_in.device, seconds=0)
        copied.append([line for line in capsys.readouterr().err.splitlines() if line.startswith("Copying")])
    assert [len(lines) for lines in copied] == [3, 0, 1]
    assert f"{name}.bin" in copied[2][0]
    assert stand_in.shell(everything_else) == before


def test_a_cut_file_is_copied_again_and_an_unused_one_is_dropped(plug_in, convolutions):
    stand_in, model = plug_in(), convolutions(1)
    compress.bench(model, device="adb", seconds=0)
    files = stand_in.shell(f"ls {FOLDER}")
    stand_in.shell(f"truncate -s 10 {FOLDER}/*; touch -t 202001010000 {FOLDER}/* {FOLDER}/unused")
    assert "unused" in stand_in.shell(f"ls {FOLDER}")
    assert compress.bench(model, device="adb", seconds=0)["rows"][0]["output_error"] < 1e-5
    assert stand_in.shell(f"ls {FOLDER}") == files


def test_phones_are_listed_and_measured_side_by_side(plug_in, convolutions, cli):
    first, second = plug_in(), plug_in("arm64-v8a")
    listed = cli("devices", "--json")
    assert [(entry["device"], entry["abis"], entry["problem"]) for entry in listed] == [
        (first.device, ["x86_64"], None),
        (second.device, ["arm64-v8a"], None),
    ]
    table = cli("bench", convolutions(1), "--device", first.device, "--device", second.device, "--seconds", 0).stdout
    assert [line.split()[1] for line in table.splitlines()[2:4]] == [first.device, second.device]
    assert table.count("emulated device") == 2


def test_every_thread_of_the_runner_is_pinned(plug_in, convolutions):
    stand_in = plug_in()
    slowest, *faster = sorted(os.sched_getaffinity(0), reverse=True)
    for core in (slowest, *faster):
        folder = stand_in.root / f"sys/devices/system/cpu/cpu{core}/cpufreq"
        folder.mkdir(parents=True)
        (folder / "cpuinfo_max_freq").write_text("1800000\n" if core == slowest else "2800000\n")
    device = open_device("adb", cores="little" if faster else "big")
    process, _ = device.load(open_model(convolutions(1), LoadOptions()))
    with process:
        phone.show_frame(process, phone.sample_frame())
        threads = [thread.id for runner in stand_in.runners() for thread in runner.threads()]
        assert {frozenset(os.sched_getaffinity(thread)) for thread in threads} == {frozenset([slowest])}


@pytest.mark.parametrize("abi", ["x86_64", "arm64-v8a", "armeabi-v7a"])
def test_several_threads_compute_the_same(plug_in, convolutions, monkeypatch, abi):
    plug_in(abi)
    monkeypatch.setattr(phone, "choose_cores", lambda clocks, *_: (list(clocks), 2))  # even with one core to use
    result = compress.bench(convolutions(1, 0.1, width=64), device="adb", seconds=0)
    assert result["environment"]["threads"] == 2
    assert result["rows"][0]["output_error"] < 0.01


def test_a_hot_phone_is_waited_for_and_then_inconclusive(plug_in, convolutions, monkeypatch, capsys):
    plug_in().install("dumpsys", "echo 'Thermal Status: 3'")
    monkeypatch.setattr(phone, "_MOST_COOLING_SECONDS", 0.1)
    monkeypatch.setattr(phone, "_COOLING_STEP_SECONDS", 0.05)
    result = compress.bench(convolutions(1), device="adb", seconds=0.05)
    assert "to cool" in capsys.readouterr().err
    assert result["rows"][0]["throttled"] and not result["rows"][0]["steady"]
    text = efficiency_table(result["rows"], {**result["environment"], "emulated": False}).text()
    assert "Inconclusive" in text and "thermal status severe" in text and "Test Bed" in text


def test_a_users_own_runner_is_used(plug_in, convolutions, tmp_path, monkeypatch):
    plug_in()
    own = shutil.copy(build_runner(TARGETS["x86_64"]), tmp_path / "my runner")
    monkeypatch.setenv("COMPRESS_RUNNER_CACHE", str(tmp_path / "cache"))
    assert compress.bench(convolutions(1), device="adb", runner=own, seconds=0)["rows"][0]["output_error"] < 1e-5
    assert not (tmp_path / "cache").exists()


def test_run_puts_the_phones_columns_into_its_table(plug_in, leaves, tmp_path, monkeypatch):
    monkeypatch.setattr("compress.pipeline.rows.PHONE_SECONDS", 0.2)
    plug_in("arm64-v8a")
    (tmp_path / "recipe.yaml").write_text("[stem]")
    options = {"imgsz": 32, "recipe": tmp_path / "recipe.yaml", "budget": "10s", "max_drop": 100, "device": "adb"}
    report = compress.run(DETECTOR, leaves, tmp_path / "out", raw_outputs=True, **options)
    assert [stage["stage"] for stage in report["stages"] if stage.get("phone", {}).get("latency_ms")] == [
        "original",
        "ncnn",
    ]
    page = (tmp_path / "out" / "report.md").read_text()
    assert "Emulated Latency ms" in page and "not a phone's" in page
