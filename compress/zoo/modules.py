"""torchvision's modules as graph nodes under their own names, with batch normalisation kept for training."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torchvision.models.mobilenetv3 import InvertedResidual
from torchvision.models.resnet import BasicBlock, Bottleneck
from torchvision.ops import SqueezeExcitation

from compress.model.builder import GraphBuilder, pair
from compress.model.graph import Array, GraphError
from compress.model.spec import IMAGENET_PREPROCESSING, Preprocessing
from compress.zoo.layers import scaled_channels

# An ImageNet backbone's scaling, on the whole picture.
PREPROCESSING = Preprocessing(mean=IMAGENET_PREPROCESSING.mean, std=IMAGENET_PREPROCESSING.std)
_COLOURS = 3
_ACTIVATIONS = {nn.ReLU: "relu", nn.ReLU6: "relu6", nn.Hardswish: "hardswish", nn.Hardsigmoid: "hardsigmoid"}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Modules draw their weights from torch's global generator, which is the caller's."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def scale_width(network: nn.Module, width: float, last: Collection[nn.Module] = ()) -> None:
    """Multiply an untrained network's channels, but for the picture's and those that its `last` layers give."""
    if width == 1:
        return
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            outputs = module.out_channels if module in last else scaled_channels(module.out_channels, width)
            inputs = before = module.weight.shape[1]
            if module.groups > 1:
                module.groups = outputs
            elif inputs != _COLOURS:
                inputs = scaled_channels(inputs, width)
            spread = float(module.weight.detach().std()) * (before / inputs) ** 0.5
            module.weight = nn.Parameter(spread * torch.randn(outputs, inputs, *module.kernel_size))
            module.bias = None if module.bias is None else nn.Parameter(torch.zeros(outputs))
        elif isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                assert tensor is not None
                tensor.data = tensor.data[:1].repeat(scaled_channels(module.num_features, width))


def weights_of(module: nn.Module) -> dict[str, Array]:
    return {key: value.numpy() for key, value in module.state_dict().items() if key != "num_batches_tracked"}


class ModuleGraph(GraphBuilder):
    def layer(self, module: nn.Module, x: str, name: str) -> str:
        if isinstance(module, nn.Sequential):
            for key, child in module.named_children():
                x = self.layer(child, x, f"{name}.{key}")
            return x
        if isinstance(module, nn.Conv2d):
            window = {key: getattr(module, key) for key in ("stride", "padding", "dilation", "groups")}
            return self.conv(x, **weights_of(module), name=name, **window)
        if isinstance(module, nn.BatchNorm2d):
            return self.add("batch_norm", x, name=name, weights=weights_of(module), eps=module.eps)
        if isinstance(module, nn.MaxPool2d):
            kernel, stride, padding = (pair(getattr(module, key)) for key in ("kernel_size", "stride", "padding"))
            window = {"kernel": kernel, "stride": stride, "padding": padding, "ceil_mode": module.ceil_mode}
            return self.add("max_pool", x, name=name, **window)
        if type(module) in _ACTIVATIONS:
            return self.add(_ACTIVATIONS[type(module)], x, name=name)
        return self._block(module, x, name)

    def through(self, module: nn.Module, x: str, name: str, *children: str) -> str:
        for key in children:
            x = self.layer(module.get_submodule(key), x, f"{name}.{key}")
        return x

    def _block(self, module: nn.Module, x: str, name: str) -> str:
        if isinstance(module, BasicBlock | Bottleneck):
            last = ("relu", "conv3", "bn3") if isinstance(module, Bottleneck) else ()
            y = self.through(module, x, name, "conv1", "bn1", "relu", "conv2", "bn2", *last)
            shortcut = x if module.downsample is None else self.through(module, x, name, "downsample")
            return self.through(module, self.add("add", y, shortcut, name=f"{name}.sum"), name, "relu")
        if isinstance(module, InvertedResidual):
            y = self.through(module, x, name, "block")
            return self.add("add", y, x, name=f"{name}.sum") if module.use_res_connect else y
        if isinstance(module, SqueezeExcitation):
            pooled = self.add("global_avg_pool", x, name=f"{name}.pool")
            gate = self.through(module, pooled, name, "fc1", "activation", "fc2", "scale_activation")
            return self.add("mul", x, gate, name=f"{name}.gated")
        raise GraphError(f"{name}: {type(module).__name__} is not a module that the zoo knows")
