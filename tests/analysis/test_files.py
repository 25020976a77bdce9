"""Whole reports, figures included: their form, their markings and their page."""

import io
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console

from cube_ray.analysis.report import build_report
from cube_ray.config.vision import PAPER_ENCODERS
from tests.analysis import grids
from tests.analysis.grids import fail, make_grid, report_on

AWKWARD = r"<i>$\x_1$ & 5% [bold]*a*|#{~^"
UNLABELLED = {"train_colours": grids.draw_shares(0, ""), "test_colours": {}}
FEW_WINDOWS = [(0.0, 0.05), (0.0, 0.1), (0.2, 0.3)]


@pytest.fixture(scope="module")
def inputs():
    """Every experiment, with awkward text wherever a user's text can go."""
    study, predictions, facts = make_grid(
        [AWKWARD, "sub-02", "sub-03"],
        (f"{AWKWARD}.jpg", *grids.image_names(29)),
        {"notes": (AWKWARD,)},
        encoders=["RN50", "coca_ViT-L-14"],
    )
    predictions[0] = replace(predictions[0], similarity=None, missing=AWKWARD)
    return study, predictions, facts, {AWKWARD: {AWKWARD: AWKWARD}}


@pytest.fixture(scope="module")
def report(inputs):
    return build_report(*inputs)


@pytest.fixture(scope="module")
def folder(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name, content in report.files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def files_ending(report, suffix):
    found = {name: content for name, content in report.files.items() if name.endswith(suffix)}
    assert found
    return found


def figures_of(report):
    return {name[8:].split("-")[0] for name in report.files if name.startswith("figures/")}


def svg_text(content):
    return [each.text for each in ElementTree.fromstring(content).iterfind(".//{*}text")]


def test_the_same_predictions_in_any_order_give_the_same_files(inputs, report):
    study, predictions, *rest = inputs
    again = build_report(study, reversed(predictions), *rest)
    assert [name for name in report.files if again.files[name] != report.files[name]] == []


def test_simulated_data_is_marked_on_every_table_and_figure(report):
    assert figures_of(report) == {"encoders", "encoder_pairs", "colour", "examples", "time"}
    for content in files_ending(report, ".svg").values():
        assert "SIMULATED DATA" in svg_text(content)
    for content in files_ending(report, ".png").values():
        assert Image.open(io.BytesIO(content)).text["Title"].startswith("SIMULATED DATA")
    for content in files_ending(report, (".md", ".tex")).values():
        assert b"SIMULATED DATA" in content
    for content in files_ending(report, ".csv").values():
        assert b"simulated" in content.splitlines()[0]


def test_users_text_stays_text_in_figures_and_markdown(report):
    assert AWKWARD in svg_text(report.files["figures/colour-toy.svg"])
    assert f"{AWKWARD}.jpg" in svg_text(report.files["figures/examples-toy.svg"])
    markdown = report.files["tables/colour_participants-toy.md"].decode()
    page = ElementTree.fromstring(f"<div>{MarkdownIt().enable('table').render(markdown)}</div>")
    assert AWKWARD in [cell.text for cell in page.iter("td")]


def test_the_summary_fits_a_terminal(report):
    console = Console(width=80, file=io.StringIO())
    console.print(*report.summary)
    text = console.file.getvalue()
    assert text.count("SIMULATED DATA") == 3
    assert "best fixed answer" in text  # not folded
    assert "No result for 1 of" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_tables_compile(report, tmp_path):
    tables = b"\\clearpage\n".join(files_ending(report, ".tex").values())
    preamble = rb"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "tables.tex").write_bytes(preamble + b"\n" + tables + rb"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_in_a_browser(folder):
    address, requests, errors = (folder / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        page = browser.new_page(offline=True, viewport={"width": 1200, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert errors == []
        assert page.locator("h2").first.inner_text() == "Findings"
        assert page.locator("#findings li").first.bounding_box()["y"] < 800
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") == 5
        exhibits = page.locator("figure").count()
        assert page.locator("figcaption").count() == page.locator(".stamp").count() == exhibits
        assert page.locator("i").count() == 0
        assert page.locator("dd").inner_text() == AWKWARD
        for link in page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))"):
            if link.startswith("#"):
                assert page.locator(f'[id="{unquote(link[1:])}"]').count() == 1
            else:
                assert (folder / unquote(link)).is_file()
        page.get_by_text("Show every setting").click()
        assert "learning_rate" in page.locator("pre").inner_text()
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "figures"),
    [
        ({"experiments": ["objects"], "variants": ["image2"]}, {"encoders"}),
        ({"facts": UNLABELLED, "variants": ["joined", "grey"]}, {"encoders", "time"}),
        ({"experiments": ["colour", "time"], "images": 1}, {"colour", "examples", "time"}),
    ],
)
def test_a_part_of_the_grid_gives_its_part_of_the_report(settings, figures):
    report = report_on(*make_grid(1, windows=FEW_WINDOWS, protocols=["inter"], **settings))
    assert figures_of(report) == figures
    assert b"One participant is too few" in report.files["report.html"]
    for content in files_ending(report, ".md").values():
        assert not re.search(rb"\bnan\b", content, re.IGNORECASE)


@pytest.mark.filterwarnings("error")
def test_a_study_with_nothing_trained_still_has_a_report():
    study, predictions, facts = make_grid(2, windows=FEW_WINDOWS, encoders=["RN50", "RN101"])
    untrained = [replace(each, images=()) for each in fail(predictions)]
    report = report_on(study, untrained, facts)
    assert len(grids.read_table(report, "missing_trials")) == len(predictions)
    assert "missing" in svg_text(report.files["figures/encoders-toy.svg"])
    assert b"There are no results" in report_on(study, [], facts).files["report.html"]


def test_examples_retrieve_with_the_headline_pair_and_survive_lost_pictures():
    def lost(name):
        raise FileNotFoundError(name)

    study, predictions, facts = make_grid(
        1, 2, {"photograph": lost}, experiments=["objects", "colour"], protocols=["intra"]
    )
    pair_is_wrong = [
        replace(each, similarity=np.eye(2) * (-1 if each.condition.experiment == "objects" else 1))
        for each in predictions
    ]
    text = svg_text(report_on(study, pair_is_wrong, facts).files["figures/examples-toy.svg"])
    assert text.count("rank 2") == 2
    assert "available" in text


def test_the_report_needs_neither_torch_nor_ray():
    check = "import sys, cube_ray.analysis.report; assert not {'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.slow
def test_a_paper_sized_grid_recovers_the_planted_order_of_variants():
    windows = grids.time_windows(0.004)
    settings = {"encoders": list(PAPER_ENCODERS), "variants": list(grids.SIGNAL)}
    report = report_on(*make_grid(10, 200, windows=windows, **settings))
    top1 = grids.read_table(report, "encoders-toy").groupby("variant")["top1"].mean()
    assert list(top1.sort_values().index) == sorted(grids.SIGNAL, key=grids.SIGNAL.get)


def test_the_documented_recipe_recomputes_the_scores(report, folder):
    guide = (Path(__file__).parents[2] / "docs/report.md").read_text()
    (recipe,) = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    recipe = recipe.replace("demo/store/reports/demo", str(folder))
    exec(recipe.replace("sub-01", "sub-02"), found := {})
    row = report.results.query(
        "experiment == 'colour' and protocol == 'intra' and participant == 'sub-02'"
        " and variant == 'colour'"
    ).iloc[0]
    assert (found["top5"], found["colour_f"]) == pytest.approx((row["top5"], row["colour_f"]))


def test_a_test_that_cannot_succeed_says_so_in_the_figure(report):
    assert svg_text(report.files["figures/time-toy.svg"]).count("too few participants") == 2
