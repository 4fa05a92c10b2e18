"""A Model, fused, in torch on the CPU."""

import torch

from compress.model.fusing import fuse
from compress.model.graph import Array
from compress.model.model import Model
from compress.model.network import Network


class TorchRuntime:
    def __init__(self, model: Model, threads: int) -> None:
        torch.set_num_threads(threads)
        self._network = Network(fuse(model).graph).to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, pixels: Array) -> list[Array]:
        batch = torch.from_numpy(pixels)[None].contiguous(memory_format=torch.channels_last)
        return [output[0].contiguous().numpy() for output in self._network(batch)]
