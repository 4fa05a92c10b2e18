"""The one training loop: it runs for a number of steps or of seconds, whichever ends first."""

import time
from collections.abc import Callable

from torch import Tensor

from compress.errors import ToolError
from compress.model.network import Network
from compress.support.progress import progress
from compress.training.hardware import flushed_denormals
from compress.training.optimiser import Optimiser

_WARM_UP_STEPS = 30


def train(
    network: Network, batch_loss: Callable[[], Tensor], *, rate: float, steps: int, seconds: float, label: str
) -> int:
    """Lower `batch_loss`, with a rate that warms up and then falls to zero. Returns the steps taken."""
    optimiser = Optimiser(network.parameters())
    started, step, done = time.monotonic(), 0, 0.0
    with flushed_denormals(), progress(None, label, total=1.0) as bar:
        while done < 1:
            loss = batch_loss()
            if not loss.isfinite():
                raise ToolError(f"training diverged at step {step}; lower the recipe's rate")
            loss.backward()
            optimiser.step(rate * min((step + 1) / _WARM_UP_STEPS, 1 - done))
            step += 1
            done = min(max(step / steps, (time.monotonic() - started) / seconds), 1.0)
            bar.update(done - bar.n)
    return step
