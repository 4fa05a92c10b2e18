import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compress.data.dataset import Boxes
from compress.errors import InputError
from compress.model.spec import DistanceHead
from compress.tasks.bootstrap import paired_interval, weighted_scores
from compress.tasks.boxes import Detections
from compress.tasks.classify import Classify
from compress.tasks.detect import Detect
from compress.tasks.raw import Raw

DETECT = Detect(DistanceHead(strides=(8,), bins=1), "abcde")
CLASS_IDS = [0, 1, 3, 4]


def detector_case(generator, pictures, noises):
    """With crowds, repeats, empty pictures, a rare class, and one that the data does not cover."""

    def corners(count):
        starts = generator.uniform(0, 0.5, (count, 2))
        return np.concatenate([starts, starts + generator.uniform(0.2, 0.5, (count, 2))], 1)

    def guess(truth, noise):
        boxes = np.concatenate([truth.corners, truth.corners, corners(3)])
        boxes = np.sort((100 * boxes + generator.normal(0, noise, boxes.shape)).reshape(-1, 2, 2), 1).reshape(-1, 4)
        ids = np.concatenate([truth.class_ids, truth.class_ids, generator.integers(5, size=3)])
        kept = generator.permutation(len(ids))[: generator.integers(len(ids) + 1)]
        scores = np.sort(generator.random(len(kept)))[::-1]
        return Detections(boxes[kept].astype(np.float32), scores, ids[kept], (100, 100))

    truths = [
        Boxes.of(corners(count), generator.choice([0, 1, 3], count, p=[0.6, 0.35, 0.05]), np.arange(count) % 4 == 3)
        for count in [5, *generator.integers(7, size=pictures - 1)]
    ]
    return DETECT, truths, *([guess(truth, noise) for truth in truths] for noise in noises)


def classifier_case(generator, pictures, noises):
    truths = generator.choice(CLASS_IDS, pictures).tolist()
    guesses = (list(np.eye(5)[truths] + generator.normal(0, noise / 4, (pictures, 5))) for noise in noises)
    return Classify("abcde"), truths, *guesses


def raw_case(generator, pictures, noises):
    truths = [[generator.normal(50, 9, (3, 4)), generator.normal(0, 7, 5)] for _ in range(pictures)]
    guesses = ([[generator.normal(output, noise) for output in truth] for truth in truths] for noise in noises)
    return Raw(), truths, *guesses


def score(task, truths, predictions, drawn):
    scorer = task.scorer(CLASS_IDS)
    for index in drawn:
        scorer.add(predictions[index], truths[index])
    return scorer.result().metrics


CASES = pytest.mark.parametrize("case", [detector_case, classifier_case, raw_case])


@CASES
@given(seed=st.integers(0, 10**6))
def test_weights_score_as_repeated_pictures_do(case, seed):
    generator = np.random.default_rng(seed)
    task, truths, predictions = case(generator, 9, [2])
    weights = np.column_stack([np.ones(9, int), generator.integers(4, size=(9, 3))])
    weights[:2] = np.maximum(weights[:2], 1)
    scores = weighted_scores(task, CLASS_IDS, truths, predictions, weights)
    for column, counts in enumerate(weights.T):
        expected = score(task, truths, predictions, np.repeat(range(9), counts))
        for key in task.bounded_metrics:
            assert scores[key][column] == pytest.approx(expected[key], abs=1e-9)


@CASES
def test_the_interval_is_that_of_scoring_each_resample(case, monkeypatch):
    monkeypatch.setattr("compress.tasks.bootstrap.RESAMPLES", 40)
    monkeypatch.setattr("compress.tasks.bootstrap._VALUES_AT_ONCE", 40)
    task, truths, before, after = case(np.random.default_rng(1), 20, [1, 5])
    generator = np.random.default_rng(7)
    draws = [generator.integers(20, size=20) for _ in range(40)]
    pairs = [(score(task, truths, before, drawn), score(task, truths, after, drawn)) for drawn in draws]
    intervals = paired_interval(task, CLASS_IDS, truths, before, after, seed=7)
    assert tuple(intervals) == task.bounded_metrics
    for key, (low, high) in intervals.items():
        expected = np.percentile([100 * (new[key] - old[key]) for old, new in pairs], [2.5, 97.5])
        assert (low, high) == pytest.approx(expected, abs=1e-6)
        assert low < min(high, 0)


@CASES
def test_a_model_does_not_differ_from_itself(case):
    task, truths, predictions = case(np.random.default_rng(0), 6, [3])
    assert set(paired_interval(task, CLASS_IDS, truths, predictions, predictions).values()) == {(0, 0)}


def test_resamples_without_boxes_are_left_out_but_data_without_them_is_refused():
    box, empty = Boxes.of([0, 0, 1, 1], [0]), Boxes.of([], [])
    hit = Detections(np.array([[0.0, 0, 9, 9]]), np.array([0.9]), np.array([0]), (9, 9))
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), (9, 9))
    assert paired_interval(DETECT, [0], [box, empty], [hit, nothing], [nothing, nothing])["map50"] == (-100, -100)
    with pytest.raises(InputError, match="hold no boxes"):
        paired_interval(DETECT, [0], [empty], [hit], [hit])
