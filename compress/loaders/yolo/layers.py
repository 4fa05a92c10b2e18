"""Rules for torch's own layers."""

from compress.loaders.yolo.block import Block, Rule
from compress.loaders.yolo.folding import absorb_space_to_depth
from compress.model.builder import conv_attrs, pair

_ACTIVATIONS = {
    "SiLU": "silu",
    "Hardswish": "hardswish",
    "Hardsigmoid": "hardsigmoid",
    "ReLU": "relu",
    "ReLU6": "relu6",
    "Mish": "mish",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
}


def _filter(block: Block, op: str, x: str, **more: object) -> str:
    layer = block.module
    if layer.get("padding_mode", "zeros") != "zeros" or isinstance(layer.padding, str):
        raise block.refusal(f"with padding={layer.padding!r} and padding_mode={layer.padding_mode!r}")
    attrs = conv_attrs(layer.stride, layer.padding, layer.dilation, layer.groups)
    return block.add(op, x, weights=("weight", "bias"), **attrs, **more)


def _conv(block: Block, x: str) -> str:
    if block.node(x).op == "input" and block.module.in_channels != 3:
        raise block.refusal(f"that takes {block.module.in_channels} channels, not an RGB picture")
    return absorb_space_to_depth(block, _filter(block, "conv", x))


def _conv_transpose(block: Block, x: str) -> str:
    return _filter(block, "conv_transpose", x, output_padding=pair(block.module.output_padding))


def _batch_norm(block: Block, x: str) -> str:
    weights = ("weight", "bias", "running_mean", "running_var")
    if any(block.module.get(name) is None for name in weights):
        raise block.refusal("without stored statistics and weights")
    return block.add("batch_norm", x, weights=weights, eps=float(block.module.eps))


def _max_pool(block: Block, x: str) -> str:
    pool = block.module
    if pair(pool.dilation) != (1, 1):
        raise block.refusal("with dilation")
    kernel, stride, padding = map(pair, (pool.kernel_size, pool.stride, pool.padding))
    return block.add("max_pool", x, kernel=kernel, stride=stride, padding=padding, ceil_mode=bool(pool.ceil_mode))


def _upsample(block: Block, x: str) -> str:
    layer = block.module
    if layer.scale_factor is None:
        raise block.refusal("with a fixed size")
    scale = float(layer.scale_factor)
    if layer.mode == "nearest":
        return block.add("upsample_nearest", x, scale=scale)
    if layer.mode == "bilinear":
        return block.add("upsample_bilinear", x, scale=scale, align_corners=bool(layer.align_corners))
    raise block.refusal(f"in the mode {layer.mode}")


def _gelu(block: Block, x: str) -> str:
    if block.module.get("approximate", "none") != "none":
        raise block.refusal("that approximates")
    return block.add("gelu", x)


def _sequence(block: Block, x: str) -> str:
    return block.chain(x, *(name for name, _ in block.module.children()))


LAYERS: dict[str, Rule] = {
    **dict.fromkeys(_ACTIVATIONS, lambda block, x: block.add(_ACTIVATIONS[block.module.kind], x)),
    **dict.fromkeys(("BatchNorm2d", "SyncBatchNorm"), _batch_norm),
    **dict.fromkeys(("ConvTranspose2d", "DWConvTranspose2d"), _conv_transpose),
    **dict.fromkeys(("Identity", "Dropout", "Dropout2d"), lambda block, x: x),
    "Conv2d": _conv,
    "GELU": _gelu,
    "LeakyReLU": lambda block, x: block.add("leaky_relu", x, slope=float(block.module.negative_slope)),
    "MaxPool2d": _max_pool,
    "Sequential": _sequence,
    "Upsample": _upsample,
    "ZeroPad2d": lambda block, x: block.add("pad", x, sides=tuple(block.module.padding), value=0.0),
}
