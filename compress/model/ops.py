"""The closed set of operations. `network.py` runs them and `exporting/onnx_graph.py` writes them."""

from dataclasses import dataclass
from enum import Enum, auto


class Channels(Enum):
    """How an operation relates its output's channels to its inputs'; all that pruning needs to know of it."""

    MIXED = auto()  # weights connect every input channel to every output channel
    KEPT = auto()  # output channel i depends on input channel i alone
    JOINED = auto()
    FROZEN = auto()  # channels cannot be removed on either side


@dataclass(frozen=True)
class Op:
    channels: Channels
    inputs: int | None = 1  # None: one or more
    attrs: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    optional_weights: tuple[str, ...] = ()


_WINDOW = ("kernel", "stride", "padding", "ceil_mode")
_FILTER = ("stride", "padding", "dilation", "groups")

ACTIVATIONS: dict[str, Op] = {
    **dict.fromkeys(
        ("relu", "relu6", "silu", "hardswish", "mish", "gelu", "sigmoid", "hardsigmoid", "tanh"),
        Op(Channels.KEPT),
    ),
    "leaky_relu": Op(Channels.KEPT, attrs=("slope",)),
}

OPS: dict[str, Op] = {
    **ACTIVATIONS,
    "input": Op(Channels.FROZEN, inputs=0),
    "constant": Op(Channels.FROZEN, inputs=0, weights=("value",)),
    "conv": Op(Channels.MIXED, attrs=_FILTER, weights=("weight",), optional_weights=("bias",)),
    "conv_transpose": Op(
        Channels.FROZEN, attrs=(*_FILTER, "output_padding"), weights=("weight",), optional_weights=("bias",)
    ),
    "linear": Op(Channels.MIXED, weights=("weight",), optional_weights=("bias",)),
    "batch_norm": Op(Channels.KEPT, attrs=("eps",), weights=("weight", "bias", "running_mean", "running_var")),
    **dict.fromkeys(("add", "sub", "mul", "div"), Op(Channels.KEPT, inputs=2)),
    "scale": Op(Channels.KEPT, attrs=("factor", "offset")),
    "concat": Op(Channels.JOINED, inputs=None, attrs=("axis",)),
    "max_pool": Op(Channels.KEPT, attrs=_WINDOW),
    "avg_pool": Op(Channels.KEPT, attrs=(*_WINDOW, "count_include_pad")),
    "global_avg_pool": Op(Channels.KEPT),
    "global_max_pool": Op(Channels.KEPT),
    "upsample_nearest": Op(Channels.KEPT, attrs=("scale",)),
    "upsample_bilinear": Op(Channels.KEPT, attrs=("scale", "align_corners")),
    "pad": Op(Channels.KEPT, attrs=("sides", "value")),  # sides: left, right, top, bottom
    "flatten": Op(Channels.KEPT),
    "slice": Op(Channels.FROZEN, attrs=("axis", "start", "stop")),
    "reshape": Op(Channels.FROZEN, attrs=("shape",)),  # 0 copies the input's dimension, -1 takes the rest
    "reshape_like": Op(Channels.FROZEN, inputs=2),
    "transpose": Op(Channels.FROZEN, attrs=("order",)),
    "channel_shuffle": Op(Channels.FROZEN, attrs=("groups",)),
    "matmul": Op(Channels.FROZEN, inputs=2),
    "softmax": Op(Channels.FROZEN, attrs=("axis",)),
    "l2_normalise": Op(Channels.FROZEN),  # over the channels, at each position
    "mean": Op(Channels.FROZEN, attrs=("axis",)),  # keeps the axis, with length 1
    "max": Op(Channels.FROZEN, attrs=("axis",)),
}
