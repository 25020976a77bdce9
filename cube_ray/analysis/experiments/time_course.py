"""When colours and objects can be decoded: the paper's Figure 5."""

import math
from functools import partial

import numpy as np
import pandas as pd

from cube_ray.analysis import baselines, comparisons, curves, published, statistics, wording
from cube_ray.analysis.curves import NO_ONSET, Curve
from cube_ray.analysis.exhibits import Column, Figure, Finding, Row, Section, Table
from cube_ray.analysis.figures.time_course import draw_time_course
from cube_ray.analysis.results import Evidence
from cube_ray.analysis.wording import (
    interval_column,
    label_column,
    milliseconds,
    number_column,
    score,
)
from cube_ray.config.datasets import THINGS_EEG

SMEARING = (
    "Resampling and filtering smear signal earlier in time, so an onset may precede the brain's "
    "response."
)
ONSETS = (
    "A participant's onset is the end of the first of three significant windows in a row "
    "(within the participant: predictions permuted across images, one-sided p < .01, seeds "
    "averaged first). The mean is over those who have one, with a 95% bootstrap interval."
)
FEW_ONSETS = 10  # of normal values, a "95%" percentile interval holds the mean 90% of the time
WINDOW_TESTS = (
    "Group tests of score against chance, with the participant as the unit and seeds averaged "
    "first: the paper's uncorrected p < .01 by two-sided t-test, and p < .05 by flipping "
    "participants' signs, corrected over a curve's windows by the largest t."
)


def time_section(evidence: Evidence) -> Section:
    (protocol,) = evidence.protocols
    ceiling, levels, context, traced = baselines.ceiling(evidence.facts), [], "", {}
    scaling = "Objects are scored by top-1 accuracy, with a ceiling of 1."
    if evidence.results["colour_f"].notna().any():
        labelled = evidence.labelled_participants
        traced["colour"] = curves.trace(evidence, "colour_f", ceiling.f if ceiling else 1, labelled)
        levels = baselines.levels(evidence)
        context = baselines.describe(evidence)
        scaling += f" Colours by F, with a ceiling of {score(ceiling.f) if ceiling else 1}."
    traced["objects"] = curves.trace(evidence, "top1", 1, evidence.participants)
    method = wording.sentences(
        f"A decoder is trained on each window, {protocol}. Scores are scaled from the decoder's",
        "own chance (0: its predictions permuted across images) to the ceiling (1).",
        scaling,
        comparisons.GROUP_MEANS,
        WINDOW_TESTS,
        comparisons.too_few(len(evidence.participants)),
    )
    onsets, limits = _onsets(evidence, traced), _onset_limits(evidence, traced)
    figure = Figure(
        name="time",
        title="Decoding over time",
        caption=wording.sentences(
            method,
            "Points stand at the end of their window; diamonds are mean onsets.",
            ONSETS,
            limits,
            SMEARING,
            context,
        ),
        height=5.8 if "colour" in traced else 3.6,
        draw=partial(draw_time_course, traced, onsets.data, levels, evidence.study.time.width),
    )
    windows = _windows(traced, wording.sentences(method, context))
    findings = [
        _finding(row, protocol, _why_no_onset(evidence, row["curve"], traced[row["curve"]]))
        for row in onsets.data.to_dict("records")
    ]
    return Section("Time", findings, [figure, onsets, _onsets_by_participant(traced), windows])


def _why_no_onset(evidence: Evidence, name: str, curve: Curve) -> str:
    """Why not even a perfect decoder could have had an onset, if that is so."""
    if len(curve.windows) < curves.WINDOWS_IN_A_ROW:
        return "there are fewer than three windows"
    images = int(evidence.results["labelled_images" if name == "colour" else "gallery_size"].max())
    if images and math.factorial(images) <= 1 / curves.PAPER_ALPHA:
        return f"permuting {wording.count(images, 'test image')} cannot give p < .01"
    return ""


def _onset_limits(evidence: Evidence, traced: dict[str, Curve]) -> str:
    reasons = {name: _why_no_onset(evidence, name, curve) for name, curve in traced.items()}
    is_narrow = any(1 < np.isfinite(each.onsets).sum() < FEW_ONSETS for each in traced.values())
    return wording.sentences(
        *(f"No onset can be found for {name}: {why}." for name, why in reasons.items() if why),
        f"From fewer than {FEW_ONSETS} onsets, the interval is too narrow." if is_narrow else "",
    )


def _onsets(evidence: Evidence, traced: dict[str, Curve]) -> Table:
    rows = []
    for name, curve in traced.items():
        found = curve.onsets[curve.onsets != NO_ONSET]
        rows.append(
            {"curve": name, "n": len(curve.onsets), "with_onset": found.count()}
            | {"undecided": found.isna().sum()}
            | comparisons.estimate_cells("onset", statistics.bootstrap_mean(found))
        )
    comparable = published.is_comparable(evidence.facts) and evidence.dataset == THINGS_EEG
    return Table(
        name="onsets",
        title="Onsets",
        caption=wording.sentences(
            ONSETS,
            _onset_limits(evidence, traced),
            SMEARING,
            published.ONSET_NOTE if comparable else "",
        ),
        gist=f"Mean of those who have an onset, with a 95% bootstrap interval. {SMEARING}",
        data=pd.DataFrame(rows),
        columns=[
            label_column("Curve", "curve"),
            interval_column("Onset, ms", "onset", milliseconds),
            Column("Participants with an onset", _share_with_onset),
        ],
    )


def _onsets_by_participant(traced: dict[str, Curve]) -> Table:
    def text(onset: float) -> str:
        return "none" if onset == NO_ONSET else milliseconds(onset)

    data = pd.DataFrame({f"{name}_onset": curve.onsets for name, curve in traced.items()})
    return Table(
        name="onsets_participants",
        title="Onsets by participant",
        caption="In milliseconds. None: no three windows in a row were significant.",
        data=data.sort_index().reset_index(names="participant"),
        columns=[
            label_column("Participant", "participant"),
            *(number_column(name.capitalize(), f"{name}_onset", text) for name in traced),
        ],
    )


def _windows(traced: dict[str, Curve], caption: str) -> Table:
    def span(row: Row) -> str:
        return f"{milliseconds(row['window_start'])} to {milliseconds(row['window_end'])}"

    stacked = pd.concat({name: curve.windows for name, curve in traced.items()}, names=["curve"])
    return Table(
        name="time",
        title="Decoding in each window",
        caption=caption,
        data=stacked.reset_index("curve"),
        columns=[
            label_column("Curve", "curve"),
            Column("Window, ms", span),
            number_column("Score", "score", score),
            number_column("Chance", "chance", score),
            interval_column("Scaled", "scaled", score),
            number_column("t", "t", wording.decimal),
            number_column("p", "p", wording.p_value),
            number_column("p, corrected", "p_corrected", wording.p_value),
        ],
    )


def _share_with_onset(row: Row) -> str:
    undecided = f", {row['undecided']} unknown" if row["undecided"] else ""
    return f"{row['with_onset']} of {row['n']}{undecided}"


def _finding(row: Row, protocol: str, untestable: str) -> Finding:
    if untestable:
        outcome = f"cannot be tested, as {untestable}"
    elif row["undecided"]:
        outcome = "is unknown, as trials are missing"
    elif np.isnan(row["onset"]):
        outcome = "was found in no participant"
    else:
        outcome = (
            f"is {wording.with_interval(row, 'onset', milliseconds, ' ms')}, "
            f"found in {row['with_onset']} of {wording.count(row['n'], 'participant')}"
        )
    return Finding(f"Time, {protocol}", f"the onset for {row['curve']} {outcome}.")
