"""Writing files so that a killed process leaves nothing half-written, and only in folders of ours."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from compress.errors import InputError

WORK_FOLDER = ".compress"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has finished."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as scratch:
            partial = Path(scratch) / "partial"
            yield partial
            partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def new_folder(path: Path) -> Path:
    path.mkdir()
    return path


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_output_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that holds someone else's files, or one of this command's own inputs."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file; -o needs a folder")
    for path in inputs:
        if path.exists() and path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{folder}: holds the input {path}; choose another folder with -o")
    occupied = any(entry.name not in _DESKTOP_LITTER for entry in folder.iterdir())
    if occupied and not (folder / WORK_FOLDER).is_dir():
        raise InputError(f"{folder}: is not empty and compress did not make it; choose another folder with -o")


@contextmanager
def output_folder(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Claim `folder` for one command, and yield an empty scratch folder on the same disk."""
    check_output_folder(folder, inputs)
    scratch = folder / WORK_FOLDER / "scratch"
    lock = FileLock(folder / WORK_FOLDER / "lock")
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"{folder}: another compress command is writing here") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from error
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
