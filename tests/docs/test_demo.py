"""The demo, and the docs' examples, which a reader runs beside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cube_ray.cli import main
from tests.docs.pages import PAGES, blocks

RUNNERS = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}


def run(language, code, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RAY_ADDRESS": "local"}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    done = subprocess.run([*RUNNERS[language], code], timeout=900, **options)
    assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def examples(page):
    return [b for b in blocks(page) if b.file or (b.language in RUNNERS and not b.excuse)]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    assert "SIMULATED" in run("sh", "cube-ray demo", folder)
    return folder


@pytest.mark.slow
def test_the_demo_shows_all_three_experiments(demo):
    results = pd.read_csv(demo / "demo/store/reports/demo/results.csv")
    assert set(results["experiment"]) == {"objects", "colour", "time"}
    assert results.query("experiment == 'objects'")["top1"].mean() > 0.2  # chance is 0.05
    assert "Everything is stored" in run("sh", "cube-ray plan demo/study.yaml", demo)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(demo, tmp_path, page):
    folder = shutil.copytree(demo, tmp_path / "reader", copy_function=os.link)
    for block in examples(page):
        if block.file:
            (folder / block.file).write_text(block.code)
        else:
            run(block.language, block.code, folder)


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
