"""The settings of a study, checked when they are read."""

from cube_ray.config.datasets import Dataset
from cube_ray.config.loading import build_settings, load_study, to_yaml
from cube_ray.config.study import Study
from cube_ray.config.training import Training
from cube_ray.config.vision import Embedding, Encoder, Segmentation

__all__ = [
    "Dataset",
    "Embedding",
    "Encoder",
    "Segmentation",
    "Study",
    "Training",
    "build_settings",
    "load_study",
    "to_yaml",
]
