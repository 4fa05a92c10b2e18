"""What people call their splits, and which of them are learnt from and scored."""

import re
from collections.abc import Iterable
from pathlib import Path

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "minival": "val",
    "test": "test",
    "testing": "test",
}


def split_named(name: str) -> str | None:
    """The split that a name such as `Valid`, `train2017` or `test_set` stands for."""
    match = re.fullmatch(r"(?:seg_)?([a-z]+)[ _-]?(?:\d*|set|data|images)", name.lower())
    return _SPLIT_WORDS.get(match[1]) if match else None


def split_mentioned(name: str) -> str | None:
    """The split that a name such as `instances_val2017` mentions last."""
    words = [_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS]
    return words[-1] if words else None


def used_splits(available: Iterable[str]) -> list[str]:
    """The test split stays untouched unless there is no validation split."""
    present = set(available)
    return [split for split in ("train", "val" if "val" in present else "test") if split in present]


def split_folders(folders: Iterable[Path]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for folder in folders:
        if split := split_named(folder.name):
            found.setdefault(split, []).append(folder)
    return {split: found[split] for split in used_splits(found)}
