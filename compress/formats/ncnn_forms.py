"""Quicker forms of some NCNN layers. Only the NCNN file takes them, since other runtimes would not gain.

- An activation with an exponential  becomes  Clip -> four HardSwish, which follow its curve to within 0.05.
- A first convolution of kernel 3n and stride n  becomes  Reorg -> 3x3 convolution, which computes the same by Winograd.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from compress.formats.exported import ExportedModel
from compress.formats.ncnn_bin import read_weights, write_weights
from compress.formats.ncnn_param import Layer, apart_from_activation, fuse_activations, read_param, write_param
from compress.model.spec import Size

STEM = "stem"
# The floor, then each HardSwish's slope and offset: least squares, with most weight near zero, where most values lie.
CURVES = {
    "Swish": (-5.1349, ((0.0285, 0.8654), (0.103, 0.7606), (0.703, 1.004), (0.1637, 0.828))),
    "Mish": (-8.758, ((0.0204, 0.9355), (0.0658, 0.8719), (0.1419, 0.8343), (0.8043, 0.9889))),
    "GELU": (-15.0233, ((0.034, 0.9091), (0.0966, 0.8293), (0.2185, 0.7754), (1.5723, 1.0199))),
}
EXACT_FORMS = frozenset({STEM})
ALL_FORMS = EXACT_FORMS | set(CURVES)
_NO_CEILING = "3.4e38"
_KERNEL, _DILATION, _STRIDE, _PADDING = 1, 2, 3, 4


def describe_forms(forms: Collection[str]) -> str:
    return f"quicker {' and '.join(sorted(forms))}"


def stem_block(window: dict[int, int], inputs: int, size: Size) -> int | None:
    """The side of the blocks that a convolution with these NCNN settings can read as channels, if there are any."""
    block = window.get(_STRIDE, 1)
    fits = all(window.get(key) == value for key, value in block_window(block).items())
    return block if fits and block > 1 and inputs == 3 and not any(side % block for side in size) else None


def block_window(block: int) -> dict[int, int]:
    across = {_KERNEL: 3 * block, _DILATION: 1, _STRIDE: block, _PADDING: block}
    return {key + down: value for key, value in across.items() for down in (0, 10)}


def quicken(model: ExportedModel, forms: Collection[str]) -> None:
    """Rewrite the files. `forms` are STEM and the keys of CURVES."""
    if not forms:
        return
    layers = read_param(model.path)
    if STEM in forms:
        layers = _with_folded_stem(model, layers)
    slow = CURVES.keys() & forms
    apart = [part for layer in layers for part in _unfused(layer, slow)]
    chains = [part for layer in apart for part in (_chain(layer) if layer.type in slow else [layer])]
    write_param(model.path, fuse_activations(chains))


def _unfused(layer: Layer, kinds: Collection[str]) -> list[Layer]:
    parts = apart_from_activation(layer)
    return parts if parts[-1].type in kinds else [layer]


def _chain(activation: Layer) -> Iterator[Layer]:
    floor, bends = CURVES[activation.type]
    steps = [("Clip", str(floor), _NO_CEILING), *(("HardSwish", str(slope), str(offset)) for slope, offset in bends)]
    (result,) = activation.outputs
    blobs = [*activation.inputs, *(f"{result}_{index}" for index in range(len(bends))), result]
    for index, (kind, *values) in enumerate(steps):
        yield Layer(kind, f"{activation.name}_{index}", (blobs[index],), (blobs[index + 1],), dict(enumerate(values)))


def _with_folded_stem(model: ExportedModel, layers: Sequence[Layer]) -> list[Layer]:
    first, stem, *rest = layers
    if stem.type != "Convolution" or stem.inputs != (model.input,):
        return [*layers]
    if not (block := stem_block({key: stem.integer(key) for key in block_window(1)}, 3, model.spec.input_size)):
        return [*layers]
    weights = read_weights(model.files[1], layers)
    # Reorg orders its channels by (colour, row in the block, column in the block).
    weights[stem.name][0] = weights[stem.name][0].reshape(-1, 3, 3, block, 3, block).transpose(0, 1, 3, 5, 2, 4)
    write_weights(model.files[1], layers, weights)
    blocks = Layer("Reorg", f"{stem.name}_blocks", stem.inputs, (f"{model.input}_blocks",), {0: str(block)})
    params = stem.params | {key: str(value) for key, value in block_window(1).items()}
    return [first, blocks, replace(stem, inputs=blocks.outputs, params=params), *rest]
