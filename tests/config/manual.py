"""docs/configuration.md, made from the settings' models."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from cube_ray.config import Dataset, Embedding, Encoder, Segmentation, Study, Training
from cube_ray.config.recipe import Network, RidgeOptions, SpatialFilterOptions, Target
from cube_ray.config.search import Search, Validation
from cube_ray.config.study import Headline, TimeCourse

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
GROUPS = {
    "datasets.NAME": Dataset,
    "encoders": Encoder,
    "headline": Headline,
    "segmentation": Segmentation,
    "embedding": Embedding,
    "target": Target,
    "decoder": Network,
    "decoder.options` of `spatial_filters": SpatialFilterOptions,
    "decoder.options` of `ridge": RidgeOptions,
    "training": Training,
    "time": TimeCourse,
    "validation": Validation,
    "search": Search,
}
INTRODUCTION = """\
<!-- Written by `python -m tests.config.manual`. -->
# Configuration

A study is a YAML file. Relative paths start at that file, and those given with `--set` at the
working directory. An unknown or repeated key is an error.

```yaml
datasets:
  mine: {recordings: epochs, images: stimuli}
encoders:
  - RN50
  - ViT-H-14:laion2b_s32b_b79k
  - {name: tuned, architecture: ViT-B-32, weights: openai, checkpoint: tuned.safetensors}
segmentation: {checkpoint: sam_vit_h_4b8939.pth}
```
"""
DEFAULTS_ON_LOADING = {(Study, "name"): "the file's name", (Study, "store"): "`store`"}
DEFAULTS_ON_LOADING |= {(Encoder, "name"): "", (Study, "modules"): "the file's folder"}


def choices(annotation):
    if get_origin(annotation) is Literal:
        return [f"`{choice}`" for choice in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in choices(part)]


def table(model):
    lines = ["| setting | default | meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        if field.annotation in GROUPS.values():
            continue
        value = list(field.default) if isinstance(field.default, tuple) else field.default
        default = (
            "" if value in (None, []) or field.default_factory else f"`{value}`".replace("'", "")
        )
        default = DEFAULTS_ON_LOADING.get(
            (model, name), "required" if field.is_required() else default
        )
        allowed = ", ".join(choices(field.annotation))
        meaning = " ".join(field.description.split()) + (f" Choices: {allowed}." if allowed else "")
        lines.append(f"| `{name}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


def render():
    groups = [f"## `{name}`\n\n{table(model)}" for name, model in GROUPS.items()]
    return "\n".join([INTRODUCTION, table(Study), *groups])


if __name__ == "__main__":
    PAGE.write_text(render())
