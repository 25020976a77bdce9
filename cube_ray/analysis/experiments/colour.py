"""Colour decoding with and without the contrastive loss: the paper's Figure 3."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cube_ray.analysis import baselines, comparisons, published, recipes, wording
from cube_ray.analysis.baselines import Baseline
from cube_ray.analysis.exhibits import Figure, Finding, Section, Table
from cube_ray.analysis.figures.colour import draw_colour
from cube_ray.analysis.results import Evidence, select
from cube_ray.analysis.variants import LOSSES
from cube_ray.analysis.wording import interval_column, label_column, number_column, score

AGAINST = {
    "chance": "its own permuted predictions",
    "fixed": "the best fixed answer",
    "no_contrastive": "training without the contrastive loss",
}
IMAGE_TESTS = (
    "Tests within a participant, across images: they say nothing of other people. Paired, "
    "two-sided t-tests of each image's F-score, seeds averaged first; Holm's correction is over "
    "the participants of each protocol."
)

# By protocol and variant, a row for each participant.
Scores = dict[tuple[str, str], pd.DataFrame]


def colour_section(evidence: Evidence) -> Section:
    if evidence.results["colour_f"].isna().all():
        return Section("Colours", [Finding("Colours", "no trial has a colour score.")], [])
    variants = [name for name in LOSSES if name in set(evidence.results["variant"])]
    scores = {
        (protocol, variant): evidence.colour_scores(protocol=protocol, variant=variant)
        for protocol in evidence.protocols
        for variant in variants
    }
    levels = baselines.levels(evidence)
    context = wording.sentences(recipes.on_loss([evidence.study]), baselines.describe(evidence))
    summary, tests = _summary(evidence, scores, levels, context), _tests(scores, context)
    participants = _by_participant(evidence, variants, context)
    figure = Figure(
        name="colour",
        title="Colour decoding",
        caption=wording.sentences(
            "F-score of the decoded colours against the labels. Intervals are 95%: across images",
            "for a participant, across participants for the mean. Short lines in the bars are",
            "each decoder's own chance: its predictions permuted across images.",
            f"Stars mark a difference at Holm p < .05. {IMAGE_TESTS}" if len(variants) == 2 else "",
            context,
        ),
        height=1.3 + 2.0 * len(evidence.protocols),
        draw=partial(draw_colour, participants.data, summary.data, variants, levels),
    )
    findings = [
        _finding(protocol, variants[0], summary.data, tests.data) for protocol in evidence.protocols
    ]
    return Section("Colours", findings, [figure, summary, tests, participants])


def _summary(evidence: Evidence, scores: Scores, levels: list[Baseline], context: str) -> Table:
    rows: list[dict[str, Any]] = [
        {"protocol": protocol, "variant": variant, "n": len(each)}
        | comparisons.mean_scores(
            each, "colour_f", "colour_f_chance", "colour_f_as_published", "colour_auc"
        )
        for (protocol, variant), each in scores.items()
    ]
    rows += [{"variant": level.label, "colour_f": level.f} for level in levels]
    gist = wording.sentences(
        comparisons.GROUP_MEANS,
        "Chance is F with the predictions permuted across images.",
        "F as published sees the test labels; F does not.",
    )
    facts = evidence.facts
    comparable = published.is_comparable(facts) and published.has_published_labels(facts)
    return Table(
        name="colour",
        title="Colour decoding",
        caption=wording.sentences(
            f"Decoders of colour segments in {evidence.study.headline_pair[1]}, trained with the",
            "contrastive loss (colour) or without (no_contrastive).",
            gist,
            "It rescales each prediction to the sum of that image's true labels.",
            "AUC is the mean over colours, and needs no threshold; its chance is .5.",
            context,
            published.COLOUR_NOTE if comparable else "",
        ),
        gist=gist,
        data=pd.DataFrame(rows).astype({"n": "Int64"}),
        columns=[
            label_column("Protocol", "protocol"),
            label_column("Variant", "variant"),
            interval_column("F", "colour_f", score),
            number_column("Chance", "colour_f_chance", score),
            number_column("F as published", "colour_f_as_published", score),
            number_column("AUC", "colour_auc", score),
        ],
    )


def _tests(scores: Scores, context: str) -> Table:
    tests = []
    for (protocol, variant), each in scores.items():
        others = {"chance": each["colour_f_chance"], "fixed": each["colour_f_fixed"]}
        if variant == "colour" and (protocol, "no_contrastive") in scores:
            others["no_contrastive"] = scores[protocol, "no_contrastive"]["colour_f"]
        for against, other in others.items():
            test = comparisons.group_test(each["colour_f"] - other)
            tests.append({"protocol": protocol, "variant": variant, "against": against, **test})
    data = comparisons.corrected(tests)
    return Table(
        name="colour_tests",
        title="Group tests of colour decoding",
        caption=wording.sentences(
            "Differences in F-score. Chance is the decoder's own predictions permuted across",
            "images, and fixed the best fixed answer.",
            comparisons.GROUP_TESTS,
            comparisons.PERMUTATION_TESTS,
            comparisons.too_few(data["n"].max()),
            context,
        ),
        data=data,
        columns=[
            *wording.label_columns("protocol", "variant", "against"),
            *comparisons.group_columns(wording.score_change),
        ],
    )


def _by_participant(evidence: Evidence, variants: list[str], context: str) -> Table:
    rows = []
    for protocol in evidence.protocols:
        means = {each: evidence.colour_scores(protocol=protocol, variant=each) for each in variants}
        for participant in means[variants[0]].index:
            by_image = pd.DataFrame(
                {each: _image_scores(evidence, protocol, participant, each) for each in variants}
            )
            row = {"protocol": protocol, "participant": participant}
            row |= comparisons.mean_scores(by_image, *variants)
            for each in variants:
                row[f"{each}_chance"] = means[each].at[participant, "colour_f_chance"]
            if len(variants) == 2:
                row |= comparisons.paired_test(by_image["colour"] - by_image["no_contrastive"])
            rows.append(row)
    tested = len(variants) == 2
    return Table(
        name="colour_participants",
        title="Colour decoding by participant",
        caption=wording.sentences(
            "F-scores with 95% intervals across images.", IMAGE_TESTS if tested else "", context
        ),
        data=comparisons.corrected(rows) if tested else pd.DataFrame(rows),
        columns=[
            label_column("Protocol", "protocol"),
            label_column("Participant", "participant"),
            *(interval_column(LOSSES[each].capitalize(), each, score) for each in variants),
            *(comparisons.paired_columns(wording.score_change) if tested else []),
        ],
    )


def _image_scores(evidence: Evidence, protocol: str, participant: str, variant: str) -> pd.Series:
    """Each labelled image's F-score by name, averaged over seeds; none if a seed is missing."""
    trials = evidence.trials_of(protocol=protocol, participant=participant, variant=variant)
    if not trials or any(trial.image_f is None for trial in trials):
        return pd.Series(dtype=np.float64)
    labelled = evidence.facts.test_colours
    seeds = [
        pd.Series(trial.image_f, [image for image in trial.images if image in labelled])
        for trial in trials
    ]
    return pd.concat(seeds, axis=1).mean(axis=1, skipna=False)


def _finding(protocol: str, variant: str, summary: pd.DataFrame, tests: pd.DataFrame) -> Finding:
    topic = f"Colours, {protocol}"
    (mean,) = select(summary, protocol=protocol, variant=variant).to_dict("records")
    if pd.isna(mean["colour_f"]):
        return Finding(topic, "there is no mean, as trials are missing.")
    verdicts = {
        AGAINST[test["against"]]: comparisons.verdict(test, wording.score_change)
        for test in select(tests, protocol=protocol, variant=variant).to_dict("records")
    }
    f, auc = wording.with_interval(mean, "colour_f", score), score(mean["colour_auc"])
    return Finding(topic, f"F is {f}, and the mean AUC {auc}.", verdicts)
