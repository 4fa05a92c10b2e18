from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from compress.data.images import read_image
from compress.errors import InputError
from compress.exporting.int8.calibration import best_threshold, calibrate, histogram
from compress.exporting.int8.rewriting import Quantiser
from compress.formats.ncnn_bin import read_weights
from compress.formats.ncnn_param import read_param
from compress.model.spec import Preprocessing
from compress.runtimes.ncnn_runtime import NcnnRuntime
from compress.tasks.preprocess import prepare


def squared_error(values, threshold):
    step = threshold / 127
    return np.square(np.rint(values / step).clip(-127, 127) * step - values).mean()


@given(st.integers(0, 1000), st.integers(-6, 6), st.sampled_from([3, 5, 100]))
def test_the_threshold_is_as_good_as_the_best_of_a_search(seed, exponent, tail):
    values = (np.random.default_rng(seed).standard_t(tail, 20_000) * 10.0**exponent).astype(np.float32)
    searched = min(squared_error(values, share * np.abs(values).max()) for share in np.linspace(0.2, 1, 41))
    assert squared_error(values, best_threshold(histogram(values))) < 1.05 * searched


def test_a_rare_outlier_is_clipped_and_a_dead_input_gets_a_scale():
    values = np.random.default_rng(0).normal(size=2_000_000).astype(np.float32)
    values[0] = 50
    assert squared_error(values, best_threshold(histogram(values))) < 0.3 * squared_error(values, 50)
    assert best_threshold(histogram(np.zeros(9, np.float32))) == 1


def test_calibration_sees_what_the_app_will_feed_the_network(varied, tmp_path):
    """Scales found with another preprocessing are why INT8 models find nothing."""
    Image.new("RGB", (64, 32), (200, 100, 0)).save(tmp_path / "orange.png")
    (tmp_path / "broken.png").write_text("no picture")
    settings = Preprocessing(color="bgr", mean=(10, 20, 30), std=(2, 2, 2), pad_value=50)
    model = replace(varied, spec=varied.spec.model_copy(update={"preprocessing": settings}))
    stem = read_param(model.path)[1]
    found = calibrate(model, [stem], [tmp_path / "broken.png", tmp_path / "orange.png"], 1)[stem.name]
    assert found.scale == pytest.approx(127 / 85, rel=0.01)
    assert found.mean == pytest.approx([(-5 + 20) / 2, (40 + 15) / 2, (85 + 10) / 2])
    with pytest.raises(InputError, match=r"broken\.png"):
        calibrate(model, [stem], [tmp_path / "broken.png"], 1)


def test_the_corrected_bias_takes_up_the_mean_error(varied, pictures, tmp_path):

    quantiser = Quantiser(varied, pictures[:1], 1)
    layer = [layer for layer in quantiser.layers if layer.type == "Convolution" and layer.name in quantiser.names][-1]
    assert (layer.integer(1), layer.integer(9)) == (1, 0)  # no padding or activation blurs the mean
    pixels = prepare(read_image(pictures[0]), varied.spec)[0]
    [exact], [rounded] = (
        NcnnRuntime(model, 1, fp16_arithmetic=False).extract(pixels, layer.outputs)
        for model in (varied, quantiser.write(tmp_path / "one.param", [layer.name]))
    )
    assert np.abs((rounded - exact).mean((1, 2))).max() < 0.002 * (rounded - exact).std()


@pytest.mark.parametrize("change", [lambda data: data[:-8], lambda data: data + bytes(8), lambda data: b"x" + data[1:]])
def test_weights_that_do_not_fit_the_layers_are_refused(varied, tmp_path, change):
    (tmp_path / "odd.bin").write_bytes(change(varied.files[1].read_bytes()))
    with pytest.raises(InputError, match=r"odd\.bin"):
        read_weights(tmp_path / "odd.bin", read_param(varied.path))
