import numpy as np
import psutil
import pytest

from compress.devices.local import ROUNDS, Lineup, LocalDevice
from compress.devices.stopwatch import Turn
from compress.errors import ToolError
from compress.gate.yardstick import yardstick
from compress.support.cores import CAN_PIN, Core, allowed_cores, best_cores, pin_to


@pytest.fixture(scope="module")
def model():
    with yardstick() as network:
        yield network


class RecordingChild:
    def __init__(self, name, run_ms, log):
        self.name, self.run_ms, self.log = name, run_ms, log

    def call(self, method, *arguments):
        self.log.append((self.name, method, *arguments))
        return self.run_ms if method == "warm_up" else Turn([self.run_ms], 0, self.run_ms)


def test_models_warm_up_and_then_take_turns_in_both_orders():
    log = []
    lineup = Lineup([RecordingChild("a", 4.9, log), RecordingChild("b", 5.1, log)], threads=1)
    assert [lineup.short_round(), lineup.short_round()] == [[4.9, 5.1], [4.9, 5.1]]
    assert log == [("a", "warm_up"), ("b", "warm_up"), *((name, "take_turn", 2) for name in "baab")]


def test_a_fast_model_gets_as_long_a_turn_as_a_slow_one():
    log = []
    Lineup([RecordingChild("fast", 2, log), RecordingChild("slow", 40, log)], threads=1).short_round()
    assert log[2:] == [("slow", "take_turn", 1), ("fast", "take_turn", 20)]


def test_each_model_has_a_fresh_process_without_torch_on_the_same_core(model):
    with LocalDevice(1).line_up([model, model]) as lineup:
        processes = [psutil.Process(child.call("os:getpid")) for child in lineup.children]
        assert len({psutil.Process(), *processes}) == 3
        with pytest.raises(ToolError, match="torch"):
            lineup.children[0].call("torch:get_num_threads")
        if CAN_PIN:
            [core] = processes[0].cpu_affinity()
            assert processes[1].cpu_affinity() == [core]
            assert core in allowed_cores()
    assert not any(process.is_running() for process in processes)


def test_ram_and_cpu_are_the_models_alone(model):
    ballast = np.ones(400_000_000, np.uint8)
    [measured] = LocalDevice(1).measure([model], seconds=0.1)
    assert 10 < measured.ram_mb < ballast.nbytes / 1e6 / 2
    assert 0 < measured.cpu_percent < 120
    assert len(measured.samples_ms) >= 2 * ROUNDS


def test_default_threads_fit_the_cores_that_the_process_may_use():
    cores = allowed_cores()
    pin_to(cores[-1:])
    try:
        assert LocalDevice().threads <= len(allowed_cores())
        assert LocalDevice(3).threads == 3
    finally:
        pin_to(cores)


def test_cores_are_separate_then_big_then_idle():
    busy_big, idle_big = [Core(0, "0-1", 5000, 0), Core(1, "0-1", 5000, 90)], [Core(2, "2-3", 4800, 5)]
    cores = [*busy_big, *idle_big, Core(3, "2-3", 4800, 0), Core(4, "4", 3000, 0)]
    assert [best_cores(cores, count) for count in (1, 2, 3, 9)] == [[2], [0, 2], [0, 2, 4], [0, 1, 2, 3, 4]]
