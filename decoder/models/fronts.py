"""Logits of perturbed windows from cached fronts: front(x + v) = front(x) + linear(v)."""

import torch
from torch import Tensor

from .base import Folded, batch_size, batches

_TAILS = 64  # perturbed windows that a CPU works on at once


class Fronts:
    """The fronts of windows (N, C, T), computed once.

    The cache holds the first windows that fit in ``max_bytes``. The rest are recomputed when used.
    """

    def __init__(self, folded: Folded, windows: Tensor, max_bytes: int = 512 * 2**20) -> None:
        self._folded, self._windows = folded, windows.detach()
        one = folded.front(windows.new_zeros(1, *windows.shape[1:]))
        self._cache = one.new_empty(min(len(windows), max_bytes // one.nbytes), *one.shape[1:])
        if len(self._cache):
            cached = self._windows[: len(self._cache)]
            for fronts, x in zip(batches(self._cache), batches(cached), strict=True):
                fronts.copy_(folded.front(x))

    @property
    def nbytes(self) -> int:
        """The size of the cache."""
        return self._cache.nbytes

    def logits(self, index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
        """Logits (G, B, K) of ``windows[index[b]] + delta[g, which[b]]``, differentiable in delta.

        ``delta`` is (G, D, C, T): G templates, each in D placements. ``index`` and ``which`` are
        (B,). Without ``which``, D is 1 and the whole batch shares it, which is the quickest.
        """
        n_templates, n_places = delta.shape[:2]
        if which is None and n_places != 1:
            raise ValueError(f"delta has {n_places} placements, so `which` must choose among them")
        if not len(index):
            return delta.new_empty(n_templates, 0, self._folded.n_classes)
        parts = [self._folded.linear(part) for part in batches(delta.flatten(0, 1))]
        added = _join(parts, 0).unflatten(0, (n_templates, n_places))
        size = batch_size(index.device, _TAILS)
        rows = index.split(size)
        places = [None] * len(rows) if which is None else which.split(size)
        return _join([self._tails(i, added, at) for i, at in zip(rows, places, strict=True)], 1)

    def _tails(self, index: Tensor, added: Tensor, which: Tensor | None) -> Tensor:
        fronts = self._fronts(index)
        logits = []
        for group in added.split(max(1, batch_size(index.device, _TAILS) // len(index))):
            placed = group if which is None else group.index_select(1, which)
            logits.append(self._folded.tail(fronts, placed))
        return _join(logits, 0)

    def _fronts(self, index: Tensor) -> Tensor:
        if len(self._cache) == len(self._windows):
            return self._cache.index_select(0, index)
        fronts = self._cache.new_empty(len(index), *self._cache.shape[1:])
        cached = index < len(self._cache)
        fronts[cached] = self._cache[index[cached]]
        if not cached.all():
            fronts[~cached] = self._folded.front(self._windows[index[~cached]])
        return fronts


def _join(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)
