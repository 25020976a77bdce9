import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from cube_ray import buckets, files
from tests.cluster.s3 import CREDENTIALS, S3


@pytest.fixture
def s3(monkeypatch, tmp_path):
    yield from serve_s3(monkeypatch, tmp_path)


def serve_s3(monkeypatch, tmp_path):
    """An empty bucket, and no way for this process to reach any other."""
    server = S3()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    nothing_else = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
    }
    for name, value in (server.settings | CREDENTIALS | nothing_else).items():
        monkeypatch.setenv(name, value)
    buckets.Buckets.clear_instance_cache()
    files.filesystem(server.bucket).mkdir(server.bucket)
    yield server
    buckets.Buckets.clear_instance_cache()
    server.stop()


class Disk:
    def __init__(self, mount):
        self.folder, self._ballast = mount / "files", mount / "ballast"

    def leave(self, free):
        """Fill it until `free` bytes are left."""
        with suppress(OSError):  # another writer took some meanwhile
            self._ballast.write_bytes(bytes(shutil.disk_usage(self._ballast.parent).free - free))

    def make_room(self):
        self._ballast.unlink()


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory):
    """None where it cannot be mounted, which takes root on Linux."""
    mount = tmp_path_factory.mktemp("disk")
    command = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", mount]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        yield None
        return
    yield Disk(mount)
    subprocess.run(["umount", "--lazy", mount], check=True)
