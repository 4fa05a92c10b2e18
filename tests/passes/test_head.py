from dataclasses import replace

import numpy as np
from PIL import Image

import compress
from compress.data import open_dataset
from compress.model.graph import INPUT
from compress.model.model import Model
from compress.model.spec import LogitsHead, Spec
from compress.passes.head import FitHead
from tests.networks import Sketch


def test_labels_correct_a_head_and_without_them_nothing_changes(context_for, tmp_path):
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for name, tint in (("blue", (60, 60, 160)), ("red", (160, 60, 60))):
            (tmp_path / split / name).mkdir(parents=True)
            for number in range(30):
                color = tuple(int(value) for value in tint + random.integers(-30, 30, 3))
                Image.new("RGB", (16, 16), color).save(tmp_path / split / name / f"{number}.png")
    net = Sketch()
    pooled = net.op("flatten", net.op("global_avg_pool", net.layer(INPUT, 16, 3)))
    always_blue = net.add("linear", pooled, weights={"weight": np.zeros((2, 16)), "bias": np.array([0.5, 0])})
    spec = Spec(classes=("blue", "red"), input_size=(16, 16), size_multiple=1, head=LogitsHead())
    model = Model.of(net.finish([always_blue]), spec)

    assert FitHead().apply(model, context_for(model)).model is model
    fitted = FitHead().apply(model, replace(context_for(model), labelled=open_dataset(tmp_path).train)).model
    assert (compress.evaluate(model, tmp_path)["top1"], compress.evaluate(fitted, tmp_path)["top1"]) == (0.5, 1)
