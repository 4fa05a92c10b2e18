"""The runner that suits a phone: built once and cached, or the user's own."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from compress.devices.runner.library import build_library, compiler, library_key
from compress.devices.runner.targets import TARGETS, Target
from compress.devices.runner.tools import run_tool
from compress.errors import InputError, ToolError
from compress.support.progress import say

HEADER = Path(__file__).with_name("compress_vision.h")
MAIN = Path(__file__).with_name("main.cpp")
PROTOCOL = 1


def target_for(abis: Sequence[str], label: str) -> Target:
    for abi in abis:
        if abi in TARGETS:
            return TARGETS[abi]
    raise ToolError(f"{label} runs {', '.join(abis) or 'no known ABI'}; the runner serves {', '.join(TARGETS)}")


def target_of(runner: Path) -> Target:
    try:
        with runner.open("rb") as stream:
            start = stream.read(20)
    except OSError as error:
        raise InputError(f"--runner {runner}: cannot be read: {error.strerror}") from error
    for target in TARGETS.values():
        if start[:4] == b"\x7fELF" and start[18:] == target.elf_machine.to_bytes(2, "little"):
            return target
    raise InputError(f"--runner {runner}: is not an executable for {', '.join(TARGETS)}")


def build_runner(target: Target) -> Path:
    cache = Path(os.environ.get("COMPRESS_RUNNER_CACHE") or user_cache_path("compress") / "runner").resolve()
    recipe = library_key(target).encode() + MAIN.read_bytes() + HEADER.read_bytes()
    runner = cache / f"runner-{target.abi}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if runner.is_file():
        return runner
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{target.abi}.lock"):
        if not runner.is_file():
            library, partial = build_library(target, cache), runner.with_suffix(".partial")
            say(f"Building the runner for {target.abi}.")
            flags = ["-std=c++11", "-O2", "-fno-exceptions", "-static", "-s", "-I", library / "include" / "ncnn"]
            run_tool([*compiler(target), *flags, MAIN, library / "lib" / "libncnn.a", "-o", partial], cache)
            partial.replace(runner)
    return runner
