"""`fetch: true`, from a loopback server that stands in for the public ones."""

import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cube_ray import files
from cube_ray.cli import main
from cube_ray.config import load_study
from cube_ray.data.catalogue import CATALOGUE, Download
from cube_ray.pipeline.plan import make_plan
from cube_ray.pipeline.public_data import find_data, supplied

PAPER = Path(__file__).parents[2] / "configs/paper.yaml"


@pytest.fixture
def paper(tiny, tmp_path, monkeypatch, bucket):
    """The paper's config in a checkout without data, on a cluster. Yields it, and the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    data, config = tiny.path / "data", tmp_path / "checkout/configs/paper.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(PAPER.read_text())
    monkeypatch.setenv("CUBE_RAY_STORE", f"{bucket}/store")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=data)) as server:
        for name, collection in list(CATALOGUE.items()):
            paths = (f.relative_to(data) for f in data.glob(f"{collection.setting[1]}/**/*.*"))
            url = f"http://127.0.0.1:{server.server_port}"
            downloads = tuple(Download(f"{url}/{path}", str(path), 1) for path in paths)
            monkeypatch.setitem(CATALOGUE, name, replace(collection, downloads=downloads))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield config, requests
        server.shutdown()


def test_the_data_goes_to_the_store_once_and_meg_is_left_out_aloud(paper, bucket, capsys):
    config, requests = paper
    assert main(["plan", str(config)]) == 0
    assert "to download" in capsys.readouterr().out
    assert not requests

    supply = supplied(load_study(config))
    fetched = len(requests)
    (material,) = make_plan(supply.study, supply.notes).materials
    assert material.settings.recordings == f"{bucket}/store/data/eeg"
    assert len(material.members) == 2
    assert f"{bucket}/store/data/object_images" in material.cohort.notes[-1]
    assert main(["plan", str(config)]) == 0
    assert "things-meg is left out" in capsys.readouterr().out
    assert len(requests) == fetched

    files.write_bytes(f"{bucket}/store/data/object_images/a/a_01b.jpg", b"")
    with_meg = find_data(load_study(config))
    assert with_meg.study.datasets["things-meg"].recordings == f"{bucket}/store/data/meg"
    assert not with_meg.notes


def test_local_data_is_used_and_a_mistyped_path_downloads_nothing(paper, tiny, capsys):
    config, requests = paper
    (config.parents[1] / "data").symlink_to(tiny.path / "data")
    assert not find_data(load_study(config)).lacking
    assert main(["run", str(config), "--set=datasets.things-eeg2.recordings=/no/data/eg"]) == 2
    assert "/no/data/eg" in capsys.readouterr().err
    assert not requests
