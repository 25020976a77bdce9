"""Curves, from the log that a run keeps to TensorBoard in a browser."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from cube_ray import files
from cube_ray.cli import main
from cube_ray.pipeline import curves
from cube_ray.pipeline.curves import CurveLog
from cube_ray.store.curves import CurveReader
from cube_ray.store.layout import Store
from tests.cluster.machines import wait_for


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(curves, "SECONDS_BETWEEN_WRITES", 0.05)


def losses(store, trial):
    curve = CurveReader(str(store)).read()[trial].curves["loss"]
    return [(point.epoch, point.value) for point in curve]


def test_a_retried_or_resumed_trial_has_one_curve(tmp_path):
    with CurveLog(str(tmp_path), "study") as log:
        for epoch, loss in [(1, 9), (2, 9), (1, 5), (2, 4), (3, 9), (4, 9)]:
            log.add("trial", epoch, {"loss": loss})
    with CurveLog(str(tmp_path), "study") as log:  # another run, from a checkpoint at epoch 2
        log.add("trial", 3, {"loss": 3})
    assert losses(tmp_path, "study/trial") == [(1, 5), (2, 4), (3, 3)]


def test_a_large_study_makes_few_files(tmp_path):
    with CurveLog(str(tmp_path), "study") as log:
        for trial in range(2000):
            for epoch in range(1, 11):
                log.add(f"trial{trial}", epoch, {"loss": trial})
            if trial == 999:
                wait_for(lambda: len(CurveReader(str(tmp_path)).read()) == 1000, "a full file")
    assert 2 <= len(files.list_files(str(tmp_path))) <= 5
    trials = CurveReader(str(tmp_path)).read().values()
    assert [len(trial.curves["loss"]) for trial in trials] == [10] * 2000


def test_a_store_that_fails_for_a_while_costs_no_point(tmp_path, capsys):
    (tmp_path / "curves").touch()  # in the way
    with CurveLog(str(tmp_path), "study") as log:
        log.add("trial", 1, {"loss": 2})
        wait_for(lambda: "cannot be saved" in capsys.readouterr().out, "the note", 5)
        (tmp_path / "curves").unlink()
    assert losses(tmp_path, "study/trial") == [(1, 2)]


def test_no_store_and_a_busy_port_are_bad_input(tmp_path, capsys):
    assert main(["dashboard", str(tmp_path / "typo")]) == 2
    assert not (tmp_path / "typo").exists()
    Store(str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["dashboard", str(tmp_path), "--port", str(busy.getsockname()[1])]) == 2
    assert "Choose another --port" in capsys.readouterr().err


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", only_loopback],
        )
        yield browser.new_page(viewport={"width": 1400, "height": 800})


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_live_curves_from_a_bucket_in_a_browser(s3, tmp_path):
    def served_epochs():
        query = "data/plugin/scalars/scalars?run=pilot/sub-01_image&tag=loss"
        return [epoch for _, epoch, _ in json.load(urlopen(address + query))]

    Store(s3.bucket)
    command = [sys.executable, "-m", "cube_ray", "dashboard", s3.bucket, "--port", "0"]
    with CurveLog(s3.bucket, "pilot") as log, browser_page() as page:
        for trial, rate in (("sub-01_image", 0.125), ("sub-02_image", 0.25)):
            log.describe(trial, {"learning_rate": rate, "protocol": "intra"})
            for epoch in range(1, 6):
                log.add(trial, epoch, {"loss": 1 / (1 + rate * epoch)})
        server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            (address,) = (word for word in server.stdout.readline().split() if "http:" in word)
            listening = [c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"]
            assert listening == ["127.0.0.1"]

            page.goto(address)
            expect(page.locator("scalar-card").get_by_text("pilot/sub-02_image")).to_be_visible(
                timeout=60_000
            )
            page.screenshot(path=tmp_path / "curves.png")
            page.goto(f"{address}#hparams")
            table = page.locator("tf-hparams-table-view")
            expect(table.get_by_text("0.12500")).to_be_visible(timeout=60_000)
            page.screenshot(path=tmp_path / "settings.png")

            assert served_epochs() == [1, 2, 3, 4, 5]
            log.add("sub-01_image", 4, {"loss": 0.5})  # a retry, from a checkpoint
            wait_for(lambda: served_epochs() == [1, 2, 3, 4], "the update", 20)
        finally:
            server.send_signal(signal.SIGINT)
            server.communicate(timeout=20)
