from types import SimpleNamespace

import pytest

from compress.search.candidates import Workshop


def workshop_timing(*originals_ms):
    """On a device where the original takes these times in turn, and a candidate always 5 ms."""
    times = iter(originals_ms)
    device = SimpleNamespace(measure=lambda *_: [SimpleNamespace(latency_ms=ms) for ms in (next(times), 5)])
    context = SimpleNamespace(original=None, predicted_ms=lambda _: 20)
    return Workshop(context, None, None, device, (), None, None, None)


@pytest.mark.parametrize(
    ("timed", "taken"), [((21, 40, 22), [21, 22]), ((21, 45, 40, 42, 41), [21, 40, 41])], ids=["passing", "lasting"]
)
def test_a_disturbed_timing_is_repeated_until_the_slowness_proves_lasting(timed, taken):
    shop = workshop_timing(*timed)
    assert [shop._measure(None)[0].latency_ms for _ in taken] == taken
