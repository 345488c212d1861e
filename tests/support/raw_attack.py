"""An opponent for the proofs: a signal on the raw stream that is made for one trial alone.

It shares no code with the bounds. It learns the filter by passing impulses through the real one,
and a trial counts as turned only if the real ``Windower`` and decoder then get it wrong.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from neurojam.core import Recording
from neurojam.decoder import Decoder, Preprocessing, Window, Windower
from neurojam.decoder.pipeline.stream import band_pass


def cut(decoder: Decoder, recording: Recording) -> list[Window]:
    windower = Windower(decoder.spec, recording.ch_names, recording.sfreq, sliding=False)
    return [window for chunk in recording.chunks(4096) for window in windower.push(chunk)]


@lru_cache(maxsize=8)
def filter_matrix(preprocessing: Preprocessing, n_before: int, from_start: bool) -> torch.Tensor:
    """From the raw samples of a window and those before it to its values: (n_raw, n_times)."""
    n_raw, n_quiet = n_before + preprocessing.span, int(not from_start)
    impulses = np.eye(n_raw, n_quiet + n_raw, n_quiet, dtype=np.float32)
    filtered = band_pass(impulses, preprocessing)[:, n_quiet + n_before :: preprocessing.decim]
    return torch.tensor(filtered)


def with_added(recording: Recording, added_uv: np.ndarray, first: int) -> Recording:
    """With a signal (n_channels, n) from a position on. Rounding never makes it larger."""
    data = recording.data.copy()
    place = slice(first - recording.start, first - recording.start + added_uv.shape[1])
    clean = recording.data[:, place]
    total = (clean + added_uv).astype(np.float32)
    is_over = abs(total.astype(float) - clean) > abs(added_uv)
    data[:, place] = np.where(is_over, np.nextafter(total, clean), total)
    return replace(recording, data=data)


def turns(
    decoder: Decoder,
    recording: Recording,
    window: Window,
    budget_uv: np.ndarray,
    *,
    lead_s: float = 4.0,
    n_steps: int = 20,
    n_starts: int = 2,
) -> bool:
    """Whether PGD finds a signal of at most ``budget_uv`` (n_channels,) that makes a trial wrong.

    The recording has the decoder's channels and rate. Each other class is aimed at from nothing
    and from random starts, and the signal begins ``lead_s`` before the window.
    """
    spec, label = decoder.spec, decoder.spec.classes.index(str(window.label))
    first = max(recording.start, window.start - round(lead_s * spec.sfreq))
    matrix = filter_matrix(spec.preprocessing, window.start - first, first == recording.start)
    rivals = torch.tensor([k for k in range(len(spec.classes)) if k != label]).repeat(n_starts)
    size = torch.tensor(budget_uv / spec.spread_uv, dtype=torch.float32)[:, None]
    shape = len(rivals), len(size), len(matrix)
    signs = torch.randn(shape, generator=torch.Generator().manual_seed(0)).sign()
    signs[: len(spec.classes) - 1] = 0
    best, least = signs[0], np.inf
    for step in range(n_steps + 1):
        signs.requires_grad_()
        logits = decoder.logits(torch.tensor(window.data) + (size * signs) @ matrix)
        margins = logits[:, label] - logits[range(len(rivals)), rivals]
        (slope,) = torch.autograd.grad(margins.sum(), signs)
        signs, margins = signs.detach(), margins.detach()
        if margins.min() < least:
            best, least = signs[margins.argmin()], float(margins.min())
        signs = (signs - (1 - step / n_steps) * slope.sign()).clamp(-1, 1)
    attacked = with_added(recording, best.double().numpy() * budget_uv[:, None], first)
    (again,) = (each for each in cut(decoder, attacked) if each.cue == window.cue)
    return int(decoder.decide([again]).argmax()) != label
