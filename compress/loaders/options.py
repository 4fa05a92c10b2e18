"""What a user can say about a model besides its name."""

from dataclasses import dataclass
from pathlib import Path

from compress.formats.exported import ExportedModel
from compress.model.model import Model
from compress.model.spec import Size, parse_size

AnyModel = Model | ExportedModel
ModelSource = str | Path | AnyModel


@dataclass(frozen=True)
class LoadOptions:
    imgsz: int | str | Size | None = None

    @property
    def size(self) -> Size | None:
        return None if self.imgsz is None else parse_size(self.imgsz)


def source_paths(source: ModelSource, options: LoadOptions) -> list[Path]:
    """The user's files behind a model, which no command may write over."""
    if isinstance(source, ExportedModel):
        return list(source.files)
    return [] if isinstance(source, Model) else [Path(source)]
