"""What the paper reports, and when our numbers may stand beside it."""

import hashlib
from importlib import resources

import numpy as np
import pandas as pd

from cube_ray.analysis import recipes, wording
from cube_ray.analysis.colour_scores import chosen
from cube_ray.analysis.inputs import DatasetFacts
from cube_ray.analysis.results import Evidence

CITATION = (
    "A. Akbarinia, The footprint of colour in EEG signal, bioRxiv 2025, "
    "doi 10.1101/2025.10.06.680651"
)
SAME_RECIPE = (
    "Its UBP corresponds to our variant image and its CUBE, with RN50 and coca_ViT-L-14, to our "
    "variant colour."
)
OTHER_RECIPE = "Our rows are of another recipe: none of them is its UBP or its CUBE."
MISPRINTS = (
    "Three of its printed means are not the mean of their row: ATM intra, IDES inter top-5 and, "
    "for MEG, CUBE inter top-5."
)
COLOUR_NOTE = (
    "The paper, with coca_ViT-L-14, reports .50 with the contrastive loss and .46 without, intra, "
    "and .33 inter; compare these with F as published."
)
ONSET_NOTE = "The paper reports colour from 18 ms and objects from 41 ms."

QUOTED_CEILING = 0.64  # raters' leave-one-out F-score; only their means were released
_RATED_LABELS = "0daed18f22a229b174b49b0c2d0bb4197c068063834015d8f2aaa36682201aba"


def is_comparable(facts: DatasetFacts) -> bool:
    return facts.as_published and not facts.simulated


def has_published_labels(facts: DatasetFacts) -> bool:
    """Whether real recordings are scored against the very test labels that the paper used."""
    if facts.simulated or not facts.test_colours:
        return False
    answers = sorted(np.packbits(chosen(each)).tobytes() for each in facts.test_colours.values())
    return hashlib.sha256(b"".join(answers)).hexdigest() == _RATED_LABELS


def retrieval_note(evidence: Evidence) -> str:
    same = wording.sentences(SAME_RECIPE, recipes.describe_schedule(evidence.study))
    relation = same if evidence.is_papers_recipe else OTHER_RECIPE
    return f"Published rows are as printed in {CITATION}. {relation} {MISPRINTS}"


def retrieval_rows(dataset: str, facts: DatasetFacts) -> pd.DataFrame:
    """The paper's Table 1 or 2; no rows unless this is the real, whole data set."""
    with resources.files("cube_ray.analysis").joinpath("published.csv").open("rb") as file:
        rows = pd.read_csv(file, comment="#")
    return rows[(rows["dataset"] == dataset) & is_comparable(facts)]
