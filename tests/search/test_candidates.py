from types import SimpleNamespace

import pytest

from compress.passes.prune import Prune
from compress.passes.recover import Recover
from compress.search.candidates import Findings, Workshop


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


def test_only_a_change_of_shape_moves_the_speed_that_decisions_read():
    timings = iter([3.0, 4.2, 6.0])
    shop = workshop_timing()
    shop.head_start, shop.context.pictures = 1.5, SimpleNamespace(paths=())
    shop.cache = SimpleNamespace(key=lambda *_: "", get=lambda _: None, put=lambda *_: None)
    shop._make = lambda name, *_: (None, Findings(name=name, agreement={}, speedup=next(timings)))
    pruned = shop.make(shop.original, [Prune(speedup=2), Recover()])
    trained = shop.make(pruned, [Recover()])
    assert (pruned.speedup, trained.speedup, trained.findings.speedup) == (2, 2, 4.2)
    assert shop.make(trained, [Prune(speedup=4)]).speedup == 4
