from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import compress
from compress.model.spec import RawHead
from compress.report.heatmap import box_probability, class_evidence
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import Predictor
from compress.tasks.boxes import Detections


def test_a_box_is_as_hot_as_its_score_at_its_centre():
    corners = np.array([[400, 20, 480, 60], [20, 150, 100, 250], [9, 9, 9, 9]], np.float32)
    heat = box_probability(Detections(corners, np.array([0.9, 0.3, 0.1]), np.zeros(3, int), (256, 512)))
    assert heat.shape == (128, 256)
    assert (heat[20, 220], heat[100, 30], heat[100, 220]) == pytest.approx((0.9, 0.3, 0), abs=0.01)


def test_a_classifiers_evidence_lies_on_what_makes_its_class(colour_model):
    model, picture = colour_model("a"), Image.new("RGB", (400, 200), "grey")
    picture.paste("blue", (300, 25, 350, 50))
    heat, class_id = class_evidence(picture, Predictor(start_runtime(model, 1), model.spec))
    assert (class_id, np.unravel_index(heat.argmax(), heat.shape)) == (2, (1, 6))
    assert heat[4:, :4].max() == 0


def test_predict_draws_red_on_the_best_box_without_torch(cli, leaf_export, leaves, blocking, tmp_path):
    picture = sorted((leaves.parent / "images" / "val").iterdir())[0]
    [result] = cli("predict", leaf_export, picture, "--heatmap", "--json", env=blocking("torch"))
    left, top, right, bottom = result["detections"][0]["box"]
    drawn = np.asarray(Image.open(tmp_path / result["heatmap"]), float)
    overlay = drawn - 0.45 * np.asarray(Image.open(picture))
    red, _, blue = overlay[int(top + bottom) // 2, int(left + right) // 2]
    assert red > blue + 60
    assert np.median(overlay[..., 2]) > np.median(overlay[..., 0]) + 60


def test_a_heat_map_takes_no_other_pictures_name(colour_model, tmp_path):
    pictures = [tmp_path / "a-heatmap.png", tmp_path / "a.png"]
    for path, size in zip(pictures, [(1, 1), (50, 3)], strict=True):
        Image.new("RGB", size, "red").save(path)
    results = compress.predict(colour_model("a"), pictures, output=tmp_path / "drawn", heatmap=True)
    drawn = {Path(result[key]) for result in results for key in ("picture", "heatmap")}
    assert len(drawn) == 4 and drawn == set((tmp_path / "drawn").glob("*.jpg"))


def test_a_heat_map_that_cannot_be_drawn_is_refused(colour_model, colour_samples, tmp_path):
    picture, raw = colour_samples[0].path, colour_model("b", classes=(), head=RawHead())
    with pytest.raises(compress.InputError, match="output folder"):
        compress.predict(colour_model("a"), picture, heatmap=True)
    with pytest.raises(compress.InputError, match="no heat map"):
        compress.predict(raw, picture, output=tmp_path / "drawn", heatmap=True)
