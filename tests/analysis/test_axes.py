"""Studies with axes, another recipe, or settings that were chosen on validation."""

import cProfile
import io
import pstats
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure as Canvas
from rich.console import Console
from scipy import stats

from cube_ray.analysis import report as report_module
from cube_ray.analysis.exhibits import Figure
from cube_ray.config.axes import RESULT_COLUMNS
from tests.analysis import grids
from tests.analysis.grids import fail, make_grid, read_table, report_on

LAYERS = {
    "target": {"kind": "patch_mean", "layer": 1},
    "axes": {"target.layer": [3, 1, 4, 2], "training.epochs": [9, 10]},
    "experiments": ["objects"],
}
REAL = {"simulated": False, "as_published": True}
HOSTILE = "<i>$\\x_1$ & 5% [bold]*a*|#{~^\x1b[2J\n"


def layered(participants=5, **settings):
    """A grid whose signal grows with the layer."""
    study, predictions, facts = make_grid(participants, **LAYERS | settings)
    planted = [
        grids.predict(
            each.condition,
            each.images,
            facts["toy"],
            int(dict(each.condition.arm)["target.layer"]) / 3,
        )
        for each in predictions
    ]
    return study, planted, facts


def arm(layer, epochs=9):
    return ("target.layer", str(layer)), ("training.epochs", str(epochs))


def top1(report, layer, variant, epochs=9, protocol="intra"):
    """By participant, straight from the results."""
    rows = report.results.set_index(["target.layer", "training.epochs", "protocol", "variant"])
    own = rows.sort_index().loc[str(layer), str(epochs), protocol, variant]
    return own.groupby("participant")["top1"].mean()


def markdown(report):
    return {name: text.decode() for name, text in report.files.items() if name.endswith(".md")}


def in_terminal(report):
    console = Console(width=200, file=io.StringIO())
    console.print(*report.summary)
    return console.file.getvalue()


@pytest.fixture
def figures(monkeypatch):
    """The report's figures by name, not yet drawn."""
    kept: dict[str, Figure] = {}

    def keep(figure):
        kept[figure.name] = figure
        return {f"figures/{figure.name}.svg": b""}

    monkeypatch.setattr(report_module, "figure_files", keep)
    return kept


def drawn(figure):
    figure.draw(canvas := Canvas())
    return canvas.axes


def test_each_axis_is_a_column_in_the_configs_order(figures):
    study, predictions, facts = layered(2)
    report = report_on(study, reversed(fail(predictions, variant="grey")), facts)
    order = [(layer, epochs) for layer in "3142" for epochs in ("9", "10")]
    for table in (
        pd.read_csv(io.BytesIO(report.files["results.csv"]), dtype=str),
        pd.read_parquet(io.BytesIO(report.files["results.parquet"])),
        pd.read_parquet(io.BytesIO(report.files["predictions.parquet"])),
        read_table(report, "missing_trials").astype(str),
    ):
        assert "arm" not in table
        values = zip(table["target.layer"], table["training.epochs"], strict=True)
        assert list(dict.fromkeys(values)) == order
    assert "arm" not in report_on(*make_grid(1, experiments=["objects"])).results


def test_no_axis_may_take_the_name_of_a_column_beside_it(figures):
    study, predictions, facts = layered(2, experiments=["objects", "colour"])
    report = report_on(study, fail(predictions, variant="grey"), facts)
    tables = [
        (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(io.BytesIO(content))
        for name, content in report.files.items()
        if name.endswith((".csv", ".parquet"))
    ]
    columns = {name for table in tables if "target.layer" in table for name in table}
    assert {"rank", "top1_low", "p_holm"} < columns
    others = sorted(columns - set(study.axes))
    unguarded = [name for name in others if not RESULT_COLUMNS.fullmatch(name)]
    assert not unguarded, f"add to config.axes.RESULT_COLUMNS: {'|'.join(unguarded)}"


def test_means_and_tests_match_scipy(figures):
    report = report_on(*layered(seeds=[0, 1]))
    keys = ["protocol", "target.layer", "training.epochs", "variant"]
    means = read_table(report, "objects_arms-toy").set_index(keys).sort_index()
    scores = top1(report, 2, "grey", 10)
    assert list(means.loc["intra", 2, 10, "grey"][["top1", "top1_low", "top1_high"]]) == (
        pytest.approx([scores.mean(), *stats.ttest_1samp(scores, 0).confidence_interval()])
    )
    assert means.loc["intra", :, 9, "colour"]["top1"].is_monotonic_increasing  # as planted

    along = read_table(report, "objects_arms_tests-toy").query("protocol == 'intra'")
    assert len(along) == (3 + 1) * 3
    (test,) = along.query("value == 1 and variant == 'colour'").itertuples()
    expected = stats.ttest_rel(top1(report, 1, "colour"), top1(report, 3, "colour"))
    assert (test.against, test.t, test.p) == pytest.approx((3, *expected))
    assert along["p_holm"].min() == pytest.approx(along["p"].min() * len(along))

    segments = read_table(report, "objects_arms_segments-toy").set_index([*keys[:3], "against"])
    expected = stats.ttest_rel(top1(report, 4, "colour", 10), top1(report, 4, "grey", 10))
    test = segments.sort_index().loc["intra", 4, 10, "grey"]
    assert (test["t"], test["p"]) == pytest.approx(tuple(expected))


def test_a_missing_seed_empties_only_what_needs_it(figures):
    study, predictions, facts = layered(3, seeds=[0, 1], protocols=["intra"])
    gap = fail(predictions, arm=arm(1), participant="sub-02", variant="colour", seed=1)
    report = report_on(study, gap, facts)
    for name, score, count in ("", "top1", 1), ("_tests", "p", 1), ("_segments", "difference", 2):
        table = read_table(report, f"objects_arms{name}-toy")
        empty = table[table[score].isna()]
        assert list(empty["variant"]) == ["colour"] * count
        assert set(empty["value" if name == "_tests" else "target.layer"]) == {1}
    (panel,) = drawn(figures["objects_by_target.layer-toy"])
    assert [text.get_text() for text in panel.texts] == ["missing"]


def test_numbers_are_a_line_in_their_order_with_other_axes_at_their_first(figures):
    report = report_on(*layered(2, variants=["image"]))
    intra, _ = drawn(figures["objects_by_target.layer-toy"])
    *people, chance, mean = (line.get_ydata() for line in intra.lines)
    expected = np.array([top1(report, layer, "image") for layer in (1, 2, 3, 4)])
    assert np.transpose(people) == pytest.approx(expected)
    assert mean == pytest.approx(expected.mean(axis=1))
    assert "first value: training.epochs = 9." in figures["objects_by_target.layer-toy"].scope
    assert chance == pytest.approx(1 / 30)
    assert [label.get_text() for label in intra.get_xticklabels()] == list("1234")


def test_each_arm_is_shown_at_its_own_headline_and_with_its_own_variants(figures):
    models = {
        "one": {"variants": ["image"]},
        "two": {"encoders": ["RN50", "RN101"], "headline.encoder": "RN101"},
    }
    study, predictions, facts = make_grid(axes={"model": models}, experiments=["objects"])
    perfect = [
        replace(each, similarity=np.eye(30))
        if each.condition.encoder == "RN101" and each.condition.colour_encoder != "RN101"
        else each
        for each in predictions
    ]
    report = report_on(study, perfect, facts)
    means = read_table(report, "objects_arms-toy").query("protocol == 'intra'")
    assert list(means["model"]) == ["one", "two", "two", "two"]
    assert list(means["top1"] == 1) == [False, True, True, True]
    assert set(read_table(report, "objects_arms_tests-toy")["variant"]) == {"image"}
    assert set(read_table(report, "encoders-toy")["encoder"]) == {"RN50"}
    assert not any(panel.texts for panel in drawn(figures["objects_by_model-toy"]))


def test_the_other_sections_are_the_first_arms_and_say_so(figures):
    study, predictions, facts = layered(2, experiments=["objects", "colour", "time"])
    report = report_on(study, predictions, facts)
    first = [
        replace(each, condition=replace(each.condition, arm=()))
        for each in predictions
        if each.condition.arm == arm(3)
    ]
    scope = "First arm only: target.layer = 3, training.epochs = 9."
    assert all(scope in each.caption for name, each in figures.items() if "_by_" not in name)
    alone = report_on(study.arms[0].study, first, facts)
    assert len(markdown(alone)) == 10
    for name in (each[len("tables/") : -len(".md")] for each in markdown(alone)):
        ours, theirs = read_table(report, name), read_table(alone, name)
        assert ours.pop("scope").str.startswith(scope).all()
        pd.testing.assert_frame_equal(ours, theirs.drop(columns="scope"))
        assert scope in markdown(report)[f"tables/{name}.md"]
    assert in_terminal(report).count(scope) == 3
    for name, text in markdown(report).items():
        assert ("must not be chosen" in text) == ("_arms" in name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("experiment", ["colour", "time"])
@pytest.mark.parametrize("trained", [True, False])
def test_one_participant_without_objects(figures, experiment, trained):
    study, predictions, facts = layered(1, experiments=[experiment], windows=[(0.0, 0.1)])
    report = report_on(study, predictions if trained else fail(predictions), facts)
    assert (b"neither was run" in report.files["report.html"]) == (experiment == "time")
    if experiment == "colour":
        means = read_table(report, "colour_arms-toy").query("protocol == 'intra'")
        expected = report.results.query("protocol == 'intra'")["colour_f"]
        assert list(means["colour_f"]) == pytest.approx(list(expected), nan_ok=True)
        assert "Colour decoding in every arm" in in_terminal(report)
        assert len(drawn(figures["colour_by_target.layer-toy"])) == 2


@pytest.mark.filterwarnings("error")
def test_labels_stay_text(tmp_path):
    labels = {HOSTILE: {}, "long " * 200: {"training.epochs": 2}}
    grid = make_grid(2, axes={"arm": labels}, experiments=["objects"], protocols=["intra"])
    report, shown = report_on(*grid), HOSTILE.strip().replace("\x1b", "\\x1b")
    assert set(report.results["arm"]) == set(labels)
    assert shown in in_terminal(report)
    assert "\x1b" not in in_terminal(report)
    assert b"<i>" not in report.files["report.html"]
    for name in "objects_by_arm", "encoders":
        svg = ElementTree.fromstring(report.files[f"figures/{name}-toy.svg"])
        texts = [each.text for each in svg.iterfind(".//{*}text")]
        assert "SIMULATED DATA" in texts
        assert any(shown[:12] in text for text in texts)
    if shutil.which("pdflatex"):
        tables = b"".join(text for name, text in report.files.items() if name.endswith(".tex"))
        preamble = rb"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        (tmp_path / "all.tex").write_bytes(preamble + b"\n" + tables + rb"\end{document}")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_the_work_grows_no_faster_than_the_arms(figures):
    def calls(arms):
        axes = {"training.epochs": list(range(1, arms + 1))}
        grid = make_grid(2, 4, axes=axes, experiments=["objects"], protocols=["intra"])
        (profile := cProfile.Profile()).runcall(report_on, *grid)
        return pstats.Stats(profile).total_calls

    _, few, more, most = map(calls, (2, 10, 50, 90))  # the first run pays for imports
    assert most - more < 1.1 * (more - few)


def choice(participant="sub-01", **settings):
    fold = {"dataset": "things-meg", "protocol": "intra", "participant": participant}
    return fold | {"settings": settings, "validated_on": "digest"}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"target": {"view": "foveated"}}, None),
        ({"chosen": [choice("sub-09", **{"training.epochs": 7})]}, None),
        ({"target": {"view": "plain"}}, "target.view = plain."),
        ({"decoder": {"kind": "ridge"}}, "decoder.kind = ridge."),
        ({"chosen": [choice(**{"training.epochs": 7})]}, "training.epochs chosen for each fold"),
    ],
)
def test_another_recipe_cannot_pass_for_the_papers(figures, settings, said):
    grid = make_grid(4, facts=REAL, datasets=["things-meg"], experiments=["objects"], **settings)
    report = report_on(*grid)
    beside_published = markdown(report)["tables/objects-things-meg.md"]
    assert ("corresponds to our variant" in beside_published) == (said is None)
    texts = [text for name, text in markdown(report).items() if "choices" not in name]
    for text in (*texts, in_terminal(report), figures["encoders-things-meg"].scope):
        assert f"Not CUBE's recipe: {said}" in text if said else "Not CUBE" not in text


def test_another_schedule_is_named_beside_the_published_rows(figures):
    settings = {"datasets": ["things-meg"], "experiments": ["objects"], "training": {"epochs": 2}}
    report = report_on(*make_grid(4, facts=REAL, **settings))
    assert "training.epochs = 2" in markdown(report)["tables/objects-things-meg.md"]


def test_choices_are_listed_and_replace_the_configs_value(figures):
    chosen = [
        choice(who, **{"target.layer": layer}) | {"arm": {"training.epochs": "9"}}
        for who, layer in (("sub-01", 2), ("sub-02", 4))
    ]
    settings = LAYERS | {"axes": {"training.epochs": [9, 10]}, "chosen": chosen}
    report = report_on(*make_grid(2, datasets=["things-meg"], **settings))
    table = read_table(report, "choices-things-meg")
    assert table[["arm", "participant", "target.layer"]].to_numpy().tolist() == [
        ["training.epochs = 9", "sub-01", 2],
        ["training.epochs = 9", "sub-02", 4],
    ]
    assert not any("layer = 1" in text for text in markdown(report).values())
