"""Finding files by paths that were written on another machine, or before the data was moved."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from compress.data.images import is_hidden
from compress.data.layout import split_mentioned, split_named


def fold(name: str) -> str:
    """Windows and macOS ignore case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def path_parts(written: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", written.strip()) if part not in ("", ".")]


def shared_tail(first: Sequence[str], second: Sequence[str]) -> int:
    """How many trailing parts two paths have in common."""
    matches = (fold(one) == fold(other) for one, other in zip(reversed(first), reversed(second), strict=False))
    return sum(takewhile(bool, matches))


class Locator:
    """Lists each folder once, so that a long list of pictures costs no more than a short one for each."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def entries(self, folder: Path) -> list[Path]:
        return [folder / name for names in self._listing(folder).values() for name in names if not is_hidden(name)]

    def child(self, folder: Path, name: str) -> Path | None:
        names = self._listing(folder).get(fold(name))
        return folder / (name if name in names else names[0]) if names else None

    def find(self, written: str, bases: Sequence[Path], moved_to: Sequence[Path] = ()) -> Path | None:
        """The path as written, from one of `bases`; failing that, its longest tail below one of `moved_to`."""
        for base in bases:
            literal = os.path.abspath(base / os.path.expanduser(written.strip().replace("\\", "/")))  # noqa: PTH100, PTH111
            if os.path.exists(literal):  # noqa: PTH110 (Path.exists raises for a folder of another user)
                return Path(literal)
        parts = [part for part in path_parts(written) if part != ".."]
        # A tail keeps the split's name: a missing `valid/images` must not become `images`.
        splits = [index for index, part in enumerate(parts) if split_named(part) and index >= len(parts) - 3]
        for start in range(splits[-1] + 1 if splits else len(parts)):
            for base in moved_to:
                if found := self.descend(base, parts[start:]):
                    return found
        return None

    def descend(self, folder: Path, parts: Iterable[str]) -> Path | None:
        for part in parts:
            found = self.child(folder, part) or self._synonym(folder, part)
            if found is None:
                return None
            folder = found
        return folder

    def _synonym(self, folder: Path, name: str) -> Path | None:
        """`valid` for `val`, and the like."""
        split = split_named(name) if name.isalpha() else None
        entries = self.entries(folder) if split else []
        return next((entry for entry in entries if entry.name.isalpha() and split_named(entry.name) == split), None)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for _, folders, files in os.walk(folder):  # yields nothing for what cannot be listed
                for name in sorted(folders + files):
                    listing.setdefault(fold(name), []).append(name)
                break
        return self._listings[folder]


def split_of(path: Path, root: Path) -> str | None:
    """The split that a file's folders below `root` name."""
    return split_mentioned("/".join(part for part in path.parent.relative_to(root).parts if split_named(part)))
