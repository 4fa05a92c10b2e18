"""Opening the app on a phone, whose localhost adb leads to this machine's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from compress.devices.adb import Adb, _run, choose_phone, time_limit
from compress.errors import InputError, ToolError
from compress.webapp.server import address


def find_phone(device: str) -> Adb:
    kind, colon, serial = device.partition(":")
    if kind != "adb" or (colon and not serial):
        raise InputError(f"--device {device}: expected adb or adb:SERIAL; for this machine, use --serve")
    return choose_phone(serial or None)


@contextmanager
def opened_on(phone: Adb, phone_port: int, local_port: int) -> Iterator[str]:
    """Yield the address that the phone's browser was sent to."""
    _reverse(phone, f"tcp:{phone_port}", f"tcp:{local_port}")
    try:
        answer = phone.shell(f"am start -a android.intent.action.VIEW -d {address(phone_port)}")
        # Older versions of am exit with 0 after an error.
        if errors := [line for line in answer.splitlines() if line.startswith("Error")]:
            raise ToolError(f"{phone.label} cannot open a web page; install a browser on it ({errors[0]})")
        yield address(phone_port)
    finally:
        with suppress(ToolError):  # unplugging is how the app is carried away
            _reverse(phone, "--remove", f"tcp:{phone_port}")


def _reverse(phone: Adb, *arguments: str) -> None:
    status, output = _run(["-s", phone.serial, "reverse", *arguments], time_limit(), phone.label)
    if status:
        raise ToolError(f"{phone.label}: adb reverse failed ({output.strip()}); try another --port")
