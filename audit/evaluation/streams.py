"""A recording as a decoder's trials, with a template added as the live stages would add it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core import Chunk, Recording, Template
from ...jammer import Renderer, render_epoch

if TYPE_CHECKING:
    from ...decoder import Decoder, DecoderSpec, Window
    from ...decoder.pipeline import Judge


_CHUNK = 4096  # samples; any size gives the same decisions


def as_stream(
    decoder: "Decoder", recording: Recording, templates: Iterable[Template | None]
) -> tuple[Recording, "Judge"]:
    """What ``Decoder.accept`` gives, with the templates' channels too."""
    spec = decoder.spec
    accepted, judge = decoder.accept(recording)
    if all(set(each.ch_names) <= set(spec.ch_names) for each in templates if each):
        return accepted, judge
    return recording.resampled(spec.sfreq), judge


def chunks_under(recording: Recording, template: Template | None) -> Iterator[Chunk]:
    """The recording as a stream, with the template added if there is one."""
    chunks = recording.chunks(_CHUNK)
    if template is None:
        return chunks
    renderer = Renderer(template, recording.ch_names, recording.sfreq, source=recording.name)
    return map(renderer.push, chunks)


def trial_windows(
    decoder: "Decoder",
    recording: Recording,
    template: Template | None = None,
    judge: "Judge | None" = None,
) -> Iterator[list["Window"]]:
    """The decoder's input for each trial that counts, with any template, a chunk at a time.

    Positions count samples at the decoder's rate. Giving the recording's ``judge`` saves a pass.
    """
    from ...decoder import Windower
    from ...decoder.pipeline import Judge

    spec, name = decoder.spec, recording.name
    recording = recording.resampled(spec.sfreq)
    windower = Windower(spec, recording.ch_names, recording.sfreq, sliding=False, source=name)
    cause = (judge or Judge.of(spec, recording)).cause

    def labelled(chunk: Chunk) -> list["Window"]:
        windows = (each for each in windower.push(chunk) if each.label is not None)
        return [each for each in windows if not cause(each.start, each.stop)]

    if template is None or template.inject == "stream":
        yield from map(labelled, chunks_under(recording, template))
    else:
        for windows in map(labelled, chunks_under(recording, None)):
            yield add_to_epochs(decoder, windows, template)


def epoch_rows(template: Template, spec: "DecoderSpec") -> NDArray[np.intp]:
    """The rows of a decoder's epoch that an `epoch` template is added to, if it fits."""
    rows = template.fit(spec.ch_names, spec.sfreq / spec.decim, source="the decoder's epoch")
    render_epoch(template, spec.n_times, 0)  # It refuses another length.
    return rows


def add_to_epochs(
    decoder: "Decoder", windows: Sequence["Window"], template: Template
) -> list["Window"]:
    """Copies of clean trials with an `epoch` template added after preprocessing."""
    spec = decoder.spec
    rows = epoch_rows(template, spec)
    # The budget is in microvolts, also for a decoder that scales its input otherwise.
    scale = (template.spread_uv / spec.spread_uv[rows])[:, None]
    jammed = [replace(window, data=window.data.copy()) for window in windows]
    for window in jammed:
        window.data[rows] += scale * render_epoch(template, spec.n_times, window.cue or 0)
    return jammed


def energies(
    decoder: "Decoder", clean: Sequence["Window"], jammed: Sequence["Window"]
) -> NDArray[np.float64]:
    """The energy of the signal and of the perturbation, shape (2,).

    Each is taken where the perturbation entered: after the scaling if the signal is unchanged.
    """
    total = np.zeros(2)
    for before, after in zip(clean, jammed, strict=True):
        on_epoch = np.array_equal(after.signal, before.signal)
        x, y = (before.data, after.data) if on_epoch else (before.signal, after.signal)
        both = np.stack([x, y - x]) * decoder.spec.spread_uv[:, None]
        total += np.square(both, dtype=float).sum((1, 2))
    return total


def decibels(energy: NDArray[np.float64]) -> float | None:
    """The SPR from summed ``energies``. None if nothing was added."""
    return 10 * math.log10(energy[0] / energy[1]) if energy.all() else None
