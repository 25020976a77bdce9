"""Weights from the Hugging Face hub."""

from collections.abc import Sequence

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from cube_ray.errors import InputError


def download(repository: str, names: Sequence[str], setting: str) -> str:
    """The path of the first of `names` that `repository` has. A cached file needs no network.

    huggingface_hub locks each file as it downloads, so the workers of a node fetch it only once.
    """
    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return cached
    reason = "it has no weights file"
    for name in names:
        try:
            return hf_hub_download(repository, name)
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:
            reason = str(error).strip().splitlines()[0]
            break
    raise InputError(
        f"Cannot download the weights {repository} from huggingface.co ({reason}). "
        f"Try again when it can be reached, or point `{setting}` at a copy."
    )
