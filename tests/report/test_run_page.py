import base64
import io
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import compress
from compress.data import open_dataset
from compress.data.dataset import Boxes, Sample, Skipped
from compress.devices import open_device
from compress.formats.ncnn_param import read_param
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.model.spec import DistanceHead, RawHead
from compress.pipeline import insight as gathering
from compress.report.html import run_page
from compress.tasks.boxes import Detections

NO_GREEN = ((9, 0, 0), (0, -9, 0), (0, 0, 9))


@pytest.fixture
def gather(monkeypatch):
    """With every picture, however slow the machine, and a millisecond for each layer unless it is `timed`."""
    monkeypatch.setattr(gathering, "PICTURE_SECONDS", 1e6)

    def run(original, result, samples, timed=False, **options):
        if not timed:
            times = [{"name": layer.name, "ms": 1.0} for layer in read_param(original.path)]
            monkeypatch.setattr(gathering, "profile_layers", lambda *_: times)
        class_ids = range(len(original.spec.classes))
        return gathering.gather_insight(
            original, result, samples, class_ids, Skipped(), open_device("local", 1), **options
        )

    return run


def report_of(metrics, folder, **changes):
    def stage(name, latency, score):
        figures = {"params": 9, "size_mb": latency, "gflops": 1.0, "latency_ms": latency, "speedup": 8 / latency}
        return {"stage": name, "note": "", "runtime": "ncnn", "accuracy": dict.fromkeys(metrics, score), **figures}

    return {
        "model": str(folder / "best.pt"),
        "output": str(folder / "out"),
        "verdict": f"The model is in {folder / 'out'}.",
        "input": [32, 32],
        "seed": 0,
        "data": {"learnt_from": 9, "reported_on": 3, "set_aside": False, "measured_against": "labels", "skipped": {}},
        "stages": [stage("original", 8.0, 0.5), stage("ncnn", 2.0, 0.495)],
        "candidates": [],
        "interval": {metric: [-1.7, 0.6] for metric in metrics},
        "points_lost": dict.fromkeys(metrics, 0.5),
        "max_drop": 1.0,
        "accepted": True,
        "seconds": 1,
        "budget_seconds": 9,
        **changes,
    }


def embedded(page, media_type):
    return [base64.b64decode(link.partition(",")[2]) for link in page.links if link.startswith(f"data:{media_type}")]


def chart_texts(page):
    return ["".join(ElementTree.fromstring(svg).itertext()) for svg in embedded(page, "image/svg+xml")]


def test_a_detector_is_scored_as_eval_scores_it(gather, leaf_export, leaves, tmp_path, read_page):
    original, result = (open_model(leaf_export, LoadOptions(imgsz=size)) for size in (None, 64))
    insight = gather(original, result, open_dataset(leaves).val, timed=True)
    expected = compress.evaluate(leaf_export, leaves, imgsz=64, threads=1)
    compressed = insight.accuracies["Compressed"]
    assert compressed.metrics["map50"] == pytest.approx(expected["map50"])
    assert compressed.metrics["map50"] < insight.accuracies["Original"].metrics["map50"]
    for name, curve in compressed.curves.items():
        assert curve.mean() == pytest.approx(expected["per_class"][name]["map50"])
    assert all(old.name == new.name and old.ms > 0 and new.ms > 0 for old, new in insight.layers)
    amounts = [difference.amount for difference in insight.differences]
    assert len(amounts) == 6 and amounts == sorted(amounts, reverse=True)

    html = run_page(report_of(["map50", "map50_95"], tmp_path), insight)
    page = read_page(html)
    assert all(link.startswith("data:") for link in page.links) and "script" not in page.tags
    assert (len(embedded(page, "image/svg+xml")), len(embedded(page, "image/jpeg"))) == (6, 12)
    assert html.count('<div class="box') == sum(len(each.before) + len(each.after) for each in insight.differences)
    assert "4.00x" in page.text and "-1.7 to +0.6" in page.text
    assert str(tmp_path) not in html and str(leaves.parent) not in html


def test_an_unchanged_detector_agrees_without_labels(gather, leaf_export, leaves, tmp_path):
    model = open_model(leaf_export, LoadOptions())
    insight = gather(model, model, open_dataset(leaves).without_labels().val[:5])
    assert list(insight.accuracies) == ["Compressed"]
    assert insight.accuracies["Compressed"].metrics["map50"] == 1
    assert "the same results on 5 pictures" in run_page(report_of(["map50"], tmp_path), insight)


def test_a_classifiers_page_shows_the_changed_picture_without_its_metadata(
    gather, colour_model, colour_samples, tmp_path, read_page
):
    classes = ("$\\bad$ <u>", "_green</svg>", "稻瘟病")
    original, result = colour_model("a", classes=classes), colour_model("b", NO_GREEN, classes)
    (tmp_path / "copy.jpg").write_bytes(colour_samples[1].path.read_bytes())
    unread = Sample(tmp_path / "missing.jpg", 0)
    insight = gather(original, result, [*colour_samples, Sample(tmp_path / "copy.jpg", 1), unread])
    [difference] = insight.differences
    assert (insight.compared, insight.offered) == (4, 4)
    assert difference.label == difference.before[0]["class_name"] == classes[1] != difference.after[0]["class_name"]

    page = read_page(run_page(report_of(["top1"], tmp_path), insight))
    assert "u" not in page.tags
    assert all(name in page.text and name in chart_texts(page)[-1] for name in classes)
    jpeg, _ = embedded(page, "image/jpeg")
    assert b"secret" not in jpeg and b"Exif" not in jpeg
    assert Image.open(io.BytesIO(jpeg)).size == (480, 320)


def test_raw_outputs_are_ranked_by_their_error(gather, colour_model, colour_samples, tmp_path):
    halved = ((9, 0, 0), (0, 4.5, 0), (0, 0, 8.1))
    original, result = colour_model("a", classes=(), head=RawHead()), colour_model("b", halved, (), RawHead())
    insight = gather(original, result, [replace(sample, truth=None) for sample in colour_samples])
    assert [(each.name, round(each.amount, 2)) for each in insight.differences] == [
        ("lime.jpg", 0.5),
        ("blue.jpg", 0.1),
    ]
    assert "relative error" in run_page(report_of(["output_agreement"], tmp_path), insight)


def test_the_pictures_compared_are_bounded_and_the_page_says_so(
    gather, colour_model, colour_samples, monkeypatch, tmp_path
):
    model, samples = colour_model("a"), [sample for sample in colour_samples for _ in range(10_000)]
    monkeypatch.setattr(gathering, "MOST_PICTURES", 12)
    insight = gather(model, model, samples)
    assert len(insight.accuracies["Original"].per_class) == 3
    assert "12 of the 30000 pictures" in run_page(report_of(["top1"], tmp_path), insight)
    monkeypatch.setattr(gathering, "PICTURE_SECONDS", -1)
    assert gather(model, model, samples).compared == 4


def test_predictions_that_are_known_are_all_used(gather, colour_model, colour_samples, monkeypatch):
    monkeypatch.setattr(gathering, "MOST_PICTURES", 1)
    model, known = colour_model("a"), [(sample, np.eye(3)[sample.truth], np.eye(3)[0]) for sample in colour_samples]
    insight = gather(model, model, colour_samples, predictions=known)
    assert [accuracy.metrics["top1"] for accuracy in insight.accuracies.values()] == [1, 1 / 3]
    assert [difference.name for difference in insight.differences] == ["lime.jpg", "blue.jpg"]


def test_a_phone_shows_the_page_whole_with_boxes_where_they_belong(gather, colour_model, colour_samples, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    classes = tuple(f"{'long_name_' * 9}{index}" for index in range(20))
    model = colour_model("a", classes=classes, head=DistanceHead(strides=(8,), bins=1))
    sample = Sample(colour_samples[0].path, Boxes.of([0.5, 0.25, 1, 1] * 20, range(20)))
    before = Detections(np.array([[450.0, 150, 900, 600]]), np.array([0.9]), np.array([3]), (600, 900))
    insight = gather(model, model, [sample], predictions=[(sample, before, replace(before, class_ids=np.array([4])))])
    html = run_page(report_of(["map50"], tmp_path, model=classes[0]), insight)
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.set_content(html)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        photo, box = (page.locator(selector).first.bounding_box() for selector in (".photo img", ".box"))
    expected = photo["x"] + photo["width"] / 2, photo["y"] + photo["height"] / 4, photo["width"] / 2
    assert (box["x"], box["y"], box["width"]) == pytest.approx(expected, abs=1)


def test_every_candidate_is_plotted(tmp_path, read_page):
    figures = {
        "note": "",
        "parent": "original",
        "params": 9,
        "predicted_ms": 1.0,
        "speedup": 2.0,
        "agreement": {"top1": 0.9},
    }
    candidates = [
        {"name": f"rung {rung}", "latency_ms": 6.0 - rung, "estimated_loss": rung / 2, "role": None, **figures}
        for rung in (1, 2, 3)
    ]
    candidates[1] |= {"role": "winner", "accuracy": {"top1": 0.495}, "points_lost": {"top1": 0.5}}
    candidates[1]["interval"] = {"top1": (-1.5, 0.5)}
    page = read_page(run_page(report_of(["top1"], tmp_path, candidates=candidates, max_drop=None), None))
    changes, predictions = chart_texts(page)
    assert all(each["name"] in changes for each in candidates) and "Within 10" in predictions
    assert "winner" in changes and "max-drop" not in changes


def test_a_run_that_made_no_candidate_still_gets_a_page(tmp_path):
    report = report_of(["top1"], tmp_path, accepted=False, points_lost=None, interval=None)
    html = run_page({**report, "stages": report["stages"][:1]}, None)
    assert "verdict failed" in html and "Accuracy against latency" not in html
