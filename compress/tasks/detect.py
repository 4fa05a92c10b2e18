"""Detection: decoding, and COCO's mAP."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import Params, StreamingEval

from compress.data.dataset import Boxes
from compress.errors import InputError
from compress.formats.manifest import DEFAULT_CONFIDENCE, MAX_DETECTIONS
from compress.model.graph import Array
from compress.model.spec import AnchorHead, DistanceHead
from compress.tasks.base import Accuracy
from compress.tasks.boxes import Detections, find_candidates, suppress
from compress.tasks.matching import NO_BOXES, confident, corner_and_size, match_boxes
from compress.tasks.preprocess import Placement

_METRICS = ("map50", "map50_95", "precision", "recall", "f1")
# Fed a picture at a time, the evaluator's small lasting allocations land between a network's large passing ones,
# and the heap grows by 100 kB a picture.
_PICTURES_A_BATCH = 128


class Detect:
    bounded_metrics: tuple[str, ...] = ("map50", "map50_95")

    def __init__(self, head: AnchorHead | DistanceHead, classes: Sequence[str]) -> None:
        self._head, self._classes = head, classes

    def decode(self, outputs: Sequence[Array], placement: Placement, confidence: float) -> Detections:
        corners, scores, class_ids = find_candidates(outputs, self._head, confidence)
        kept = suppress(corners, scores, class_ids)
        return Detections(placement.to_picture(corners[kept]), scores[kept], class_ids[kept], placement.picture)

    def scorer(self, class_ids: Sequence[int]) -> "BoxScorer":
        return BoxScorer({index: self._classes[index] for index in sorted(class_ids)})

    def as_truth(self, prediction: Detections) -> Boxes:
        height, width = prediction.picture
        return Boxes.of(prediction.corners / ([width, height] * 2), prediction.class_ids)


class BoxScorer:
    """Means over the classes that have boxes. Precision, recall and F1 are at confidence 0.25 and IoU 0.5."""

    def __init__(self, names: dict[int, str]) -> None:
        settings = Params("bbox")
        settings.area_rng, settings.area_rng_lbl = [[0.0, 1e10]], ["all"]
        settings.max_dets = [MAX_DETECTIONS]
        self._names = names
        self._coco = StreamingEval([{"id": index, "name": str(index)} for index in names], params=settings)
        self._pictures = self._labels = 0
        self._batch_pictures: list[dict[str, int]] = []
        self._batch_labels: list[dict[str, Any]] = []
        self._batch_rows, self._rows_used = np.empty((_PICTURES_A_BATCH * MAX_DETECTIONS, 7)), 0
        self._boxes: Counter[int] = Counter()
        self._hits: Counter[int] = Counter()
        self._false_alarms: Counter[int] = Counter()

    def add(self, prediction: Detections, truth: Boxes) -> None:
        self._pictures += 1
        height, width = prediction.picture
        true_boxes = corner_and_size(truth.corners * ([width, height] * 2))
        for box, class_id, crowd in zip(true_boxes.tolist(), truth.class_ids.tolist(), truth.crowd, strict=True):
            self._labels += 1
            self._boxes[class_id] += not crowd
            where = {"id": self._labels, "image_id": self._pictures, "category_id": class_id}
            self._batch_labels.append({**where, "bbox": box, "area": box[2] * box[3], "iscrowd": int(crowd)})
        picture_ids = np.full(len(prediction.scores), self._pictures, np.float64)
        columns = [picture_ids, corner_and_size(prediction.corners), prediction.scores, prediction.class_ids]
        rows = np.column_stack(columns)[np.isin(prediction.class_ids, list(self._names))]
        self._batch_pictures.append({"id": self._pictures, "width": width, "height": height})
        self._batch_rows[self._rows_used : self._rows_used + len(rows)] = rows
        self._rows_used += len(rows)
        self._count_hits(prediction, truth)
        if len(self._batch_pictures) == _PICTURES_A_BATCH:
            self._score_batch()

    def _score_batch(self) -> None:
        if self._batch_pictures:
            self._coco.update(self._batch_pictures, self._batch_labels, self._batch_rows[: self._rows_used])
        self._batch_pictures, self._batch_labels, self._rows_used = [], [], 0

    def _count_hits(self, prediction: Detections, truth: Boxes) -> None:
        found = confident(prediction, DEFAULT_CONFIDENCE)
        hits, ignored = match_boxes(found, truth, [0.5])
        self._hits.update(found.class_ids[hits[:, 0]].tolist())
        self._false_alarms.update(found.class_ids[~(hits | ignored)[:, 0]].tolist())

    def result(self) -> Accuracy:
        if not self._boxes.total():
            raise InputError(NO_BOXES)
        self._score_batch()
        evaluation = self._coco.finalize()
        evaluation.accumulate()
        assert evaluation.eval is not None
        curves = evaluation.eval["precision"][..., 0, 0]  # IoU threshold, recall, class
        scored, loose_curves, namesakes = [], {}, Counter(self._names.values())
        for column, (class_id, name) in enumerate(self._names.items()):
            if boxes := self._boxes[class_id]:
                hits, found = self._hits[class_id], self._hits[class_id] + self._false_alarms[class_id]
                curve = curves[..., column]
                values = (
                    curve[0].mean(),
                    curve.mean(),
                    hits / max(found, 1),
                    hits / boxes,
                    2 * hits / (found + boxes),
                )
                label = name if namesakes[name] == 1 else f"{name} ({class_id})"
                scored.append((label, dict(zip(_METRICS, map(float, values), strict=True))))
                loose_curves[label] = curve[0].copy()
        means = {key: sum(row[key] for _, row in scored) / len(scored) for key in _METRICS}
        return Accuracy(means, dict(scored), loose_curves)
