import shutil

import pytest

from compress.data import open_dataset, open_pictures
from compress.data.splits import split_for_run
from compress.errors import InputError


def test_reported_pictures_are_not_learnt_from_even_as_renamed_copies(leaves, tmp_path):
    dataset = open_dataset(leaves)
    copies = [shutil.copy(sample.path, tmp_path / f"copy{n}.jpg") for n, sample in enumerate(dataset.val)]
    split = split_for_run(dataset, [*copies, *(sample.path for sample in dataset.val + dataset.train)], seed=0)
    assert split.report == dataset.val
    assert split.learn == tuple(sample.path for sample in dataset.train)


def test_a_single_folder_has_a_seeded_fifth_set_aside(leaves):
    dataset = open_pictures(leaves.parent / "images" / "train")
    first, again, other = (split_for_run(dataset, [], seed) for seed in (0, 0, 1))
    assert first.set_aside and (len(first.learn), len(first.report)) == (32, 8)
    assert not {sample.path for sample in first.report} & set(first.learn)
    assert first == again != other


def test_one_picture_is_too_few(leaves, tmp_path):
    shutil.copy(next((leaves.parent / "images" / "val").iterdir()), tmp_path)
    with pytest.raises(InputError, match="no pictures to learn from"):
        split_for_run(open_pictures(tmp_path), [], seed=0)
