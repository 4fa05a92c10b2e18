"""Sharing the user's time among the stages."""

import math
import re
import time

from compress.errors import InputError

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(value: str | float) -> float:
    """Seconds, from "90s", "20m" or "1h30m". In Python a number is seconds."""
    if isinstance(value, str):
        text = value.strip().lower()
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise InputError(f"--budget {value}: expected a time with its unit, such as 90s, 20m or 1h30m")
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, text))
    else:
        seconds = value
    if not 0 < seconds < math.inf:
        raise InputError(f"--budget {value}: must be more than zero")
    return seconds


class Budget:
    def __init__(self, seconds: float, started: float) -> None:
        self.seconds, self._started = seconds, started
        self._spent_before = 0.0

    @property
    def elapsed(self) -> float:
        """With the time of resumed stages."""
        return self._spent_before + time.monotonic() - self._started

    @property
    def left(self) -> float:
        return self.seconds - self.elapsed

    def charge(self, seconds: float) -> None:
        """Count a resumed stage's time, so that later stages get what they would have got."""
        self._spent_before += seconds

    def allot(self, share: float, shares_left: float, reserve: float) -> float:
        """A stage's part of what is left after `reserve`; never nothing, so that every step runs."""
        return max((self.left - reserve) * share / shares_left, 0.5)
