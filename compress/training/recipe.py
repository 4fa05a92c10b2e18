"""The settings of training with labels, and the YAML files that hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from compress.errors import InputError
from compress.support.documents import Record, read_yaml, validate

Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
BoxLoss = Literal["ciou", "siou"]

# The wheel carries the recipes inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
_SHIPPED = (_PACKAGE if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent) / "recipes" / "training"


class Augmentation(Record):
    """With every value at zero, a picture is shown as deployment shows it."""

    mosaic: Share = 0.0
    mosaic_until: Share = 1.0  # of the run
    scale: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    flip_horizontal: Share = 0.0
    flip_vertical: Share = 0.0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    saturation: Share = 0.0
    value: BelowOne = 0.0
    fill_up: Share = 0.0  # of the commonest class's pictures


class TrainingRecipe(Record):
    version: Literal[1] = 1
    epochs: Annotated[int, Field(ge=1, le=100_000)]
    batch: Annotated[int, Field(ge=2, le=4096)]
    optimiser: Literal["auto", "sgd", "adam", "soap"]
    rate: Annotated[float, Field(gt=0, le=1)] | None  # None: the optimiser's usual one
    final_rate: Share  # of `rate`
    warm_up: Annotated[float, Field(ge=0)]  # epochs
    momentum: BelowOne
    weight_decay: BelowOne
    ema: BelowOne
    box_loss: BoxLoss
    anchors: Literal["auto", "cluster", "keep"]
    score_every: Annotated[int, Field(ge=1)] | None  # epochs; None: about fifteen times a run
    augmentation: Augmentation


RecipeSource = str | Path | Mapping[str, Any] | TrainingRecipe | None


def read_recipe(source: RecipeSource = None, **changes: Any) -> TrainingRecipe:
    """A shipped recipe's name, a file or settings. The default recipe supplies the keys that are left out."""
    if isinstance(source, str | Path):
        settings = read_yaml(_find(source))
        if not isinstance(settings, dict):
            raise InputError(f"{source}: is not a training recipe: expected settings such as `epochs: 100`")
    else:
        settings, source = dict(source or {}), "the recipe"
    recipe = validate(TrainingRecipe, read_yaml(_SHIPPED / "default.yaml") | settings, source)
    stated = {key: value for key, value in changes.items() if value is not None}
    return validate(TrainingRecipe, dict(recipe) | stated, "the options")


def _find(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = {path.stem: path for path in _SHIPPED.glob("*.yaml")}
    if path := shipped.get(Path(name).as_posix().removeprefix("recipes/training/").removesuffix(".yaml")):
        return path
    raise InputError(f"{name}: no such recipe file; the shipped training recipes are {', '.join(sorted(shipped))}")
