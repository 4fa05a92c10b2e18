"""Options that `run` and `export` share. The command line reads the defaults from here, so this stays light."""

import math
from typing import Literal, get_args

from compress.errors import InputError

Precision = Literal["fp16", "int8", "auto"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
DEFAULT_BUDGET = "15m"
DEFAULT_MAX_DROP = 1.0


def check_max_drop(max_drop: float) -> None:
    if not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop {max_drop:g}: must be zero or more points")


def check_precision(precision: str) -> Precision:
    if precision not in PRECISIONS:
        raise InputError(f"--precision {precision}: expected one of {', '.join(PRECISIONS)}")
    return precision
