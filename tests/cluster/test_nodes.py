"""A run refuses a cluster whose nodes do not see what the driver sees."""

import json
import shutil

import pytest
from PIL import Image

from cube_ray import files
from cube_ray.pipeline import node_checks
from cube_ray.pipeline.fingerprints import of_code
from cube_ray.store.layout import Store
from tests.cluster.cloud import cluster_file
from tests.cluster.machines import PROJECT, Cluster
from tests.cluster.s3 import KEY_ID, SECRET

HERE = "/proc/self/cwd"  # one path, and another folder on each node
SESSION = """
import json, sys
from cube_ray.errors import InputError
from cube_ray.pipeline.session import ray_session
try:
    with ray_session("../tmp/logs", *json.loads(sys.argv[1])):
        pass
except InputError as error:
    sys.exit(str(error))
"""


def session(cluster, reads, writes, **variables):
    driver = cluster.drive("-c", SESSION, json.dumps([reads, writes]), **variables)
    output = driver.communicate(timeout=180)[0]
    return driver.returncode, output


@pytest.mark.slow
def test_nodes_with_other_files_other_code_or_no_credentials_are_refused(s3, tmp_path):
    Store(s3.bucket)
    only_the_driver = s3.settings | {"CUBE_RAY_GPUS": "0"}
    with Cluster(dashboard=False) as cluster:
        worker = cluster.add_worker()
        for machine, content in ((cluster.head, b"one"), (worker, b"two")):
            Store(f"{machine.folder}/work/store")
            files.write_bytes(f"{machine.folder}/work/recordings/sub-01.fif", content)
            files.write_bytes(f"{machine.folder}/work/images/a.jpg", b"a copy on each node")
        files.write_bytes(f"{cluster.head.folder}/work/colours/train.npy", b"only on the head")

        status, output = session(cluster, [f"{HERE}/images"], [s3.bucket], **only_the_driver)
        assert status == 0, output
        assert "1 cores and no GPUs" in output
        assert [file.name for file in files.list_files(s3.bucket)] == ["store.json"]

        cluster.add_worker(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
        shutil.copytree(PROJECT / "cube_ray", tmp_path / "cube_ray")
        with (tmp_path / "cube_ray/errors.py").open("a") as file:
            file.write("# changed\n")
        cluster.add_worker(PYTHONPATH=str(tmp_path))
        reads = [f"{HERE}/{name}" for name in ("images", "recordings", "colours")]
        status, output = session(cluster, reads, [s3.bucket, f"{HERE}/store"], **only_the_driver)
        logs = cluster.logs()

    assert status == 1
    for problem in (
        f"does not see the driver's folder {HERE}/store. Use an s3://",
        f"has other files than the driver at {HERE}/recordings.",
        f"cannot see {HERE}/colours.",
        f"cannot write to {s3.bucket}: No AWS credentials",
        "has other code than the driver",
    ):
        assert f") {problem}" in output, output
    assert b"AWS_ENDPOINT_URL" in logs  # so these logs do tell of what workers are sent
    assert KEY_ID.encode() not in logs
    assert SECRET.encode() not in logs


@pytest.mark.slow
def test_a_store_on_the_head_is_refused_although_no_worker_is_up(tmp_path):
    with Cluster(cluster_file=cluster_file(2, 60), head_cpus=1, dashboard=False) as cluster:
        Store(f"{cluster.head.folder}/work/store")
        status, output = session(cluster, [], [f"{HERE}/store"])
        Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
        export = cluster.drive("-m", "cube_ray", "embed", tmp_path, f"{HERE}/out")
        exported = export.communicate(timeout=180)[0]
    assert (status, export.returncode) == (1, 2)
    for each in (output, exported):
        assert each.count("does not see the driver's folder") == 1, each


def test_a_real_card_that_torch_cannot_use_is_a_problem(monkeypatch):
    monkeypatch.setattr(node_checks, "_torch_sees_a_gpu", lambda: False)
    monkeypatch.setattr(node_checks, "_has_a_card", lambda: True)
    (problem,) = node_checks._inspect(of_code(), [], {}, has_gpu=True).problems
    assert "PyTorch cannot use" in problem
