"""The adb client. Every call has a time limit, and none trusts adb's exit status alone."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compress.errors import InputError, ToolError

END_MARKER = "compress-exit-status="
TIME_LIMIT_VARIABLE = "COMPRESS_ADB_TIMEOUT"
_QUICK_SECONDS = 15
_SLOWEST_BYTES_A_SECOND = 500_000
_ADVICE = {
    "unauthorized": "is unauthorised: unlock it and accept the 'Allow USB debugging' prompt",
    "offline": "is offline: plug it in again, or run `adb reconnect offline`",
    "no permissions": "cannot be opened by this user: add a udev rule for it, or join the plugdev group",
}


def time_limit() -> float:
    """Seconds that a phone may stay silent."""
    text = os.environ.get(TIME_LIMIT_VARIABLE, "60")
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise InputError(f"{TIME_LIMIT_VARIABLE}={text}: expected a whole number of seconds")
    return float(text)


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str

    @property
    def problem(self) -> str | None:
        return None if self.state == "device" else _ADVICE.get(self.state, f"is not ready: adb says '{self.state}'")


def attached_phones() -> list[Attached]:
    status, output = _run(["devices"], min(time_limit(), _QUICK_SECONDS), "adb")
    if status:
        raise ToolError(f"adb cannot list devices: {_last_line(output)}")
    lines = [line.split("\t", 1) for line in output.splitlines() if "\t" in line]
    return [Attached(serial, re.split(r" \(|;", state)[0].strip()) for serial, state in lines]


def choose_phone(serial: str | None) -> "Adb":
    phones = attached_phones()
    serials = ", ".join(phone.serial for phone in phones)
    serial = serial or os.environ.get("ANDROID_SERIAL")
    matching = [phone for phone in phones if not serial or phone.serial == serial]
    if not phones:
        raise ToolError("no phone is attached: plug one in and turn on USB debugging in its developer options")
    if not matching:
        raise ToolError(f"no phone has the serial {serial}; attached: {serials}")
    if len(matching) > 1:
        raise ToolError(f"several phones are attached ({serials}); choose one with --device adb:SERIAL")
    if matching[0].problem:
        raise ToolError(f"phone {matching[0].serial} {matching[0].problem}")
    return Adb(matching[0].serial)


class Adb:
    """One phone. A `script` is parsed by the phone's shell, so no text of a user's may go into it."""

    def __init__(self, serial: str) -> None:
        self.serial, self.label = serial, f"phone {serial}"

    def shell(self, script: str) -> str:
        _, output = _run(self._shell_arguments(script), min(time_limit(), _QUICK_SECONDS), self.label)
        # adb exits with 0 when the phone goes away in the middle of a command.
        text, marker, status = output.rpartition(END_MARKER)
        if not marker:
            raise self.disconnected(output)
        if status.split()[:1] != ["0"]:
            raise ToolError(f"{self.label}: a command failed: {_last_line(text)}")
        return text

    def start(self, script: str) -> subprocess.Popen[bytes]:
        """A command to talk to. Its last line is `END_MARKER` and its exit status."""
        command = [_program(), *self._shell_arguments(script)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def push(self, source: Path, destination: str) -> None:
        seconds = time_limit() + source.stat().st_size / _SLOWEST_BYTES_A_SECOND
        status, output = _run(["-s", self.serial, "push", str(source.resolve()), destination], seconds, self.label)
        if status:
            errors = [line for line in output.splitlines() if "error" in line]
            raise ToolError(
                f"{self.label}: {source.name} cannot be copied: {_last_line(''.join(errors[:1]) or output)}"
            )

    def disconnected(self, output: str) -> ToolError:
        detail = f" ({_last_line(output)})" if output.strip() else ""
        return ToolError(f"{self.label} was disconnected in the middle of a command{detail}; check the cable")

    def _shell_arguments(self, script: str) -> list[str]:
        return ["-s", self.serial, "shell", f"({script}) 2>&1; echo {END_MARKER}$?"]


def no_answer(label: str, seconds: float) -> ToolError:
    return ToolError(f"{label} gave no answer in {seconds:.0f} s")


def _program() -> str:
    kits = [os.environ.get(name) for name in ("ANDROID_HOME", "ANDROID_SDK_ROOT")]
    folders = [os.environ.get("PATH", ""), *(str(Path(kit) / "platform-tools") for kit in kits if kit)]
    program = shutil.which("adb", path=os.pathsep.join(folders))
    if not program:
        raise ToolError("adb is not installed: install Android's platform-tools, and put adb on PATH")
    return program


def _run(arguments: list[str], seconds: float, label: str) -> tuple[int, str]:
    # A file and not a pipe, which the server that adb may start could hold open.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            finished = subprocess.run(
                [_program(), *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=seconds
            )
        except subprocess.TimeoutExpired as error:
            raise no_answer(label, seconds) from error
        log.seek(0)
        return finished.returncode, log.read()


def _last_line(output: str) -> str:
    return "".join(output.strip().splitlines()[-1:])[-300:]
