"""Finding pictures and opening them upright, as 8-bit RGB."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from compress.data.dataset import Skipped
from compress.errors import InputError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".webp", ".avif", ".tif", ".tiff", ".ppm", ".pgm"}
MAX_PIXELS = 250_000_000  # the largest phone cameras take 200 million

_UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".dng", ".cr2", ".nef", ".arw", ".gif", ".jxl"}
# Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns above this and refuses above twice this.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")  # remarks on damaged camera metadata


class PictureTooLarge(InputError):
    pass


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def find_files(folder: Path, skipped: Skipped) -> Iterator[Path]:
    """Every visible file below `folder`, through links too, in a fixed order."""
    visited = set()
    walk = os.walk(folder, onerror=lambda error: skipped.add("unreadable folder", error.filename), followlinks=True)
    for parent, folders, names in walk:
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        here = Path(parent)
        yield from (here / name for name in sorted(names) if not is_hidden(name))


def find_images(folder: Path, skipped: Skipped | None = None) -> list[Path]:
    skipped = skipped or Skipped()
    pictures = []
    for path in find_files(folder, skipped):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            pictures.append(path)
        elif path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            skipped.add(f"{path.suffix.lower()} picture; convert it to JPEG or PNG", path)
    return pictures


def read_image(path: Path, at_least: int | None = None) -> Image.Image:
    """With `at_least`, a JPEG may be decoded at a reduced size whose sides are no shorter than that."""
    with _opened(path) as image:
        turn = _UPRIGHT.get(_orientation(image))
        if at_least:
            image.draft("RGB", (at_least, at_least))
        image.load()
        rgb = _as_rgb(image)
        return rgb if turn is None else rgb.transpose(turn)


def read_header(path: Path) -> tuple[tuple[int, int], int]:
    """The upright picture's height and width, and the EXIF orientation that makes it upright."""
    with _opened(path) as image:
        orientation = _orientation(image)
        return (image.width, image.height) if orientation >= 5 else (image.height, image.width), orientation


def skip_reason(error: InputError) -> str:
    return (
        f"picture over {MAX_PIXELS // 10**6} megapixels" if isinstance(error, PictureTooLarge) else "unreadable picture"
    )


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise PictureTooLarge(f"{path}: is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path}: cannot be read as a picture: not JPEG, PNG, BMP, WebP, AVIF or TIFF") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(f"{path}: cannot be read as a picture: {getattr(error, 'strerror', None) or error}") from error


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    try:
        # The base method reads the header alone; PNG's own would decode the picture.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return 1  # viewers show such a picture as it is stored
    return int(orientation) if orientation in _UPRIGHT else 1


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips deep grey pictures to white or black.
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        image = Image.fromarray((values * (255 if values.max() <= 1 else 1)).round().clip(0, 255).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")
