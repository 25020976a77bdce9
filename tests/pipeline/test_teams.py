"""A team that cannot start ends with an error, where Ray Train would wait for ever."""

import os
import subprocess
import sys

import pytest

# The machine offers one core, and the two members need one each.
TOO_LARGE_A_TEAM = """
import sys
from cube_ray.errors import WorkFailed
from cube_ray.pipeline.session import ray_session
try:
    with ray_session(sys.argv[1]):
        from cube_ray.pipeline import teams
        from cube_ray.pipeline.hardware import Workers
        teams.STARTS = 1
        teams.run_as_team(lambda *_: None, 2, Workers(1, 1, 0), sys.argv[1], lambda *_: None)
except WorkFailed as error:
    sys.exit(f"Failed: {error}")
"""


@pytest.mark.slow
def test_a_team_without_room_gives_up(tmp_path):
    variables = {
        "RAY_ADDRESS": "local",
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 1}',
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1",
    }
    command = [sys.executable, "-c", TOO_LARGE_A_TEAM, tmp_path]
    run = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=180
    )
    assert "Failed: 2 workers could not start together" in run.stderr, run.stdout + run.stderr
