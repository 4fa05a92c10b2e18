import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from compress.data.dataset import Skipped
from compress.model.spec import LogitsHead, Preprocessing, Spec
from compress.tasks.preprocess import normalise
from compress.training.hardware import to_input
from compress.training.views import PicturePool, Views


def spec(size=(32, 48), resize="letterbox"):
    settings = Preprocessing(resize=resize)
    return Spec(classes=("a",), input_size=size, size_multiple=1, preprocessing=settings, head=LogitsHead())


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["letterbox", "center_crop", "stretch"]))
def test_any_picture_gives_views_of_the_input_size_and_a_seed_repeats_them(tmp_path_factory, width, height, resize):
    path = tmp_path_factory.mktemp("views") / "picture.png"
    Image.effect_noise((width, height), 50).save(path)
    wanted = spec(resize=resize)
    first, second = (Views(PicturePool([path], wanted, Skipped()), wanted, 1).batch(6) for _ in range(2))
    assert first.shape == (6, 32, 48, 3)
    assert np.array_equal(first, second)


def test_a_set_larger_than_the_pool_takes_turns_and_broken_files_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("compress.training.views._POOL_BYTES", 5 * 4 * 16 * 16)
    for shade in range(30):
        Image.new("L", (16, 16), shade).save(tmp_path / f"{shade}.png")
    (tmp_path / "broken.png").write_text("not a picture")
    skipped, random = Skipped(), np.random.default_rng(0)
    pool = PicturePool(sorted(tmp_path.iterdir()), spec(), skipped)
    assert len({pool.draw(random).getpixel((0, 0)) for _ in range(3000)}) == 30
    assert len(pool._held) == 5
    assert skipped.counts() == {"unreadable picture": 1}


@given(st.sampled_from(["rgb", "bgr"]), st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_learning_scales_pixels_exactly_as_deployment_does(color, height, width, seed):
    views = np.random.default_rng(seed).integers(256, size=(2, height, width, 3), dtype=np.uint8)
    settings = Preprocessing(color=color, mean=(123.7, 116.3, 103.5), std=(58.4, 57.1, 57.4))
    deployed = normalise(views.transpose(0, 3, 1, 2), settings)
    np.testing.assert_array_equal(to_input(views, settings).cpu().numpy(), deployed)
