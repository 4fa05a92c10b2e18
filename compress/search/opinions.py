"""Estimating what a change costs in accuracy, from pictures that need no labels and that the original may know.

Labels would mislead here: the original has usually learnt these pictures by heart. Plain agreement misleads too,
since it counts every difference as an error, also where the original was only guessing. So each picture is shown in
several views, and labels for one view are drawn from the original's answers to the others, each as likely as the
original thinks it. The original and the changed model are scored on the same draws.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from compress.data.dataset import Boxes, Sample, Skipped
from compress.data.reading import readable_images
from compress.errors import InputError
from compress.formats.exported import ExportedModel
from compress.runtimes import start_runtime
from compress.runtimes.evaluation import EVAL_CONFIDENCE, Predictor
from compress.search.estimates import Scores
from compress.tasks import task_for
from compress.tasks.boxes import Detections

# A classifier is right or wrong about a whole picture, so more pictures steady its estimate better than more views.
_VIEWS = {"detect": 3, "classify": 2}
_DRAWS = 2
# A change costs more points against a detector's own boxes than against real labels, the more so the looser it fits
# those. The two agree at about this mAP50-95. Without labels to show the fit, a loss counts in full.
_EVEN_SCORE, _LEAST_SEVERITY, _MOST_SEVERITY = 0.62, 0.7, 2.5
_MOST_MARGIN = 0.2
_MIRRORED_BELOW = 100  # pictures; a mirror image counts as another picture, since left and right may matter


@dataclass(frozen=True)
class _Scene:
    picture: Image.Image
    margins: list[tuple[int, int, int, int]]  # left, top, right and bottom, for each view


class SecondOpinions:
    def __init__(self, original: ExportedModel, pictures: Sequence[Sample], skipped: Skipped, seed: int) -> None:
        self._original, self._task = original, task_for(original.spec)
        random, side = np.random.default_rng(seed), 2 * max(original.spec.input_size)
        views, is_mirrored = (
            _VIEWS[original.spec.task],
            original.spec.task == "detect" and len(pictures) < _MIRRORED_BELOW,
        )
        self._scenes, self._pairs, truths = list[_Scene](), list(permutations(range(views), 2)), {}
        for sample, picture in readable_images(pictures, skipped, "Reading", at_least=side):
            picture.thumbnail((side, side))
            truths[len(self._scenes)] = sample.truth
            for shown in (picture, ImageOps.mirror(picture))[: 1 + is_mirrored]:
                self._scenes.append(_Scene(shown, [(0, 0, 0, 0), *(_margins(shown, random) for _ in range(views - 1))]))
        self._answers = list(self._predict(original))
        if original.spec.task == "detect":
            self._labels = [
                [(view, _draw_boxes(answers[other], random)) for view, other in self._pairs * _DRAWS]
                for answers in self._answers
            ]
            if not any(len(boxes.class_ids) for labels in self._labels for _, boxes in labels):
                raise InputError(
                    f"{pictures[0].path.parent}: the original finds nothing in these pictures, so they could show no "
                    "loss; give pictures of what it detects, and check --imgsz"
                )
        self.original_scores = self._score(iter(self._answers))
        self._severity = self._box_severity(truths) if original.spec.task == "detect" else 1.0
        # The more loosely a detector fits its labels, the more a recovery gains from them, which no agreement shows.
        self.label_credit = max(self._severity - 1, 0)

    def score(self, model: ExportedModel) -> Scores:
        return self._score(self._predict(model))

    def points_lost(self, scores: Scores) -> Scores:
        """As real labels would show them."""
        return {key: 100 * (self.original_scores[key] - score) / self._severity for key, score in scores.items()}

    def _box_severity(self, truths: Mapping[int, Any]) -> float:
        labelled = {scene: truth for scene, truth in truths.items() if isinstance(truth, Boxes)}
        if 2 * len(labelled) < len(truths) or all(truth.crowd.all() for truth in labelled.values()):
            return 1.0
        scorer = self._task.scorer(range(len(self._original.spec.classes)))
        for scene, truth in labelled.items():
            scorer.add(self._answers[scene][0], truth)
        severity = _EVEN_SCORE / max(scorer.result().metrics["map50_95"], 1e-3)
        return min(max(severity, _LEAST_SEVERITY), _MOST_SEVERITY)

    def _score(self, predictions: Iterator[list[Any]]) -> Scores:
        if self._original.spec.task == "classify":  # the mean over all possible draws
            scenes = zip(predictions, self._answers, strict=True)
            odds = [theirs[other][ours[view].argmax()] for ours, theirs in scenes for view, other in self._pairs]
            return {"top1": float(np.mean(odds))}
        scorer = self._task.scorer(range(len(self._original.spec.classes)))
        for ours, drawn in zip(predictions, self._labels, strict=True):
            for view, truth in drawn:
                scorer.add(ours[view], truth)
        metrics = scorer.result().metrics
        return {key: metrics[key] for key in self._task.bounded_metrics}

    def _predict(self, model: ExportedModel) -> Iterator[list[Any]]:
        # One thread: a second gains a small network little, and loses much when the machine is busy.
        predictor = Predictor(start_runtime(model, 1), model.spec)
        for scene in self._scenes:
            yield [_answer(predictor, scene.picture, margins) for margins in scene.margins]


def _margins(picture: Image.Image, random: np.random.Generator) -> tuple[int, int, int, int]:
    share = random.uniform(0.04, _MOST_MARGIN)
    across, down = (int(side * share) for side in picture.size)
    left, top = int(random.integers(across + 1)), int(random.integers(down + 1))
    return left, top, across - left, down - top


def _answer(predictor: Predictor, picture: Image.Image, margins: tuple[int, int, int, int]) -> Any:
    """Margins are added for a detector, so that no box is cut, and cut off for a classifier."""
    if predictor.spec.task != "detect":
        return predictor(ImageOps.crop(picture, margins), EVAL_CONFIDENCE)
    padding = (predictor.spec.preprocessing.pad_value,) * 3
    found = predictor(ImageOps.expand(picture, margins, padding), EVAL_CONFIDENCE)
    corners = (found.corners - [*margins[:2]] * 2).clip(0, [*picture.size] * 2)
    return replace(found, corners=corners, picture=picture.size[::-1])


def _draw_boxes(found: Detections, random: np.random.Generator) -> Boxes:
    drawn = random.random(len(found.scores)) < found.scores
    height, width = found.picture
    return Boxes.of(found.corners[drawn] / ([width, height] * 2), found.class_ids[drawn])
