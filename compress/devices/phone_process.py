"""A runner on the phone, asked one thing at a time. The requests are listed in `runner/main.cpp`."""

import base64
import json
import subprocess
import threading
import weakref
from contextlib import suppress
from typing import Any, Self

import numpy as np

from compress.devices.adb import END_MARKER, TIME_LIMIT_VARIABLE, Adb, no_answer, time_limit
from compress.errors import ToolError
from compress.model.graph import Array

_REPLY = b"compress-reply "
_CAUSES = {
    126: "it cannot be started; it must be a static executable for this processor",
    127: "it cannot be started; it must be a static executable for this processor",
    132: "an illegal instruction; some phones claim FP16 arithmetic that they lack, so try --precision fp32",
    134: "it aborted",
    137: "it was killed, most likely for lack of memory",
    139: "a segmentation fault",
}


class PhoneProcess:
    def __init__(self, adb: Adb, script: str) -> None:
        self._adb, self._process = adb, adb.start(script)
        self.close = weakref.finalize(self, _stop, self._process)

    def ask(self, request: str, payload: bytes = b"", seconds: float = 0) -> dict[str, Any]:
        """The reply to a request that is meant to take about `seconds`."""
        assert self._process.stdin and self._process.stdout
        limit, expired, remarks = seconds + time_limit(), threading.Event(), [""]

        def give_up() -> None:
            expired.set()
            self._process.kill()

        watchdog = threading.Timer(limit, give_up)
        watchdog.start()
        try:
            with suppress(OSError):  # its output says why it has gone
                self._process.stdin.write(f"{request} {len(payload)}\n".encode() + base64.b64encode(payload) + b"\n")
                self._process.stdin.flush()
            for line in self._process.stdout:
                if line.startswith(_REPLY):
                    if line.endswith(b"\n"):
                        return self._parse(line, remarks[-1])
                elif (text := line.decode(errors="replace").strip()) and END_MARKER in text:
                    raise self._crash(text.rpartition(END_MARKER)[2], remarks[-1])
                elif text:
                    remarks.append(text[-300:])
        finally:
            watchdog.cancel()
        if expired.is_set():
            raise ToolError(f"{no_answer(self._adb.label, limit)}; for a very slow model, raise {TIME_LIMIT_VARIABLE}")
        raise self._adb.disconnected(remarks[-1])

    def _parse(self, line: bytes, remark: str) -> dict[str, Any]:
        try:
            reply = json.loads(line.removeprefix(_REPLY))
        except ValueError as error:
            raise self._crash(line.rpartition(END_MARKER.encode())[2][:3].decode(errors="replace"), remark) from error
        if "error" in reply:
            raise ToolError(": ".join(filter(None, [self._adb.label, reply["error"], remark])))
        return reply

    def _crash(self, status: str, remark: str) -> ToolError:
        cause = _CAUSES.get(int(status), "") if status.strip().isdecimal() else ""
        details = [f"the runner crashed on {self._adb.label} (status {status.strip()})", cause, remark]
        return ToolError(": ".join(filter(None, details)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def reply_outputs(reply: dict[str, Any]) -> list[Array]:
    return [
        np.frombuffer(base64.b64decode(output["values"]), "<f4").reshape(output["shape"]) for output in reply["outputs"]
    ]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The runner ends when its input does."""
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
