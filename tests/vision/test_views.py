import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from cube_ray.vision.painting import labels_from_png, paint, to_png
from cube_ray.vision.views import make_views
from tests.reference.encoder import plain_view
from tests.reference.sam import plain_painting


@pytest.mark.parametrize("view", ["plain", "grey", "fovea45", "fovea51", "fovea57"])
def test_views_match_the_authors(shared, view):
    expected = np.load(shared / "reference/views_coffee.npz")[f"pixels_{view}"]
    found = make_views(data.coffee(), data.coffee(), [view], 224)[view]
    difference = np.abs(found.astype(int) - expected)
    assert difference.max() <= 1
    assert difference.mean() < 1e-3  # a weighted mean that ends in a half may round either way


@pytest.mark.parametrize("view", ["colour", "grey"])
def test_segment_views_show_the_painting_unblurred(view):
    photograph, painted = data.coffee(), data.astronaut()
    expected = plain_view(Image.fromarray(photograph), Image.fromarray(painted), view)
    assert np.array_equal(make_views(photograph, painted, [view], 224)[view], expected)


@given(
    st.integers(0, 1000), st.sampled_from([1, 2, 7, 300, 3000]), st.sampled_from(["mean", "median"])
)
def test_painting_matches_a_loop_over_segments(seed, segments, fill):
    rng = np.random.default_rng(seed)
    canvas = rng.integers(0, 256, (24, 24, 3), dtype=np.uint8)
    labels = rng.integers(0, segments, (24, 24)).astype(np.uint16)
    expected = plain_painting(canvas, labels, getattr(np, fill))
    assert np.array_equal(paint(canvas, labels, fill), expected)


def test_pngs_keep_16_bit_labels_and_channel_order(tmp_path):
    labels = np.arange(900, dtype=np.uint16).reshape(30, 30)
    assert np.array_equal(labels_from_png(to_png(labels)), labels)
    for pixels in (labels, data.coffee()):
        (tmp_path / "picture.png").write_bytes(to_png(pixels))
        assert np.array_equal(Image.open(tmp_path / "picture.png"), pixels)
