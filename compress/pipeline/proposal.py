"""What a search or a recipe puts forward, before the reported pictures have had their say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from compress.model.model import Model
from compress.search.candidates import Findings


@dataclass(frozen=True)
class Stage:
    name: str
    model: Model
    note: str
    seconds: float
    forms: frozenset[str] = frozenset()  # the quicker ones that its NCNN layers are to take


@dataclass(frozen=True)
class Proposal:
    finalists: Mapping[str, Stage]  # by role, the winner first; none if the goal was out of reach
    stages: Sequence[Stage] = ()  # a recipe's
    candidates: Sequence[tuple[Model, Findings]] = ()  # a search's
    obstacle: str | None = None
