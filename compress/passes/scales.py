"""A detector's scales: each is an output for objects of some sizes, and its neighbours often find those too."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from pydantic import PositiveInt

from compress.model.graph import live_graph
from compress.model.model import Model
from compress.model.spec import AnchorHead, DistanceHead, Spec
from compress.passes.base import Context, Outcome, Pass

T = TypeVar("T")


def droppable_strides(spec: Spec) -> tuple[int, ...]:
    strides = spec.head.strides if isinstance(spec.head, AnchorHead | DistanceHead) else ()
    return strides if len(set(strides)) == len(strides) > 1 else ()


def without_scale(spec: Spec, outputs: Sequence[T], stride: int) -> tuple[Spec, tuple[T, ...]]:
    """The spec and the outputs that remain."""
    head = spec.head
    assert isinstance(head, AnchorHead | DistanceHead)
    level, each = head.strides.index(stride), len(outputs) // len(head.strides)
    by_level = {key: getattr(head, key) for key in ("strides", "anchors") if hasattr(head, key)}
    head = head.model_copy(update={key: values[:level] + values[level + 1 :] for key, values in by_level.items()})
    return spec.model_copy(update={"head": head}), (*outputs[: level * each], *outputs[(level + 1) * each :])


class DropScale(Pass):
    stride: PositiveInt

    def apply(self, model: Model, context: Context) -> Outcome:
        if self.stride not in droppable_strides(model.spec):
            return Outcome(model, f"no stride {self.stride} to drop")
        return Outcome(drop_scale(model, self.stride), f"without stride {self.stride}")


def drop_scale(model: Model, stride: int) -> Model:
    spec, outputs = without_scale(model.spec, model.graph.outputs, stride)
    return replace(model.with_graph(live_graph(model.graph.nodes, outputs)), spec=spec)
