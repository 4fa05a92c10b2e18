"""Winning accuracy back by distillation from the original."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from compress.model.model import Model
from compress.passes.base import Context, Outcome, Pass
from compress.training.distil import distil
from compress.training.ranks import on_every_rank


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
        settings = self.rate, self.batch, self.steps, context.seconds, context.seed
        recovered, steps = on_every_rank(distil, model, context.original, context.pictures, *settings)
        return Outcome(recovered, f"{steps:,} steps")
