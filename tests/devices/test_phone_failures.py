"""A phone that cannot be used gives a message and exit status 3, never a hang or a figure."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import compress
from compress.devices import open_device
from compress.devices.phone_folder import FOLDER
from compress.devices.runner.executable import build_runner
from compress.devices.runner.targets import TARGETS
from compress.errors import InputError, ToolError


@pytest.fixture
def only_adb(tmp_path, monkeypatch):
    """Leaves on PATH nothing but an adb that runs the given script, or no adb at all."""
    folder = tmp_path / "path"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)

    def install(script):
        (folder / "adb").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "adb").chmod(0o755)

    return install


def test_no_adb(only_adb, cli, convolutions):
    assert "adb is not installed" in cli("bench", convolutions(1), "--device", "adb", status=3).stderr
    assert "adb is not installed" in cli("devices", status=3).stderr


# The test bed's adbd has neither USB nor the prompt, so these states come from a stand-in for the client.
@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ("unauthorized", "Allow USB debugging"),
        ("no permissions (user in plugdev group; are your udev rules wrong?); see [page]", "udev rule"),
        ("recovery", "adb says 'recovery'"),
    ],
)
def test_a_phone_that_is_not_ready(only_adb, state, advice):
    only_adb(f"printf '* daemon started successfully\\nList of devices attached\\nR58M\\t{state}\\n\\n'")
    with pytest.raises(ToolError, match=f"phone R58M .*{advice}"):
        open_device("adb")
    assert advice in compress.list_devices()[0]["problem"]


def test_an_adb_that_hangs(only_adb, monkeypatch):
    only_adb("exec /bin/sleep 600")
    monkeypatch.setenv("COMPRESS_ADB_TIMEOUT", "1")
    with pytest.raises(ToolError, match="no answer in 1 s"):
        open_device("adb")


def test_no_phone_several_phones_and_an_offline_one(plug_in, testbed, monkeypatch):
    with pytest.raises(ToolError, match="no phone is attached"):
        open_device("adb")
    first, second = plug_in(), plug_in()
    with pytest.raises(ToolError, match=f"several phones .*{first.serial}, {second.serial}"):
        open_device("adb")
    with pytest.raises(ToolError, match="no phone has the serial other"):
        open_device("adb:other")
    monkeypatch.setenv("ANDROID_SERIAL", second.serial)
    assert open_device("adb").environment()["device"] == second.device
    second.unplug()
    with pytest.raises(ToolError, match="is offline"):
        open_device(second.device)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("unplugged", "was disconnected"),
        (signal.SIGSEGV, r"crashed .*status 139.*segmentation fault"),
        (signal.SIGILL, r"status 132.*--precision fp32"),
        (signal.SIGKILL, "lack of memory"),
        (signal.SIGSTOP, r"no answer in \d s"),
    ],
)
def test_a_mishap_in_the_middle_of_a_run(plug_in, convolutions, monkeypatch, mishap, message):
    stand_in = plug_in()
    stand_in.install("dumpsys", "touch /timing")  # the phone's state is first read when the timing starts
    monkeypatch.setenv("COMPRESS_ADB_TIMEOUT", "2" if mishap == signal.SIGSTOP else "60")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(compress.bench, convolutions(1), device="adb", seconds=5)
        while not (stand_in.root / "timing").exists() and not running.done():
            time.sleep(0.02)
        time.sleep(0.2)
        if mishap == "unplugged":
            stand_in.unplug()
        else:
            stand_in.runners()[0].send_signal(mishap)
        with pytest.raises(ToolError, match=message):
            running.result(30)


def test_a_full_disk_leaves_no_partial_file(plug_in, convolutions):
    runner_kib = build_runner(TARGETS["x86_64"]).stat().st_size // 1024
    stand_in = plug_in(storage=f"{runner_kib + 100}k")
    with pytest.raises(ToolError, match="storage is full"):
        compress.bench(convolutions(1, 1, width=512), device="adb")
    assert "partial" not in stand_in.shell(f"ls {FOLDER}")


def test_the_abi_is_checked_before_anything_is_copied(plug_in):
    old, modern = plug_in("mips"), plug_in("x86,x86_64")
    with pytest.raises(ToolError, match="runs mips; the runner serves arm64-v8a"):
        open_device(old.device)
    with pytest.raises(ToolError, match=r"is built for arm64-v8a, but .* runs x86, x86_64"):
        open_device(modern.device, runner=build_runner(TARGETS["arm64-v8a"]))
    assert not modern.shell("ls /data/local/tmp")
    assert open_device(modern.device).environment()["system"] == "Android 14 x86_64"


def test_an_android_that_is_too_old(plug_in):
    plug_in().install("getprop", "echo '[ro.build.version.release]: [6.0.1]'")
    with pytest.raises(ToolError, match="needs 7 or later"):
        open_device("adb")


def test_a_runner_that_does_not_start(plug_in):
    plug_in()
    with pytest.raises(ToolError, match="must be a static executable"):
        open_device("adb", runner="/bin/ls")  # needs libraries that the phone lacks


def test_models_that_a_phone_cannot_run(plug_in, write_ncnn, rice_export):
    plug_in()
    foreign = write_ncnn(["Input in 0 1 a 0=8 1=8 2=3", "SELU act 1 1 a b"])
    with pytest.raises(InputError, match="built without SELU"):
        compress.bench(foreign, device="adb")
    with pytest.raises(InputError, match=r"model\.onnx: a phone takes only NCNN"):
        compress.bench(rice_export / "model.onnx", device="adb")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("phone", {}, "expected local, adb or adb:SERIAL"),
        ("adb:", {}, "expected local, adb or adb:SERIAL"),
        ("local", {"cores": "little"}, "apply to a phone"),
        ("adb", {"precision": "int4"}, "expected one of fp16, fp32"),
        ("adb", {"runner": __file__}, "is not an executable"),
        ("adb", {"runner": os.devnull + "/none"}, "cannot be read"),
    ],
)
def test_bad_options_are_refused_before_adb_is_needed(only_adb, name, options, message):
    with pytest.raises(InputError, match=message):
        open_device(name, **options)
