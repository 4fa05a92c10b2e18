"""The one training loop: it runs for a number of steps or of seconds, whichever ends first."""

import time
from collections.abc import Callable
from typing import Protocol

from torch import Tensor, nn

from compress.errors import ToolError
from compress.support.progress import progress
from compress.training.hardware import quick_arithmetic
from compress.training.optimiser import Optimiser
from compress.training.ranks import average_gradients, copy_from_first_rank, rank

_WARM_UP_STEPS = 30


class Stepper(Protocol):
    def step(self, rate: float) -> None:
        """Use the gradients and clear them."""


def _warm_up_and_fall(step: int, done: float) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1 - done)


def train(
    network: nn.Module,
    batch_loss: Callable[[], Tensor],
    *,
    rate: float,
    steps: int,
    seconds: float,
    label: str,
    optimiser: Stepper | None = None,
    schedule: Callable[[int, float], float] = _warm_up_and_fall,
    first_step: int = 0,
    after_step: Callable[[int], None] = lambda taken: None,
) -> int:
    """Lower `batch_loss`, and return the steps taken. Ranks that run this together share every step.

    `schedule` gives the share of `rate` to use, from the step's number and the share of the run that is done.
    """
    copy_from_first_rank(network)
    optimiser = optimiser or Optimiser(network.parameters())
    started, step, done = time.monotonic(), first_step, first_step / steps
    with quick_arithmetic(), progress(None, label, total=1.0 - done) as bar:
        bar.disable = rank() > 0
        while done < 1:
            loss = batch_loss()
            if not loss.isfinite():
                raise ToolError(f"training diverged at step {step}; lower the recipe's rate")
            loss.backward()
            reached = average_gradients(network, max((step + 1) / steps, (time.monotonic() - started) / seconds))
            optimiser.step(rate * schedule(step, done))
            step, done = step + 1, min(reached, 1.0)
            bar.update(done - first_step / steps - bar.n)
            after_step(step)
    copy_from_first_rank(network)  # each rank's batch statistics are its own
    return step
