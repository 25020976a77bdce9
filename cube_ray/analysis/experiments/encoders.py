"""Object retrieval across encoders: the paper's Figure 4, and every pairing of two encoders."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cube_ray.analysis import comparisons, wording
from cube_ray.analysis.exhibits import Column, Figure, Finding, Section, Table
from cube_ray.analysis.figures.encoders import FEW_ENCODERS, draw_encoders, draw_pairs
from cube_ray.analysis.results import Evidence, select
from cube_ray.analysis.variants import describe, variant_scores, variants_of
from cube_ray.analysis.wording import interval_column, label_column, percent


def encoders_section(evidence: Evidence) -> Section:
    encoders, variants = evidence.study.encoder_names, variants_of(evidence)
    scores = {
        (protocol, encoder, variant): variant_scores(evidence, protocol, variant, encoder, encoder)
        for protocol, encoder, variant in itertools.product(evidence.protocols, encoders, variants)
    }
    table = _same_encoder_table(evidence, scores)
    exhibits: list[Table | Figure] = [
        Figure(
            name="encoders",
            title="Object retrieval by encoder",
            caption=wording.sentences(
                "Top-1 accuracy when one encoder embeds both photographs and segments.",
                comparisons.GROUP_MEANS,
                "Dots are participants; the dotted line is chance.",
                describe(variants),
            ),
            height=(1.2 + 1.9 * len(evidence.protocols)) if len(encoders) > FEW_ENCODERS else 3.0,
            draw=partial(draw_encoders, table.data, scores),
        ),
        table,
    ]
    findings: list[Finding] = []
    paired = [variant for variant in ("colour", "grey") if variant in variants]
    if len(encoders) > 1:
        findings = _findings(evidence, table.data)
        exhibits += _pairs(evidence, paired) if paired else []
    return Section("Encoders", findings, exhibits)


def _same_encoder_table(
    evidence: Evidence, scores: dict[tuple[str, str, str], pd.DataFrame]
) -> Table:
    means, gains = [], []
    for (protocol, encoder, variant), each in scores.items():
        names = {"protocol": protocol, "encoder": encoder, "variant": variant, "n": len(each)}
        chance = {"top1_chance": each["top1_chance"].mean(skipna=False)}
        means.append(names | comparisons.mean_scores(each, "top1", "top5") | chance)
        if variant != "image" and (protocol, encoder, "image") in scores:
            gain = each["top1"] - scores[protocol, encoder, "image"]["top1"]
            gains.append(names | comparisons.paired_test(gain))
    data, caption = pd.DataFrame(means), f"Accuracy in %. {comparisons.GROUP_MEANS}"
    columns = [
        label_column("Protocol", "protocol"),
        label_column("Encoder", "encoder"),
        label_column("Variant", "variant"),
        interval_column("Top-1", "top1", percent),
        interval_column("Top-5", "top5", percent),
    ]
    if gains:
        data = data.merge(comparisons.corrected(gains), how="left")
        columns += comparisons.paired_columns(wording.points, "Top-1 against image")
        caption = f"{caption} {comparisons.GROUP_TESTS}"
    title = "Object retrieval by encoder"
    return Table(name="encoders", title=title, caption=caption, data=data, columns=columns)


def _findings(evidence: Evidence, table: pd.DataFrame) -> list[Finding]:
    if "difference" not in table:
        return []
    findings = []
    for protocol in evidence.protocols:
        gains = select(table, protocol=protocol).groupby("variant", sort=False)["difference"]
        changes = [
            f"{variant} {'unknown' if pd.isna(gain) else wording.points(gain)}"
            for variant, gain in gains.mean(skipna=False).drop("image").items()
        ]
        statement = (
            f"averaged over all {len(evidence.study.encoders)}, the change in top-1 from the image "
            f"decoder alone is, in points: {', '.join(changes)}."
        )
        findings.append(Finding(f"Encoders, {protocol}", statement))
    return findings


def _pairs(evidence: Evidence, variants: Sequence[str]) -> list[Table | Figure]:
    encoders = evidence.study.encoder_names
    rows = []
    for protocol, variant in itertools.product(evidence.protocols, variants):
        top1 = select(evidence.means, protocol=protocol, variant=variant).pivot(
            index="participant", columns=["encoder", "colour_encoder"], values="top1"
        )
        means = top1.reindex(evidence.participants).mean(skipna=False)
        for encoder in encoders:
            cells = {f"top1_{other}": means.get((encoder, other), np.nan) for other in encoders}
            rows.append({"protocol": protocol, "variant": variant, "encoder": encoder, **cells})
    data = pd.DataFrame(rows)
    title = "Object retrieval by pair of encoders"
    caption = (
        "Top-1 accuracy in %, averaged over seeds and participants. Rows are the encoder of "
        "photographs, columns that of segments. The headline pair was fixed beforehand; the best "
        "cell, if picked here, would be an optimistic estimate."
    )
    columns: list[Column] = [
        label_column("Protocol", "protocol"),
        label_column("Variant", "variant"),
        label_column("Photographs", "encoder"),
        *(wording.number_column(name, f"top1_{name}", percent, "Segments") for name in encoders),
    ]
    return [
        Figure(
            name="encoder_pairs",
            title=title,
            caption=f"{caption} The headline pair is outlined.",
            height=1.3 + len(evidence.protocols) * (0.35 + 0.3 * len(encoders)),
            draw=partial(draw_pairs, data, encoders, evidence.study.headline_pair),
        ),
        Table(name="encoder_pairs", title=title, caption=caption, data=data, columns=columns),
    ]
