import uuid

import pytest
import s3fs
from moto.server import ThreadedMotoServer

from cube_ray.files import filesystem


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """An empty bucket on a loopback server."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    s3fs.S3FileSystem.clear_instance_cache()
    location = f"s3://{uuid.uuid4().hex}"
    filesystem(location).mkdir(location)
    yield location
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()
