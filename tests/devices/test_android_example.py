"""The code of docs/android.md: built by its own CMake file, and called through JNI from a desktop's Java."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import compress
from compress.devices.runner.executable import HEADER, _cache
from compress.devices.runner.library import build_library, compiler
from compress.devices.runner.targets import TARGETS
from compress.devices.runner.tools import program, run_tool
from compress.example import DETECTOR
from compress.example.leaves import draw_leaf

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "android"
NAMES = ["稻 spot", 'a "ring"', "🌾 streak"]


def test_the_page_shows_the_code_that_is_compiled():
    page = (ROOT / "docs" / "android.md").read_text(encoding="utf-8")
    shown = re.findall(r"^```(?:cpp|java|cmake)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert sorted(shown) == sorted(path.read_text() for path in EXAMPLE.iterdir())


@pytest.fixture(scope="module")
def detect(testbed, tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    java = Path(shutil.which("javac")).resolve().parents[1]
    source, build = (
        shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("android") / "cpp"),
        tmp_path_factory.mktemp("build"),
    )
    shutil.copy(HEADER, source)
    (source / "ncnn").mkdir()
    (source / "ncnn" / "x86_64").symlink_to(build_library(TARGETS["x86_64"], _cache()))
    definitions = {
        "ANDROID_ABI": "x86_64",
        "CMAKE_MAKE_PROGRAM": program("ninja"),
        # Java loads only libraries for its own C library.
        "CMAKE_CXX_COMPILER": ";".join(compiler(replace(TARGETS["x86_64"], triple="x86_64-linux-gnu"))),
        "CMAKE_CXX_FLAGS": f"-Wall -Werror -I{java}/include -I{java}/include/linux",
        # Linking programs in CMake's probes would make zig build its C++ library once more.
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_DISABLE_FIND_PACKAGE_OpenMP": "ON",
    }
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    run_tool([program("cmake"), "-G", "Ninja", "-S", source, "-B", build, *options], _cache())
    run_tool([program("cmake"), "--build", build], _cache())
    caller = Path(__file__).with_name("DetectPicture.java")
    subprocess.run([java / "bin" / "javac", "-d", build, source / "Detector.java", caller], check=True)

    def run(folder, picture, size=None):
        command = [java / "bin" / "java", "-Xcheck:jni", f"-Djava.library.path={build}", "-cp", build, "DetectPicture"]
        command += [folder, *map(str, size or picture.size)]
        return subprocess.run(command, input=picture.convert("RGBA").tobytes(), capture_output=True, timeout=60)

    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(compress.export(DETECTOR, tmp_path_factory.mktemp("leaf") / "out", class_names=NAMES)["output"])


def test_java_gets_the_boxes_that_predict_does(detect, folder, tmp_path):
    picture = draw_leaf(2)[0].resize((301, 260))
    picture.save(tmp_path / "leaf.png")
    expected = compress.predict(folder, tmp_path / "leaf.png")[0]["detections"]
    result = detect(folder, picture)
    assert result.returncode == 0, result.stderr
    found = [line.split(" ", 5) for line in result.stdout.decode().splitlines()]
    assert [row[5] for row in found] == [item["class_name"] for item in expected]
    assert NAMES[2] in {row[5] for row in found}
    rows = [[*item["box"], item["score"]] for item in expected]
    np.testing.assert_allclose([list(map(float, row[:5])) for row in found], rows, rtol=1e-3, atol=1e-2)


def test_a_picture_without_objects_gives_no_boxes(detect, folder):
    result = detect(folder, Image.new("RGB", (64, 48), (70, 62, 48)))
    assert (result.returncode, result.stdout) == (0, b"")


def test_mistakes_become_exceptions(detect, folder, tmp_path):
    def refusal(model, size=None):
        return detect(model, Image.new("RGB", (8, 8)), size).stderr.decode().partition("IllegalArgumentException: ")[2]

    assert refusal(folder, (8, 9)).startswith("the pixels must be")
    mixed = shutil.copytree(folder, tmp_path / "mixed")
    os.truncate(mixed / "model.ncnn.bin", (mixed / "model.ncnn.bin").stat().st_size + 8)
    assert refusal(mixed).startswith("model.ncnn.bin does not belong")
    manifest = json.loads((mixed / "model.json").read_text(encoding="utf-8"))
    manifest["spec"]["head"] = {"kind": "logits"}
    (mixed / "model.json").write_text(json.dumps(manifest))
    assert refusal(mixed).startswith("model.json does not describe a detector")
