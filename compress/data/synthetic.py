"""A seeded picture for checks and timings that have no data."""

import numpy as np
from PIL import Image


def sample_frame(width: int = 640, height: int = 480) -> Image.Image:
    """Noise at several scales, which stirs a network much as a photograph does."""
    generator = np.random.default_rng(0)
    total = np.zeros((height, width, 3), np.float32)
    for cells, weight in ((4, 0.55), (16, 0.3), (96, 0.15)):
        noise = Image.fromarray(generator.integers(0, 256, (cells, cells, 3), dtype=np.uint8))
        total += weight * np.asarray(noise.resize((width, height), Image.Resampling.BICUBIC))
    return Image.fromarray(total.astype(np.uint8))
