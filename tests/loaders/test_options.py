"""What a user can state about a model, and the size limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compress
from compress.data.classes import find_classes, match_names
from compress.data.imagenet import imagenet_names, names_by_wordnet_id
from compress.loaders import load_model
from compress.loaders.limits import MAX_MODEL_MB
from compress.loaders.options import LoadOptions
from compress.model.builder import GraphBuilder
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import IMAGENET_PREPROCESSING, AnchorHead, DistanceHead, LogitsHead, Preprocessing, Spec
from tests.networks import run_once

CLASSES = ("person", "traffic light", "car", "7")
PIXELS = np.random.default_rng(0).normal(size=(3, 8, 8)).astype(np.float32)
HEADS = {
    "anchors": (AnchorHead(strides=(4,), anchors=(((2, 3), (5, 4)),)), [18]),
    "distances": (DistanceHead(strides=(4,), bins=1), [4, 4]),
    "logits": (LogitsHead(), [4]),
}


def small(kind, classes=CLASSES):
    head, widths = HEADS[kind]
    builder, generator = GraphBuilder(), np.random.default_rng(0)
    filters = [(generator.normal(size=(width, 3, 1, 1)), generator.normal(size=width)) for width in widths]
    outputs = [builder.conv(INPUT, *weights, name="head", stride=4) for weights in filters]
    if kind == "logits":
        outputs = [builder.add("flatten", builder.add("global_avg_pool", builder.add("relu", outputs[0])))]
    return Model.of(builder.finish(outputs), Spec(classes=classes, input_size=(8, 8), size_multiple=4, head=head))


@given(st.sampled_from(list(HEADS)), st.lists(st.integers(0, 3), min_size=2, unique=True))
def test_kept_classes_keep_their_scores(kind, ids):
    model = small(kind)
    kept = compress.load(model, keep_classes=ids)
    assert kept.spec.classes == tuple(CLASSES[index] for index in ids)
    *boxes, scores = run_once(model, PIXELS)
    if kind == "anchors":
        expected = scores.reshape(2, 9, 2, 2)[:, [0, 1, 2, 3, 4, *(5 + index for index in ids)]].reshape(-1, 2, 2)
    else:
        expected = scores[ids]
    for ours, theirs in zip(run_once(kept, PIXELS), [*boxes, expected], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("car,person", ("car", "person")),
        (" Traffic_Light , 0,", ("traffic light", "person")),
        ("7,car,2", ("7", "car")),
        ("data", ("car", "person")),
    ],
)
def test_classes_as_users_type_them(typed, kept):
    assert load_model(small("anchors"), LoadOptions(keep_classes=typed), ["Car", "person"]).spec.classes == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_classes": "persn"}, "the closest are person"),
        ({"keep_classes": "4"}, "no class 4"),
        ({"keep_classes": ","}, "names no class"),
        ({"keep_classes": "car"}, "at least two"),
        ({"keep_classes": "data"}, "needs labelled data"),
        ({"class_names": "a,b"}, "has 4 classes, but --class-names gives 2"),
        ({"mean": "1,2"}, "one number, or three"),
        ({"std": "0"}, "std"),
        ({"mean": "0.5", "std": "255"}, "give both"),
        ({"weights": "other.pt"}, "has its own weights"),
    ],
)
def test_options_that_cannot_be_used(options, message):
    with pytest.raises(compress.InputError, match=message):
        compress.load(small("logits"), **options)


def test_an_exported_file_says_how_to_drop_classes(rice_export):
    with pytest.raises(compress.InputError, match="compress export MODEL --keep-classes"):
        compress.info(rice_export, keep_classes="0")


def test_class_names_from_a_windows_file(tmp_path):
    (tmp_path / "labels.names").write_bytes("\ufeff稻瘟\r\nb, c\r\n\r\nd \r\ne\r\n".encode())
    model = compress.load(small("logits"), class_names=str(tmp_path / "labels.names"))
    assert model.spec.classes == ("稻瘟", "b, c", "d", "e")


def test_a_nameless_model_takes_the_datas_names():
    model = small("logits", ("class0", "class1", "class2", "class3"))
    assert load_model(model, LoadOptions(keep_classes="car,person"), CLASSES).spec.classes == ("car", "person")
    assert match_names(["b", "a"], ["0", "1"], "data") == [0, 1]
    assert match_names(["1", "0"], ["0", "1"], "data") == [1, 0]
    with pytest.raises(compress.InputError, match="--class-names"):
        match_names(["a", "b"], model.spec.classes, "data")


def test_the_two_cranes_are_never_confused():
    bird, machine = "n02012849", "n03126707"
    theirs = [name.partition(" (")[0] for name in imagenet_names()]
    for names in (imagenet_names(), theirs):
        assert match_names([machine, bird], names, "data") == [517, 134]
    assert match_names([machine, bird], ["crane (bird)", "crane (machine)"], "data") == [1, 0]
    with pytest.raises(compress.InputError, match="134 and 517 are each called crane"):
        find_classes(["crane"], theirs, "--keep-classes")
    with pytest.raises(compress.InputError, match=r"closest are crane \(bird\), crane \(machine\)"):
        find_classes(["crane"], imagenet_names(), "--keep-classes")


def test_wordnet_ids_are_in_timms_order():
    from timm.data import ImageNetInfo

    assert list(names_by_wordnet_id()) == ImageNetInfo().label_names()


@pytest.mark.parametrize(
    ("mean", "std"),
    [("0.485,0.456,0.406", "[0.229, 0.224, 0.225]"), ((123.675, 116.28, 103.53), "58.395 57.12 57.375")],
)
def test_scaling_in_either_unit(mean, std):
    stated = LoadOptions(mean=mean, std=std).preprocessing(Preprocessing())
    assert stated.mean + stated.std == pytest.approx(IMAGENET_PREPROCESSING.mean + IMAGENET_PREPROCESSING.std)


@pytest.mark.parametrize("name", ["big.pt", "big.onnx", "big.safetensors", "big.bin"])
def test_a_model_past_the_limit_is_refused_unread(name, tmp_path):
    path = tmp_path / name
    with path.open("wb") as file:
        file.truncate((MAX_MODEL_MB + 1) * 10**6)  # sparse
    source = path
    if name == "big.bin":
        source = path.with_suffix(".param")
        source.write_text("7767517\n1 1\nInput in 0 1 in 0=8 1=8\n")
    with pytest.raises(compress.InputError, match="the limit for a model is 2,000 MB"):
        compress.info(source)
    path.unlink()
