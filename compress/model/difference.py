"""How far one network's outputs are from another's."""

import math
from collections.abc import Sequence

import numpy as np

from compress.model.graph import Array


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst output's L2 error over its norm; infinite for a wrong shape or a NaN."""
    errors = [
        np.linalg.norm(ours.ravel() - theirs.ravel().astype(np.float64)) / (np.linalg.norm(theirs.ravel()) + 1e-30)
        if ours.squeeze().shape == theirs.squeeze().shape
        else math.inf
        for ours, theirs in zip(actual, expected, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max())
