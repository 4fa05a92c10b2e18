"""Telling one machine from another, so that timings stay with the one that took them."""

import hashlib
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from compress.devices import LOCAL

# Not the threads, which are an option, nor a phone's temperature, which passes.
_LASTING = ("name", "cpu", "cores", "pinned_cores", "system", "arithmetic", "emulated", "ncnn")


def describe_machine(environment: Mapping[str, Any], runtime: str) -> dict[str, str]:
    machine = {key: str(environment[key]) for key in _LASTING if key in environment}
    if environment["device"] == LOCAL:
        machine |= {"python": platform.python_version(), runtime: version(runtime)}
        # GitHub's hosted machines share host names, but not runner names.
        name = platform.node() + os.environ.get("RUNNER_NAME", "")
    else:
        name = environment["device"]  # with the phone's serial number
    # Baselines are committed, so the name itself stays out of them.
    return machine | {"host": hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}


def differences(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    return sorted(key for key in {*stored, *current} if stored.get(key) != current.get(key))
