"""Finding pictures that are copies of each other: resized, recompressed, recoloured, mirrored or turned."""

import numpy as np
from PIL import Image

from compress.model.graph import Array

THUMBNAIL_SIDE = 32
LEAST_SIMILARITY = 0.95  # two different leaves on white paper can reach 0.94

_FREQUENCIES = np.arange(12)
_COSINES = np.cos(np.pi * np.outer(_FREQUENCIES, np.arange(THUMBNAIL_SIDE) + 0.5) / THUMBNAIL_SIDE)
# Photographs are mostly their lowest frequencies, so unweighted, any two leaves on white would match.
_WEIGHTS = np.hypot(*np.meshgrid(_FREQUENCIES, _FREQUENCIES)) ** 1.5
_MIRROR = (-1) ** _FREQUENCIES.astype(np.float32)
_BLOCK = 256


def fingerprint(image: Image.Image) -> Array:
    """The low frequencies of the grey picture, at unit length; zeros for a blank one."""
    thumbnail = image.convert("L").resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    spectrum = _COSINES @ np.asarray(thumbnail, np.float64) @ _COSINES.T * _WEIGHTS
    return (spectrum / max(float(np.linalg.norm(spectrum)), 1.0)).astype(np.float32)


def closest(queries: Array, references: Array) -> tuple[Array, Array]:
    """For each query fingerprint, the index of the most similar reference and that similarity, 1 at most."""
    indices, similarities = np.zeros(len(queries), int), np.zeros(len(queries), np.float32)
    flat = references.reshape(len(references), -1)
    # In blocks, as all pairs at once would not fit in memory.
    for first in range(0, len(queries), _BLOCK):
        block = slice(first, first + _BLOCK)
        for variant in _mirrored_and_turned(queries[block]):
            for offset in range(0, len(flat), _BLOCK):
                scores = variant.reshape(len(variant), -1) @ flat[offset : offset + _BLOCK].T
                better = scores.max(1) > similarities[block]
                indices[block][better] = offset + scores.argmax(1)[better]
                similarities[block][better] = scores.max(1)[better]
    return indices, similarities.clip(0, 1)


def _mirrored_and_turned(spectra: Array) -> list[Array]:
    """Mirroring a picture negates its odd frequencies, and transposing it transposes them."""
    signs = (1, _MIRROR, _MIRROR[:, None], np.outer(_MIRROR, _MIRROR))
    return [each * sign for each in (spectra, spectra.transpose(0, 2, 1)) for sign in signs]
