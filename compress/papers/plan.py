"""What a paper's rows are made of, and what measuring them gave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from compress.errors import InputError
from compress.model.spec import Size
from compress.report.table import Table


@dataclass(frozen=True)
class Trained:
    label: str
    architecture: str
    side: int  # the paper's input size
    recipe: str
    changes: Mapping[str, Any] = field(default_factory=dict)  # what sets the row apart, under a user's recipe too
    timed: bool = True


@dataclass(frozen=True)
class Fused:
    label: str
    members: tuple[str, ...]
    timed: bool = True


@dataclass(frozen=True)
class Compressed:
    label: str
    source: str
    timed: bool = True


@dataclass(frozen=True)
class Absent:
    label: str
    reason: str
    timed: bool = False


Row = Trained | Fused | Compressed | Absent


def sources_of(row: Row) -> tuple[str, ...]:
    return row.members if isinstance(row, Fused) else (row.source,) if isinstance(row, Compressed) else ()


@dataclass(frozen=True)
class Settings:
    data: str | None
    width: float
    size: Size | None  # None: each model's own in the paper
    epochs: int | None
    recipe: str | None  # None: the paper's
    backbone: str | None  # Cluster-RCNN starts from it
    seed: int
    budget: float  # seconds for each compressed row
    max_drop: float


@dataclass
class Outcome:
    """Figures are those of `bench` and `eval`. Where some are missing, `gap` says why."""

    label: str
    figures: dict[str, Any] = field(default_factory=dict)
    gap: str | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Findings:
    settings: Settings
    rows: Mapping[str, Outcome]
    environment: Mapping[str, Any] | None  # None when nothing was timed


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    classes: int  # of the untrained models
    max_drop: float
    rows: Mapping[str, Row]  # each after its sources
    scored_on_device: tuple[str, ...]
    tables: Callable[[Findings], dict[str, Table]]

    def choose(self, names: str | Sequence[str] | None) -> set[str]:
        """The named rows, or all, and those that they are made from."""
        if names is None:
            return set(self.rows)
        listed = names.replace(",", " ").split() if isinstance(names, str) else names
        chosen = {name.lower().removeprefix("zoo:") for name in listed}
        if not chosen or not chosen <= self.rows.keys():
            unknown = ", ".join(sorted(chosen - self.rows.keys()))
            raise InputError(f"--rows {unknown}: expected some of {', '.join(self.rows)}")
        for name, row in reversed(list(self.rows.items())):
            if name in chosen:
                chosen.update(sources_of(row))
        return chosen
