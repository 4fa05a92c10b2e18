"""What a run's page shows of the original and the result, besides their figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compress.model.spec import Size
from compress.tasks.base import Accuracy

ORIGINAL, COMPRESSED = "Original", "Compressed"


@dataclass(frozen=True)
class LayerFigures:
    name: str
    kind: str
    width: int  # output channels
    ms: float  # with the layers without weights that follow it


LayerPair = tuple[LayerFigures | None, LayerFigures | None]  # before and after; None where added or dropped


@dataclass(frozen=True)
class Difference:
    """A picture on which the two models differ."""

    name: str  # without its folders
    jpeg: bytes  # reduced, and without metadata
    size: Size  # of the picture that the boxes refer to
    label: str
    before: Sequence[Mapping[str, Any]]  # as `predict` gives them
    after: Sequence[Mapping[str, Any]]
    amount: float


@dataclass(frozen=True)
class Insight:
    task: str
    layers: Sequence[LayerPair]
    environment: Mapping[str, Any]  # where the layers were timed
    accuracies: Mapping[str, Accuracy]  # by model; without labels, only the compressed one's agreement
    differences: Sequence[Difference]  # the largest first
    compared: int  # pictures
    offered: int
