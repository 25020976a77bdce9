"""Test images beside the raters' colours, the decoded colours and the retrievals: Figure S1."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cube_ray.analysis import baselines, wording
from cube_ray.analysis.exhibits import Figure, Section
from cube_ray.analysis.figures.examples import ROW_HEIGHT, Example, draw_examples
from cube_ray.analysis.results import Evidence
from cube_ray.analysis.trials import Trial
from cube_ray.errors import InputError

EXAMPLES = 6


def examples_section(evidence: Evidence) -> Section:
    scored = [
        trial
        for protocol in evidence.protocols
        for trial in evidence.trials_of(protocol=protocol, variant="colour")
        if trial.image_f is not None
    ]
    if not scored:
        return Section("Examples", [], [])
    decoder = scored[0]
    retriever = _retriever(evidence, decoder)
    labelled = sorted(set(decoder.images) & set(evidence.facts.test_colours))
    places = np.linspace(0, len(labelled) - 1, min(EXAMPLES, len(labelled))).round().astype(int)
    examples = [_example(evidence, labelled[place], decoder, retriever) for place in places]
    condition = decoder.condition
    figure = Figure(
        name="examples",
        title="Examples of decoded colours and retrieved images",
        caption=wording.sentences(
            f"Participant {condition.participant}, {condition.protocol}, seed {condition.seed}.",
            "The images are evenly spaced in alphabetical order, not chosen by score. Bars are the",
            "five leading colours; those that reach 1/3, the dotted line, count and are in bold.",
            "Retrievals are by",
            "the colour decoder alone;" if retriever is decoder else "the headline pair;",
            "the image that was shown is framed. Over all labelled images, this decoder's F is",
            f"{wording.score(decoder.scores['colour_f'])}.",
            baselines.describe(evidence),
        ),
        height=0.6 + ROW_HEIGHT * len(examples),
        draw=partial(draw_examples, examples),
    )
    return Section("Examples", [], [figure])


def _retriever(evidence: Evidence, decoder: Trial) -> Trial:
    """The headline pair that this colour decoder is part of, or failing that the decoder itself."""
    encoder, _ = evidence.study.headline_pair
    pair = replace(decoder.condition, experiment="objects", encoder=encoder)
    found = (each for each in evidence.trials if each.condition == pair and each.ranks is not None)
    return next(found, decoder)


def _example(evidence: Evidence, image: str, decoder: Trial, retriever: Trial) -> Example:
    assert decoder.colours is not None
    facts, rank, retrieved = evidence.facts, None, []
    if retriever.ranks is not None and retriever.retrieved is not None:
        row = retriever.images.index(image)
        rank = int(retriever.ranks[row])
        retrieved = [retriever.images[place] for place in retriever.retrieved[row]]
    return Example(
        name=image,
        photograph=_picture(facts.photograph, image),
        segmented=_picture(facts.segmented, image),
        human=facts.test_colours[image],
        decoded=decoder.colours[decoder.images.index(image)],
        rank=rank,
        retrieved=[_picture(facts.photograph, name) for name in retrieved],
    )


def _picture(read: Callable[[str], np.ndarray | None], image: str) -> np.ndarray | None:
    try:
        return read(image)
    except (OSError, InputError):
        return None  # the figure says so; a stimulus that has been moved should not cost the report
