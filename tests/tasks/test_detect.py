import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import nms

from compress.data import open_dataset
from compress.data.dataset import Boxes, Skipped
from compress.data.images import read_image
from compress.errors import InputError
from compress.formats.manifest import MAX_DETECTIONS, NMS_IOU
from compress.loaders import open_model
from compress.loaders.options import LoadOptions
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor, score_against_labels
from compress.tasks.boxes import Detections, suppress
from compress.tasks.detect import BoxScorer
from compress.tasks.fitting import fit_labels

SIZE = (200, 400)
SCALE = np.array([400, 200, 400, 200])


def random_corners(generator, count):
    starts = generator.uniform(0, 0.5, (count, 2))
    return np.concatenate([starts, starts + generator.uniform(0.05, 0.5, (count, 2))], 1) * SCALE


def detections(corners, scores, class_ids):
    order = np.argsort(-np.asarray(scores), kind="stable")
    corners = np.asarray(corners, np.float32).reshape(-1, 4)
    return Detections(corners[order], np.asarray(scores, np.float32)[order], np.asarray(class_ids, int)[order], SIZE)


def pycocotools_map(truth, predictions, category_ids):
    labels = COCO()
    labels.dataset = {"info": {}, **truth}
    labels.createIndex()
    results = [
        {"image_id": image_id, "category_id": category_ids[index], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for image_id, found in predictions.items()
        for (x1, y1, x2, y2), score, index in zip(
            found.corners.tolist(), found.scores.tolist(), found.class_ids.tolist(), strict=True
        )
    ]
    evaluation = COCOeval(labels, labels.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[1], evaluation.stats[0]


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 30, 129, 1500]), st.integers(1, 4), st.integers(1, 80))
def test_suppression_equals_torchvisions(seed, count, classes, objects):
    generator = np.random.default_rng(seed)
    corners = random_corners(generator, objects)[generator.integers(objects, size=count)]
    corners += generator.uniform(-4, 4, corners.shape)
    scores, class_ids = generator.random(count), generator.integers(classes, size=count)
    apart = torch.tensor(corners + 1000 * class_ids[:, None])
    expected = nms(apart, torch.tensor(scores), NMS_IOU)[:MAX_DETECTIONS]
    assert suppress(corners, scores, class_ids).tolist() == expected.tolist()


@given(st.integers(0, 10**6))
def test_map_equals_pycocotools_with_crowds_ties_and_empty_pictures(seed):
    generator = np.random.default_rng(seed)
    names = {1: "a", 4: "b", 5: "never labelled"}
    scorer, images, labels, predictions = BoxScorer(names), [], [], {}
    for image_id, count in enumerate([6, 0, 3, 9, 1], 1):
        corners, class_ids = random_corners(generator, count), generator.choice([1, 4], count)
        crowd = (generator.random(count) < 0.3) & (np.arange(count) > 0)
        guesses = np.concatenate([corners, corners, random_corners(generator, 4)]) * (count != 1)
        guesses = np.sort((guesses + generator.normal(0, 4, guesses.shape)).reshape(-1, 2, 2), 1)
        guessed_ids = np.concatenate([class_ids, class_ids, generator.choice([0, 1, 4, 5], 4)])
        predictions[image_id] = detections(guesses, generator.random(len(guesses)).round(1), guessed_ids)
        scorer.add(predictions[image_id], Boxes.of(corners / SCALE, class_ids, crowd))
        images.append({"id": image_id})
        for (x1, y1, x2, y2), class_id, flag in zip(corners.tolist(), class_ids.tolist(), crowd.tolist(), strict=True):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": flag}
            labels.append({"id": len(labels) + 1, "image_id": image_id, "category_id": class_id, **box})
    truth = {"images": images, "annotations": labels, "categories": [{"id": index} for index in names]}
    metrics = scorer.result().metrics
    expected = pycocotools_map(truth, predictions, range(6))
    assert (metrics["map50"], metrics["map50_95"]) == pytest.approx(expected, abs=1e-9)


def test_pictures_count_alike_in_every_batch():
    scorer = BoxScorer({0: "spot"})
    for number in range(300):
        found = detections([SCALE * [0, 0, 1, 1]], [0.9], [0]) if number % 3 == 2 else detections([], [], [])
        scorer.add(found, Boxes.of([0, 0, 1, 1], [0]))
    assert scorer.result().metrics["map50"] == pytest.approx(34 / 101)  # COCO's recall steps up to a third


def test_precision_and_recall_by_hand():
    first, second, crowd = [0, 0, 40, 40], [100, 0, 140, 40], [200, 0, 400, 200]
    truth = Boxes.of(np.array([first, second, crowd]) / SCALE, [0, 0, 0], [False, False, True])
    scorer = BoxScorer({0: "spot"})
    # A hit, its repeat, a miss, a box on the crowd, and a hit that is too faint.
    guesses = [first, first, [0, 100, 40, 140], [250, 50, 270, 70], second]
    scorer.add(detections(guesses, [0.9, 0.8, 0.7, 0.6, 0.1], [0] * 5), truth)
    metrics = scorer.result().metrics
    assert (metrics["precision"], metrics["recall"], metrics["f1"]) == pytest.approx((1 / 3, 1 / 2, 2 / 5))


def test_no_detections_score_zero_but_no_boxes_are_an_error():
    nothing = detections([], [], [])
    scorer = BoxScorer({0: "crane", 1: "crane"})
    scorer.add(nothing, Boxes.of([0, 0, 1, 1] * 2, [0, 1]))
    assert scorer.result().metrics["map50"] == 0
    scorer = BoxScorer({0: "spot"})
    scorer.add(nothing, Boxes.of([0, 0, 1, 1], [0], [True]))
    with pytest.raises(InputError, match="hold no boxes"):
        scorer.result()


def test_classes_of_one_name_keep_their_own_rows():
    scorer = BoxScorer({0: "crane", 1: "crane"})
    scorer.add(detections([SCALE * [0, 0, 1, 1]], [0.9], [1]), Boxes.of([0, 0, 1, 1] * 2, [0, 1]))
    assert {name: row["recall"] for name, row in scorer.result().per_class.items()} == {"crane (0)": 0, "crane (1)": 1}


def test_map_of_a_real_model_equals_pycocotools_on_real_coco_json(assets):
    file = assets / "data/coco-val/annotations/instances_json_part.json"
    truth = json.loads(file.read_text())
    crowded = {label["image_id"] for label in truth["annotations"] if label["iscrowd"]}
    truth["images"] = [image for index, image in enumerate(truth["images"]) if index < 20 or image["id"] in crowded]
    id_of = {image["file_name"]: image["id"] for image in truth["images"]}
    model = open_model(assets / "checkpoints/coco-yolov5n.pt", LoadOptions(imgsz=192))
    predictor = Predictor(start_runtime(model, 1), model.spec)
    dataset, class_ids = fit_labels(open_dataset(file), model.spec, "model")
    samples = [sample for sample in dataset.train if sample.path.name in id_of]
    predictions = {id_of[each.path.name]: predictor(read_image(each.path), EVAL_CONFIDENCE) for each in samples}
    metrics = score_against_labels(predictor, samples, class_ids, Skipped()).metrics
    expected = pycocotools_map(truth, predictions, sorted(category["id"] for category in truth["categories"]))
    assert crowded and expected[0] > 0.1
    assert (metrics["map50"], metrics["map50_95"]) == pytest.approx(expected, abs=1e-6)
