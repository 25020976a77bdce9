"""The numbers in the report's files."""

import io
from dataclasses import replace
from importlib import resources

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from cube_ray.analysis.results import IDENTITY, SCORES
from cube_ray.colours import COLOURS
from tests.analysis import grids
from tests.analysis.grids import fail, make_grid, read_table, report_on

pytestmark = pytest.mark.usefixtures("without_figures")

REAL = {"simulated": False, "as_published": True}
HEADLINE = "experiment == 'objects' and protocol == 'intra' and encoder == 'RN50'"


def read_parquet(report, name):
    return pd.read_parquet(io.BytesIO(report.files[f"{name}.parquet"]))


def test_results_have_a_row_for_each_condition_in_both_formats():
    study, predictions, facts = make_grid(2, seeds=[0, 1])
    report = report_on(study, predictions, facts)
    assert len(report.results) == len(predictions)
    pd.testing.assert_frame_equal(read_parquet(report, "results"), report.results)
    from_csv = pd.read_csv(io.BytesIO(report.files["results.csv"]))
    pd.testing.assert_frame_equal(from_csv, report.results, check_dtype=False)


def test_every_score_can_be_recomputed_from_the_per_image_files():
    study, predictions, facts = make_grid(2, experiments=["colour"], protocols=["intra"])
    del facts["toy"].test_colours["image_003.jpg"]
    report = report_on(study, predictions, facts)
    per_image, labels = read_parquet(report, "predictions"), read_parquet(report, "labels")
    for row in report.results.itertuples():
        own = per_image[
            per_image.participant.eq(row.participant) & per_image.variant.eq(row.variant)
        ]
        assert len(own) == row.gallery_size == row.labelled_images + 1
        decoded = own.set_index("image").loc[labels["image"], list(COLOURS)].to_numpy()
        shares = labels[list(COLOURS)].to_numpy()
        rescaled = decoded * (shares.sum(axis=1) / decoded.sum(axis=1))[:, None]
        f = {"average": "samples", "zero_division": 0}
        assert row.colour_f == pytest.approx(f1_score(shares >= 1 / 3, decoded >= 1 / 3, **f))
        assert row.colour_f_as_published == pytest.approx(
            f1_score(shares >= 0.33, rescaled >= 0.33, **f)
        )
        varies = (shares >= 1 / 3).any(axis=0)
        assert row.colour_auc == pytest.approx(
            roc_auc_score(shares[:, varies] >= 1 / 3, decoded[:, varies])
        )
        if row.variant == "colour":
            assert row.top1 == (own["retrieved_1"] == own["image"]).mean()
            assert row.top5 == (own["rank"] <= 5).mean()
        else:
            assert own["rank"].isna().all()


def test_per_image_rows_keep_their_condition_in_a_large_grid():
    report = report_on(*make_grid(3, 8, experiments=["objects"], seeds=list(range(16))))
    per_image = read_parquet(report, "predictions").eval("hit = image == retrieved_1")
    keys = [name for name in IDENTITY if name != "arm"]
    recomputed = per_image.groupby(keys, dropna=False, sort=False)["hit"].mean()
    assert list(recomputed) == list(report.results["top1"])


def test_group_tests_average_seeds_and_then_pair_participants():
    report = report_on(*make_grid(5, experiments=["objects"], seeds=[0, 1, 2]))
    top1 = report.results.query(HEADLINE).pivot_table("top1", "participant", "variant")
    expected = stats.ttest_rel(top1["colour"], top1["image"])
    tests = read_table(report, "objects_tests-toy").set_index(["protocol", "variant", "against"])
    test = tests.loc["intra", "colour", "image"]
    assert (test["n"], test["t"], test["p"]) == pytest.approx((5, *expected))
    assert list(test[["difference_low", "difference_high"]]) == pytest.approx(
        expected.confidence_interval()
    )
    family = tests.loc["intra"]
    assert family["p_holm"].min() == pytest.approx(family["p"].min() * len(family))


def test_figure_3_pairs_images_within_a_participant():
    study, predictions, facts = make_grid(
        1, experiments=["colour"], protocols=["intra"], seeds=[0, 1]
    )
    labels = np.array(list(facts["toy"].test_colours.values())) >= 1 / 3

    def by_image(variant):
        seeds = [each.colours >= 1 / 3 for each in predictions if each.condition.variant == variant]
        return np.mean([f1_score(labels.T, s.T, average=None, zero_division=0) for s in seeds], 0)

    expected = stats.ttest_rel(by_image("colour"), by_image("no_contrastive"))
    test = read_table(report_on(study, predictions, facts), "colour_participants-toy").iloc[0]
    assert (test["n"], test["t"], test["p"]) == pytest.approx((30, *expected))


def test_the_headline_is_the_configs_and_not_the_best_pair():
    study, predictions, facts = make_grid(
        experiments=["objects"], encoders=["RN50", "RN101"], headline={"colour_encoder": "RN101"}
    )
    perfect = [
        replace(each, similarity=np.eye(30))
        if (each.condition.encoder, each.condition.colour_encoder) == ("RN101", "RN50")
        else each
        for each in predictions
    ]
    report = report_on(study, perfect, facts)
    ours = report.results.query(f"{HEADLINE} and variant == 'colour'")
    means = ours.groupby("colour_encoder")["top1"].mean()
    only = "protocol == 'intra' and variant == 'colour'"
    assert read_table(report, "objects_summary-toy").query(only)["top1"].item() == pytest.approx(
        means["RN101"]
    )
    same = read_table(report, "encoders-toy").query(only).set_index("encoder")
    assert same.at["RN50", "top1"] == pytest.approx(means["RN50"])
    pairs = read_table(report, "encoder_pairs-toy").query(only).set_index("encoder")
    assert pairs.at["RN101", "top1_RN50"] == 1 > pairs.at["RN50", "top1_RN101"]


def test_one_missing_seed_empties_just_the_means_that_need_it():
    study, predictions, facts = make_grid(experiments=["objects", "colour"], seeds=[0, 1])
    gap = fail(predictions, protocol="intra", participant="sub-02", variant="colour", seed=1)
    report = report_on(study, gap, facts)
    missing = report.results.query("status == 'missing'")
    assert len(missing) == len(read_table(report, "missing_trials")) == 2
    assert missing[SCORES].isna().all(axis=None)
    assert b"out of memory" in report.files["report.html"]
    for name, score in ("objects_summary", "top1"), ("encoders", "top1"), ("colour", "colour_f"):
        table = read_table(report, f"{name}-toy")
        empty = table.loc[table[score].isna(), ["protocol", "variant"]]
        assert empty.to_numpy().tolist() == [["intra", "colour"]]
    people = read_table(report, "colour_participants-toy").query("protocol == 'intra'")
    assert people["colour"].isna().tolist() == people["p"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("output", ["similarity", "colours"])
def test_a_diverged_decoder_has_no_score(output):
    study, predictions, facts = make_grid(1, experiments=["colour"], protocols=["intra"])
    getattr(predictions[0], output)[3, 4] = np.nan
    row = report_on(study, predictions, facts).results.iloc[0]
    assert (row["status"], row["reason"]) == ("missing", "the decoder's outputs are not finite")


def test_contradictory_predictions_are_refused():
    study, (first, *_), facts = make_grid(1, experiments=["objects"])
    with pytest.raises(ValueError, match="predicted twice"):
        report_on(study, [first, first], facts)
    with pytest.raises(ValueError, match="shape"):
        report_on(study, [replace(first, similarity=first.similarity[:, 1:])], facts)
    elsewhen = replace(first, condition=replace(first.condition, window=(0.0, 0.5)))
    with pytest.raises(ValueError, match="several results"):
        report_on(study, [first, elsewhen], facts)


def test_galleries_may_differ_be_tiny_and_lack_labels():
    study, predictions, facts = make_grid(3, experiments=["objects", "colour"])
    galleries = {
        "sub-01": grids.image_names(30),
        "sub-02": grids.image_names(3),
        "sub-03": ("a", "b"),
    }
    uneven = [
        grids.predict(each.condition, galleries[each.condition.participant], facts["toy"])
        for each in predictions
    ]
    report = report_on(study, uneven, facts)
    chance = report.results.groupby("participant")[["top1_chance", "top5_chance"]].mean()
    assert chance.to_numpy() == pytest.approx(np.array([[1 / 30, 5 / 30], [1 / 3, 1], [1 / 2, 1]]))
    assert report.results.query("participant == 'sub-03'")["colour_f"].isna().all()
    colour = read_table(report, "colour-toy").iloc[0]
    assert colour["n"] == 2
    assert colour["colour_f"] > 0
    assert b"no labelled test image: sub-03" in report.files["tables/colour-toy.md"]


@pytest.mark.parametrize(
    ("facts", "compared"),
    [(REAL, True), (REAL | {"simulated": True}, False), (REAL | {"as_published": False}, False)],
)
def test_published_rows_stand_only_beside_the_real_whole_data_set(facts, compared):
    report = report_on(*make_grid(4, facts=facts, datasets=["things-meg"], experiments=["objects"]))
    table = read_table(report, "objects-things-meg").set_index(["protocol", "method"])
    assert (("intra", "CUBE (published)") in table.index) == compared
    assert (b"Akbarinia" in report.files["tables/objects-things-meg.tex"]) == compared
    if compared:
        printed = table.loc["inter", "CUBE (published)"]
        assert list(printed[["sub-02_top1", "top1", "top5"]]) == [0.05, 0.033, 0.114]


def test_the_shipped_figures_are_the_reference(shared):
    shipped = resources.files("cube_ray.analysis").joinpath("published.csv").read_text()
    assert shipped.endswith((shared / "reference/published.csv").read_text())


@pytest.mark.parametrize("case", ["real", "simulated", "other labels"])
def test_the_ceiling_is_quoted_only_for_the_real_labels(real_labels, case):
    facts = (
        REAL | {"simulated": case == "simulated"} | ({} if case == "other labels" else real_labels)
    )
    images = tuple(real_labels["test_colours"])
    report = report_on(
        *make_grid(1, images, facts, datasets=["things-eeg2"], experiments=["colour"])
    )
    levels = read_table(report, "colour-things-eeg2").set_index("variant")["colour_f"]
    assert levels.get("ceiling, quoted") == (0.64 if case == "real" else None)
    if case == "real":
        for name in "colour", "colour_tests", "colour_participants":
            text = report.files[f"tables/{name}-things-eeg2.md"].decode()
            assert all(level in text for level in (".428", ".225", ".164", ".64"))


def test_data_sets_are_kept_apart():
    _, simulated, facts = make_grid(2, datasets=["toy"], experiments=["objects"])
    _, real, more = make_grid(
        4, facts={"simulated": False}, datasets=["lab"], experiments=["objects"]
    )
    report = report_on(grids.make_study(["toy", "lab"]), simulated + real, facts | more)
    for name, n, marked in ("toy", 2, True), ("lab", 4, False):
        assert set(read_table(report, f"objects_summary-{name}")["n"]) == {n}
        assert (b"SIMULATED" in report.files[f"tables/objects-{name}.md"]) == marked
    assert b"cannot give p below .125" in report.files["tables/objects_tests-lab.md"]
