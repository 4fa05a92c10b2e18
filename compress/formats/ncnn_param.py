"""NCNN's `.param` text: a line for each layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from compress.errors import InputError
from compress.support.files import read_text, write_text

_MAGIC = "7767517"
# The keys of an activation that is fused into a convolution or an InnerProduct.
ACTIVATION_TYPE, ACTIVATION_PARAMS = 9, -23310
FEATURE_MASK = 31  # each bit turns a feature off for one layer
_ACTIVATING = {"Convolution", "ConvolutionDepthWise", "Deconvolution", "DeconvolutionDepthWise", "InnerProduct"}
_ACTIVATIONS = {1: "ReLU", 2: "ReLU", 3: "Clip", 4: "Sigmoid", 5: "Mish", 6: "HardSwish"}
_FUSING = {"Convolution", "ConvolutionDepthWise", "InnerProduct"}
_FUSED = {kind: str(number) for number, kind in _ACTIVATIONS.items() if kind in ("Clip", "HardSwish")}


@dataclass(frozen=True)
class Layer:
    type: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    params: dict[int, str] = field(default_factory=dict)

    def integer(self, key: int, default: int = 0) -> int:
        return int(self.params.get(key, default))


def read_param(path: Path) -> list[Layer]:
    lines = [line.split() for line in read_text(path).splitlines() if line.strip()]
    if lines[:1] != [[_MAGIC]]:
        raise InputError(f"{path}: is not an NCNN .param file: it does not start with {_MAGIC}")
    try:
        layer_count, blob_count = map(int, lines[1])
        layers = [_parse_layer(words) for words in lines[2:]]
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: is damaged: a line is not a whole NCNN layer") from error
    if len(layers) != layer_count:
        raise InputError(f"{path}: is damaged or truncated: it lists {len(layers)} of {layer_count} layers")
    made: set[str] = set()
    for layer in layers:
        if not made.issuperset(layer.inputs):
            raise InputError(f"{path}: is damaged: {layer.name} reads a blob that no earlier layer makes")
        made.update(layer.outputs)
    if len(made) > blob_count:
        raise InputError(f"{path}: is damaged: it has {len(made)} blobs but declares {blob_count}")
    return layers


def _parse_layer(words: list[str]) -> Layer:
    kind, name, input_count, output_count, *rest = words
    inputs_end = int(input_count)
    outputs_end = inputs_end + int(output_count)
    if len(rest) < outputs_end:
        raise ValueError(name)
    params = {int(key): value for key, value in (word.split("=", 1) for word in rest[outputs_end:])}
    return Layer(kind, name, tuple(rest[:inputs_end]), tuple(rest[inputs_end:outputs_end]), params)


def format_param(layers: Sequence[Layer]) -> str:
    lines = [_MAGIC, f"{len(layers)} {sum(len(layer.outputs) for layer in layers)}"]
    for layer in layers:
        counts = f"{len(layer.inputs)} {len(layer.outputs)}"
        params = [f"{key}={value}" for key, value in layer.params.items()]
        lines.append(" ".join([f"{layer.type:<24} {layer.name:<24} {counts}", *layer.inputs, *layer.outputs, *params]))
    return "\n".join(lines) + "\n"


def write_param(path: Path, layers: Sequence[Layer]) -> None:
    write_text(path, format_param(layers))


def fuse_activations(layers: Sequence[Layer]) -> list[Layer]:
    """Convolution -> HardSwish or Clip  becomes  Convolution with the activation inside."""
    # In NCNN a blob has a single reader; Split layers make the copies.
    readers = {layer.inputs[0]: layer for layer in layers if layer.type in _FUSED}
    fused, absorbed = [], set()
    for layer in layers:
        activation = readers.get(layer.outputs[0])
        if activation and layer.type in _FUSING and not layer.integer(ACTIVATION_TYPE):
            values = f"2,{activation.params[0]},{activation.params[1]}"
            params = {**layer.params, ACTIVATION_TYPE: _FUSED[activation.type], ACTIVATION_PARAMS: values}
            fused.append(replace(layer, outputs=activation.outputs, params=params))
            absorbed.add(activation.outputs)
        elif layer.outputs not in absorbed:
            fused.append(layer)
    return fused


def apart_from_activation(layer: Layer) -> list[Layer]:
    """The layer, and after it any activation that it held, under the same name."""
    if layer.type not in _ACTIVATING or not layer.integer(ACTIVATION_TYPE):
        return [layer]
    params = dict(layer.params)
    kind, values = int(params.pop(ACTIVATION_TYPE)), params.pop(ACTIVATION_PARAMS, "").split(",")[1:]
    between = (f"{layer.outputs[0]}_before_activation",)
    activation = Layer(_ACTIVATIONS[kind], layer.name, between, layer.outputs, dict(enumerate(values)))
    return [replace(layer, outputs=between, params=params), activation]


def unread_blobs(layers: Sequence[Layer]) -> tuple[str, ...]:
    read = {name for layer in layers for name in layer.inputs}
    return tuple(name for layer in layers for name in layer.outputs if name not in read)
