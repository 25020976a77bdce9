import io

import numpy as np
import pytest
from PIL import Image

from cube_ray.data.image_folder import ImageFolder
from cube_ray.data.images import decode_image
from cube_ray.data.listing import find_images
from tests.data.builders import refusal, touch


def encode(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("mode", "value", "kind", "expected"),
    [
        ("L", 90, "PNG", [90, 90, 90]),
        ("I;16", 90 * 257, "PNG", [90, 90, 90]),
        ("I;16B", 90 * 257, "TIFF", [90, 90, 90]),
        ("RGBA", (9, 8, 7, 255), "PNG", [9, 8, 7]),
        ("RGBA", (9, 8, 7, 0), "PNG", [255, 255, 255]),
        ("CMYK", (0, 255, 255, 0), "JPEG", [255, 0, 0]),
    ],
)
def test_every_mode_becomes_rgb(mode, value, kind, expected):
    pixels = decode_image(encode(Image.new(mode, (5, 3), value), kind), "a")
    np.testing.assert_array_equal(pixels, np.full((3, 5, 3), expected, np.uint8), strict=True)


def test_exif_rotation_is_applied():
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encode(Image.fromarray(pixels), exif=exif)
    np.testing.assert_array_equal(decode_image(content, "a"), np.rot90(pixels, -1))


def test_broken_and_oversized_images_are_named():
    photograph = encode(Image.effect_noise((64, 64), 50), "JPEG")
    for content in (b"", b"<html>", photograph[:-300], encode(Image.new("1", (9500, 9500)))):
        assert "cat.jpg" in refusal(decode_image, content, "cat.jpg")


def test_images_are_found_by_name_or_else_by_path(tmp_path):
    assert "no images" in refusal(find_images, str(tmp_path))
    touch(tmp_path, ["cat/1.jpg", "dog/1.jpg", "x/A.JPG", ".DS_Store", "x/._A.JPG", "notes.txt"])
    touch(tmp_path, ["Image_set_Resize/x/A.JPG"])
    found = find_images(str(tmp_path))
    assert set(found) == {"cat/1.jpg", "dog/1.jpg", "A.JPG"}
    assert found["A.JPG"].location == str(tmp_path / "x/A.JPG")


@pytest.mark.parametrize(
    ("reference", "names"),
    [
        ("cat/1.jpg", ["cat/1.jpg"]),
        (r"C:\lab\stimuli\Cat\1.JPG", ["cat/1.jpg"]),
        ("./dog/1", ["dog/1.jpg"]),
        ("1.jpg", ["cat/1.jpg", "dog/1.jpg"]),
        ("2.jpg", ["2.jpg"]),
        ("cat/2.jpg", []),  # only dog/2.jpg exists
        ("images_test_meg/vest_10s.jpg", ["vest_10s.jpg"]),
        ("train_images/01760_vest/vest_10s.jpg", ["vest_10s.jpg"]),
    ],
)
def test_references_fit_the_right_files(tmp_path, reference, names):
    touch(tmp_path, ["cat/1.jpg", "dog/1.jpg", "dog/2.jpg", "object_images/vest/vest_10s.jpg"])
    assert ImageFolder(str(tmp_path)).matches(reference) == names


def test_ambiguity_is_refused_in_both_directions(tmp_path):
    touch(tmp_path, ["cat/1.jpg", "dog/1.jpg", "2.jpg"])
    resolve = ImageFolder(str(tmp_path)).resolve
    assert f"{tmp_path}/cat/1.jpg and {tmp_path}/dog/1.jpg" in refusal(resolve, ["1.jpg"], "x")
    assert "both fit only 2.jpg" in refusal(resolve, ["cat/2.jpg", "dog/2.jpg"], "x")
