"""Studies of any shape, with predictions whose effects are planted and so known."""

import io
import itertools
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd

from cube_ray.analysis.inputs import Condition, DatasetFacts, Prediction
from cube_ray.analysis.report import build_report
from cube_ray.config import Study

WHOLE = (0.0, 1.0)
SIGNAL = {"image": 1.6, "image2": 1.7, "grey": 1.75, "colour": 2.3, "joined": 2.0}
ONSETS = {"colour": 0.04, "objects": 0.06}
PROVENANCE = {"Versions": {"cube-ray": "0.1.0"}, "Weights": {"RN50": "openai"}}


def make_study(datasets=("toy",), **settings):
    places = {name: {"recordings": "/recordings", "images": "/images"} for name in datasets}
    defaults = {"name": "pilot", "store": "/store", "datasets": places, "encoders": ["RN50"]}
    return Study.model_validate(defaults | settings)


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def image_names(count):
    return tuple(f"image_{number:03}.jpg" for number in range(count))


def draw_shares(count, key):
    return generator(key).binomial(12, generator(key, 1).beta(0.4, 1.6, (count, 13))) / 12


def make_facts(images, **changes):
    def photograph(name):
        return (
            generator(name).integers(256, size=(4, 4, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        )

    defaults = {
        "simulated": True,
        "as_published": False,
        "notes": (),
        "train_colours": draw_shares(300, "train"),
        "test_colours": dict(zip(images, draw_shares(len(images), "test"), strict=True)),
        "colour_ceiling": None,
        "photograph": photograph,
        "segmented": lambda name: photograph(name) // 64 * 64,
    }
    return DatasetFacts(**defaults | changes)


def time_windows(stride=0.02):
    early = [(0.0, end) for end in np.arange(stride, 0.1 - 1e-9, stride)]
    return early + [(end - 0.1, end) for end in np.arange(1, 11) / 10]


def make_condition(**changes):
    defaults = {
        "dataset": "toy",
        "experiment": "objects",
        "protocol": "intra",
        "participant": "sub-01",
        "variant": "colour",
        "encoder": "RN50",
        "colour_encoder": "RN50",
        "window": WHOLE,
        "seed": 0,
    }
    return Condition(**defaults | changes)


def conditions(study, dataset, participants, windows=None):
    """The conditions that the pipeline sends for a study."""
    names, headline = study.encoder_names, study.headline_pair
    pairs = {
        "image": [(name, None) for name in names],
        "grey": list(itertools.product(names, names)),
        "joined": sorted({(name, name) for name in names} | {headline}),
    }
    pairs |= {"image2": pairs["image"], "colour": pairs["grey"]}
    cells = []
    for protocol in study.protocols:
        cells += [
            ("objects", protocol, variant, *pair, WHOLE)
            for variant in study.variants
            for pair in pairs[variant]
        ]
        cells += [
            ("colour", protocol, variant, None, headline[1], WHOLE)
            for variant in ("colour", "no_contrastive")
        ]
    cells += [
        ("time", study.protocols[0], "colour", *headline, window)
        for window in windows or time_windows()
    ]
    for (experiment, protocol, *rest), who, seed in itertools.product(
        cells, participants, study.seeds
    ):
        if experiment in study.experiments:
            yield Condition(dataset, experiment, protocol, who, *rest, seed)


def predict(condition, images, facts, strength=1.0):
    """Noise, plus a signal that depends on the variant and, in time, starts at `ONSETS`."""
    rng, count = generator(condition), len(images)
    strength *= generator(condition.participant).uniform(0.85, 1.15)
    strength *= 1 if condition.protocol == "intra" else 0.5
    gains = dict.fromkeys(ONSETS, strength)
    if condition.experiment == "time":
        end = condition.window[1]
        gains = {
            name: strength * (end > onset - 1e-9) * np.exp(-2 * max(end - 0.3, 0))
            for name, onset in ONSETS.items()
        }
    similarity = colours = None
    if condition.variant != "no_contrastive":
        similarity = rng.standard_normal((count, count), dtype=np.float32)
        similarity[np.diag_indices(count)] += gains["objects"] * SIGNAL[condition.variant]
    if condition.colour_encoder and len(facts.train_colours):
        shares = np.array([facts.test_colours.get(name, np.full(13, 0.2)) for name in images])
        gain = gains["colour"] * (2.5 if condition.variant == "no_contrastive" else 4)
        logits = gain * (shares - 0.2) + rng.standard_normal(shares.shape) - 1.4
        colours = (1 / (1 + np.exp(-logits))).astype(np.float32)
    return Prediction(condition, images, similarity, colours)


def participant_names(count):
    return [f"sub-{number + 1:02}" for number in range(count)]


def make_grid(participants=3, images=30, facts=None, windows=None, **settings):
    """A study of one data set, its predictions and its facts."""
    study = make_study(**settings)
    (dataset,) = study.datasets
    names = image_names(images) if isinstance(images, int) else images
    people = participant_names(participants) if isinstance(participants, int) else participants
    known = make_facts(names, **facts or {})
    cells = [
        replace(each, arm=arm.labels)
        for arm in study.arms
        for each in conditions(arm.study, dataset, people, windows)
    ]
    return study, [predict(each, names, known) for each in cells], {dataset: known}


def report_on(study, predictions, facts):
    return build_report(study, iter(predictions), facts, PROVENANCE)


def read_table(report, name):
    return pd.read_csv(io.BytesIO(report.files[f"tables/{name}.csv"]))


def fail(predictions, **condition):
    """The same predictions, but for those of `condition`, which are missing."""
    return [
        Prediction(each.condition, each.images, None, None, "out of memory")
        if condition.items() <= vars(each.condition).items()
        else each
        for each in predictions
    ]
