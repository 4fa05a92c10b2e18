"""Recipes: YAML lists of passes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from compress.errors import InputError
from compress.passes.activation import SwapActivation
from compress.passes.base import Pass
from compress.passes.edits import Restructure
from compress.passes.ghost import Ghost
from compress.passes.head import FitHead
from compress.passes.prune import Prune
from compress.passes.recover import Recover
from compress.passes.scales import DropScale
from compress.passes.stem import ShrinkStem
from compress.support.documents import Record, read_yaml, validate

PASSES: dict[str, type[Pass]] = {
    "ghost": Ghost,
    "activation": SwapActivation,
    "stem": ShrinkStem,
    "restructure": Restructure,
    "drop_scale": DropScale,
    "prune": Prune,
    "recover": Recover,
    "head": FitHead,
}
MAX_STEPS = 100
# The wheel carries the recipes inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
_SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


@dataclass(frozen=True)
class Step:
    name: str
    action: Pass


class _RecipeFile(Record):
    version: Literal[1] = 1
    steps: Annotated[list[Any], Field(min_length=1, max_length=MAX_STEPS)]


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def find_recipe(name: str | Path) -> Path:
    """A file of that name, or else the shipped recipe of that name."""
    shipped = shipped_recipes()
    if Path(name).is_file():
        return Path(name)
    if path := shipped.get(Path(name).as_posix().removeprefix("recipes/").removesuffix(".yaml")):
        return path
    raise InputError(f"{name}: no such recipe file; the shipped recipes are {', '.join(shipped)}")


def read_recipe(path: Path) -> tuple[Step, ...]:
    document = read_yaml(path)
    if not isinstance(document, list | dict):
        raise InputError(f"{path}: is not a recipe: expected a list of steps, such as `- prune: {{speedup: 2}}`")
    recipe = validate(_RecipeFile, {"steps": document} if isinstance(document, list) else document, path)
    return tuple(_read_step(entry, f"{path}: step {number}") for number, entry in enumerate(recipe.steps, 1))


def _read_step(entry: Any, place: str) -> Step:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise InputError(f"{place}: expected one pass, with its options indented below its name")
    ((name, options),) = entry.items()
    if name not in PASSES:
        raise InputError(f"{place}: unknown pass {name!r}; the passes are {', '.join(PASSES)}")
    return Step(name, validate(PASSES[name], {} if options is None else options, f"{place} ({name})"))
