"""Training with labels, epoch by epoch, on the loop that recovery uses."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from compress.errors import InputError
from compress.model.model import Model
from compress.model.network import Network
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import Predictor, score_against_labels
from compress.support.cores import allowed_cores
from compress.support.progress import say
from compress.tasks.base import Accuracy
from compress.training.average import Average
from compress.training.batches import Batches
from compress.training.curves import PLOTTED, write_curves
from compress.training.hardware import place_network
from compress.training.job import TrainingJob
from compress.training.labelled import loss_on_views
from compress.training.loop import train
from compress.training.ranks import rank
from compress.training.state import Epoch, State, save_state
from compress.training.steppers import is_normalised, make_stepper

_SCORINGS = 15
_LONGEST_WARM_UP = 0.2  # of the run


@dataclass(frozen=True)
class Trained:
    model: Model  # the average of the weights at the last step
    accuracy: Accuracy
    history: tuple[Epoch, ...]


def fit(job: TrainingJob, resumed: State | None, folder: Path, state_path: Path, threads: int | None) -> Trained | None:
    """Every rank calls this. Rank 0 scores, writes the curves and the state, and has the result."""
    torch.set_num_threads(threads or min(torch.get_num_threads(), len(allowed_cores())))
    session = _Session(job, folder, state_path)
    if resumed is not None:
        session.restore(resumed)
    session.run()
    return session.result() if rank() == 0 else None


class _Session:
    def __init__(self, job: TrainingJob, folder: Path, state_path: Path) -> None:
        self._job, self._recipe, self._folder, self._state_path = job, job.recipe, folder, state_path
        self._networks = {part: place_network(graph) for part, graph in sorted(job.model.graphs.items())}
        self._module = nn.ModuleList(self._networks.values()).train(is_normalised(job.model))
        self._stepper = make_stepper(self._networks.values(), job.recipe)
        self._average = Average(self._module, job.recipe.ema)
        self._batches = Batches(job.learn, job.model.spec, job.recipe, job.seed, job.skipped)
        self._history: list[Epoch] = []
        self._losses: list[Tensor] = []
        self._last_accuracy: Accuracy | None = None
        self._epoch_started = time.monotonic()

    def restore(self, state: State) -> None:
        try:
            self._module.load_state_dict(state.parts["weights"])
            self._average.load_state_dict(state.parts["average"])
            self._stepper.load_state_dict(state.parts.get("optimiser", {}))
        except (LookupError, RuntimeError, ValueError) as error:
            raise InputError(f"{self._state_path}: does not fit the model; add --restart to discard it") from error
        self._history = list(state.history)

    def run(self) -> None:
        recipe, in_epoch = self._recipe, self._batches.in_epoch
        warm_steps = max(min(recipe.warm_up, _LONGEST_WARM_UP * recipe.epochs) * in_epoch, 1)
        assert recipe.rate is not None
        with closing(self._batches.from_epoch(len(self._history))) as batches:

            def batch_loss() -> Tensor:
                loss = loss_on_views(self._networks, next(batches), self._job.model.spec, recipe.box_loss)
                self._losses.append(loss.detach())
                return loss

            train(
                self._module,
                batch_loss,
                rate=recipe.rate,
                steps=recipe.epochs * in_epoch,
                seconds=math.inf,
                label="Training",
                optimiser=self._stepper,
                schedule=lambda step, done: min((step + 1) / warm_steps, 1) * (1 - done * (1 - recipe.final_rate)),
                first_step=len(self._history) * in_epoch,
                after_step=self._after_step,
            )

    def result(self) -> Trained:
        model = self._averaged_model()
        return Trained(model, self._last_accuracy or self._score(model), tuple(self._history))

    def _after_step(self, taken: int) -> None:
        if rank() > 0:
            self._losses.clear()
            return
        self._average.update(taken)
        if taken % self._batches.in_epoch == 0:
            self._end_epoch()

    def _end_epoch(self) -> None:
        number, epochs = len(self._history) + 1, self._recipe.epochs
        loss, seconds = float(torch.stack(self._losses).mean()), time.monotonic() - self._epoch_started
        metrics: dict[str, float] = {}
        if number == epochs or number % (self._recipe.score_every or math.ceil(epochs / _SCORINGS)) == 0:
            self._last_accuracy = self._score(self._averaged_model())
            metrics = self._last_accuracy.metrics
        pictures = len(self._losses) * self._recipe.batch
        self._history.append(Epoch(epoch=number, loss=loss, pictures=pictures, seconds=seconds, metrics=metrics))
        parts = {
            "weights": self._module.state_dict(),
            "average": self._average.state_dict(),
            "optimiser": self._stepper.state_dict(),
        }
        save_state(State(tuple(self._history), parts), self._job.inputs, self._state_path)
        if metrics and number < epochs:
            write_curves(self._history, self._folder)
        scores = "".join(f", {name} {100 * metrics[key]:.1f}" for key, name in PLOTTED.items() if key in metrics)
        say(f"Epoch {number}/{epochs}: loss {loss:.3f}, {pictures / seconds:.0f} pictures a second{scores}")
        self._losses, self._epoch_started = [], time.monotonic()

    def _averaged_model(self) -> Model:
        copies = {part: Network(network.graph) for part, network in self._networks.items()}
        # Batch normalisation's counts of batches have no average.
        nn.ModuleList(copies.values()).load_state_dict(self._average.state_dict(), strict=False)
        return replace(self._job.model, graphs={part: copies[part].to_graph() for part in self._job.model.graphs})

    def _score(self, model: Model) -> Accuracy:
        predictor = Predictor(start_runtime(model, torch.get_num_threads()), model.spec)
        return score_against_labels(predictor, self._job.report, range(len(model.spec.classes)), self._job.skipped)
