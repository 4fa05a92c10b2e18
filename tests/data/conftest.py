import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


class Folder:
    """Writes a small data set."""

    def __init__(self, root):
        self.root = root
        self._seed = 0

    def __truediv__(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def picture(self, name, size=(80, 60), **options):
        """Each has other content."""
        self._seed += 1
        cells = np.random.default_rng(self._seed).integers(0, 256, (9, 12, 3), dtype=np.uint8)
        Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC).save(self / name, **options)
        return self / name

    def text(self, name, content):
        (self / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return self / name


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "données 稻")


@pytest.fixture
def boxes_of():
    """Each picture's boxes as (class id, x1, y1, x2, y2), by the picture's stem."""

    def summarise(samples):
        return {
            Path(sample.path).stem: [
                (class_id, *corners)
                for class_id, corners in zip(
                    sample.truth.class_ids.tolist(), sample.truth.corners.round(4).tolist(), strict=True
                )
            ]
            for sample in samples
        }

    return summarise


@pytest.fixture
def exif():
    def with_orientation(orientation):
        tags = Image.Exif()
        tags[0x0112] = orientation
        return tags

    return with_orientation
