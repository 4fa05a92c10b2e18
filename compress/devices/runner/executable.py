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
from compress.support.files import atomic_path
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
    recipe = library_key(target).encode() + MAIN.read_bytes() + HEADER.read_bytes()
    runner = _cache() / f"runner-{target.abi}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if not runner.is_file():
        say(f"Building the phone's runner for {target.abi}.")
        with atomic_path(runner) as partial:
            compile_program(MAIN, target, partial)
    return runner


def compile_program(source: Path, target: Target, program: Path) -> None:
    """A static executable from one C++ file that may use NCNN and our header."""
    command, cache = compiler(target), _cache()
    with FileLock(cache / f"{target.abi}.lock"):
        library = build_library(target, cache)
    includes = [f"-I{HEADER.parent}", f"-I{library / 'include' / 'ncnn'}"]
    flags = ["-std=c++11", "-fno-exceptions", "-static", "-s"]
    run_tool([*command, *flags, *includes, source, library / "lib" / "libncnn.a", "-o", program], cache)


def _cache() -> Path:
    return Path(os.environ.get("COMPRESS_RUNNER_CACHE") or user_cache_path("compress") / "runner").resolve()
