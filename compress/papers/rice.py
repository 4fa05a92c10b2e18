"""Tables 3 to 7 of the rice paper. Its accuracy figures are given here in points."""

from compress.papers.claims import Claim, claims_table
from compress.papers.layout import (
    Column,
    accuracy_column,
    accuracy_notes,
    by_class,
    model_note,
    side_by_side,
    timing_notes,
)
from compress.papers.plan import Compressed, Findings, Paper, Row, Trained
from compress.report.table import Table

_ROWS: dict[str, Row] = {
    "yolov5s": Trained("YOLOv5s", "yolov5s", 640, "rice"),
    "yolov7-tiny": Trained("YOLOv7-tiny", "yolov7-tiny", 640, "rice"),
    "yolov5s-ghost": Trained("Improved YOLOv5s", "yolov5s-ghost", 640, "rice"),
    "yolov7-tiny-cbam": Trained("Improved YOLOv7-tiny", "yolov7-tiny-cbam", 640, "rice-siou", {"box_loss": "siou"}),
    "compressed": Compressed("YOLOv5s after compress run", "yolov5s"),
    "faster-rcnn": Trained("Faster R-CNN", "faster-rcnn", 640, "rice", {"anchors": "keep"}, timed=False),
    "ssd-vgg16": Trained("VGG16-SSD", "ssd-vgg16", 300, "rice", {"anchors": "keep"}, timed=False),
}
_YOLOS = ("yolov5s", "yolov7-tiny", "yolov5s-ghost", "yolov7-tiny-cbam")
_DEPLOYED = (*_YOLOS, "compressed")

_TABLE_3 = {
    "faster-rcnn": (88.8, 94.4, 91.5, 93.3, 58.4),
    "ssd-vgg16": (80.6, 93.9, 87.2, 82.0, 47.6),
    "yolov5s": (90.8, 92.3, 91.5, 95.2, 62.5),
    "yolov7-tiny": (89.5, 92.4, 90.9, 95.1, 62.0),
    "yolov5s-ghost": (93.7, 92.6, 93.1, 96.1, 64.8),
    "yolov7-tiny-cbam": (92.6, 91.3, 91.9, 95.4, 62.7),
    "compressed": (),
}
_TABLE_4 = {
    "yolov5s": (7.03, 13.8, 15.8, 11.4),
    "yolov7-tiny": (6.02, 11.7, 13.1, 8.2),
    "yolov5s-ghost": (3.69, 7.49, 8.1, 7.0),
    "yolov7-tiny-cbam": (6.05, 11.9, 13.5, 8.6),
    "compressed": (),
}
_TABLE_5 = {  # in the order of _YOLOS
    "Cnaphalocrocis medinalis": (99.5, 99.6, 99.5, 99.4),
    "Chilo suppressalis": (95.3, 97.1, 97.1, 98.0),
    "Rice smut": (97.0, 95.9, 97.6, 95.6),
    "Rice blast": (98.1, 95.8, 97.7, 95.9),
    "Streak disease": (97.7, 96.9, 98.2, 96.4),
    "Sheath blight": (83.6, 85.2, 86.6, 87.3),
    "mean": (95.2, 95.1, 96.1, 95.4),
}
_UNPUBLISHED: dict[str, tuple[float, ...]] = dict.fromkeys(_DEPLOYED, ())
_TABLE_6 = _UNPUBLISHED | {"yolov5s-ghost": (92.5, 93.9, 374), "yolov7-tiny-cbam": (91.5, 91.8, 401)}
_TABLE_7 = _UNPUBLISHED | {"yolov5s-ghost": (14.3, 49, 262.9), "yolov7-tiny-cbam": (23.1, 52, 318.2)}

_CLAIMS = (
    Claim("Ghost costs no accuracy", "yolov5s-ghost", "yolov5s", "+0.9", lambda found: found.worst >= 0),
    Claim("CBAM with SIoU helps", "yolov7-tiny-cbam", "yolov7-tiny", "+0.3", lambda found: found.worst > 0),
    Claim(
        "Ours: compress run is twice as fast as Ghost, and as accurate",
        "compressed",
        "yolov5s-ghost",
        "",
        lambda found: found.speedup >= 2 and found.worst >= 0,
    ),
)


def _table_3(findings: Findings) -> Table:
    names = {"Precision": "precision", "Recall": "recall", "F1": "f1", "mAP50": "map50", "mAP50-95": "map50_95"}
    columns = [accuracy_column(header, key) for header, key in names.items()]
    notes = [*accuracy_notes(findings), "Precision, recall and F1 are at confidence 0.25, averaged over the classes."]
    return side_by_side(findings, _TABLE_3, columns, notes)


def _table_4(findings: Findings) -> Table:
    columns = [
        Column("Params M", "params", ".2f", 1e-6),
        Column("Size MB", "size_mb", ".2f"),
        Column("GFLOPs", "gflops", ".2f"),
        Column("ms", "latency_ms"),
    ]
    notes = [
        model_note(findings),
        *timing_notes(findings),
        "Ours are the fused NCNN FP16 files, run a picture at a time. The paper timed batches of 32 on a P100 GPU.",
    ]
    return side_by_side(findings, _TABLE_4, columns, notes)


def _table_5(findings: Findings) -> Table:
    published = {label: dict(zip(_YOLOS, scores, strict=True)) for label, scores in _TABLE_5.items()}
    return by_class(findings, _DEPLOYED, published)


def _table_6(findings: Findings) -> Table:
    columns = [
        accuracy_column("Precision", "device_precision"),
        accuracy_column("Recall", "device_recall"),
        Column("ms", "latency_ms"),
        Column("End to end ms", "end_to_end_ms", published=False),
    ]
    notes = [
        *accuracy_notes(findings),
        *timing_notes(findings),
        "The paper ran only its two improved models, on an Android 9 phone with 4 GB.",
    ]
    return side_by_side(findings, _TABLE_6, columns, notes)


def _table_7(findings: Findings) -> Table:
    columns = [
        Column("FP32 MiB", "params", factor=4 / 2**20),
        Column("FP16 MiB", "size_mb", factor=1e6 / 2**20, published=False),
        Column("CPU %", "cpu_percent", ".0f"),
        Column("RAM MB", "ram_mb"),
    ]
    notes = [
        model_note(findings),
        *timing_notes(findings),
        "The paper's sizes are those of FP32 weights, so ours beside them are four bytes a parameter. "
        "FP16 is the size of the files that ran.",
        "Our RAM is the peak of a process that runs only the model; the paper's is that of its app.",
    ]
    return side_by_side(findings, _TABLE_7, columns, notes)


def _tables(findings: Findings) -> dict[str, Table]:
    trained = findings.settings.data is not None
    tables = {
        "Table 3. Accuracy": _table_3(findings) if trained else None,
        "Table 4. Efficiency": _table_4(findings),
        "Table 5. AP by class": _table_5(findings) if trained else None,
        "Table 6. Accuracy and latency on the device": _table_6(findings),
        "Table 7. Size, CPU and RAM on the device": _table_7(findings),
        "Claims": claims_table(findings, _CLAIMS) if trained else None,
    }
    return {title: table for title, table in tables.items() if table}


RICE = Paper(
    name="rice",
    title="Deep-Learning-Based Rice Disease and Insect Pest Detection on a Mobile Phone",
    classes=6,
    max_drop=1.0,
    rows=_ROWS,
    scored_on_device=_DEPLOYED,
    tables=_tables,
)
