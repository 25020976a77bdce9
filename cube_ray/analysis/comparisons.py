"""Means and paired tests as rows of a table, with the columns and words that go with them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cube_ray.analysis import statistics, wording
from cube_ray.analysis.exhibits import Column, Row
from cube_ray.analysis.statistics import ALPHA, Estimate
from cube_ray.analysis.wording import Format, interval_column, number_column

GROUP_MEANS = "Means over participants, seeds averaged first, with 95% t intervals."
GROUP_TESTS = (
    "Group tests: the participant is the unit, and seeds are averaged first. Paired, two-sided "
    "t-tests with 95% intervals; Holm's correction is over the rows of each protocol. "
    "A difference that does not vary has no interval or t-test."
)
PERMUTATION_TESTS = "The permutation test flips the participants' signs, and is uncorrected."


def estimate_cells(key: str, estimate: Estimate) -> dict[str, float]:
    return {key: estimate.mean, f"{key}_low": estimate.low, f"{key}_high": estimate.high}


def mean_scores(scores: pd.DataFrame | Mapping[str, np.ndarray], *keys: str) -> dict[str, float]:
    """The mean over participants of each score, with its interval, which stays within 0 to 1."""
    cells: dict[str, float] = {}
    for key in keys:
        cells |= estimate_cells(key, statistics.t_test(scores[key]))
    return {name: float(np.clip(value, 0, 1)) for name, value in cells.items()}


def paired_test(differences: pd.Series | np.ndarray) -> dict[str, float]:
    test = statistics.t_test(differences)
    return {"n": test.n, **estimate_cells("difference", test), "t": test.t, "p": test.p}


def group_test(differences: pd.Series | np.ndarray) -> dict[str, float]:
    (permuted,) = statistics.sign_flip_test(np.asarray(differences)[:, None])
    return paired_test(differences) | {"p_permutation": permuted}


def corrected(tests: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A table of tests, with Holm's correction within each protocol."""
    table = pd.DataFrame(tests)
    table["p_holm"] = table.groupby("protocol")["p"].transform(statistics.holm)
    return table


def paired_columns(style: Format, group: str = "") -> list[Column]:
    return [
        interval_column("Difference", "difference", style, group),
        number_column("t", "t", wording.decimal, group),
        number_column("p", "p", wording.p_value, group),
        number_column("p, Holm", "p_holm", wording.p_value, group),
    ]


def group_columns(style: Format) -> list[Column]:
    return [
        number_column("n", "n", str),
        *paired_columns(style),
        number_column("p, permutation", "p_permutation", wording.p_value),
    ]


def too_few(participants: int) -> str:
    """What a group of this size cannot show, if anything."""
    if participants < 2:
        return "One participant is too few for a group test or an interval."
    smallest = statistics.smallest_sign_flip_p(participants)
    if smallest < ALPHA:
        return ""
    return (
        f"{participants} participants are too few for a group permutation test: "
        f"it cannot give p below {wording.score(smallest)}."
    )


def verdict(test: Row, style: Format, unit: str = "") -> str:
    """A test as part of a sentence, such as `+5.1 points [+3.0, +7.2], Holm p = .002`."""
    if pd.isna(test["difference"]):
        return "unknown, as trials are missing"
    size = wording.with_interval(test, "difference", style, unit)
    if pd.isna(test["p_holm"]):
        return f"{size}, untested"
    p = "< .001" if test["p_holm"] < 0.001 else f"= {wording.p_value(test['p_holm'])}"
    return f"{size}, Holm p {p}" + ("" if test["p_holm"] < ALPHA else ", not significant")
