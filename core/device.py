"""The names of devices, and a full GPU. ``neurojam.decoder.choose_device`` picks one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import InputError, option

# A GPU too full even for CUDA's context or a library's workspace fails outside torch's allocator.
_FULL = re.compile(r"CUDA error: out of memory|CU(BLAS|DNN|FFT)_\w*ALLOC\w*_FAILED")


def device_name(typed: str) -> str:
    """`auto`, `cpu`, `cuda` or `cuda:N`. It loads no torch."""
    name = typed.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    return name


@contextmanager
def gpu_memory() -> Iterator[None]:
    """Turn a full GPU into a message."""
    try:
        yield
    except RuntimeError as error:
        import torch

        if not (isinstance(error, torch.OutOfMemoryError) or _FULL.search(str(error))):
            raise
        raise InputError(
            f"The GPU is out of memory. Stop other programs, or use {option('device', 'cpu')}."
        ) from error
