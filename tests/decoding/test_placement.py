"""Fake CUDA tensors: one that is left on the CPU, or a wait for a value, raises an error."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

from cube_ray.config.recipe import Network, Recipe
from cube_ray.decoding.features import Features
from cube_ray.decoding.training_set import TrainingSet
from tests.decoding.test_recipes import SHAPES, tables_of, target_of

GPU = torch.device("cuda", 0)


@pytest.mark.parametrize("network", ["mlp", "spatial_filters"])
@pytest.mark.parametrize("kind", SHAPES)
def test_a_recipes_forward_pass_stays_on_the_device(kind, network):
    recipe = Recipe(target_of(kind), Network(kind=network))
    with FakeTensorMode(), torch.no_grad():
        rows = torch.randn(20, *SHAPES[kind], device="cpu" if kind == "patch_grid" else GPU)
        features, images = Features([tables_of(kind, rows)], GPU), torch.arange(20, device=GPU)
        data = TrainingSet(torch.randn(20, 4, 6, device=GPU), images, features, None)
        with GPU:
            decoder = data.blueprint(recipe).build()
        similarity = decoder(data.signals)[0] @ decoder.embed_images(features.take(images)).T
    assert (similarity.device, similarity.shape) == (GPU, (20, 20))
