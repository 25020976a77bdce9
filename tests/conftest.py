import signal
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from cube_ray.files import filesystem

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """Reference values and real tables that are kept beside the checkout, not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference values and real tables are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def photographs():
    """Openly licensed photographs, at the size that SAM is given."""
    from skimage import data

    from cube_ray.vision.painting import to_canvas

    return {name: to_canvas(getattr(data, name)()) for name in ("coffee", "astronaut", "chelsea")}


@pytest.fixture
def compiling(monkeypatch):
    """`fusing`, which fails the test if anything inside ran uncompiled or was compiled in parts."""
    import torch
    from torch._dynamo.utils import counters

    from cube_ray.vision import fusion

    @contextmanager
    def compiling(compiled=True):
        torch.compiler.reset()
        counters.clear()
        with fusion.fusing(compiled):
            yield
        assert fusion._can_compile
        assert bool(counters["stats"]["unique_graphs"]) == compiled
        assert not counters["graph_break"]

    monkeypatch.setattr(fusion, "_can_compile", True)
    return compiling


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """An empty bucket on a loopback server."""
    from moto.server import ThreadedMotoServer

    from cube_ray.buckets import Buckets

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "no-aws-config"))
    for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    Buckets.clear_instance_cache()
    location = f"s3://{uuid.uuid4().hex}"
    filesystem(location).mkdir(location)
    yield location
    Buckets.clear_instance_cache()
    server.stop()
