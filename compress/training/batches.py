"""The batches of a run. Each follows from the seed and its step alone, so resuming does not change them."""

import math
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from compress.data.dataset import Sample, Skipped
from compress.model.spec import Spec
from compress.training.augment import View, draw_view
from compress.training.balance import filled_up
from compress.training.hardware import training_device
from compress.training.pictures import Pictures
from compress.training.ranks import rank, world_size
from compress.training.recipe import TrainingRecipe


class Batches:
    def __init__(
        self, samples: Sequence[Sample], spec: Spec, recipe: TrainingRecipe, seed: int, skipped: Skipped
    ) -> None:
        self._pictures = Pictures(samples, spec, skipped)
        self._spec, self._recipe, self._seed = spec, recipe, seed
        self._epoch = np.array(filled_up(samples, recipe.augmentation.fill_up, seed))
        self.in_epoch = math.ceil(len(self._epoch) / recipe.batch)

    def from_epoch(self, first: int) -> Generator[list[View], None, None]:
        """This rank's share of each batch."""
        ahead = 2 if training_device().type == "cuda" else 0  # on a CPU, working ahead only stalls torch's threads
        waiting: deque[list[Future[View]]] = deque()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for epoch in range(first, self._recipe.epochs):
                order = np.random.default_rng([self._seed, epoch]).permutation(self._epoch)
                turns = np.arange(self.in_epoch * self._recipe.batch).reshape(self.in_epoch, -1)
                for batch in turns[:, rank() :: world_size()].tolist():
                    waiting.append([pool.submit(self._view, order[turn % len(order)], epoch, turn) for turn in batch])
                    if len(waiting) > ahead:
                        yield [view.result() for view in waiting.popleft()]
            while waiting:
                yield [view.result() for view in waiting.popleft()]

    def _view(self, index: int, epoch: int, turn: int) -> View:
        settings = self._recipe.augmentation
        if epoch >= settings.mosaic_until * self._recipe.epochs:
            settings = settings.model_copy(update={"mosaic": 0.0})
        random = np.random.default_rng([self._seed, epoch, turn + 1])
        return draw_view(self._pictures, index, self._spec, settings, random)
