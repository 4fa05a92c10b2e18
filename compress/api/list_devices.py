from typing import Any

from compress.devices.adb import Adb, Attached, attached_phones
from compress.devices.phone_facts import read_identity
from compress.errors import ToolError


def list_devices() -> list[dict[str, Any]]:
    """The phones that adb sees. `device` is what --device takes, and `problem` says why one cannot be used."""
    return [_describe(phone) for phone in attached_phones()]


def _describe(phone: Attached) -> dict[str, Any]:
    entry = {"device": f"adb:{phone.serial}", "state": phone.state, "problem": phone.problem}
    if phone.problem:
        return entry
    try:
        identity = read_identity(Adb(phone.serial))
    except ToolError as error:
        return {**entry, "problem": f"does not answer: {error}"}
    return {
        **entry,
        "name": identity.name,
        "soc": identity.soc,
        "android": identity.android,
        "abis": list(identity.abis),
        "emulated": identity.emulates("".join(identity.abis[:1])),
    }
