import pytest

from compress.errors import InputError
from compress.example import DETECTOR
from compress.loaders import open_model
from compress.loaders.options import LoadOptions


@pytest.mark.parametrize(
    ("options", "data", "classes"),
    [
        ({"class_names": "a,b"}, ("x",), ("a", "b")),
        ({"classes": 2}, ("x",), ("class0", "class1")),
        ({"classes": 2}, ("x", "y"), ("x", "y")),
        ({}, ("x",), ("x",)),
        ({}, (), tuple(f"class{index}" for index in range(80))),
    ],
)
def test_a_zoo_model_takes_the_classes_that_are_stated_most_directly(options, data, classes):
    assert open_model("zoo:yolov5n@0.1", LoadOptions(imgsz=32, **options), data).spec.classes == classes


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("zoo:yolov5n", {"classes": 0}, "needs from 1 to 10,000 classes"),
        ("zoo:yolov5n", {"classes": 10**12}, "needs from 1 to 10,000 classes"),
        ("zoo:yolov5n", {"weights": "best.pt"}, "takes no --weights"),
        (DETECTOR, {"classes": 50}, "but --classes says 50"),
    ],
)
def test_options_that_do_not_fit_are_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        open_model(source, LoadOptions(**options))
