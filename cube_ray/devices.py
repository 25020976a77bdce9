"""Which device computes, and in what precision."""

import ctypes
import platform

import torch

from cube_ray.config.base import Precision

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h


_may_use_gpu = True


def best_device() -> torch.device:
    return torch.device("cuda" if _may_use_gpu and torch.cuda.is_available() else "cpu")


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision == "auto":
        return torch.bfloat16 if has_native_bfloat16(device) else torch.float32
    return getattr(torch, precision)


def describe(device: torch.device, dtype: torch.dtype) -> dict[str, str]:
    """What a unit of work records about where it was computed."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    return {"device": name, "precision": str(dtype).removeprefix("torch.")}


def claim(threads: int, gpus: float) -> None:
    """Set up a worker process that has `threads` cores to itself, and that share of a GPU."""
    global _may_use_gpu
    _may_use_gpu = gpus > 0  # Ray shows a node's GPUs even to a worker that was given none
    torch.set_num_threads(max(1, threads))
    # Have glibc reuse large blocks. Mapping them afresh costs as much as computing on them.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_ARENA_MAX, 1)  # other arenas map whatever exceeds 64 MB
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
