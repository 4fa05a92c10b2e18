import json
import shutil

import pytest
from PIL import Image

import compress
from compress.data import open_dataset
from compress.errors import InputError

METRICS = ("map50", "map50_95", "precision", "recall", "f1")


@pytest.fixture(scope="module")
def rice(rice_data):
    return open_dataset(rice_data)


@pytest.fixture(scope="module")
def clean(rice, rice_data, tmp_path_factory):
    """Every tenth validation picture of the rice set, whose train folder is missing."""
    root = tmp_path_factory.mktemp("clean")
    for kind in ("images", "labels"):
        (root / kind / "val").mkdir(parents=True)
    for sample in rice.val[::10]:
        shutil.copyfile(sample.path, root / "images/val" / sample.path.name)
        label = f"labels/val/{sample.path.stem}.txt"
        shutil.copyfile(rice_data.parent / label, root / label)
    shutil.copyfile(rice_data, root / "data.yaml")
    return root


def score(model, data, **options):
    result = compress.evaluate(model, data, threads=1, **options)
    return {key: result[key] for key in METRICS}


@pytest.fixture(scope="module")
def clean_score(rice_export, clean):
    result = score(rice_export, clean)
    assert result["map50"] > 0.3
    return result


def test_the_checkpoint_and_its_exports_agree(rice_checkpoint, rice_export, clean, clean_score):
    original = score(rice_checkpoint, clean, imgsz=320)
    assert score(rice_export / "model.onnx", clean) == pytest.approx(original, abs=1e-3)
    for key in ("map50", "map50_95"):
        assert clean_score[key] == pytest.approx(original[key], abs=0.01)


def test_messy_data_scores_as_clean_data_and_is_left_untouched(rice_export, clean, clean_score, tmp_path, cli):
    root = tmp_path / "稻 leaves"
    for kind in ("images", "labels"):
        (root / "valid" / kind).mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    for index, path in enumerate(sorted((clean / "images/val").iterdir())):
        with Image.open(path) as image:
            stem = root / "valid/images" / f"é{index:02}"
            if index % 2:
                image.transpose(Image.Transpose.ROTATE_90).save(f"{stem}.PNG", exif=turned, compress_level=0)
            else:
                image.convert("RGBA").save(f"{stem}.webp", lossless=True, method=0, quality=0)
        rows = (clean / f"labels/val/{path.stem}.txt").read_text().splitlines()
        (root / f"valid/labels/é{index:02}.txt").write_bytes(("\ufeff" + "\r\n\r\n".join(rows + rows[:1])).encode())
    (root / "valid/images/empty.jpg").touch()
    names = "names: {0: Brown_Spot, 1: Rice_Blast, 2: Bacterial_Blight}"
    (root / "data.yaml").write_text(f"path: C:\\Users\\me\\rice\nvalid: ../valid/images\n{names}")
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    result = cli("eval", rice_export, "--data", root, "--threads", 1, "--json")
    assert {key: result[key] for key in METRICS} == pytest.approx(clean_score, abs=1e-9)
    assert result["skipped"] == {"repeat of a box": 18, "unreadable picture": 1}
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}


def test_coco_and_voc_score_as_yolo(rice, rice_export, clean_score, tmp_path):
    categories = [{"id": 10 * index + 1, "name": name} for index, name in enumerate(rice.classes)]
    coco = {"images": [], "annotations": [], "categories": categories}
    for number, sample in enumerate(rice.val[::10]):
        shutil.copyfile(sample.path, tmp_path / sample.path.name)
        with Image.open(sample.path) as image:
            corners = (sample.truth.corners * (image.size * 2)).tolist()
        coco["images"].append({"id": number, "file_name": sample.path.name})
        objects = ""
        for (x1, y1, x2, y2), index in zip(corners, sample.truth.class_ids.tolist(), strict=True):
            bbox = [x1, y1, x2 - x1, y2 - y1]
            coco["annotations"].append({"image_id": number, "category_id": 10 * index + 1, "bbox": bbox})
            box = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
            objects += f"<object><name>{rice.classes[index]}</name><bndbox>{box}</bndbox></object>"
        (tmp_path / f"{sample.path.stem}.xml").write_text(f"<annotation>{objects}</annotation>")
    assert score(rice_export, tmp_path) == pytest.approx(clean_score, abs=1e-9)
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    assert score(rice_export, tmp_path / "coco.json") == pytest.approx(clean_score, abs=1e-9)


def test_labels_without_boxes_are_an_error(rice_export, clean, tmp_path):
    root = shutil.copytree(clean, tmp_path / "data")
    for label in (root / "labels/val").iterdir():
        label.write_text("")
    with pytest.raises(InputError, match="no picture to score has a box"):
        compress.evaluate(rice_export, root)


def test_several_processes_score_as_one_does_and_count_damaged_pictures(rice_export, clean, tmp_path, monkeypatch):
    data = shutil.copytree(clean, tmp_path / "data")
    first, *others = sorted((data / "images/val").iterdir())
    first.write_bytes(first.read_bytes()[:2000])
    alone = compress.evaluate(rice_export, data, threads=1)
    monkeypatch.setattr("compress.runtimes.parallel._LEAST_PICTURES", 1)
    monkeypatch.setattr("compress.runtimes.parallel.readable_images", None)
    shared = compress.evaluate(rice_export, data, threads=2)
    assert alone["skipped"]["unreadable picture"] == 1
    assert {**shared, "environment": None} == {**alone, "environment": None}
    for picture in others:
        picture.write_bytes(picture.read_bytes()[:2000])
    with pytest.raises(InputError, match=others[-1].name):
        compress.evaluate(rice_export, data, threads=2)


def test_several_processes_predict_and_draw_as_one_does(rice_export, clean, tmp_path, monkeypatch):
    folder, out = shutil.copytree(clean / "images/val", tmp_path / "pictures"), tmp_path / "out"
    damaged, twice, *_ = sorted(folder.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:2000])

    def predict(threads):
        found = compress.predict(rice_export, [folder, twice], conf=0.05, output=out, heatmap=True, threads=threads)
        files = {path.name: path.read_bytes() for path in out.glob("*.jpg")}
        shutil.rmtree(out)
        return found, files

    found, files = predict(1)
    assert len(files) == 2 * len(found) and any(each["detections"] for each in found)
    monkeypatch.setattr("compress.runtimes.parallel._LEAST_PICTURES", 1)
    monkeypatch.setattr("compress.runtimes.parallel._BATCH", 1)
    monkeypatch.setattr("compress.runtimes.parallel.readable_images", None)
    assert predict(2) == (found, files)
