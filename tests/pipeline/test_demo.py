import pandas as pd
import pytest

from cube_ray.cli import main
from tests.pipeline.conftest import cube_ray


@pytest.mark.slow
def test_the_demo_shows_all_three_experiments_and_says_that_it_is_simulated(tmp_path):
    run = cube_ray("demo", tmp_path / "demo")
    assert run.returncode == 0, run.stderr
    assert "SIMULATED" in run.stdout
    results = pd.read_csv(tmp_path / "demo/store/reports/demo/results.csv")
    assert set(results["experiment"]) == {"objects", "colour", "time"}
    assert results.query("experiment == 'objects'")["top1"].mean() > 0.2  # chance is 0.05
    assert "Everything is stored" in cube_ray("plan", tmp_path / "demo/study.yaml").stdout


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert main(["demo", str(tmp_path)]) == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
