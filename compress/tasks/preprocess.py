"""From a picture to a network's input: the one path for every runtime."""

from dataclasses import dataclass

import ncnn
import numpy as np
from PIL import Image

from compress.model.graph import Array
from compress.model.spec import EnsembleHead, Preprocessing, Size, Spec

_PILLOW_FILTERS = {
    "bilinear_antialiased": Image.Resampling.BILINEAR,
    "bicubic_antialiased": Image.Resampling.BICUBIC,
}


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in the input. A crop has negative offsets."""

    picture: Size
    resized: Size
    top: int
    left: int

    def to_picture(self, corners: Array) -> Array:
        (height, width), (resized_height, resized_width) = self.picture, self.resized
        scale = np.array([width / resized_width, height / resized_height] * 2, np.float32)
        moved = (corners - np.array([self.left, self.top] * 2, np.float32)) * scale
        return moved.clip(0, np.array([width, height] * 2, np.float32))


def place(picture: Size, spec: Spec) -> Placement:
    (height, width), (input_height, input_width) = picture, spec.input_size
    settings = spec.preprocessing
    if settings.resize == "stretch":
        return Placement(picture, spec.input_size, 0, 0)
    if settings.resize == "letterbox":
        scale = min(input_height / height, input_width / width)
        resized = max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))
        return Placement(picture, resized, (input_height - resized[0]) // 2, (input_width - resized[1]) // 2)
    # Rounded as torchvision and timm round.
    least_height, least_width = (int(side / settings.crop_fraction + 1e-6) for side in spec.input_size)
    if least_height * width >= least_width * height:
        resized = least_height, least_height * width // height
    else:
        resized = least_width * height // width, least_width
    return Placement(picture, resized, round((input_height - resized[0]) / 2), round((input_width - resized[1]) / 2))


def prepare(image: Image.Image, spec: Spec) -> tuple[Array, Placement]:
    """The network's input for one RGB picture, channels first. An ensemble's is its members', flat and end to end."""
    placement = place((image.height, image.width), spec)
    if isinstance(spec.head, EnsembleHead):
        return np.concatenate([prepare(image, member.spec)[0].ravel() for member in spec.head.members]), placement
    pixels = _resize(image, placement.resized, spec.preprocessing)
    height, width = spec.input_size
    canvas = np.full((3, height, width), spec.preprocessing.pad_value, np.float32)
    top, left = placement.top, placement.left
    visible = pixels[:, max(-top, 0) : height - top, max(-left, 0) : width - left]
    top, left = max(top, 0), max(left, 0)
    canvas[:, top : top + visible.shape[1], left : left + visible.shape[2]] = visible
    return normalise(canvas, spec.preprocessing), placement


def normalise(pixels: Array, settings: Preprocessing) -> Array:
    """From RGB values in 0..255, shaped (..., 3, height, width)."""
    ordered = pixels if settings.color == "rgb" else pixels[..., ::-1, :, :]
    values = ordered - np.array(settings.mean, np.float32)[:, None, None]
    values /= np.array(settings.std, np.float32)[:, None, None]
    return values


def _resize(image: Image.Image, size: Size, settings: Preprocessing) -> Array:
    height, width = size
    # NCNN's resize reads two pixels each way, which a one-pixel side does not have.
    if settings.interpolation == "bilinear" and min(image.size) > 1:
        pixels = np.asarray(image)
        kind = ncnn.Mat.PixelType.PIXEL_RGB
        return np.array(ncnn.Mat.from_pixels_resize(pixels, kind, image.width, image.height, width, height))
    resample = _PILLOW_FILTERS.get(settings.interpolation, Image.Resampling.BILINEAR)
    return np.asarray(image.resize((width, height), resample)).transpose(2, 0, 1)
