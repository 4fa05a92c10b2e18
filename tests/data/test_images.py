import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from compress.data.dataset import Sample, Skipped
from compress.data.images import read_header, read_image
from compress.data.reading import readable_images
from compress.errors import InputError

GREY = np.add.outer(np.arange(24) * 4, np.arange(32) * 5).astype(np.uint8)
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], 2)
GREY_AS_RGB = np.stack([GREY] * 3, 2)


@pytest.mark.parametrize(
    ("name", "image", "expected", "tolerance"),
    [
        ("grey.png", Image.fromarray(GREY), GREY_AS_RGB, 0),
        ("grey-alpha.png", Image.fromarray(GREY).convert("LA"), GREY_AS_RGB, 0),
        ("palette.png", Image.fromarray(GREY).convert("P"), GREY_AS_RGB, 0),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), GREY_AS_RGB, 0),
        ("deep.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), GREY_AS_RGB, 0),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY_AS_RGB, 0),
        ("alpha.png", Image.fromarray(COLOUR).convert("RGBA"), COLOUR, 0),
        ("cmyk.jpg", Image.fromarray(COLOUR).convert("CMYK"), COLOUR, 4),
        ("lossless.webp", Image.fromarray(COLOUR), COLOUR, 0),
        ("plain.BMP", Image.fromarray(COLOUR), COLOUR, 0),
    ],
)
def test_every_kind_of_picture_gives_the_same_rgb(folder, name, image, expected, tolerance):
    image.save(folder / name, **{"jpg": {"quality": 98}, "webp": {"lossless": True}}.get(name.split(".")[1], {}))
    np.testing.assert_allclose(np.asarray(read_image(folder / name), int), expected, atol=tolerance)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_pictures_come_upright(folder, exif, suffix, orientation):
    path = folder.picture(f"a.{suffix}", exif=exif(orientation))
    with Image.open(path) as stored:
        expected = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_header(path)[0] == expected.shape[:2]


def test_a_tiff_is_turned_once(folder, exif):
    Image.fromarray(np.rot90(COLOUR)).save(folder / "a.tif", exif=exif(6))
    np.testing.assert_array_equal(read_image(folder / "a.tif"), COLOUR)
    assert read_header(folder / "a.tif")[0] == COLOUR.shape[:2]


def test_a_photo_can_be_decoded_smaller(folder, exif):
    path = folder.picture("a.jpg", (1600, 1200), exif=exif(6))
    assert read_image(path, at_least=300).size == (300, 400)


def png_that_claims(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_lies_above_the_largest_phone_cameras(folder):
    (folder / "phone.png").write_bytes(png_that_claims(16320, 12240))
    assert read_header(folder / "phone.png")[0] == (12240, 16320)
    (folder / "bomb.png").write_bytes(png_that_claims(16000, 16000))
    with pytest.raises(InputError, match=r"bomb\.png: is over the limit of 250 megapixels"):
        read_image(folder / "bomb.png")


@pytest.mark.filterwarnings("ignore")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    kind=st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP"]),
    damage=st.dictionaries(st.integers(0, 160), st.integers(0, 255), max_size=3),
    kept=st.sampled_from([None, 0, 30, 200]),
)
def test_a_damaged_picture_is_read_or_refused_in_one_line(folder, exif, kind, damage, kept):
    stream = io.BytesIO()
    Image.fromarray(COLOUR).save(stream, kind, exif=exif(6))
    content = bytearray(stream.getvalue())
    for position, value in damage.items():
        content[position % len(content)] = value
    (folder / "a.jpg").write_bytes(content[:kept])
    with suppress(InputError):
        if max(read_header(folder / "a.jpg")[0]) < 2000:
            assert read_image(folder / "a.jpg").mode == "RGB"


def test_unreadable_pictures_are_counted_and_the_rest_keep_their_order(folder):
    large = [folder.picture(f"{index}.bmp", (600 + index, 500)) for index in range(4)]
    (folder / "cut.bmp").write_bytes(large[0].read_bytes()[:800_000])
    (folder / "bomb.png").write_bytes(png_that_claims(16000, 16000))
    bad = [folder / "cut.bmp", folder.text("page.jpg", "<html>"), folder / "gone.jpg", folder / "bomb.png"]
    samples = [Sample(path) for path in (large[0], *bad, folder.picture("small.jpg"), *large[1:])]
    skipped = Skipped()
    assert [image.width for _, image in readable_images(samples, skipped, "")] == [600, 80, 601, 602, 603]
    assert skipped.counts() == {"unreadable picture": 3, "picture over 250 megapixels": 1}
    with pytest.raises(InputError, match=r"page\.jpg"):
        list(readable_images([Sample(bad[1])], skipped, ""))
