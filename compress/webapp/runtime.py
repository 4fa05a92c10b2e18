"""onnxruntime-web's files: pinned, fetched once, and checked at each use."""

import hashlib
import io
import os
import tarfile
from pathlib import Path

from platformdirs import user_cache_path

from compress.errors import ToolError
from compress.support.files import atomic_path, file_digest
from compress.support.progress import say
from compress.webapp.npm import download_package

PACKAGE, VERSION = "onnxruntime-web", "1.31.1"
SCRIPT = "ort.js"  # some hosts serve .mjs under a type that browsers refuse
_ARCHIVE_BYTES = 34_586_352
_ARCHIVE_SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"
# Our name for each file, then its place in the archive and its SHA-256.
_FILES = {
    SCRIPT: (
        "package/dist/ort.wasm.bundle.min.mjs",
        "51bd7168175767324ab0acfcfc4ca94a096a3826e3ebac9ccc4f195eb865f8dd",
    ),
    "ort-wasm-simd-threaded.wasm": (
        "package/dist/ort-wasm-simd-threaded.wasm",
        "4b884c203b0fa48d057be3332c65513ff85aa3c5bddd6946acc0fab7ecda001d",
    ),
}


def fetch_runtime() -> list[Path]:
    """The files, all in one folder that is named after their version."""
    folder = Path(os.environ.get("COMPRESS_APP_CACHE") or user_cache_path("compress") / "app") / f"{PACKAGE}-{VERSION}"
    if not all((folder / name).is_file() and file_digest(folder / name) == pin for name, (_, pin) in _FILES.items()):
        say(f"Downloading {PACKAGE} {VERSION} ({_ARCHIVE_BYTES / 1e6:.0f} MB), once.")
        _unpack(download_package(PACKAGE, VERSION, _ARCHIVE_BYTES), folder)
    return [folder / name for name in _FILES]


def _unpack(archive: bytes, folder: Path) -> None:
    if hashlib.sha256(archive).hexdigest() != _ARCHIVE_SHA256:
        raise ToolError(f"the npm registry gave a {PACKAGE} {VERSION} with an unexpected checksum")
    names = {place: name for name, (place, _) in _FILES.items()}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if member.name in names and (content := tar.extractfile(member)):
                with atomic_path(folder / names[member.name]) as partial:
                    partial.write_bytes(content.read())
