"""Winning accuracy back by distillation from the original."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from compress.model.model import Model
from compress.passes.base import Context, Outcome, Pass
from compress.training.distil import distil


class Recover(Pass):
    share: PositiveFloat = 1.0
    steps: PositiveInt = 20_000
    rate: PositiveFloat = 0.005
    batch: Annotated[int, Field(ge=2, le=1024)] = 8

    @property
    def time_share(self) -> float:
        return self.share

    def apply(self, model: Model, context: Context) -> Outcome:
        if model is context.original:
            return Outcome(model, "nothing to recover")
        recovered, steps = distil(
            model,
            context.original,
            context.views(context.original),
            rate=self.rate,
            batch=self.batch,
            steps=self.steps,
            seconds=context.seconds,
            seed=context.seed,
        )
        return Outcome(recovered, f"{steps:,} steps")
