"""Tables 1, 6 and 7 of the ensemble paper, and its pruned model."""

from dataclasses import replace

from compress.papers.claims import Claim, claims_table
from compress.papers.layout import (
    Column,
    accuracy_column,
    accuracy_notes,
    by_class,
    side_by_side,
    timing_notes,
)
from compress.papers.plan import Absent, Compressed, Findings, Fused, Paper, Row, Trained
from compress.report.table import Table


def _trained(
    label: str, architecture: str, side: int, *, clustered: bool = False, filled: bool = False, timed: bool = True
) -> Trained:
    """Filling up rare classes, and clustered anchors for Inc-YOLO, are the improvements that Table 7 tries."""
    changes = {"anchors": "cluster" if clustered else "keep", "fill_up": float(filled)}
    return Trained(label, architecture, side, "ensemble", changes, timed)


_ROWS: dict[str, Row] = {
    "inc-yolo": _trained("Inc-YOLO", "inc-yolo", 608),
    "cluster-rcnn": _trained("Cluster-RCNN", "cluster-rcnn", 416, clustered=True),
    "ensemble": Fused("Model Ensemble", ("inc-yolo", "cluster-rcnn")),
    "compressed": Compressed("Inc-YOLO after compress run", "inc-yolo"),
    "pruned": Compressed("Model Ensemble after compress run", "ensemble"),
    "yolov3": _trained("YOLO v3", "yolov3", 608),
    "yolov5s": _trained("YOLO v5", "yolov5s", 608),
    "ssdlite-mobilenet": _trained("MobileNet", "ssdlite-mobilenet", 416),
    "faster-rcnn": _trained("Faster R-CNN", "faster-rcnn", 416),
    "ssd-vgg16": _trained("SSD", "ssd-vgg16", 300),
    "refinedet": Absent("RefineDet", "the zoo does not have it"),
    "efficientdet": Absent("EfficientDet", "the zoo does not have it"),
    "inc-yolo-anchors": _trained("Inc-YOLO, clustered", "inc-yolo", 608, clustered=True, timed=False),
    "inc-yolo-filled": _trained("Inc-YOLO, filled up", "inc-yolo", 608, filled=True, timed=False),
    "inc-yolo-both": _trained("Inc-YOLO, both", "inc-yolo", 608, clustered=True, filled=True, timed=False),
    "cluster-rcnn-filled": _trained(
        "Cluster-RCNN, filled up", "cluster-rcnn", 416, clustered=True, filled=True, timed=False
    ),
    "anchors": Fused("Appropriate anchor", ("inc-yolo-anchors", "cluster-rcnn"), timed=False),
    "augmentation": Fused("Data augmentation", ("inc-yolo-filled", "cluster-rcnn-filled"), timed=False),
    "both": Fused("Both", ("inc-yolo-both", "cluster-rcnn-filled"), timed=False),
}

_TABLE_1 = {
    "ssdlite-mobilenet": ("416x416", 58.3, 55.2, 56.7, 34),
    "faster-rcnn": ("416x416", 60.7, 59.3, 60.3, 7),
    "ssd-vgg16": ("300x300", 63.8, 59.3, 58.7, 24),
    "refinedet": ("300x300", 67.8, 62.1, 65.9, 15),
    "efficientdet": ("416x416", 72.1, 69.2, 69.7, 7),
    "yolov3": ("608x608", 79.7, 79.4, 79.5, 28),
    "yolov5s": ("608x608", 81.0, 78.6, 80.7, 33),
    "inc-yolo": ("608x608", 79.3, 80.8, 79.5, 26),
    "cluster-rcnn": ("416x416", 82.7, 83.0, 82.5, 18),
    "ensemble": ("608x608", 85.2, 84.8, 85.0, 23),
    "compressed": (),
    "pruned": (),
}
_TABLE_6 = {
    "Anoplophora chinensis": {"larva": 79.1, "adult": 89.6},
    "Micromelalopha troglodyta": {"larva": 83.4, "adult": 89.4},
    "Apriona germari": {"larva": 79.9, "adult": 87.7},
    "Erthesina fullo": {"egg": 77.1, "larva": 82.3, "adult": 88.9},
    "Sericinus montelus": {"egg": 78.3, "larva": 85.1, "adult": 86.4},
    "Cnidocampa flavescens": {"larva": 85.9, "cocoon": 85.5, "adult": 85.8},
    "Clostera anachoreta": {"egg": 69.6, "larva": 82.5, "adult": 88.2},
    "Hyphantria cunea": {"egg": 77.8, "larva": 83.7, "pupa": 86.7, "adult": 86.1},
    "Psilogramma menephron": {"larva": 86.2, "pupa": 85.9, "adult": 87.6},
    "Plagiodera versicolora": {"egg": 78.5, "larva": 84.7, "adult": 85.4},
    "Parasa consocia": {"larva": 83.8, "adult": 87.3},
    "Monochamus alternatus": {"larva": 84.2, "adult": 89.2},
    "Drosicha corpulenta": {"larva": 83.1, "adult": 85.1},
    "Spilarctia subcarnea": {"larva": 85.4, "adult": 84.5},
}
_CLASSES = {f"{pest} ({stage})": score for pest, stages in _TABLE_6.items() for stage, score in stages.items()}
_TABLE_7 = {"ensemble": (69.6, 85.0), "anchors": (74.3, 85.2), "augmentation": (78.5, 85.0), "both": (81.4, 85.2)}
_MOBILE = {"ensemble": (85.0, 23), "pruned": (67.4, 13.7), "inc-yolo": (79.5, 26), "compressed": ()}

_CLAIMS = (
    Claim("The ensemble beats Inc-YOLO", "ensemble", "inc-yolo", "+5.5", lambda found: found.worst > 0),
    Claim("The ensemble beats Cluster-RCNN", "ensemble", "cluster-rcnn", "+2.5", lambda found: found.worst > 0),
    *(
        Claim(
            f"Ours: compress run speeds up {label}, and loses under 2 points",
            row,
            against,
            published,
            lambda found: found.pruned and found.speedup > 1 and found.worst > -2,
        )
        for label, row, against, published in (
            ("the ensemble", "pruned", "ensemble", "-17.6"),
            ("Inc-YOLO", "compressed", "inc-yolo", ""),
        )
    ),
)
_MAP50, _FPS = accuracy_column("mAP50", "map50"), Column("FPS", "fps")


def _table_1(findings: Findings) -> Table:
    columns = [
        Column("Input", "input", ""),
        accuracy_column("Precision", "precision"),
        accuracy_column("Recall", "recall"),
        _MAP50,
        _FPS,
    ]
    notes = [
        *accuracy_notes(findings),
        *timing_notes(findings),
        "Our FPS is one over the latency of the NCNN FP16 files; the paper's is on an RTX 3080. "
        "Its ensemble is faster than the slower member, which cannot be: ours runs both, each at its own input size.",
        "We read MobileNet as SSDlite on MobileNet, SSD as SSD on VGG16, and YOLO v5 as YOLOv5s.",
    ]
    return side_by_side(findings, _TABLE_1, columns, notes)


def _table_6(findings: Findings) -> Table:
    published = {label: {"ensemble": score} for label, score in _CLASSES.items()}
    return by_class(findings, ("ensemble", "inc-yolo", "cluster-rcnn", "pruned"), published)


def _table_7(findings: Findings) -> Table:
    notes, rows = accuracy_notes(findings), dict(findings.rows)
    if baseline := rows["ensemble"].figures.get("per_class"):
        weakest = min(baseline, key=lambda label: baseline[label]["map50"])
        notes.append(f"Our baseline's weakest class is {weakest}; the paper's is Clostera anachoreta (egg).")
        for name in _TABLE_7:
            if scores := rows[name].figures.get("per_class"):
                rows[name] = replace(rows[name], figures={**rows[name].figures, "weakest": scores[weakest]["map50"]})
    else:
        notes.append("Without the baseline ensemble, no class is known to be the weakest.")
    notes.append("The anchors are Inc-YOLO's, clustered. The augmentation fills up rare classes for both members.")
    columns = [accuracy_column("Weakest class", "weakest"), _MAP50]
    return side_by_side(replace(findings, rows=rows), _TABLE_7, columns, notes, {"ensemble": "Baseline"})


def _mobile_table(findings: Findings) -> Table:
    columns = [
        _MAP50,
        _FPS,
        Column("mAP50-95", "map50_95", factor=100, published=False),
        Column("Size MB", "size_mb", ".2f", published=False),
    ]
    notes = [
        *accuracy_notes(findings),
        *timing_notes(findings),
        "The paper names no pruning method. It timed its pruned model on a Huawei Mate 20 Pro, the others on a GPU.",
    ]
    return side_by_side(findings, _MOBILE, columns, notes)


def _tables(findings: Findings) -> dict[str, Table]:
    tables = {"Table 1. Accuracy and speed": _table_1(findings)}
    if findings.settings.data is not None:
        tables["Table 6. AP by class"] = _table_6(findings)
        tables["Table 7. The weakest class"] = _table_7(findings)
        tables["The pruned mobile model"] = _mobile_table(findings)
        tables["Claims"] = claims_table(findings, _CLAIMS)
    return tables


ENSEMBLE = Paper(
    name="ensemble",
    title="High-Performance Plant Pest and Disease Detection Based on Model Ensemble with Inception Module and "
    "Cluster Algorithm",
    classes=len(_CLASSES),
    max_drop=2.0,
    rows=_ROWS,
    scored_on_device=(),
    tables=_tables,
)
