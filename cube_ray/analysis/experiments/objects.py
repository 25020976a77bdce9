"""Object retrieval with the headline pair of encoders: the paper's Tables 1 and 2."""

from typing import Any

import pandas as pd

from cube_ray.analysis import comparisons, published, wording
from cube_ray.analysis.exhibits import Finding, Section, Table
from cube_ray.analysis.results import Evidence, select
from cube_ray.analysis.variants import (
    VARIANTS,
    WITHOUT_SEGMENTS,
    describe,
    variant_scores,
    variants_of,
)
from cube_ray.analysis.wording import interval_column, label_column, number_column, percent

ACCURACIES = {"top1": "Top-1", "top5": "Top-5"}
CONTRASTS = (
    ("colour", "image"),
    ("colour", "grey"),
    ("colour", "image2"),
    ("grey", "image"),
    ("image2", "image"),
    ("joined", "image"),
)

# By protocol and variant, a row for each participant.
Scores = dict[tuple[str, str], pd.DataFrame]


def objects_section(evidence: Evidence) -> Section:
    pair = evidence.study.headline_pair
    scores = {
        (protocol, variant): variant_scores(evidence, protocol, variant, *pair)
        for protocol in evidence.protocols
        for variant in variants_of(evidence)
    }
    summary, tests = _summary(evidence, scores), _tests(evidence, scores)
    findings = [_finding(protocol, summary.data, tests.data) for protocol in evidence.protocols]
    return Section("Objects", findings, [summary, _by_participant(evidence, scores), tests])


def _setting(evidence: Evidence) -> str:
    encoder, colour_encoder = evidence.study.headline_pair
    sizes = sorted(set(evidence.results["gallery_size"]) - {0})  # missing trials may list none
    gallery = " to ".join(str(size) for size in dict.fromkeys(sizes[:1] + sizes[-1:])) or "the"
    segments = set(variants_of(evidence)) - set(WITHOUT_SEGMENTS)
    return wording.sentences(
        f"Accuracy in % among {gallery} test images, with {encoder} for photographs"
        + (f" and {colour_encoder} for segments." if segments else "."),
        "Top-5 cannot fail among five images or fewer." if sizes and sizes[0] <= 5 else "",
    )


def _summary(evidence: Evidence, scores: Scores) -> Table:
    rows = [
        {"protocol": protocol, "variant": variant, "n": len(each)}
        | comparisons.mean_scores(each, *ACCURACIES)
        | {f"{key}_chance": each[f"{key}_chance"].mean(skipna=False) for key in ACCURACIES}
        for (protocol, variant), each in scores.items()
    ]
    return Table(
        name="objects_summary",
        title="Object retrieval",
        caption=wording.sentences(
            _setting(evidence),
            comparisons.GROUP_MEANS,
            "Chance is the same decoder's accuracy with its predictions permuted across images.",
            describe(variants_of(evidence)),
        ),
        gist=wording.sentences(_setting(evidence), comparisons.GROUP_MEANS),
        data=pd.DataFrame(rows),
        columns=[
            label_column("Protocol", "protocol"),
            label_column("Variant", "variant"),
            number_column("n", "n", str),
            *(interval_column(name, key, percent) for key, name in ACCURACIES.items()),
            number_column("Top-1 chance", "top1_chance", percent),
        ],
    )


def _by_participant(evidence: Evidence, scores: Scores) -> Table:
    def row(protocol: str, method: str, each: pd.DataFrame, mean: pd.Series) -> dict[str, Any]:
        each = each.reindex(evidence.participants)
        cells = {f"{who}_{key}": each.at[who, key] for who in each.index for key in ACCURACIES}
        return {"protocol": protocol, "method": method, **cells, **mean[list(ACCURACIES)]}

    printed = published.retrieval_rows(evidence.dataset, evidence.facts)
    rows = []
    for protocol in evidence.protocols:
        for method, theirs in select(printed, protocol=protocol).groupby("method", sort=False):
            theirs = theirs.set_index("participant")
            rows.append(row(protocol, f"{method} (published)", theirs, theirs.loc["mean"]))
        for variant in variants_of(evidence):
            ours = scores[protocol, variant]
            rows.append(row(protocol, variant, ours, ours.mean(skipna=False)))
    groups = [*((who, f"{who}_") for who in evidence.participants), ("Mean", "")]
    return Table(
        name="objects",
        title="Object retrieval by participant",
        caption=wording.sentences(
            _setting(evidence),
            "Seeds are averaged.",
            published.retrieval_note(evidence) if len(printed) else "",
        ),
        data=pd.DataFrame(rows),
        columns=[
            label_column("Protocol", "protocol"),
            label_column("Method", "method"),
            *(
                number_column(name.lower(), prefix + key, percent, group)
                for group, prefix in groups
                for key, name in ACCURACIES.items()
            ),
        ],
    )


def _tests(evidence: Evidence, scores: Scores) -> Table:
    variants = variants_of(evidence)
    contrasts = [(variant, "chance") for variant in variants]
    contrasts += [pair for pair in CONTRASTS if set(pair) <= set(variants)]
    tests = []
    for protocol in evidence.protocols:
        for variant, against in contrasts:
            ours = scores[protocol, variant]
            other = (
                ours["top1_chance"] if against == "chance" else scores[protocol, against]["top1"]
            )
            test = comparisons.group_test(ours["top1"] - other)
            tests.append({"protocol": protocol, "variant": variant, "against": against, **test})
    return Table(
        name="objects_tests",
        title="Tests of object retrieval",
        caption=wording.sentences(
            "Differences in top-1 accuracy, in percentage points.",
            comparisons.GROUP_TESTS,
            comparisons.PERMUTATION_TESTS,
            comparisons.too_few(len(evidence.participants)),
        ),
        data=comparisons.corrected(tests),
        columns=[
            *wording.label_columns("protocol", "variant", "against"),
            *comparisons.group_columns(wording.points),
        ],
    )


def _finding(protocol: str, summary: pd.DataFrame, tests: pd.DataFrame) -> Finding:
    means = select(summary, protocol=protocol).set_index("variant")
    # Which variant leads is settled beforehand, never by its score.
    variant = "colour" if "colour" in means.index else means.index[0]
    mean = means.loc[variant]
    topic = f"Objects, {protocol}"
    if pd.isna(mean["top1"]):
        return Finding(topic, f"{VARIANTS[variant]} has no mean, as trials are missing.")
    verdicts = {
        VARIANTS.get(test["against"], f"chance, {percent(mean['top1_chance'])}%"): (
            comparisons.verdict(test, wording.points, " points")
        )
        for test in select(tests, protocol=protocol, variant=variant).to_dict("records")
    }
    top1 = wording.with_interval(mean, "top1", percent, "%")
    return Finding(topic, f"{VARIANTS[variant]} reaches {top1} top-1.", verdicts)
