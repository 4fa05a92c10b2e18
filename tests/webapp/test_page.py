"""What the page shows, against `compress predict`."""

import base64
import re
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import compress
from compress.example import DETECTOR
from compress.example.leaves import draw_leaf
from compress.formats.manifest import MAX_DETECTIONS
from compress.model.model import Model
from compress.model.spec import DistanceHead, Preprocessing, RawHead, Spec
from compress.tasks.preprocess import prepare
from tests.networks import Sketch

ODD_NAMES = ("<img src=x onerror=alert(1)>", "</script>{{ 7*7 }} &amp;", '稻 "blast" ' + "long" * 40)
TITLE = "<b>Rice</b> & {{ co }}"


@pytest.fixture(scope="module")
def models(rice_checkpoint, classifier):
    leaf, sketch = compress.load(DETECTOR), Sketch(1)
    features = sketch.layer(sketch.layer("images", 8, 3, 2), 8, 3, 2)
    maps = [sketch.layer(features, width, act=None) for width in (16, 3)]
    spec = Spec(classes=("a", "b", "c"), input_size=(64, 96), size_multiple=4, head=DistanceHead(strides=(4,), bins=4))
    return {
        "rice": compress.load(rice_checkpoint, imgsz=320),
        "leaf": replace(leaf, spec=leaf.spec.model_copy(update={"classes": ODD_NAMES})),
        "classifier": classifier,
        "crowd": Model.of(sketch.finish(maps), spec),
    }


@pytest.fixture(scope="module")
def tab(models, new_tab, serve, tmp_path_factory):

    folder = tmp_path_factory.mktemp("page")
    compress.app(models, folder / "app", name=TITLE)
    return new_tab().open(serve(folder / "app"))


@pytest.fixture(scope="module")
def photo(rice_data):
    return rice_data.parent / "images" / "val" / "IMG_20190419_105830.jpg"


def predict(model, path, **options):
    return compress.predict(model, path, **options)[0]


def test_boxes_are_those_of_predict(tab, models, photo):
    tab.choose_model("rice").choose_photo(photo, "Take photo").assert_shows(predict(models["rice"], photo))
    assert re.fullmatch(r"\d+ ms in WebAssembly · \d+ ms total", tab.text("#time"))
    assert "WebAssembly's, on one thread, and not NCNN's" in tab.text(".note")


@pytest.mark.parametrize(
    ("orientation", "size"), [(6, (640, 480)), (5, (641, 479)), (3, (640, 480)), (8, (4032, 3024))]
)
def test_turned_and_12_megapixel_photos(tab, models, photo, tmp_path, orientation, size):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.open(photo).resize(size).save(tmp_path / "photo.jpg", exif=exif, quality=92)
    tab.choose_model("rice").choose_photo(tmp_path / "photo.jpg")
    tab.assert_shows(predict(models["rice"], tmp_path / "photo.jpg"))
    shown = tab.page.locator("#photo").bounding_box()
    assert (shown["height"] > shown["width"]) == (orientation >= 5)


def test_switching_models_keeps_the_photo(tab, models, photo):
    tab.choose_photo(photo)
    for name in ("classifier", "crowd", "rice"):
        tab.choose_model(name).assert_shows(predict(models[name], photo))
        assert tab.page.is_visible("#confidence") == (name != "classifier")
    assert len(predict(models["crowd"], photo)["detections"]) == MAX_DETECTIONS


def test_the_last_of_several_quick_choices_is_shown(tab, models, photo):
    tab.choose_model("rice").choose_photo(photo)
    tab.page.evaluate("[1, 0, 3, 2].forEach((index) => document.getElementsByName('model')[index].click())")
    tab.wait().assert_shows(predict(models["classifier"], photo))


def test_the_slider_is_predicts_confidence(tab, models, photo):
    tab.choose_model("rice").choose_photo(photo)
    counts = set()
    for confidence in (0.05, 0.25):
        tab.page.fill("#confidence", str(confidence))
        tab.assert_shows(predict(models["rice"], photo, conf=confidence))
        counts.add(tab.text("#status"))
    assert len(counts) == 2


def test_names_stay_text_and_fit_the_screen(tab, models, tmp_path):
    draw_leaf(2)[0].save(tmp_path / "leaf.png")
    expected = predict(models["leaf"], tmp_path / "leaf.png")
    assert {item["class_name"] for item in expected["detections"]} == set(ODD_NAMES)
    tab.choose_model("leaf").choose_photo(tmp_path / "leaf.png").assert_shows(expected)
    assert tab.page.title() == tab.text("h1") == TITLE
    assert tab.page.locator("#results img, #boxes img, b").count() == 0
    assert tab.page.evaluate("document.documentElement.scrollWidth") == tab.page.viewport_size["width"]

    tab.page.locator(".row").last.tap()
    assert tab.page.locator(".box:visible").all_inner_texts()[0].startswith(expected["detections"][-1]["class_name"])
    assert tab.page.locator(".box:visible").count() == 1


def test_a_file_that_is_no_picture_gets_a_message(tab, models, photo, tmp_path):
    (tmp_path / "<i>notes.jpg").write_text("no picture")
    tab.choose_model("rice").choose_photo(tmp_path / "<i>notes.jpg")
    assert tab.text("#error").startswith("<i>notes.jpg cannot be read as a picture")
    assert tab.page.locator(".row, .box").count() == 0
    tab.choose_photo(photo).assert_shows(predict(models["rice"], photo))
    assert tab.page.is_hidden("#error")


PREPARE = """async ([width, height, bytes, spec]) => {
    const { prepare } = await import(new URL("prepare.js", document.scripts[0].src));
    const { input } = prepare({ width, height, bytes: Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0)) }, spec);
    return btoa(String.fromCharCode(...new Uint8Array(input.buffer)));
}"""


def choices(field):
    return st.sampled_from(get_args(Preprocessing.model_fields[field].annotation))


@given(
    preprocessing=st.builds(
        Preprocessing,
        **{field: choices(field) for field in ("resize", "interpolation", "color")},
        crop_fraction=st.sampled_from([0.875, 0.95, 1.0, 1.15]),
        pad_value=st.integers(0, 255),
        mean=st.tuples(*[st.floats(0, 255)] * 3),
        std=st.tuples(*[st.floats(1, 255)] * 3),
    ),
    size=st.tuples(st.integers(4, 48), st.integers(4, 48)),
    picture=st.tuples(st.integers(1, 150), st.integers(1, 150)),
)
@example(Preprocessing(), (32, 32), (1, 150))
@settings(max_examples=120, suppress_health_check=list(HealthCheck))
def test_the_networks_input_is_pythons(tab, preprocessing, size, picture):
    spec = Spec(classes=(), input_size=size, size_multiple=None, preprocessing=preprocessing, head=RawHead())
    pixels = np.random.default_rng(0).integers(0, 256, (*picture, 3), dtype=np.uint8)
    answer = tab.page.evaluate(
        PREPARE, [*picture[::-1], base64.b64encode(pixels).decode(), spec.model_dump(mode="json")]
    )
    expected, _ = prepare(Image.fromarray(pixels), spec)
    np.testing.assert_allclose(np.frombuffer(base64.b64decode(answer), "<f4").reshape(3, *size), expected, atol=1e-4)
