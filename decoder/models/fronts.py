"""Logits of perturbed windows from cached fronts: front(x + v) = front(x) + linear(v)."""

import torch
from torch import Tensor

from .base import Folded


class Fronts:
    """The fronts of windows (N, C, T), computed once. Past ``max_bytes`` they are recomputed."""

    def __init__(self, folded: Folded, windows: Tensor, max_bytes: int = 512 * 2**20) -> None:
        self._folded, self._windows = folded, windows
        self._cache = None
        if len(windows) * folded.front(windows[:1]).nbytes <= max_bytes:
            self._cache = torch.cat([folded.front(block) for block in windows.split(64)])

    def logits(self, index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
        """Logits (G, B, K) of ``windows[index[b]] + delta[g, which[b]]``; delta is (G, D, C, T)."""
        folded = self._folded
        front = folded.front(self._windows[index]) if self._cache is None else self._cache[index]
        added = folded.linear(delta.flatten(0, 1)).unflatten(0, delta.shape[:2])
        total = front + (added if which is None else added[:, which])
        return folded.tail(total.flatten(0, 1)).unflatten(0, total.shape[:2])
