"""What the finished study shows."""

import ipaddress
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cube_ray.cli import main
from cube_ray.config import load_study
from cube_ray.pipeline.report import LIBRARIES
from cube_ray.store.node_cache import mapped_vectors
from cube_ray.store.tables import by_digest, read_labels
from cube_ray.vision.clip_weights import load_clip
from cube_ray.vision.painting import labels_from_png, to_canvas
from cube_ray.vision.sam.weights import load_sam
from tests.pipeline.conftest import TEST
from tests.reference.encoder import plain_embeddings, plain_view
from tests.reference.sam import plain_painting, stock_generator, stock_labels

IDENTITY = "dataset experiment protocol participant variant encoder colour_encoder window seed"


def test_results_have_one_row_for_each_condition(finished):
    results = finished.results()
    assert not results.duplicated(IDENTITY.split()).any()
    # 3 participants x (2 protocols x 5 variants; 2 protocols x 2 losses; 2 windows)
    assert results["experiment"].value_counts().to_dict() == {
        "objects": 30,
        "colour": 12,
        "time": 6,
    }
    assert results["simulated"].all()
    report = finished.path / "store/reports/small"
    assert np.allclose(
        pd.read_parquet(report / "results.parquet")["top1"], results["top1"], equal_nan=True
    )
    assert load_study(report / "study.yaml") == load_study(finished.config)
    assert all(name in (report / "report.html").read_text() for name in LIBRARIES)


@pytest.mark.parametrize("protocol", ["intra", "inter"])
def test_the_planted_signal_is_decoded(finished, protocol):
    rows = finished.results().query("experiment == 'objects' and protocol == @protocol")
    assert (rows.groupby("variant")["top1"].mean() > 3 / TEST).all()


def test_the_window_before_the_signal_gives_chance(finished):
    by_end = finished.results().query("experiment == 'time'").groupby("window_end")["top1"].mean()
    assert by_end[0.1] < 2.5 / TEST < by_end[0.2]


def test_each_decoder_is_trained_once(finished):
    # 3 participants x (2 protocols x 6 roles + 2 windows x 2 roles)
    assert len(list(finished.path.glob("store/decoders/*"))) == 48


def test_stored_segments_and_embeddings_match_the_stock_libraries(finished):
    plan = finished.plan()
    (segments,) = plan.groundwork.segments
    image, settings = segments.images[37], plan.study.segmentation
    photograph = Image.open(image.location)
    canvas = to_canvas(np.array(photograph))
    labels = stock_labels(stock_generator(load_sam(settings), settings), canvas)
    stored = read_labels(by_digest(segments.of.table.index()), [image.digest])[image.digest]
    assert labels.any()
    assert (labels_from_png(stored) == labels).mean() >= 0.999

    painted, model = (
        Image.fromarray(plain_painting(canvas, labels)),
        load_clip(*plan.study.encoders),
    )
    for work in plan.groundwork.embeddings:
        expected = plain_embeddings(model, [plain_view(photograph, painted, work.of.source.view)])
        found = mapped_vectors(work.of.table, [image.digest])
        assert (found * expected).sum() >= 0.998


def test_a_local_run_uses_only_loopback(finished):
    trace = finished.path / "network.trace"
    if not trace.exists():
        pytest.skip("needs strace")
    calls = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    addresses = {ipaddress.ip_address(each.removeprefix("::ffff:")) for each in calls}
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []


def test_rays_noise_goes_to_the_log_and_nothing_of_rays_to_the_home(finished):
    assert "INFO" not in (finished.path / "output.txt").read_text()
    assert "INFO" in next(finished.path.glob("store/logs/*.log")).read_text()
    assert not list((finished.path / "home").glob("*ray*"))


def test_a_rerun_by_the_job_script_needs_neither_ray_nor_torch(finished, copied):
    job = Path(__file__).parents[2] / "jobs/full_grid.py"
    command = [sys.executable, "-X", "importtime", job, copied.config, "--set", "seeds=[0]"]
    (copied.path / "store/reports/small/results.csv").unlink()
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "Everything is stored" in run.stdout
    assert not re.search(r"\| +(ray|torch)$", run.stderr, re.MULTILINE)
    pd.testing.assert_frame_equal(copied.results(), finished.results())


def test_a_report_removes_its_own_outdated_files_and_no_others(copied):
    figures = copied.path / "store/reports/small/figures"
    (figures / "mine.png").touch()
    assert list(figures.glob("time*"))
    assert main(["report", str(copied.config), "--set=experiments=[objects]"]) == 0
    assert not list(figures.glob("time*"))
    assert (figures / "mine.png").exists()
