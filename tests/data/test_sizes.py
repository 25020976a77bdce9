import io
import os

import numpy as np
import pytest
from PIL import Image

from cube_ray.data import sizes
from cube_ray.data.images import decode_image
from cube_ray.data.listing import find_images
from cube_ray.pipeline.inventory import Inventory
from tests.data.builders import (
    TEST,
    TRAIN,
    look,
    make_epochs,
    noise,
    refusal,
    touch,
    write_epochs,
    write_release,
)


def enlarge(path):
    """A sparse file: it takes no room, and its content is nothing that could be read."""
    path.touch()
    os.truncate(path, 3 * 10**9)
    return path


def test_only_an_image_that_is_used_can_be_too_large(tmp_path):
    write_release(tmp_path)
    enlarge(tmp_path / "images/poster.tif")
    assert len(look(tmp_path).images) == len(TRAIN + TEST)
    check = Inventory(None).images
    assert "poster.tif takes 3,000 MB" in refusal(check, find_images(str(tmp_path / "images")))
    enlarge(tmp_path / "images/test_images" / TEST[0])
    message = refusal(check, look(tmp_path).images)
    assert message.endswith(f"{TEST[0]} takes 3,000 MB, and the limit is 250 MB. Shrink the image.")


def test_too_many_pixels_are_refused_from_the_header():
    Image.new("1", (9000, 9000)).save(content := io.BytesIO(), "PNG")
    assert "over 80,000,000 pixels" in refusal(decode_image, content.getvalue()[:100], "a.png")


@pytest.mark.parametrize("name", ["labels.csv", "labels.npy"])
def test_large_colour_labels_are_refused(tmp_path, name):
    write_release(tmp_path)
    assert "limit is 200 MB" in refusal(look, tmp_path, colours=str(enlarge(tmp_path / name)))


def test_a_large_table_of_images_is_refused(tmp_path, monkeypatch):
    write_release(tmp_path, train={"img": np.array(TRAIN, "U9000")})
    monkeypatch.setattr(sizes, "LARGEST_METADATA", 100_000)
    assert "`img` in" in refusal(look, tmp_path)


def test_large_metadata_of_epochs_is_refused(tmp_path, monkeypatch):
    touch(tmp_path / "images", TRAIN)
    epochs = make_epochs(noise(4, 1, 5), ["Oz"], image=TRAIN, remark=["x" * 30_000] * 4)
    write_epochs(tmp_path, "sub-01-epo.fif", epochs)
    monkeypatch.setattr(sizes, "LARGEST_METADATA", 100_000)
    assert refusal(look, tmp_path).startswith("The metadata of")
