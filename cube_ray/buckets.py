"""S3 that waits out a spell of errors, and says so plainly when the spell does not end."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import ClientError
from botocore.exceptions import (
    BotoCoreError,
    NoCredentialsError,
    ParamValidationError,
    PartialCredentialsError,
    ProfileNotFound,
)
from botocore.parsers import ResponseParserError
from s3fs import S3FileSystem
from s3fs.errors import EREMOTEIO

from cube_ray.errors import StorageFailed

ATTEMPTS = 8  # botocore doubles the wait each time: about a minute in all
SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SERVER_ERRORS = (EREMOTEIO, errno.EBUSY, errno.EIO, errno.ETIMEDOUT)  # as s3fs translates them


def connect() -> "Buckets":
    # The standard mode stops retrying once many requests have failed, as they all do in an outage.
    retries: dict[str, Any] = {"mode": "legacy"}
    if "AWS_MAX_ATTEMPTS" not in os.environ:
        retries["total_max_attempts"] = ATTEMPTS
    # Other processes write to the same bucket, so a remembered listing would be stale.
    return Buckets(use_listings_cache=False, config_kwargs={"retries": retries})


class Buckets(S3FileSystem):
    """Raises StorageFailed where s3fs raises what could be taken for a missing or damaged file."""

    async def _call_s3(self, method: str, *defaults: Any, **request: Any) -> Any:
        with _explained(f"{request.get('Bucket', '')}/{request.get('Key', '')}"):
            return await super()._call_s3(method, *defaults, **request)

    # Listing, and reading the body of a reply, bypass `_call_s3`.
    async def _lsdir(self, path: str, *arguments: Any, **options: Any) -> Any:
        with _explained(path):
            return await super()._lsdir(path, *arguments, **options)

    async def _cat_file(self, path: str, *arguments: Any, **options: Any) -> bytes:
        with _explained(path):
            return await super()._cat_file(path, *arguments, **options)

    async def _get_file(self, path: str, *arguments: Any, **options: Any) -> None:
        with _explained(path):
            await super()._get_file(path, *arguments, **options)

    def _open(self, path: str, mode: str = "rb", *arguments: Any, **options: Any) -> Any:
        file = super()._open(path, mode, *arguments, **options)
        if mode == "rb":
            file.cache.fetcher = _explained(path)(file.cache.fetcher)
        return file

    async def _isfile(self, path: str) -> bool:
        try:
            return (await self._info(path))["type"] == "file"
        except FileNotFoundError:  # fsspec answers False to any error
            return False


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (NoCredentialsError, PartialCredentialsError, ProfileNotFound) as error:
        raise PermissionError(errno.EACCES, f"No AWS credentials ({error})") from None
    except ParamValidationError:
        raise OSError(errno.EINVAL, "Not a valid name for a bucket or key") from None
    except (BotoCoreError, ResponseParserError, ClientError, TimeoutError) as error:
        raise _failure(path, error) from None
    except OSError as error:
        if error.errno in SERVER_ERRORS:
            raise _failure(path, error) from None
        raise


def _failure(path: str, error: Exception) -> StorageFailed:
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    reason = re.sub(r"//[^/\s]*@", "//", reason)  # a password in the endpoint's URL
    for secret in filter(None, (os.environ.get(name, "").strip() for name in SECRETS)):
        reason = reason.replace(secret, "***")
    return StorageFailed(
        f"S3 kept failing at s3://{path.removeprefix('s3://')} ({reason.splitlines()[0]}). "
        "Run again when it answers."
    )
