"""The command with the real trainer, exporter and runtime, at a tiny scale."""

import csv
import json

import pytest

import compress
from compress.errors import InputError
from compress.example.leaves import write_leaves

TINY = {"width": 0.05, "imgsz": 64, "seconds": 0.01, "threads": 1}


def cells(result, title):
    table = next(table for name, table in result["tables"].items() if name.startswith(title))
    return {row[0]: dict(zip(table["headers"], row, strict=True)) for row in table["rows"]}


def test_without_data_it_gives_the_efficiency_tables(cli, tmp_path):
    options = ["--width", "0.05", "--imgsz", "64", "--seconds", "0.01", "--rows", "yolov7-tiny-cbam"]
    printed = cli("tables", "rice", *options, "-o", "out", "--format", "csv", "--html", "tables.html").stdout
    result = json.loads((tmp_path / "out" / "tables.json").read_text())
    assert [title[:7] for title in result["tables"]] == ["Table 4", "Table 6", "Table 7"]
    figures = result["rows"]["yolov7-tiny-cbam"]["figures"]
    assert figures["params"] == compress.info("zoo:yolov7-tiny-cbam@0.05", classes=6)["params"]

    rows = list(csv.reader(printed.splitlines()))
    measured = dict(zip(rows[1], next(row for row in rows if row[0] == "Improved YOLOv7-tiny"), strict=True))
    assert (measured["ms (paper)"], measured["ms"]) == ("8.6", f"{figures['latency_ms']:.1f}")
    assert cells(result, "Table 6")["Improved YOLOv7-tiny"]["Precision"] == ""
    assert "Not measured, as that needs training, with --data: Improved YOLOv7-tiny" in printed
    assert "Not measured, as --rows leaves it out: YOLOv5s" in printed
    for name in ("out/tables.txt", "out/tables.md", "out/tables.tex", "out/tables.csv", "tables.html"):
        assert "318.2" in (tmp_path / name).read_text(encoding="utf-8")


def test_with_data_it_trains_compresses_and_scores(tmp_path):
    data, output = write_leaves(tmp_path / "leaves", train=8, val=4), tmp_path / "out"
    result = compress.tables("rice", data, output, rows="compressed", epochs=1, budget="1s", max_drop=100, **TINY)
    for name, label in (("yolov5s", "YOLOv5s"), ("compressed", "YOLOv5s after compress run")):
        scores = compress.evaluate(output / "models" / name, data, threads=1)
        assert result["rows"][name]["figures"]["per_class"] == scores["per_class"]
        assert cells(result, "Table 3")[label]["mAP50"] == f"{100 * scores['map50']:.1f}"
    assert (output / "models" / "compressed" / "report.json").is_file()
    notes = " ".join(result["tables"]["Table 3. Accuracy"]["notes"])
    assert all(fact in notes for fact in ("width 0.05", "input 64x64", "1 epochs", "4 validation pictures"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "yolov5s,yolov9"}, "--rows yolov9: expected some of yolov5s"),
        ({"width": float("nan")}, "--width nan"),
        ({"imgsz": 300}, "try --imgsz 320x320"),
        ({"epochs": 3}, "add --data"),
        ({"data": "data.yaml"}, "add -o"),
        ({"html": "data.yaml"}, "an .html file"),
        ({"max_drop": -1}, "--max-drop -1"),
        ({"device": "gpu"}, "expected local"),
    ],
)
def test_mistakes_are_found_before_any_work(options, message):
    with pytest.raises(InputError, match=message):
        compress.tables("rice", **options)


def test_data_without_a_validation_split_is_refused(leaves, tmp_path):
    data = tmp_path / "data.yaml"
    data.write_text(f"train: {(leaves.parent / 'images' / 'train').as_posix()}\nnames: [a, b, c, d, e, f]\n")
    with pytest.raises(InputError, match="no validation split"):
        compress.tables("rice", data, tmp_path / "out", **TINY)
    assert not (tmp_path / "out").exists()
