"""Recognising an activation by its curve, since every exporter spells it with other operators.

x * Sigmoid(x), x / (1 + Exp(-x)) and Swish(x) give the same values on the same points, and all become `silu`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compress.model.graph import Array

_REACH = np.concatenate([np.linspace(0.05, 8, 54), np.geomspace(10, 1e6, 16)])
POINTS = np.concatenate([[-1.0, 0.0, 1.0], -_REACH, _REACH])
# A faint curve is no line, and a sixth may be written in FP16.
_SLACK = {"scale": 1e-12, "hardsigmoid": 2e-4, "hardswish": 5e-4}
_erf = np.vectorize(math.erf)


def _sigmoid(x: Array) -> Array:
    return (1 + np.tanh(x / 2)) / 2


def _clip(x: Array, low: Any = None, high: Any = None, **old: float) -> Array:
    return np.clip(x, old.get("min", low), old.get("max", high))


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: x * _sigmoid(x),
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
}

# ONNX operators that treat each number alone, taking the node's inputs and attributes.
POINTWISE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": lambda *values: np.max(np.broadcast_arrays(*values), 0),
    "Min": lambda *values: np.min(np.broadcast_arrays(*values), 0),
    "Neg": np.negative,
    "Exp": np.exp,
    "Erf": _erf,
    "Reciprocal": np.reciprocal,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Clip": _clip,
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "Swish": lambda x, alpha=1.0: x * _sigmoid(alpha * x),
    "Gelu": lambda x, approximate="none": _ACTIVATIONS["gelu"](x) if approximate == "none" else x * np.nan,
    **{name: _ACTIVATIONS[name.lower()] for name in ("Relu", "Sigmoid", "Tanh", "HardSwish", "Mish")},
}
_CURVES = {op: function(POINTS) for op, function in _ACTIVATIONS.items()}


def recognise_curve(values: Array) -> tuple[str, dict[str, float]] | None:
    """The one operation, with its attributes, that turns POINTS into `values`."""
    below, offset, above = map(float, values[:3])
    guesses: list[tuple[str, dict[str, float], Array]] = [
        ("scale", {"factor": above - offset, "offset": offset}, POINTS * (above - offset) + offset),
        *((op, {}, curve) for op, curve in _CURVES.items()),
        ("leaky_relu", {"slope": -below}, np.where(POINTS < 0, -below * POINTS, POINTS)),
    ]
    for op, attrs, curve in guesses:
        if np.isfinite(values).all() and np.allclose(values, curve, rtol=1e-5, atol=_SLACK.get(op, 1e-5)):
            return op, attrs
    return None
