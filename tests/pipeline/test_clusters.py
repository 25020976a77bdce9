"""The same numbers from a bucket, on a cluster that was already running, and after faults."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cube_ray import files
from cube_ray.config import load_study
from cube_ray.pipeline.embed import CPU_WEIGHTS, GPU_WEIGHTS, passes
from cube_ray.pipeline.hardware import GB, Node, Workers, image_workers, trial_workers
from tests.pipeline.conftest import cube_ray

PAPER = Path(__file__).parents[2] / "configs/paper.yaml"
NARROW = ["experiments=[objects]", "protocols=[inter]", "variants=[colour]"]
HOLD_A_CLUSTER = """
import os, sys
from cube_ray.pipeline.session import ray_session
from cube_ray.pipeline.progress import say
with ray_session(sys.argv[1]):
    import ray
    say(f"ready {ray.get_runtime_context().gcs_address} {os.environ['RAY_AUTH_TOKEN']}")
    sys.stdin.read()
"""


@pytest.fixture
def one_gpu_cluster(tmp_path, bucket):
    """Its GPU is only a logical one, which is all that scheduling sees."""
    variables = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1, "CPU": 2}', "RAY_ADDRESS": "local"}
    command = [sys.executable, "-u", "-c", HOLD_A_CLUSTER, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as head:
        _, address, token = next(line for line in head.stdout if line.startswith("ready")).split()
        loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        yield {"RAY_ADDRESS": address, "RAY_AUTH_TOKEN": token} | loopback


@pytest.mark.slow
def test_a_study_in_a_bucket_on_a_cluster_with_one_gpu(finished, bucket, one_gpu_cluster):
    store = finished.path / "store"
    lacking = {sorted(store.glob(f"{kind}/*/*.parquet"))[0] for kind in ("segments", "embeddings")}
    uploads = [*finished.path.glob("data/**/*.*"), *store.glob("*/*/*.parquet")]
    for file in set(uploads) - lacking:
        files.write_bytes(f"{bucket}/{file.relative_to(finished.path)}", file.read_bytes())
    data = {"recordings": "eeg", "images": "images", "colours": "colour_annotations"}
    overrides = [f"datasets.simulated.{key}={bucket}/data/{name}" for key, name in data.items()]
    overrides += [f"store={bucket}/store", *NARROW]

    run = cube_ray("run", finished.config, *(f"--set={o}" for o in overrides), **one_gpu_cluster)

    assert run.returncode == 0, run.stdout + run.stderr
    assert all(
        stage in run.stdout for stage in ("Joining Ray", "Warning", "Segmenting", "Embedding")
    )
    found = pd.read_csv(io.BytesIO(files.read_bytes(f"{bucket}/store/reports/small/results.csv")))
    wanted = "experiment == 'objects' and protocol == 'inter' and variant == 'colour'"
    expected = finished.results().query(wanted)
    # Trials have fewer threads there, so sums may round differently.
    assert found["top5"].tolist() == pytest.approx(expected["top5"].tolist(), abs=0.07)
    assert found["colour_f"].tolist() == pytest.approx(expected["colour_f"].tolist(), abs=0.03)


@pytest.mark.slow
def test_damaged_and_lost_files_are_computed_again_to_the_same_numbers(finished, copied):
    for pattern in ("decoders/*intra_sub-02_grey*", "predictions/*intra_sub-02_grey*"):
        next(copied.path.glob(f"store/{pattern}")).unlink()
    for pattern in ("participants/*sub-02*", "predictions/*inter_sub-01_image_*"):
        file = next(copied.path.glob(f"store/{pattern}"))
        file.write_bytes(file.read_bytes()[:-100])
    run = cube_ray("run", copied.config)
    assert run.returncode == 0, run.stdout + run.stderr
    pd.testing.assert_frame_equal(copied.results(), finished.results(), check_exact=True)


@pytest.mark.slow
def test_trials_that_keep_failing_end_in_status_1_and_are_listed(copied):
    overrides = [*NARROW[:1], "protocols=[intra]", "datasets.simulated.participants=[sub-01]"]
    overrides += ["variants=[image, colour]", "training.projector_weight=1e39"]
    run = cube_ray("run", copied.config, *(f"--set={each}" for each in overrides))
    assert run.returncode == 1
    assert "the loss became" in run.stderr
    assert copied.results().set_index("variant")["status"].to_dict() == {
        "image": "ok",
        "colour": "missing",
    }


@pytest.mark.parametrize(
    ("nodes", "images", "expected"),
    [
        ([Node(2, 0, 16 * GB)], 100, Workers(2, 1, 0)),
        ([Node(2, 0, 16 * GB)], 1, Workers(1, 2, 0)),
        ([Node(16, 0, 8 * GB)], 100, Workers(2, 8, 0)),
        ([Node(1, 0, 1 * GB)], 100, Workers(1, 1, 0)),
        ([Node(8, 1, 32 * GB), Node(48, 4, 190 * GB)], 100, Workers(5, 8, 1)),
    ],
)
def test_image_workers_fill_the_cluster_within_its_memory(nodes, images, expected):
    assert image_workers(nodes, images, 4 * GB) == expected


@pytest.mark.parametrize(("memory", "sharing"), [(2 * GB, 4), (6 * GB, 3), (30 * GB, 1)])
def test_small_trials_share_a_gpu(memory, sharing):
    workers = trial_workers([Node(8, 1, 64 * GB)], memory, gpu_memory=24 * GB)
    assert workers.count == int(1 / workers.gpus) == sharing


def test_encoders_share_a_pass_as_far_as_their_weights_fit():
    encoders = load_study(PAPER).encoders
    assert passes(encoders, GPU_WEIGHTS) == [list(encoders)]
    names = [[each.name for each in group] for group in passes(encoders, CPU_WEIGHTS)]
    assert names[:2] == [["RN50", "RN101", "ViT-B-32", "ViT-B-16"], ["ViT-L-14"]]


@pytest.mark.slow
def test_a_worker_that_keeps_dying_ends_the_stage(tmp_path):
    script = """
import os, sys
from cube_ray.pipeline.session import ray_session
with ray_session(sys.argv[1]):
    from cube_ray.pipeline.hardware import Workers
    from cube_ray.pipeline.shards import map_shards
    map_shards("Dying", lambda: os._exit(137), [1], 1, Workers(1, 1, 0))
"""
    environment = os.environ | {"RAY_ADDRESS": "local"}
    command = [sys.executable, "-c", script, tmp_path]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert "WorkFailed: Dying: a worker kept dying" in run.stderr
