import json
import struct

import numpy as np
import pytest

import compress
from compress.model.builder import GraphBuilder
from compress.model.file import model_digest, read_model, save_model
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import RawHead, Spec


@pytest.fixture
def saved(tmp_path):
    builder = GraphBuilder()
    conv = builder.conv(INPUT, np.random.default_rng(0).normal(size=(4, 3, 3, 3)), name="stem", padding=1)
    output = builder.add("upsample_nearest", conv, name="up", scale=(2.0, 2.0))
    model = Model.of(builder.finish([output]), Spec(classes=(), input_size=(8, 8), size_multiple=1, head=RawHead()))
    save_model(model, tmp_path / "model.safetensors")
    return model, tmp_path / "model.safetensors"


def rewrite(path, old, new):
    """Replace a piece of the stored JSON, and of the tensors' names, so that the file stays consistent."""
    content = path.read_bytes()
    end = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:end])
    text = header.pop("__metadata__")["compress"]
    assert old in text
    if old.startswith('"') and old.endswith('"'):
        header = {key.replace(json.loads(old), json.loads(new)): value for key, value in header.items()}
    encoded = json.dumps({"__metadata__": {"compress": text.replace(old, new)}, **header}).encode()
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + content[end:])


def test_a_saved_model_reads_back_the_same(saved):
    model, path = saved
    assert model_digest(read_model(path)) == model_digest(model)
    rewrite(path, '"stem"', '"renamed"')
    assert compress.info(path)["params"] == 108


@pytest.mark.parametrize("place", ["stem", "main", "conv", "weight", "stride"])
@pytest.mark.parametrize("name", ["x = open('ran', 'w')\ny", "../ran", "eval('1')"])
def test_crafted_names_are_refused_and_do_nothing(place, name, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rewrite(saved[1], f'"{place}"', json.dumps(name))
    with pytest.raises(compress.InputError, match="damaged") as refusal:
        compress.export(saved[1], tmp_path / "out")
    assert "\n" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == [saved[1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "upgrade compress"),
        ("[2.0,2.0]", "[9000.0,9000.0]", "would hold more than"),
        ("[2.0,2.0]", "[]", "up"),
        ("[2.0,2.0]", '"print(1)"', "scale"),
        ('"padding":[1,1]', '"padding":[90000,90000]', "would hold more than"),
        ('"groups":1', '"groups":0', "stem"),
        ('"inputs":["stem"]', '"inputs":["up"]', "wrong inputs"),
        ('{"kind":"raw"}', '{"kind":"logits"}', "head needs"),
    ],
)
def test_a_changed_header_is_explained(old, new, message, saved):
    rewrite(saved[1], old, new)
    with pytest.raises(compress.InputError, match=message):
        compress.info(saved[1])


def test_a_truncated_file(saved):
    saved[1].write_bytes(saved[1].read_bytes()[:-9])
    with pytest.raises(compress.InputError, match="damaged"):
        compress.info(saved[1])


def test_a_saved_model_can_be_read_by_whoever_can_read_other_new_files(saved, tmp_path):
    (plain := tmp_path / "plain").touch()
    assert saved[1].stat().st_mode == plain.stat().st_mode
