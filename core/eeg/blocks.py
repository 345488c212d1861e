"""Cutting a signal into parts, so that work on a long recording needs no second copy of it."""

import math

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp] | slice  # some channels of a signal
ALL = slice(None)

BLOCK_VALUES = 2**18  # 2 MiB as float64, which a processor's cache holds
GROUP_VALUES = 2**22  # a signal with no more than these is one group
_N_GROUPS = 16


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def block_length(n_channels: int) -> int:
    """The samples of each channel in a block."""
    return math.ceil(BLOCK_VALUES / max(n_channels, 1))


def time_blocks(n_channels: int, n_times: int) -> list[slice]:
    """Consecutive samples, for work on all channels at once."""
    return slices(n_times, block_length(n_channels))


def channel_groups(n_channels: int, n_times: int) -> list[slice]:
    """Consecutive rows, for work that needs the whole length of a channel."""
    return slices(n_channels, max(1, n_channels // _N_GROUPS, GROUP_VALUES // max(n_times, 1)))
