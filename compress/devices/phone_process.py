"""A runner on the phone, asked one thing at a time. The requests are listed in `runner/main.cpp`."""

import base64
import json
import subprocess
import threading
import weakref
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, Self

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
        process = adb.start(script)
        assert process.stdin and process.stdout
        self._adb, self._requests, self._replies = adb, process.stdin, process.stdout
        self.close = weakref.finalize(self, _stop, process)

    def ask(self, request: str, payload: bytes = b"", seconds: float = 0) -> dict[str, Any]:
        """The reply to a request that is meant to take about `seconds`."""
        limit, reply = seconds + time_limit(), Future[dict[str, Any]]()
        message = f"{request} {len(payload)}\n".encode() + base64.b64encode(payload) + b"\n"
        # In a thread, as writing to a pipe has no time limit of its own.
        threading.Thread(target=self._exchange, args=(message, reply), daemon=True).start()
        try:
            return reply.result(limit)
        except TimeoutError as error:
            self.close()
            advice = f"for a very slow model, raise {TIME_LIMIT_VARIABLE}"
            raise ToolError(f"{no_answer(self._adb.label, limit)}; {advice}") from error

    def _exchange(self, message: bytes, reply: Future[dict[str, Any]]) -> None:
        try:
            with suppress(OSError):  # its output says why it has gone
                self._requests.write(message)
                self._requests.flush()
            reply.set_result(self._read_reply())
        except Exception as error:
            reply.set_exception(error)

    def _read_reply(self) -> dict[str, Any]:
        remark = ""
        for line in self._replies:
            _, ended, status = line.rpartition(END_MARKER.encode())
            if ended:
                raise self._crash(status.decode(errors="replace").strip(), remark)
            if not line.startswith(_REPLY):
                remark = line.decode(errors="replace").strip()[-300:] or remark
            # A crash or a disconnection can cut a reply short, and what follows says which it was.
            elif line.rstrip().endswith(b"}"):
                with suppress(ValueError):
                    return self._checked(json.loads(line.removeprefix(_REPLY)), remark)
        raise self._adb.disconnected(remark)

    def _checked(self, reply: dict[str, Any], remark: str) -> dict[str, Any]:
        if "error" in reply:
            raise ToolError(": ".join(filter(None, [self._adb.label, reply["error"], remark])))
        return reply

    def _crash(self, status: str, remark: str) -> ToolError:
        cause = _CAUSES.get(int(status), "") if status.isdecimal() else ""
        details = [f"the runner crashed on {self._adb.label} (status {status})", cause, remark]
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
        # Closing waits for any thread that is stuck on the pipe.
        with suppress(RuntimeError):  # no thread starts once Python is exiting
            threading.Thread(target=_close, args=(pipe,), daemon=True).start()


def _close(pipe: IO[bytes]) -> None:
    with suppress(OSError):
        pipe.close()
