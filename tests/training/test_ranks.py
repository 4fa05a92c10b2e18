import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from compress.training.ranks import lead, on_every_rank, rank, world_size


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, torchrun):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(Path(__file__).with_name("two_ranks.py"), folder)
    return folder


def test_ranks_end_with_the_weights_of_one_process_on_the_joined_batch(two_ranks):
    first, second, alone = (load_file(two_ranks / f"{name}.safetensors") for name in ("weights0", "weights1", "alone"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=0, atol=1e-6)
    torch.manual_seed(0)
    assert (first["body.weight"] - torch.nn.Conv2d(2, 3, 2).weight).abs().max() > 1e-3


def test_ranks_stop_together(two_ranks):
    assert [(two_ranks / f"steps{number}").read_text() for number in (0, 1)] == ["1", "1"]


def test_a_failure_on_either_rank_reaches_the_leader_and_work_goes_on(two_ranks):
    seen = json.loads((two_ranks / "seen.json").read_text())
    assert seen["failure0"].startswith("training diverged")
    assert seen["failure1"].startswith("rank 1: training diverged")
    assert seen["result"] == "from rank 0"


def test_the_leaders_error_releases_the_others(two_ranks):
    assert [(two_ranks / f"outcome{number}").read_text() for number in (0, 1)] == ["the leader gave up", "None"]


def test_without_torchrun_calls_are_plain(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")  # cluster schedulers set it for their own ends
    assert (rank(), world_size()) == (0, 1)
    assert lead(lambda: on_every_rank(divmod, 7, 2)) == (3, 1)
