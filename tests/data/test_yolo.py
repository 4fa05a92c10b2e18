import shutil

import pytest

from compress.data import open_dataset
from compress.errors import InputError

ROW = "1 0.5 0.5 0.2 0.4\n"
BOX = (1, 0.4, 0.3, 0.6, 0.7)
NAMES = "names: [leaf, spot]\n"
CLEAN = "train: train/images\nval: valid/images\n" + NAMES


@pytest.fixture
def yolo(folder):
    for split, stem in (("train", "a"), ("valid", "b")):
        folder.picture(f"{split}/images/{stem}.jpg")
        folder.text(f"{split}/labels/{stem}.txt", ROW)
    folder.text("data.yaml", CLEAN)
    return folder


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "---\n" + CLEAN.replace(": ", ":\t").replace("\n", "\t# note\n\t\n") + "---\n",
        CLEAN.replace(" ", "\u00a0"),
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n" + NAMES,
        "path: /content/drive/MyDrive/leaves\n" + CLEAN,
        "path: ../datasets/leaves\n" + CLEAN,
        "path: C:\\Users\\me\\leaves\ntrain: train\\images\nval: valid\\images\n" + NAMES,
        "train: D:/leaves/train/images/\nval: 'D:\\leaves\\valid\\images'\n" + NAMES,
        "path: /gone/valid\ntrain: ../train/images\nval: ../valid/images\n" + NAMES,
        "Train: Train/Images\nvalid: val/images\ntest:\n" + NAMES,
        "train: [train]\nval:\n  - ./valid\ntest: null\n" + NAMES,
        "train: train/images\ntest: valid/images\n" + NAMES,
        CLEAN.replace(NAMES, "names:\n  1: spot\n  0: leaf\n"),
        CLEAN.replace(NAMES, "names: {'0': leaf, '1': ' spot'}\nnc: '2'\n"),
        CLEAN.replace(NAMES, "names:\n  - 0: leaf\n  - 1: spot\n"),
        CLEAN.replace(NAMES, "names: my.names\n"),
    ],
)
def test_a_data_file_as_really_saved_reads_like_a_clean_one(yolo, boxes_of, text):
    yolo.text("my.names", "leaf\r\nspot\r\n\r\n")
    dataset = open_dataset(yolo.text("data.yaml", text))
    assert dataset.classes == ("leaf", "spot")
    assert (boxes_of(dataset.train), boxes_of(dataset.val)) == ({"a": [BOX]}, {"b": [BOX]})
    assert dataset.skipped.counts() == {}


def test_a_roboflow_export_unpacked_inside_another_uses_its_own_pictures(yolo, boxes_of):
    yolo.picture("inner/valid/images/own.jpg")
    yolo.text("inner/valid/labels/own.txt", ROW)
    assert boxes_of(open_dataset(yolo.text("inner/data.yaml", "val: ../valid/images\n" + NAMES)).train) == {
        "own": [BOX]
    }


def test_splits_may_share_one_folder_of_labels(folder, boxes_of):
    for split, stem in (("train", "a"), ("val", "b")):
        folder.picture(f"{split}/{stem}.jpg")
        folder.text(f"labels/{stem}.txt", ROW)
    dataset = open_dataset(folder.text("data.yaml", "train: train\nval: val\n" + NAMES))
    assert (boxes_of(dataset.train), boxes_of(dataset.val)) == ({"a": [BOX]}, {"b": [BOX]})
    assert dataset.skipped.counts() == {}


def test_names_stay_as_typed(yolo):
    path = yolo.text("data.yaml", CLEAN.replace("leaf, spot", "no, 007, 1.10, null, 12:30, 稻瘟病"))
    assert open_dataset(path).classes == ("no", "007", "1.10", "null", "12:30", "稻瘟病")


def test_a_map_of_names_may_start_at_one(yolo, boxes_of):
    dataset = open_dataset(yolo.text("data.yaml", CLEAN.replace(NAMES, "names: {1: spot, 5: leaf}")))
    assert dataset.classes[boxes_of(dataset.val)["b"][0][0]] == "spot"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a YOLO data file"),
        ("val: valid/images\n", "has no names"),
        (NAMES, "needs the key train or val"),
        (CLEAN + "nc: 3\n", "nc is 3, but names lists 2"),
        (CLEAN + "nc: many\n", "nc: must be the number"),
        (CLEAN + "val: train/images\n", "'val' is given twice"),
        (CLEAN + "valid: train/images\n", "val split twice"),
        (CLEAN.replace(NAMES, "names: leaf, spot"), "names: must be a list"),
        (CLEAN.replace(NAMES, "names: {leaf: 0}"), "needs an id from 0"),
        (CLEAN.replace("valid/images", "{a: b}"), "val: must be a folder"),
        (CLEAN.replace("valid/images", "nowhere"), "val: found no pictures at nowhere"),
        ('path: "C:\\Users\\me"\n' + CLEAN, "backslash in double quotes"),
    ],
)
def test_a_bad_data_file_is_refused_with_its_cause(yolo, text, cause):
    with pytest.raises(InputError, match=f"data.yaml: .*{cause}"):
        open_dataset(yolo.text("data.yaml", text))


def test_a_missing_split_is_not_replaced_by_a_folder_with_its_last_name(yolo):
    yolo.picture("images/c.jpg")
    yolo.text("labels/c.txt", ROW)
    shutil.rmtree(yolo / "valid")
    with pytest.raises(InputError, match="val: found no pictures"):
        open_dataset(yolo.root)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ROW.replace("\n", "\r\n"),
        "\n\n  1\t0.5  0.5 0.2 0.4  \n\n",
        "# class x y w h\n1.0 .5 5e-1 0.2 0.4",
        "1 0,5 0,5 0,2 0,4",
        "1,0.5,0.5,0.2,0.4",
        "1, 0.5, 0.5, 0.2, 0.4",
        "1;0,5;0,5;0,2;0,4",
        "1 0.5 0.5 0.2 0.4 0.93",
        "1 0.4 0.3 0.6 0.5 0.5 0.7",
        ROW + ROW,
        ROW + "0 0.5 0.5 0 0.1",
    ],
)
def test_a_label_file_as_really_saved_reads_like_a_clean_one(yolo, boxes_of, text):
    yolo.text("valid/labels/b.txt", text)
    assert boxes_of(open_dataset(yolo.root).val) == {"b": [BOX]}


def test_keypoints_are_not_taken_for_a_polygon(yolo, boxes_of):
    yolo.text("valid/labels/b.txt", "1 0.5 0.5 0.2 0.4 0.45 0.35 0.55 0.65")
    assert boxes_of(open_dataset(yolo.text("data.yaml", CLEAN + "kpt_shape: [2, 2]")).val) == {"b": [BOX]}


def test_an_overhanging_box_is_clipped(yolo, boxes_of):
    yolo.text("valid/labels/b.txt", "0 0.95 0.05 0.12 0.11")
    assert boxes_of(open_dataset(yolo.root).val) == {"b": [(0, 0.89, 0, 1, 0.105)]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 0.5 0.5 0.2 0.4", "class id is not among"),
        ("0.5 0.5 0.2 0.4 1", "class id is not among"),
        ("spot 0.5 0.5 0.2 0.4", "other than numbers"),
        ("1 40 30 16 24", "far outside the picture"),
        ("1 0.5 0.5 0.2", "neither"),
        ("1 nan 0.5 0.2 0.4", "not a number"),
        ("1 0.1 0.1 0.5 nan 0.3 0.6", "not a number"),
    ],
)
def test_one_bad_label_costs_its_picture_and_many_stop_the_command(yolo, boxes_of, row, cause):
    for stem in "cde":
        yolo.picture(f"valid/images/{stem}.jpg")
    yolo.text("valid/labels/c.txt", ROW + row)
    dataset = open_dataset(yolo.root)
    assert boxes_of(dataset.val) == {"b": [BOX], "d": [], "e": []}
    (line,) = dataset.skipped.lines()
    assert cause in line and line.endswith("c.txt, line 2")
    for stem in "de":
        yolo.text(f"valid/labels/{stem}.txt", row)
    with pytest.raises(InputError, match=rf"c.txt, line 2: .*{cause}.*3 of 4"):
        open_dataset(yolo.root)


def test_file_names_in_any_case_and_unicode_form(yolo, boxes_of):
    yolo.picture("valid/images/Blé 1.2.JPG")
    yolo.text("valid/labels/ble\u0301 1.2.TXT", ROW)
    yolo.text("valid/images/._b.jpg", "left by macOS")
    yolo.text("valid/labels/lost.txt", ROW)
    dataset = open_dataset(yolo.root)
    assert boxes_of(dataset.val) == {"b": [BOX], "Blé 1.2": [BOX]}
    assert dataset.skipped.counts() == {"label file without a picture": 1}


@pytest.mark.parametrize(
    "line", ["./valid/images/b.jpg", "/home/me/leaves/valid/images/b.jpg", '"C:\\leaves\\valid\\images\\B.JPG"']
)
def test_list_files(yolo, boxes_of, line):
    yolo.text("lists/val.txt", f"\ufeff{line}\r\n\r\n{line}\r\nvalid/images/gone.jpg\r\n")
    dataset = open_dataset(yolo.text("data.yaml", CLEAN.replace("valid/images", "lists/val.txt")))
    assert boxes_of(dataset.val) == {"b": [BOX]}
    assert dataset.skipped.counts() == {"listed picture that is missing": 1, "repeat of a picture in the same split": 1}


def test_a_split_without_any_label_file_is_not_all_background(yolo):
    shutil.rmtree(yolo / "train/labels")
    dataset = open_dataset(yolo.root)
    assert dataset.train[0].truth is None and "no label file" in dataset.skipped.lines()[0]
    shutil.rmtree(yolo / "valid/labels")
    with pytest.raises(InputError, match="picture has a label file"):
        open_dataset(yolo.root)


def test_without_the_train_folder_the_validation_pictures_remain(yolo, boxes_of):
    shutil.rmtree(yolo / "train")
    dataset = open_dataset(yolo.root)
    assert (boxes_of(dataset.train), dataset.val) == ({"b": [BOX]}, ())
    assert dataset.skipped.counts() == {"train entry that leads to no pictures": 1}


def test_one_folder_named_twice_is_a_single_split(yolo):
    dataset = open_dataset(yolo.text("data.yaml", CLEAN.replace("valid/", "./train/")))
    assert (len(dataset.train), dataset.val, dataset.skipped.counts()) == (1, (), {})


@pytest.mark.parametrize("how", ["listed", "copied"])
def test_a_validation_picture_is_never_in_train(yolo, boxes_of, how):
    if how == "listed":
        yolo.text("data.yaml", CLEAN.replace("train/images", "[train/images, valid/images]"))
    else:
        shutil.copy(yolo / "valid/images/b.jpg", yolo / "train/images/renamed.jpg")
    dataset = open_dataset(yolo.root)
    assert (list(boxes_of(dataset.train)), list(boxes_of(dataset.val))) == (["a"], ["b"])
    assert dataset.skipped.counts() == {"training picture that duplicates a validation picture": 1}


def test_a_folder_with_a_class_list_and_labels_beside_the_pictures(folder, boxes_of):
    folder.picture("a.png")
    folder.text("a.txt", ROW)
    folder.text("classes.txt", "leaf\nspot\n")
    dataset = open_dataset(folder.root)
    assert (dataset.classes, boxes_of(dataset.train), dataset.skipped.counts()) == (("leaf", "spot"), {"a": [BOX]}, {})


def test_the_data_file_is_found_in_its_folder_and_from_a_relative_path(yolo, monkeypatch):
    (yolo / "data.yaml").rename(yolo / "leaves.yml")
    yolo.text("hyp.yaml", "lr0: 0.01")
    assert open_dataset(yolo.root.parent).classes == ("leaf", "spot")
    monkeypatch.chdir(yolo / "train")
    assert len(open_dataset(type(yolo.root)("../leaves.yml")).val) == 1
    yolo.text("other.yaml", CLEAN)
    with pytest.raises(InputError, match=r"both leaves\.yml and other\.yaml"):
        open_dataset(yolo.root)
