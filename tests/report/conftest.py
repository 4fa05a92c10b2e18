import os
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import compress
from compress.data.dataset import Sample
from compress.example import DETECTOR
from compress.formats.exported import ExportedModel
from compress.formats.ncnn_param import Layer, write_param
from compress.model.spec import LogitsHead, Preprocessing, Spec


@pytest.fixture(scope="session")
def leaf_export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaf") / "out"
    compress.export(DETECTOR, folder)
    return folder


@pytest.fixture
def blocking(tmp_path):
    """An environment in which these modules cannot be imported."""

    def environment(*modules):
        folder = tmp_path / "-".join(["without", *modules])
        folder.mkdir(exist_ok=True)
        for module in modules:
            (folder / f"{module}.py").write_text(f"raise SystemExit('{module} was imported')")
        return {**os.environ, "PYTHONPATH": str(folder)}

    return environment


@pytest.fixture
def colour_model(tmp_path):
    """A classifier whose logits are a mix of the picture's mean red, green and blue."""

    def make(name, mix=((9, 0, 0), (0, 9, 0), (0, 0, 9)), classes=("red", "green", "blue"), head=None):
        path = tmp_path / f"{name}.param"
        layers = [
            Layer("Input", "in", (), ("in",), {0: "32", 1: "32", 2: "3"}),
            Layer("Convolution", "mix", ("in",), ("mixed",), {0: "3", 1: "1", 6: "9"}),
            Layer("Pooling", "mean", ("mixed",), ("out",), {0: "1", 4: "1"}),
        ]
        write_param(path, layers)
        path.with_suffix(".bin").write_bytes(bytes(4) + np.array(mix, "<f4").tobytes())
        fitting = Preprocessing(resize="stretch")
        spec = Spec(
            classes=classes, input_size=(32, 32), size_multiple=1, preprocessing=fitting, head=head or LogitsHead()
        )
        return ExportedModel("ncnn", path, spec, "in", ("out",))

    return make


@pytest.fixture
def colour_samples(tmp_path):
    """A red, a green and a blue photo, each with a camera's metadata."""
    exif = Image.Exif()
    exif[0x010F] = "secret camera"
    samples = []
    for class_id, colour in enumerate(["red", "lime", "blue"]):
        path = tmp_path / f"{colour}.jpg"
        Image.new("RGB", (900, 600), colour).save(path, exif=exif, comment="secret place", xmp=b"secret owner")
        samples.append(Sample(path, class_id))
    return samples


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def read_page():
    return Page
