"""What a phone says of itself: its name and processor, and how hot and charged it is."""

import re
from dataclasses import dataclass
from typing import Any

from compress.devices.adb import Adb

_THERMAL_STATUS = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")
_EMULATED_HARDWARE = ("goldfish", "ranchu", "cutf", "vbox")


@dataclass(frozen=True)
class Identity:
    name: str
    soc: str
    android: str
    abis: tuple[str, ...]  # the phone's favourite first
    kernel_machine: str
    is_emulator: bool

    def emulates(self, abi: str) -> bool:
        """True also where ARM code is translated for an x86 processor, as on a Chromebook."""
        return self.is_emulator or abi.startswith("arm") != self.kernel_machine.startswith(("arm", "aarch"))


def read_identity(adb: Adb) -> Identity:
    return parse_identity(adb.shell('getprop; echo "[machine]: [$(uname -m)]"'))


def parse_identity(listing: str) -> Identity:
    values = dict(re.findall(r"^\[(.+?)\]: \[(.*)\]\s*$", listing, re.MULTILINE))

    def joined(*keys: str) -> str:
        return " ".join(values[key] for key in keys if values.get(key))

    abis = joined("ro.product.cpu.abilist") or joined("ro.product.cpu.abi")
    return Identity(
        name=joined("ro.product.manufacturer", "ro.product.model") or "an unnamed phone",
        soc=joined("ro.soc.manufacturer", "ro.soc.model") or joined("ro.board.platform") or "unknown SoC",
        android=joined("ro.build.version.release"),
        abis=tuple(filter(None, abis.split(","))),
        kernel_machine=joined("machine"),
        is_emulator="1" in joined("ro.kernel.qemu", "ro.boot.qemu")
        or joined("ro.hardware").startswith(_EMULATED_HARDWARE),
    )


def read_state(adb: Adb) -> dict[str, Any]:
    return parse_state(adb.shell("dumpsys thermalservice; dumpsys battery; true"))


def parse_state(report: str) -> dict[str, Any]:
    """None stands for what the phone does not report; the thermal service came with Android 10."""

    def number(label: str) -> int | None:
        match = re.search(rf"^\s*{label}: (-?\d+)\s*$", report, re.MULTILINE)
        return int(match[1]) if match else None

    status, tenths = number("Thermal Status"), number("temperature")
    power = re.findall(r"^\s*\w+ powered: (true|false)", report, re.MULTILINE)
    return {
        "thermal": None if status is None else dict(enumerate(_THERMAL_STATUS)).get(status),
        "battery_percent": number("level"),
        "battery_celsius": None if tenths is None else tenths / 10,
        "plugged_in": "true" in power if power else None,
    }


def is_throttling(state: dict[str, Any]) -> bool:
    return state["thermal"] not in (None, "none")
