"""Winning accuracy back by distillation from the original."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead
from compress.passes.base import Context, Outcome, Pass
from compress.training.distil import Course, distil
from compress.training.ranks import on_every_rank


class Recover(Pass):
    share: PositiveFloat = 1.0
    steps: PositiveInt = 20_000
    rate: PositiveFloat = 0.005
    batch: Annotated[int, Field(ge=2, le=1024)] = 8
    labels: Annotated[float, Field(ge=0, le=100)] = 1.0  # their pull, against the original's

    @property
    def time_share(self) -> float:
        return self.share

    def apply(self, model: Model, context: Context) -> Outcome:
        if model is context.original:
            return Outcome(model, "nothing to recover")
        # A classifier's labels are better spent on its last layer alone, by the `head` pass.
        labelled = context.labelled if self.labels and isinstance(model.spec.head, AnchorHead | DistanceHead) else ()
        course = Course(
            context.pictures, labelled, self.labels, self.rate, self.batch, self.steps, context.seconds, context.seed
        )
        recovered, steps = on_every_rank(distil, model, context.original, course)
        return Outcome(recovered, f"{steps:,} steps{' with labels' * bool(labelled)}")
