"""One tiny study on a head and two GPU nodes: once unbroken, and then through every fault.

Faults are timed by S3. A process is killed while the server holds its request to store some work,
so that work is lost, and anything that is stored twice has been done again needlessly.
"""

import io
import itertools
import json
import shutil
import signal
import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from cube_ray import files
from cube_ray.data.simulation import simulate_recordings
from cube_ray.data.stimuli import draw_stimuli
from cube_ray.store.curves import CurveReader
from cube_ray.store.units import read_unit
from tests.cluster.conftest import serve_s3
from tests.cluster.machines import PROJECT, Cluster, kill, wait_for
from tests.cluster.s3 import INTERNAL_ERROR, KEY_ID, S3, SECRET, SLOW_DOWN
from tests.tiny_models import tiny_encoder, tiny_sam

pytestmark = pytest.mark.slow

TRAIN, TEST, EPOCHS = 12, 6, 5
TABLES = ("segments", "embeddings")
UNITS = ("participants", "checkpoints", "decoders", "predictions")


@dataclass
class Lab:
    s3: S3
    cluster: Cluster
    config: str

    def store(self, name):
        return f"{self.s3.bucket}/{name}"

    def start(self, store, job="full_grid", *options, **variables):
        entry = (f"jobs/{job}.py", self.config, *options)
        return self.cluster.drive(*entry, CUBE_RAY_STORE=store, **variables)

    def node_with(self, port):
        return next(node for node in self.cluster.workers if node.client_at(port, self.s3.port))

    def kill_worker(self, port):
        kill([self.node_with(port).client_at(port, self.s3.port)])

    def replace_node(self, port):
        node = self.node_with(port)
        node.kill()
        self.cluster.workers.remove(node)
        threading.Thread(target=self.cluster.add_worker).start()

    def writes(self, store, kinds):
        """How often each file of these kinds has been written."""
        keys = (key.partition("/") for method, key in self.s3.served if method == "PUT")
        return Counter(key for name, _, key in keys if name == store and key.startswith(kinds))

    def settle(self):
        """Until the workers of a driver that has died have noticed."""
        wait_for(lambda: not any(node.is_busy() for node in self.cluster.workers), "quiet", 40)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, small_disk):  # nodes see only what was mounted before they started
    folder = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        for s3 in serve_s3(patch, folder):
            config = write_study(folder, f"{s3.bucket}/data")
            with Cluster(s3.settings | {"CUBE_RAY_STORE": f"{s3.bucket}/unbroken"}) as cluster:
                cluster.add_worker()
                cluster.add_worker()
                yield Lab(s3, cluster, config)


@pytest.fixture(autouse=True)
def _calm(lab):
    yield
    lab.s3.intercept = lambda *_: None


def write_study(folder, data):
    draw_stimuli(f"{folder}/data", TRAIN, TEST)
    size = {"sfreq": 50, "duration": 0.2, "channels": 4, "onset": 0.1, "snr": 3}
    simulate_recordings(f"{folder}/data/images", f"{folder}/data/eeg", 2, **size)
    for file in folder.glob("data/**/*.*"):
        files.write_bytes(f"{data}/{file.relative_to(folder / 'data')}", file.read_bytes())
    shutil.rmtree(folder / "data")
    inputs = {"recordings": "eeg", "images": "images", "colours": "colour_annotations"}
    study = {
        "datasets": {"simulated": {name: f"{data}/{place}" for name, place in inputs.items()}},
        "encoders": [tiny_encoder(folder)],
        "experiments": ["objects"],
        "protocols": ["intra"],
        "variants": ["image", "colour"],
        "segmentation": tiny_sam(folder),
        "training": {"epochs": EPOCHS, "learning_rate": 1e-3, "batch_size": 8},
        "checkpoint_seconds": 0,  # after every epoch
    }
    (folder / "tiny.yaml").write_text(json.dumps(study))
    return str(folder / "tiny.yaml")


def numbers_in(store):
    """All that a store's numbers amount to. Its tables must hold each image once."""
    found = {"results": files.read_bytes(f"{store}/reports/tiny/results.csv").decode()}
    for kind in ("decoders", "predictions"):
        for file in files.list_files(f"{store}/{kind}"):
            found[f"{kind}/{file.name}"] = dict(read_unit(file.location)[0])
    rows = Counter()
    for file in itertools.chain(*(files.list_files(f"{store}/{kind}") for kind in TABLES)):
        table = pd.read_parquet(io.BytesIO(files.read_bytes(file.location)))
        for image, _, value in table.itertuples(index=False):
            rows[name := f"{file.location.split('/')[-2]}/{image}"] += 1
            found[name] = value
    assert set(rows.values()) == {1}
    return found


def finish(driver):
    output = driver.communicate(timeout=400)[0]
    print(output)
    assert "Traceback" not in output
    return driver.returncode, output


@pytest.fixture(scope="module")
def unbroken(lab, tmp_path_factory):
    """Submitted with --working-dir, from a project whose workers leave a mark."""
    project = tmp_path_factory.mktemp("project")
    for name in ("cube_ray", "jobs"):
        shutil.copytree(PROJECT / name, project / name, ignore=shutil.ignore_patterns("*.pyc"))
    for file in (lab.config, PROJECT / ".gitignore"):  # Ray leaves out what git ignores
        shutil.copy(file, project)
    with (project / "cube_ray/pipeline/trial_runner.py").open("a") as only_workers_import_it:
        only_workers_import_it.write("from cube_ray import files\n")
        only_workers_import_it.write(f"files.write_bytes('{lab.store('mark')}', b'submitted')\n")
    entry = ("python", "jobs/full_grid.py", "tiny.yaml")
    job = lab.cluster.submit("--working-dir", ".", "--", *entry, folder=project)
    assert job.returncode == 0, job.stdout
    return job.stdout, numbers_in(lab.store("unbroken"))


def test_a_submitted_folder_runs_on_the_workers_with_the_store_of_the_cluster(lab, unbroken):
    output, numbers = unbroken
    assert files.read_bytes(lab.store("mark")) == b"submitted"
    assert "2 GPUs" in output
    assert f"cube-ray dashboard {lab.store('unbroken')}" in output
    assert f"Ray's dashboard: {lab.cluster.dashboard}" in output
    assert len(numbers["results"].splitlines()) == 1 + 2 * 2
    assert list(lab.writes("unbroken", "checkpoints").values()) == [EPOCHS] * 4
    curves = CurveReader(lab.store("unbroken")).read()
    assert [len(trial.curves["loss"]) for trial in curves.values()] == [EPOCHS] * 4
    assert {trial.settings["role"] for trial in curves.values()} == {"image", "colour"}
    # Each node read each participant once at most, although it had several trials.
    reads = Counter(k for m, k in lab.s3.served if m == "GET" and "unbroken/participants/" in k)
    assert 0 < max(reads.values()) <= 2


def test_lost_workers_and_nodes_in_every_stage_and_a_failing_s3(lab, unbroken):
    def take_s3_away(_):
        lab.s3.stop()
        threading.Timer(3, lab.s3.start).start()

    faults = {  # at which attempt to store what
        ("participants", 1): lab.kill_worker,
        ("participants", 3): lab.replace_node,
        ("segments", 2): lab.kill_worker,
        ("segments", 5): take_s3_away,
        ("segments", 12): lab.replace_node,
        ("embeddings", 1): lab.kill_worker,
        ("embeddings", 2): lab.replace_node,
        ("checkpoints", 3): lab.kill_worker,
        ("predictions", 2): take_s3_away,
        ("checkpoints", 14): lab.replace_node,
    }
    attempts, requests, lock = Counter(), itertools.count(), threading.Lock()

    def intercept(method, key, port):
        if method != "PUT":
            return {0: INTERNAL_ERROR, 20: SLOW_DOWN}.get(next(requests) % 40)
        with lock:
            attempts[kind := key.split("/")[1]] += 1
            fault = faults.pop((kind, attempts[kind]), None)
        if fault:
            fault(port)
            return INTERNAL_ERROR
        return None

    lab.s3.intercept = intercept
    entry = ("python", "jobs/full_grid.py", lab.config, f"--set=store={lab.store('shaken')}")
    job = lab.cluster.submit("--", *entry)
    lab.s3.intercept = lambda *_: None

    assert job.returncode == 0, job.stdout
    assert not faults
    assert "Lost the node" in job.stdout
    np.testing.assert_equal(numbers_in(lab.store("shaken")), unbroken[1])
    # Checkpoints too: so no epoch that had been saved was trained again.
    assert lab.writes("shaken", TABLES + UNITS) == lab.writes("unbroken", TABLES + UNITS)


def test_a_run_that_is_ended_in_every_stage_goes_on_where_it_was(lab, unbroken):
    def run_until(kind, stored, end, job="full_grid", **variables):
        """Once so many more files of `kind` are stored, S3 takes no more, and the run is ended."""
        attempts, reached = itertools.count(), threading.Event()

        def intercept(method, key, _):
            if method == "PUT" and key.startswith(f"ended/{kind}/") and next(attempts) >= stored:
                reached.set()
            return INTERNAL_ERROR if reached.is_set() else None

        lab.s3.intercept = intercept
        driver = lab.start(lab.store("ended"), job, **variables)
        wait_for(lambda: reached.is_set() or driver.poll() is not None, f"storing {kind}")
        if end:
            driver.send_signal(end)
        status, output = finish(driver)
        lab.settle()
        assert reached.is_set()
        return status, output

    for kind, stored, job in (("participants", 1, "prepare"), ("segments", 6, "segment")):
        assert run_until(kind, stored, signal.SIGKILL, job)[0] == -signal.SIGKILL
    assert run_until("segments", 6, signal.SIGINT)[0] == 130
    assert run_until("embeddings", 2, signal.SIGKILL, "embed")[0] == -signal.SIGKILL
    assert run_until("checkpoints", 3, signal.SIGKILL, "train")[0] == -signal.SIGKILL
    assert run_until("checkpoints", 4, signal.SIGINT)[0] == 130
    status, output = run_until("checkpoints", 3, None, AWS_MAX_ATTEMPTS="1")  # S3 stays away
    assert (status, output.count("Failed: S3 kept failing at s3://")) == (1, 1)
    assert run_until("reports", 2, signal.SIGKILL)[0] == -signal.SIGKILL
    lab.s3.intercept = lambda *_: None
    assert finish(lab.start(lab.store("ended"), "report"))[0] == 0

    np.testing.assert_equal(numbers_in(lab.store("ended")), unbroken[1])
    assert lab.writes("ended", UNITS) == lab.writes("unbroken", UNITS)
    # Shards are cut otherwise, but every one that was written was needed, and none twice.
    shards = [file for kind in TABLES for file in files.list_files(lab.store(f"ended/{kind}"))]
    assert lab.writes("ended", TABLES).total() == len(shards)


def test_a_full_disk_and_then_two_runs_at_once(lab, unbroken, small_disk):
    if not small_disk:
        pytest.skip("no small disk can be mounted")
    store = small_disk.folder
    driver = lab.start(str(store))
    wait_for(lambda: any(store.glob("segments/*/*.parquet")), "segmenting")
    small_disk.leave(0)
    status, output = finish(driver)
    assert (status, output.count("Failed: The disk is full at")) == (1, 1)
    small_disk.make_room()
    lab.settle()

    # The second is planned for another number of GPUs, and will cut its shards otherwise.
    first = lab.start(str(store))
    second = lab.start(str(store), CUBE_RAY_GPUS="0")
    assert (finish(first)[0], finish(second)[0]) == (0, 0)
    np.testing.assert_equal(numbers_in(str(store)), unbroken[1])


def test_a_team_across_two_nodes_resumes_after_losing_a_member(lab, unbroken):
    attempts = itertools.count(1)

    def intercept(method, key, port):
        if method == "PUT" and key.startswith("hurt/checkpoints/") and next(attempts) == 3:
            lab.kill_worker(port)
            return INTERNAL_ERROR
        return None

    lab.s3.intercept = intercept
    one = ("datasets.simulated.participants=[sub-01]", "variants=[image]", "training.workers=2")
    for name in ("team", "hurt"):
        for kind in ("participants", *TABLES):
            for file in files.list_files(lab.store(f"unbroken/{kind}")):
                copy = file.location.replace("/unbroken/", f"/{name}/")
                files.write_bytes(copy, files.read_bytes(file.location))
        assert finish(lab.start(lab.store(name), "full_grid", *(f"--set={s}" for s in one)))[0] == 0

    np.testing.assert_equal(numbers_in(lab.store("hurt")), numbers_in(lab.store("team")))
    assert lab.writes("hurt", "checkpoints").total() == EPOCHS
    assert next(attempts) == EPOCHS + 2  # one was lost


def test_no_credential_has_reached_a_log_the_store_or_the_report(lab, unbroken):
    stored = [files.read_bytes(file.location) for file in files.list_files(lab.s3.bucket)]
    written = b"".join([*stored, lab.cluster.logs(), unbroken[0].encode()])
    assert b"<html" in written
    assert b"Connected to Ray cluster" in written
    for secret in (KEY_ID, SECRET, lab.cluster.token):
        assert secret.encode() not in written
