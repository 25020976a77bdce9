"""GPU nodes that Ray's autoscaler starts from none, replaces and stops."""

import psutil
import pytest

from tests.cluster.cloud import SOLD_OUT, cluster_file
from tests.cluster.machines import Cluster, kill, output_so_far, wait_for

pytestmark = pytest.mark.slow

# Each shard notes its node, and ends only when the test lets it.
STAGES = """
import os, sys, time
from pathlib import Path
from cube_ray.pipeline.session import ray_session
from cube_ray.pipeline.progress import say
notes = Path(sys.argv[1])

def work(shard):
    (notes / f"{shard[0]} on {os.environ['RAY_CLOUD_INSTANCE_ID']}").touch()
    while not (notes / f"{shard[0].split()[0]} may end").exists():
        time.sleep(0.1)

with ray_session("logs"):
    from cube_ray.pipeline.hardware import GB, image_workers, working_nodes
    from cube_ray.pipeline.shards import map_shards
    for stage in ("first", "second"):
        workers = image_workers(working_nodes(), 4, GB)
        say(f"{stage}: {workers}")
        map_shards(stage, lambda: work, [f"{stage} {n}" for n in range(4)], 1, workers)
        while not (notes / f"{stage} may be left").exists():
            time.sleep(0.1)
"""


def test_gpu_nodes_start_from_none_are_replaced_and_are_released(tmp_path):
    def instances():
        return list(cluster.folder.glob("gpu*/pid"))

    def nodes_at_work(stage):
        return {note.name.split()[-1] for note in tmp_path.glob(f"{stage} * on *")}

    with Cluster(cluster_file=cluster_file(2, 8), head_cpus=2, dashboard=False) as cluster:
        driver = cluster.drive("-c", STAGES, tmp_path)
        try:
            wait_for(lambda: len(nodes_at_work("first")) == 2, "scaling out")
            (cluster.folder / SOLD_OUT).touch()  # or new nodes may be up before the driver looks
            for file in instances():  # all spot instances are taken back
                node = psutil.Process(int(file.read_text()))
                kill([node, *node.children(recursive=True)])
            notice = "No GPU node is up, so work waits"
            wait_for(lambda: notice in output_so_far(driver), "the notice")
            (cluster.folder / SOLD_OUT).unlink()
            wait_for(lambda: len(nodes_at_work("first")) == 4, "replacing both nodes")
            (tmp_path / "first may end").touch()
            wait_for(lambda: not instances(), "the release of idle nodes")

            for note in ("first may be left", "second may end", "second may be left"):
                (tmp_path / note).touch()
            output = driver.communicate(timeout=120)[0]
        except BaseException as failure:
            driver.kill()
            failure.add_note(driver.communicate()[0])
            raise

    assert driver.returncode == 0, output
    assert "Waiting for a GPU node to start" in output
    assert "2 GPUs (1 up" in output
    assert "has no card, so its work runs on CPUs" in output
    assert output.count("Lost the node") == 2  # and not those that were released
    for stage in ("first", "second"):
        assert f"{stage}: Workers(count=2, cpus=1, gpus=1)" in output
        assert f"{stage}: 4/4" in output
        assert "head" not in nodes_at_work(stage)
