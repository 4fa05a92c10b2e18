"""The exponential moving average of a network's weights and batch statistics."""

from collections.abc import Mapping

from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class Average:
    def __init__(self, network: nn.Module, decay: float) -> None:
        self._live = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
        self._mean = {name: value.clone() for name, value in self._live.items()}
        self._decay = decay

    def update(self, step: int) -> None:
        """It looks back over about a tenth of the steps so far, so that a short run forgets its start."""
        blend = get_ema_multi_avg_fn(min(self._decay, step / (step + 9)))
        blend(list(self._mean.values()), list(self._live.values()), step)

    def state_dict(self) -> dict[str, Tensor]:
        return self._mean

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for name, mean in self._mean.items():
            mean.copy_(tensors[name])
