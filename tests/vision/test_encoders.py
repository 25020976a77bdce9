import numpy as np
import open_clip
import pytest
import torch
from skimage import data

from cube_ray.config import Encoder, build_settings
from cube_ray.config.vision import PAPER_ENCODERS, EmbedCommand
from cube_ray.errors import InputError
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.encoders import BATCH_SIZES, ImageEncoder
from cube_ray.vision.views import make_views
from tests.reference.encoder import plain_embeddings

CPU = torch.device("cpu")
RN50 = Encoder(name="RN50", architecture="RN50", weights="openai")


@pytest.fixture(scope="module")
def rn50():
    return ImageEncoder(load_clip(RN50), "float32", CPU)


@pytest.fixture(scope="module")
def views(photographs):
    return [make_views(each, None, ["plain"], 224)["plain"] for each in photographs.values()]


def test_rn50_matches_the_authors(shared, rn50):
    reference = np.load(shared / "reference/views_coffee.npz")
    names = ["plain", "grey", "fovea45", "fovea51", "fovea57"]
    found = rn50(list(make_views(data.coffee(), data.coffee(), names, 224).values()))
    np.testing.assert_allclose(found, [reference[f"rn50_{name}"] for name in names], atol=2e-4)


def test_an_embedding_does_not_depend_on_its_batch(rn50, views):
    alone = rn50(views[:1])[0]
    crowded = rn50([views[1], views[2], views[0], *[views[1]] * 6, views[0]])
    assert torch.equal(crowded[2], alone)
    assert torch.equal(crowded[9], alone)
    assert not torch.allclose(crowded[0], alone, atol=1e-2)


@pytest.mark.parametrize("architecture", PAPER_ENCODERS)
def test_every_architecture_matches_stock_on_random_weights(architecture, views, monkeypatch):
    monkeypatch.setitem(BATCH_SIZES, "cpu", 1)
    torch.manual_seed(0)
    model = open_clip.create_model(architecture).eval()
    for layer in model.modules():  # as initialised, batch norms do nothing or silence their branch
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight.data, layer.running_var, layer.running_mean):
                values.uniform_(0.2, 0.6)
    expected = plain_embeddings(model, views[:1])
    found = ImageEncoder(model, "float32", CPU)(views[:1])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("architecture", "weights"), PAPER_ENCODERS.items())
def test_openclip_knows_the_papers_weights(architecture, weights):
    assert open_clip.get_pretrained_cfg(architecture, weights)["hf_hub"].endswith("/")


@pytest.mark.parametrize("content", [b"", b"not weights", None])
def test_weights_that_do_not_load_are_an_error(tmp_path, content):
    checkpoint = tmp_path / "weights.pt"
    if content is None:
        torch.save({"visual.conv1.weight": torch.zeros(1)}, checkpoint)
    else:
        checkpoint.write_bytes(content)
    with pytest.raises(InputError, match=r"weights\.pt"):
        load_clip(Encoder(name="mine", architecture="ViT-S-32-alt", checkpoint=str(checkpoint)))


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"architecture": "ViT-H14", "weights": "laion2b_s32b_b79k"}, "ViT-H-14"),
        ({"architecture": "ViT-H-14", "weights": "laion2b_s32b_b79"}, "laion2b_s32b_b79k"),
        # OpenAI's ViT-B-32 has another activation than LAION's, and the file would load as either.
        ({"architecture": "ViT-B-32", "checkpoint": "weights.pt"}, "Add `weights`"),
    ],
)
def test_unknown_or_ambiguous_models_are_refused(settings, hint):
    with pytest.raises(InputError, match=hint):
        load_clip(build_settings(EmbedCommand, {"encoder": settings}).encoder)
