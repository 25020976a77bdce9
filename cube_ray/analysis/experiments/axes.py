"""A study's arms side by side: each one's scores, and tests along each axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from cube_ray.analysis import baselines, comparisons, recipes, variants, wording
from cube_ray.analysis.arms import ArmScores, Cell, headline_scores
from cube_ray.analysis.exhibits import Column, Figure, Finding, Section, Table
from cube_ray.analysis.figures.axes import draw_axis, height_for
from cube_ray.analysis.results import Evidence, name_arms, select
from cube_ray.analysis.statistics import ALPHA
from cube_ray.analysis.wording import Format, interval_column, label_column, number_column
from cube_ray.config.study import Arm

NOT_FOR_CHOOSING = (
    "These are test scores: a value must not be chosen from them. "
    "`cube-ray tune` chooses on validation."
)
OWN_CHANCE = "Chance is each decoder's own score with its predictions permuted across images."
ONLY_TIME = (
    "arms are compared in the `objects` and `colour` experiments, and neither was run. "
    "Each arm's time course is in results.csv."
)
SEGMENT_CONTROLS = ("image", "grey", "image2")


@dataclass(frozen=True)
class Measure:
    """The score by which an experiment's arms are compared."""

    score: str
    subject: str
    in_words: str
    level: Format
    change: Format
    unit_of_change: str


MEASURES = {
    "objects": Measure(
        "top1",
        "Object retrieval",
        "Top-1 accuracy in %",
        wording.percent,
        wording.points,
        "top-1 accuracy, in percentage points",
    ),
    "colour": Measure(
        "colour_f", "Colour decoding", "F-score", wording.score, wording.score_change, "F-score"
    ),
}


def axes_section(experiments: Mapping[str, Evidence], arms: Sequence[Arm]) -> Section:
    """`experiments` holds the results of all arms."""
    findings: list[Finding] = []
    exhibits: list[Table | Figure] = []
    for name, evidence in experiments.items():
        if name not in MEASURES:
            continue
        view = _Comparison(name, MEASURES[name], evidence, headline_scores(evidence, arms))
        means = view.means()
        exhibits += [view.figure(axis, means) for axis, _ in arms[0].labels]
        exhibits += [view.summary(means, in_terminal=not findings), *view.tests_along_axes()]
        findings += [] if findings else [_overview(arms)]
        if name == "objects":
            for table in view.tests_of_segments():
                exhibits.append(table)
                findings += [_segments_finding(each, table.data) for each in evidence.protocols]
    warned = [
        replace(each, caption=wording.sentences(each.caption, NOT_FOR_CHOOSING))
        for each in exhibits
    ]
    return Section("Axes", findings or [Finding("Axes", ONLY_TIME)], warned)


@dataclass(frozen=True)
class _Comparison:
    """The exhibits of one experiment."""

    experiment: str
    measure: Measure
    evidence: Evidence
    scores: ArmScores

    @property
    def axes(self) -> list[str]:
        return [axis for axis, _ in self.scores.arms[0].labels]

    def means(self) -> pd.DataFrame:
        rows = []
        for cell, each in self.scores.cells.items():
            encoder, colour_encoder = self.scores.arms[cell.arm].study.headline_pair
            has_segments = cell.variant not in variants.WITHOUT_SEGMENTS
            rows.append(
                cell._asdict()
                | {"encoder": encoder if self.experiment == "objects" else None}
                | {"colour_encoder": colour_encoder if has_segments else None}
                | {"n": len(each[self.measure.score])}
                | comparisons.mean_scores(each, "top1", "top5", "colour_f")
                | {
                    key: comparisons.mean_scores(each, key)[key]
                    for key in ("top1_chance", "colour_f_chance")
                }
            )
        return pd.DataFrame(rows)

    def figure(self, axis: str, means: pd.DataFrame) -> Figure:
        values, score = self.scores.along(axis), self.measure.score
        participants = {
            cell: each[score] for cell, each in self.scores.cells.items() if cell.arm in values
        }
        levels = baselines.levels(self.evidence) if self.experiment == "colour" else []
        return Figure(
            name=f"{self.experiment}_by_{axis}",
            title=f"{self.measure.subject} by {axis}",
            caption=wording.sentences(
                f"{self.measure.in_words}, at each arm's headline encoders.",
                comparisons.GROUP_MEANS,
                "Thin lines or small dots are participants.",
                OWN_CHANCE,
                self._context(),
            ),
            scope=self._held(axis),
            height=height_for(list(values.values()), len(self.evidence.protocols)),
            draw=partial(
                draw_axis,
                axis,
                values,
                score,
                means[means["arm"].isin(values)],
                participants,
                levels,
            ),
        )

    def summary(self, means: pd.DataFrame, in_terminal: bool) -> Table:
        encoders = {"encoder": "Photographs", "colour_encoder": "Segments"}
        varying = {key: name for key, name in encoders.items() if means[key].nunique() > 1}
        fixed = [
            f"{means[key].dropna().iloc[0]} for {name.lower()}"
            for key, name in encoders.items()
            if means[key].nunique() == 1
        ]
        has_f = self.experiment == "colour" or self.scores.has("colour_f")
        setting = wording.sentences(
            "Accuracy in %" + (f", with {' and '.join(fixed)}." if fixed else "."),
            "Retrieval is by the colour decoder alone." if self.experiment == "colour" else "",
            comparisons.GROUP_MEANS,
        )
        return Table(
            name=f"{self.experiment}_arms",
            title=f"{self.measure.subject} in every arm",
            caption=wording.sentences(setting, OWN_CHANCE, self._context(has_f)),
            gist=wording.sentences(setting, NOT_FOR_CHOOSING) if in_terminal else None,
            data=self._named(means),
            columns=[
                *self._arm_columns(),
                label_column("Variant", "variant"),
                *(label_column(name, key) for key, name in varying.items()),
                interval_column("Top-1", "top1", wording.percent),
                interval_column("Top-5", "top5", wording.percent),
                *([interval_column("Colour F", "colour_f", wording.score)] if has_f else []),
                number_column(
                    "F chance" if self.experiment == "colour" else "Top-1 chance",
                    f"{self.measure.score}_chance",
                    self.measure.level,
                ),
            ],
        )

    def tests_along_axes(self) -> list[Table]:
        tests = []
        for axis in self.axes:
            values = self.scores.along(axis)
            tests += [
                {"protocol": cell.protocol, "axis": axis, "value": values[cell.arm]}
                | {"against": values[0], "variant": cell.variant}
                | self._test(cell, first)
                for cell in self.scores.cells
                if cell.arm and cell.arm in values
                if (first := cell._replace(arm=0)) in self.scores.cells
            ]
        if not tests:
            return []
        tests.sort(key=lambda test: self.evidence.protocols.index(test["protocol"]))
        held = "The other axes are at their first value." if len(self.axes) > 1 else ""
        return [
            self._table_of_tests(
                f"{self.experiment}_arms_tests",
                f"{self.measure.subject}: each value against its axis's first",
                wording.sentences("A variant is tested where both arms have it.", held),
                comparisons.corrected(tests),
                wording.label_columns("protocol", "variant", "axis", "value", "against"),
            )
        ]

    def tests_of_segments(self) -> list[Table]:
        tests = [
            cell._asdict() | {"against": control} | self._test(cell, other)
            for cell in self.scores.cells
            for control in SEGMENT_CONTROLS
            if cell.variant == "colour"
            if (other := cell._replace(variant=control)) in self.scores.cells
        ]
        if not tests:
            return []
        return [
            self._table_of_tests(
                "objects_arms_segments",
                "Whether colour segments help in each arm",
                "",
                self._named(comparisons.corrected(tests)),
                [*self._arm_columns(), *wording.label_columns("variant", "against")],
            )
        ]

    def _test(self, cell: Cell, against: Cell) -> dict[str, Any]:
        cells, score = self.scores.cells, self.measure.score
        return comparisons.group_test(cells[cell][score] - cells[against][score])

    def _table_of_tests(
        self, name: str, title: str, remark: str, data: pd.DataFrame, labels: list[Column]
    ) -> Table:
        return Table(
            name=name,
            title=title,
            caption=wording.sentences(
                f"Differences in {self.measure.unit_of_change}, at each arm's headline encoders.",
                remark,
                comparisons.GROUP_TESTS,
                comparisons.PERMUTATION_TESTS,
                comparisons.too_few(data["n"].max()),
                self._context(),
            ),
            data=data,
            columns=[*labels, *comparisons.group_columns(self.measure.change)],
        )

    def _held(self, axis: str) -> str:
        others = tuple(each for each in self.scores.arms[0].labels if each[0] != axis)
        return f"Other axes are at their first value: {wording.arm(others)}." if others else ""

    def _context(self, has_f: bool = False) -> str:
        if self.experiment == "objects":
            return wording.sentences(
                variants.describe(variants.variants_of(self.evidence)),
                baselines.describe(self.evidence) if has_f else "",
            )
        return wording.sentences(
            "Decoders are trained with the contrastive loss (colour) or without (no_contrastive).",
            recipes.on_loss([arm.study for arm in self.scores.arms]),
            baselines.describe(self.evidence),
        )

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        return name_arms(rows, [arm.labels for arm in self.scores.arms])

    def _arm_columns(self) -> list[Column]:
        return [label_column("Protocol", "protocol"), *(label_column(a, a) for a in self.axes)]


def _overview(arms: Sequence[Arm]) -> Finding:
    axes = ", ".join(axis for axis, _ in arms[0].labels)
    return Finding("Axes", f"{wording.count(len(arms), 'arm')}, along {axes}. {NOT_FOR_CHOOSING}")


def _segments_finding(protocol: str, tests: pd.DataFrame) -> Finding:
    verdicts = {}
    for control, rows in select(tests, protocol=protocol).groupby("against", sort=False):
        significant = rows.loc[rows["p_holm"] < ALPHA, "difference"]
        counts = {
            "higher": (significant > 0).sum(),
            "lower": (significant < 0).sum(),
            "not significantly different": (rows["p_holm"] >= ALPHA).sum(),
            "untested": rows["p_holm"].isna().sum(),
        }
        verdicts[variants.VARIANTS[control]] = ", ".join(
            f"{outcome} in {wording.count(arms, 'arm')}" for outcome, arms in counts.items() if arms
        )
    return Finding(f"Axes, {protocol}", "top-1 with colour segments, at Holm p < .05.", verdicts)
