"""Which NCNN layers can run in INT8, and which can hand their output on as INT8."""

from collections.abc import Collection, Sequence

from compress.formats.ncnn_bin import FILTER_KEYS
from compress.formats.ncnn_param import Layer

_PAD_VALUE, _GROUPS, _FEATURE_MASK = 18, 7, 31
_NO_FP16 = 0b11


def quantisable(layers: Sequence[Layer], outputs: Collection[str]) -> list[Layer]:
    """All that NCNN supports, but for the head's last layers and whatever decodes their outputs."""
    needed, final = set(outputs), set(outputs)
    found = []
    for layer in reversed(layers):
        if needed.isdisjoint(layer.outputs):
            continue
        needed.update(layer.inputs)
        if final.isdisjoint(layer.outputs):
            found += [layer] * _is_supported(layer)
        elif layer.type not in FILTER_KEYS:
            final.update(layer.inputs)
    return found[::-1]


def int8_readers(layers: Sequence[Layer], names: Collection[str]) -> dict[str, list[str]]:
    """For each INT8 convolution whose output only INT8 convolutions read, those readers."""
    # In NCNN a blob has a single reader; Split layers make the copies.
    reader_of = {blob: layer for layer in layers for blob in layer.inputs}
    # An InnerProduct cannot write INT8.
    convolutions = {layer.name: layer for layer in layers if layer.name in names and layer.type != "InnerProduct"}

    def readers(blob: str) -> list[str]:
        layer = reader_of.get(blob)
        if layer and layer.type == "Split":
            return [name for copy in layer.outputs for name in readers(copy)]
        return [layer.name if layer else ""]

    links = {name: readers(layer.outputs[0]) for name, layer in convolutions.items()}
    return {name: found for name, found in links.items() if all(reader in convolutions for reader in found)}


def original_blobs(layers: Sequence[Layer]) -> dict[str, str]:
    """For each blob, itself or the one that Split layers copied it from."""
    originals: dict[str, str] = {}
    for layer in layers:
        originals.update(
            {blob: originals[layer.inputs[0]] if layer.type == "Split" else blob for blob in layer.outputs}
        )
    return originals


def _is_supported(layer: Layer) -> bool:
    # What is too large for FP16 would overflow as it leaves an INT8 layer, too.
    if len(layer.inputs) != 1 or layer.integer(_FEATURE_MASK) & _NO_FP16:
        return False
    if layer.type == "InnerProduct":
        return True
    if layer.type not in ("Convolution", "ConvolutionDepthWise") or float(layer.params.get(_PAD_VALUE, 0)):
        return False  # NCNN would pad with the unscaled value
    # Other grouped convolutions get a single scale for each group.
    window = layer.integer(1) * layer.integer(11, layer.integer(1))
    depthwise = layer.integer(_GROUPS) == layer.integer(0) == layer.integer(6) // window
    return layer.type == "Convolution" or depthwise
