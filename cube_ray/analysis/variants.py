"""The combinations of decoders that are compared, in the order in which they are shown."""

from collections.abc import Iterable

import pandas as pd

from cube_ray.analysis.results import Evidence

VARIANTS = {
    "image": "the image decoder alone",
    "image2": "a pair of image decoders",
    "grey": "the image decoder with grey segments",
    "colour": "the image decoder with colour segments",
    "joined": "one decoder for photograph and segments",
}
WITHOUT_SEGMENTS = ("image", "image2")
LOSSES = {"colour": "with contrastive loss", "no_contrastive": "without contrastive loss"}


def variants_of(evidence: Evidence) -> list[str]:
    present = set(evidence.results["variant"].unique())
    return [variant for variant in VARIANTS if variant in present]


def variant_scores(
    evidence: Evidence, protocol: str, variant: str, encoder: str, colour_encoder: str
) -> pd.DataFrame:
    segments = {} if variant in WITHOUT_SEGMENTS else {"colour_encoder": colour_encoder}
    return evidence.scores(protocol=protocol, variant=variant, encoder=encoder, **segments)


def describe(variants: Iterable[str]) -> str:
    return f"Variants: {'; '.join(f'{name} is {VARIANTS[name]}' for name in variants)}."
