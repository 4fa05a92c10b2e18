import pytest

import compress
from compress.devices import latency, open_device
from compress.devices.latency import LatencyModel
from compress.example import DETECTOR
from compress.formats.ncnn_forms import ALL_FORMS
from compress.model.graph import INPUT
from compress.model.network import infer_shapes
from tests.networks import Sketch


def predict(table, model):
    return table.graph_ms(model.graph, infer_shapes(model.graph, model.spec.input_size))


def one_layer(width):
    net = Sketch()
    return net.model(net.layer(net.layer(INPUT, 8, act="relu"), width, 3, act="relu"))


def test_each_layer_is_timed_in_ncnn_once_for_each_device(tmp_path, monkeypatch):
    monkeypatch.setattr(latency, "user_cache_path", lambda _: tmp_path)
    model = compress.load(DETECTOR)
    first = predict(LatencyModel(open_device(threads=1)), model)
    assert first > 0
    monkeypatch.setattr(latency, "time_probes", lambda *_: pytest.fail("timed again"))
    assert predict(LatencyModel(open_device(threads=1)), model) == first
    with pytest.raises(pytest.fail.Exception):
        predict(LatencyModel(open_device(threads=2)), model)


def test_a_damaged_table_is_timed_again(formula_latency):
    expected = predict(formula_latency(), one_layer(16))
    formula_latency().path.write_text('{"format": "compress-latency", "ms": {"')
    assert predict(formula_latency(), one_layer(16)) == expected


def test_widths_between_the_timed_ones_are_interpolated(formula_latency):
    low, middle, high = (predict(formula_latency(), one_layer(width)) for width in (128, 192, 256))
    assert low < high and middle == pytest.approx((low + high) / 2)


def test_layers_timed_while_the_device_is_slow_are_put_in_proportion(formula_latency, monkeypatch):
    expected = predict(formula_latency(), one_layer(32))
    formula_latency().path.unlink()
    table, steady = formula_latency(), latency.time_probes
    predict(table, one_layer(16))
    monkeypatch.setattr(latency, "time_probes", lambda *arguments: [3 * ms for ms in steady(*arguments)])
    assert predict(table, one_layer(32)) == pytest.approx(expected)


@pytest.mark.parametrize(("swish_ms", "paying"), [(9, {"Swish"}), (3, set())])
def test_a_quicker_form_is_priced_and_taken_only_where_it_is_allowed_and_times_faster(
    formula_latency, monkeypatch, swish_ms, paying
):
    times = {"Swish": swish_ms, "HardSwish": 1, "Convolution": 10, "Reorg": 1}
    monkeypatch.setattr(latency, "time_probes", lambda _, probes: [times[probe.site.kind] for probe in probes])
    net, table = Sketch(), formula_latency()
    model = net.model(net.layer(INPUT, 16, 6, 2))
    shapes = infer_shapes(model.graph, model.spec.input_size)
    quick = table.allowing(ALL_FORMS)
    assert predict(quick, model) == 10 + min(swish_ms, 4) and quick.paying_forms(model.graph, shapes) == paying
    assert predict(table, model) == 10 + swish_ms and not table.paying_forms(model.graph, shapes)
