import hashlib
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from cyclopts import App

from cube_ray.cli.fetch import fetch
from cube_ray.data import catalogue
from cube_ray.data.catalogue import Collection, Download
from cube_ray.data.fetching import choose, fetch_one, is_fetched
from cube_ray.errors import WorkFailed
from cube_ray.files import read_bytes
from tests.data.builders import refusal

CONTENT = np.random.default_rng(0).bytes(5000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        etag = f'"{hashlib.sha256(server.content).hexdigest()}"'
        resumes = self.headers["Range"] and self.headers["If-Range"] in (None, etag)
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        server.starts.append(start)
        self.send_response(206 if start else server.status)
        self.send_header("ETag", etag)
        self.send_header("Content-Type", server.kind)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        self.wfile.write(server.content[start : server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/file"
        server.content, server.cut_at, server.starts = CONTENT, None, []
        server.status, server.kind = 200, "application/octet-stream"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as out:
        for name, data in members.items():
            out.writestr(name, data)
    return content.getvalue()


def test_the_command_states_terms_and_fetches_only_what_is_missing(
    server, tmp_path, monkeypatch, capsys
):
    downloads = [Download(server.url, f"eeg/sub-0{n}/a.pt", 5000, participant=n) for n in (1, 2)]
    local = {"eeg": Collection("Some EEG", "CC0.", ("recordings", "eeg"), tuple(downloads))}
    monkeypatch.setattr(catalogue, "CATALOGUE", local)
    app = App(default_command=fetch, result_action="return_value")
    app([str(tmp_path), "eeg", "--dry-run"])
    assert f"about 10.0 kB to download to {tmp_path}.\n  Terms: CC0." in capsys.readouterr().out
    assert server.starts == []
    app([str(tmp_path), "eeg", "--participants", "2"])
    assert [path.name for path in (tmp_path / "eeg").iterdir()] == ["sub-02"]
    app([str(tmp_path), "eeg"])
    assert len(server.starts) == 2
    (tmp_path / "eeg/sub-01/a.pt").write_bytes(b"cut")
    app([str(tmp_path), "eeg"])
    assert (len(server.starts), (tmp_path / "eeg/sub-01/a.pt").read_bytes()) == (3, CONTENT)


@pytest.mark.parametrize(
    ("later", "start"), [(CONTENT, 2000), (CONTENT[::-1], 0)], ids=["same", "new"]
)
def test_a_broken_download_goes_on_unless_the_file_changed(server, tmp_path, later, start):
    download = Download(server.url, "a.pt", 5000)
    server.cut_at = 2000
    with pytest.raises(WorkFailed, match="after 2,000 of 5,000"):
        fetch_one(download, str(tmp_path))
    assert not (tmp_path / "a.pt").exists()
    server.content, server.cut_at = later, None
    fetch_one(download, str(tmp_path))
    assert (server.starts, (tmp_path / "a.pt").read_bytes()) == ([0, start], later)


@pytest.mark.parametrize(
    ("served", "options", "message"),
    [
        ({}, {"sha256": "0" * 64}, "SHA-256"),
        ({"status": 404}, {}, "404"),
        ({"kind": "text/html"}, {}, "web page"),
        ({}, {"is_zip": True}, "not a zip"),
        ({"content": archive({"a": b"", "../b": b""})}, {"is_zip": True}, "outside"),
        ({"content": archive({"a": bytes(10**6)})}, {"is_zip": True}, "grow"),
    ],
)
def test_nothing_wrong_is_delivered(server, tmp_path, served, options, message):
    vars(server).update(served)
    with pytest.raises(WorkFailed, match=message):
        fetch_one(Download(server.url, "a", 5000, **options), str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == [".fetched"]


@pytest.mark.parametrize("to_bucket", [False, True])
def test_archives_are_checked_and_unpacked(server, tmp_path, request, to_bucket):
    destination = request.getfixturevalue("bucket") if to_bucket else str(tmp_path)
    server.content = archive({"test_images/wok/a.jpg": CONTENT})
    digest = hashlib.sha256(server.content).hexdigest()
    download = Download(server.url, "images/test_images", 5000, digest, is_zip=True)
    assert not is_fetched(download, destination)
    fetch_one(download, destination)
    assert read_bytes(f"{destination}/images/test_images/wok/a.jpg") == CONTENT
    assert is_fetched(download, destination)
    assert not list(tmp_path.rglob("*.partial"))


def test_unknown_choices_are_refused():
    message = refusal(choose, ["colors", "meg"], [5])
    assert "did you mean `colours`" in message
    assert "1 to 4, not 5" in message


def test_the_catalogues_hashes_are_those_of_the_real_labels(shared):
    for download in catalogue.CATALOGUE["colours"].downloads:
        content = (shared / "data" / download.path).read_bytes()
        assert hashlib.sha256(content).hexdigest() == download.sha256


def test_two_runs_download_a_file_once(server, tmp_path):
    download = Download(server.url, "a.pt", 5000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fetch_one, [download] * 4, [str(tmp_path)] * 4))
    assert (server.starts, (tmp_path / "a.pt").read_bytes()) == ([0], CONTENT)
