"""Calling our own code in a fresh process: a native crash becomes an error, and RAM is the callee's alone."""

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from compress.errors import CompressError, ToolError

_PACKAGE_PARENT = str(Path(__file__).parents[2])
_START = "import sys; sys.path.append(sys.argv[1]); from compress.support.child import serve; serve()"


class Child:
    """A helper process. Functions are named as `module:function`, so the parent need not import them."""

    def __init__(self, label: str, *, allow_torch: bool = False) -> None:
        self._label = label
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)
        # -P keeps the user's working folder, where a `compress.py` may lie, off the import path.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, _PACKAGE_PARENT, "torch" if allow_torch else "no-torch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )

    def call(self, function: str, *arguments: Any) -> Any:
        """Return what `module:function` returns. `method` alone calls it on the object made by `hold`."""
        return self._request(function, arguments, hold=False)

    def hold(self, factory: str, *arguments: Any) -> None:
        self._request(factory, arguments, hold=True)

    def _request(self, name: str, arguments: tuple[Any, ...], hold: bool) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((name, arguments, hold), self._process.stdin)
            self._process.stdin.flush()
            succeeded, result = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            status = self._process.wait()
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise ToolError(": ".join([f"{self._label} crashed (status {status})", *last_words])) from error
        if succeeded:
            return result
        raise result if isinstance(result, CompressError) else ToolError(f"{self._label} failed: {result}")

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve() -> None:
    if sys.argv[2] == "no-torch":
        # onnxsim imports torch when it can, which costs seconds and buys nothing here.
        sys.modules["torch"] = None  # type: ignore[assignment]
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print; that must not mix with the replies
    held = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, arguments, hold = pickle.load(sys.stdin.buffer)
        reply: tuple[bool, Any]
        try:
            module, _, attribute = name.rpartition(":")
            result = getattr(importlib.import_module(module) if module else held, attribute)(*arguments)
            if hold:
                held, result = result, None
            reply = (True, result)
        except CompressError as error:
            reply = (False, error)
        except Exception as error:
            reply = (False, " ".join(f"{type(error).__name__}: {error}".split()))
        pickle.dump(reply, replies)
        replies.flush()
