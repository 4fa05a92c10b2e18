"""The build tools of the `phone` extra."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from compress.errors import ToolError
from compress.support.progress import progress

_PACKAGES = ("ziglang", "cmake", "ninja", "unearth")


def program(name: str) -> str:
    if missing := [package for package in _PACKAGES if not importlib.util.find_spec(package)]:
        raise ToolError(
            f"building the phone's runner needs {', '.join(missing)}: "
            "pip install '.[phone]' in compress's checkout, or give your own build with --runner"
        )
    folders = [
        import_module("ziglang").__path__[0],
        import_module("cmake").CMAKE_BIN_DIR,
        import_module("ninja").BIN_DIR,
    ]
    return shutil.which(name, path=os.pathsep.join(folders)) or name


def run_tool(command: Sequence[str | Path], cache: Path, label: str = "") -> None:
    """With a `label`, ninja's count of steps is shown as progress."""
    # Flags that the user keeps for their own machine's compiler do not suit a phone.
    environment = {key: value for key, value in os.environ.items() if key not in ("CFLAGS", "CXXFLAGS", "LDFLAGS")}
    environment |= {"NINJA_STATUS": "[%f/%t] ", "ZIG_GLOBAL_CACHE_DIR": str(cache / "zig")}
    environment["ZIG_LOCAL_CACHE_DIR"] = environment["ZIG_GLOBAL_CACHE_DIR"]
    lines = []
    with (
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as process,
        progress(None, label, 1) as bar,
    ):
        for line in process.stdout or ():
            lines.append(line)
            if label and (step := re.match(r"\[(\d+)/(\d+)\]", line)):
                bar.update(int(step[1]) / int(step[2]) - bar.n)
    if process.returncode:
        log = cache / "failed-build.log"
        log.write_text("".join(lines), encoding="utf-8")
        raise ToolError(f"the phone's runner failed to build; the compiler's output is in {log}")
