"""The largest model that compress opens, in any format."""

import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from compress.errors import InputError

# ONNX, which every export passes through, holds at most 2 GiB. YOLOv5x6 in FP32 is 560 MB.
MAX_MODEL_MB = 2000


def check_size(size_bytes: int, source: object) -> None:
    if size_bytes > MAX_MODEL_MB * 1e6:
        raise InputError(f"{source}: holds {size_bytes / 1e6:,.0f} MB; the limit for a model is {MAX_MODEL_MB:,} MB")


def check_files(paths: Iterable[Path], source: object) -> None:
    check_size(sum(map(_unpacked_size, paths)), source)


def _unpacked_size(path: Path) -> int:
    """A torch checkpoint is a zip archive, and may be far larger inside."""
    size = path.stat().st_size
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        size = max(size, sum(member.file_size for member in archive.infolist()))
    return size
