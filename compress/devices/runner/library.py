"""Cross-compiling the NCNN library with zig. It takes minutes, so it is cached apart from the runner."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from compress.devices.runner.ncnn_source import NCNN_VERSION, unpack_ncnn
from compress.devices.runner.targets import LAYERS, Target
from compress.devices.runner.tools import program, run_tool
from compress.errors import ToolError
from compress.support.progress import say

_SWITCHES_OFF = (
    "NCNN_BF16",
    "NCNN_BUILD_BENCHMARK",
    "NCNN_BUILD_EXAMPLES",
    "NCNN_BUILD_TOOLS",
    "NCNN_C_API",
    "NCNN_PIXEL_AFFINE",
    "NCNN_PIXEL_DRAWING",
    "NCNN_PIXEL_ROTATE",
    "NCNN_WEIGHT_QUANT",
)
_ZIG_FEATURES = {"fp16": "fullfp16"}


def library_key(target: Target) -> str:
    """Changes with anything that changes the library."""
    recipe = repr((target, sorted(LAYERS), _SWITCHES_OFF))
    return f"{NCNN_VERSION}-{target.abi}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"


def compiler(target: Target) -> list[str]:
    # Optimising even in CMake's probes, or zig would build its C++ library twice: once for them, once for the runner.
    return [program("zig"), "c++", "-target", target.triple, f"-mcpu={target.cpu}", "-g0", "-O2"]


def build_library(target: Target, cache: Path) -> Path:
    """The folder that holds `include/ncnn` and `lib/libncnn.a`. An interrupted build goes on where it stopped."""
    installed = cache / f"ncnn-{library_key(target)}"
    if installed.is_dir():
        return installed
    say(f"Building NCNN for {target.abi}. This takes some minutes, once.")
    work, cmake = cache / f"building-{library_key(target)}", program("cmake")
    if not (work / "build" / "build.ninja").is_file():
        shutil.rmtree(work, ignore_errors=True)
        source = unpack_ncnn(work)
        _translate_flags(source)
        run_tool([cmake, "-S", source, "-B", work / "build", *_definitions(target, source)], cache)
    switches = (work / "build" / "src" / "platform.h").read_text()
    if missing := [name for name in target.required if f"#define {name} 1" not in switches]:
        shutil.rmtree(work)
        raise ToolError(f"this version of ziglang builds NCNN without its fast kernels ({', '.join(missing)})")
    run_tool([cmake, "--build", work / "build", "--parallel", str(os.cpu_count() or 1)], cache, "Building NCNN")
    run_tool([cmake, "--install", work / "build", "--prefix", work / "installed"], cache)
    (work / "installed").rename(installed)
    shutil.rmtree(work)
    return installed


def _definitions(target: Target, source: Path) -> list[str]:
    zig, *arguments = compiler(target)
    zig = Path(zig).as_posix()
    every_layer = re.findall(r"ncnn_add_layer\((\w+)", (source / "src" / "CMakeLists.txt").read_text())
    values = {
        "CMAKE_MAKE_PROGRAM": Path(program("ninja")).as_posix(),
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": target.processor,
        "CMAKE_C_COMPILER": ";".join([zig, "cc", *arguments[1:]]),
        "CMAKE_CXX_COMPILER": ";".join([zig, *arguments]),
        "CMAKE_AR": zig,
        **{f"CMAKE_{language}_ARCHIVE_CREATE": "<CMAKE_AR> ar qcs <TARGET> <OBJECTS>" for language in ("C", "CXX")},
        **{f"CMAKE_{language}_ARCHIVE_FINISH": "" for language in ("C", "CXX")},
        "CMAKE_TRY_COMPILE_PLATFORM_VARIABLES": ";".join(
            f"CMAKE_{language}_ARCHIVE_{step}" for language in ("C", "CXX") for step in ("CREATE", "FINISH")
        ),
        "CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "NCNN_VERSION": NCNN_VERSION.rpartition(".")[2],
        "NCNN_SIMPLEOMP": "ON",
        **dict.fromkeys(_SWITCHES_OFF + target.switches_off, "OFF"),
        **{f"WITH_LAYER_{name.lower()}": "OFF" for name in every_layer if name not in LAYERS},
    }
    return ["-G", "Ninja", *(f"-D{name}={value}" for name, value in values.items())]


def _translate_flags(source: Path) -> None:
    """zig names processors its own way: -march=armv8.2-a+fp16 is -mcpu=generic+v8_2a+fullfp16."""

    def as_cpu(flag: re.Match[str]) -> str:
        features = [_ZIG_FEATURES.get(name, name) for name in flag[2].split("+")[1:]]
        return "+".join([f"-mcpu=generic+v{flag[1].replace('.', '_')}a", *features])

    for path in (source / "CMakeLists.txt", source / "cmake" / "ncnn_add_layer.cmake"):
        text = re.sub(r"-march=armv(8(?:\.\d)?)-a([+\w]*)", as_cpu, path.read_text(encoding="utf-8"))
        path.write_text(text.replace("-mfpu=neon-vfpv4", "-mcpu=generic+v7a+neon+vfp4"), encoding="utf-8")
