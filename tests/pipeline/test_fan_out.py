"""Jobs that go wrong under Tune and Train end with the right error."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# Tune names its folders by the second, so its clock is stopped.
TWO_RUNS_IN_ONE_SECOND = """
import sys
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.curves import CurveLog, Logs
from cube_ray.pipeline.progress import say
from cube_ray.pipeline.session import ray_session

def fail(*_):
    raise WorkFailed("diverged")

with ray_session(sys.argv[1]), CurveLog(sys.argv[1], "study") as curves:
    from ray.tune import utils
    from cube_ray.pipeline.fan_out import Job, fan_out
    utils.date_str = lambda: "noon"
    jobs = [Job("a", "a", {}, [], 1, lambda *_: None), Job("b", "b", {}, [], 1, fail)]
    for run in (1, 2):
        say(f"run {run}: {fan_out('Jobs', jobs, Logs(sys.argv[1], curves))}")
"""
# The machine offers one core, and the two members need one each.
TOO_LARGE_A_TEAM = """
import sys
from cube_ray.pipeline.session import ray_session

with ray_session(sys.argv[1]):
    from cube_ray.pipeline import teams
    from cube_ray.pipeline.hardware import Workers
    teams.STARTS = 1
    teams.run_as_team(lambda *_: None, 2, Workers(1, 1, 0), sys.argv[1], lambda *_: None)
"""


def output_of(script, folder, **variables):
    one_core = {"RAY_ADDRESS": "local", "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    run = subprocess.run(
        [sys.executable, "-c", script, folder],
        env=os.environ | one_core | variables,
        capture_output=True,
        text=True,
        timeout=180,
    )
    return run.stdout + run.stderr


def test_runs_that_start_in_one_second_each_name_the_job_that_failed(tmp_path):
    output = output_of(TWO_RUNS_IN_ONE_SECOND, tmp_path)
    for run in (1, 2):
        assert f"run {run}: {{'b': 'diverged'}}" in output, output


def test_a_team_without_room_gives_up_where_ray_train_would_wait_for_ever(tmp_path):
    output = output_of(TOO_LARGE_A_TEAM, tmp_path, RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S="1")
    assert "WorkFailed: 2 workers could not start together" in output, output
    assert "startup timed out" in output, output
