"""A template seen from close by, and held against the EEG that is streaming now."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pydantic import BaseModel, Field

from ...audit import SpectralComparison, compare_spectra, scalp_position
from ...core import Chunk, Event, InputError, Template
from ...core.eeg.names import canonical
from ...core.live.messages import Preview
from ...jammer import Renderer

MEMORY_S = 60  # of signal
MIN_S = 4
MAX_ROWS, MAX_POINTS = 64, 512  # of the waveform


class Site(BaseModel):
    name: str
    x: float | None = Field(description="Seen from above: to the right, with the ears at 1.")
    y: float | None = Field(description="Towards the nose. Null for a name of no known site.")
    budget_uv: float = Field(description="The most that may be added.")
    rms_uv: float | None = Field(description="What is added, within the decoder's band.")


class TemplateAnalysis(BaseModel):
    rows: list[str] = Field(description="Of the waveform: at most 64.")
    unit: str = Field(description="uV, or spreads for a mini template.")
    seconds: float = Field(description="Of one period or copy.")
    waveform: list[list[float]] = Field(description="Rows by at most 512 points.")
    sites: list[Site]
    against: SpectralComparison | None = Field(
        description="Null until 4 s of a stream that fits have come."
    )


class RecentSignal:
    """The latest clean signal, in whole seconds. None of them spans a gap."""

    def __init__(self) -> None:
        self.seconds: deque[Chunk] = deque(maxlen=MEMORY_S)  # each from position 0, in points
        self.last: Preview | None = None
        self._rest = Chunk(np.empty((0, 0), np.float32), 0)
        self._next: tuple[int, int] | None = None

    def add(self, preview: Preview) -> None:
        clean, last, rest = preview.signals()[0], self.last, self._rest
        if not last or (last.ch_names, last.sfreq) != (preview.ch_names, preview.sfreq):
            self.seconds.clear()
            self._next = None
        if self._next != (preview.segment, preview.index):
            rest = Chunk(clean[:, :0], 0)
        self.last = preview
        self._next = (preview.segment, preview.index + clean.shape[1] * preview.step)
        events = [*rest.events] + [
            Event(rest.stop + max(index - preview.index, 0) // preview.step, label)
            for index, label in preview.events
        ]
        data, size = np.hstack([rest.data, clean]), max(round(preview.sfreq / preview.step), 2)
        while data.shape[1] >= size:
            own = tuple(event for event in events if event.sample < size)
            if np.isfinite(data[:, :size]).all():
                self.seconds.append(Chunk(data[:, :size], 0, own))
            data = data[:, size:]
            events = [Event(sample - size, label) for sample, label in events[len(own) :]]
        self._rest = Chunk(data, 0, tuple(events))


def _compare(
    template: Template,
    seconds: Sequence[Chunk],
    preview: Preview,
    band: tuple[float, float],
    stop_bands: Sequence[tuple[float, float]],
) -> tuple[SpectralComparison, dict[str, float]]:
    """Also each channel's RMS within the band, by canonical name. The jammer's renderer adds it."""
    renderer = Renderer(template, template.ch_names, preview.sfreq)
    ours = {canonical(name): row for row, name in enumerate(template.ch_names)}
    shared = {canonical(n): row for row, n in enumerate(preview.ch_names) if canonical(n) in ours}
    if not shared:
        raise InputError("The template has none of the stream's channels.")
    step, size = preview.step, seconds[0].data.shape[1]
    silence, pieces = np.zeros((len(template.ch_names), size * step), np.float32), []
    for number, second in enumerate(seconds):
        start = number * size * step
        events = tuple(Event(start + sample * step, label) for sample, label in second.events)
        added = renderer.push(Chunk(silence, start, events)).data
        pieces.append(added[[ours[name] for name in shared], ::step])

    eeg, added = np.stack([each.data[list(shared.values())] for each in seconds]), np.stack(pieces)
    eeg, added = (each - each.mean(2, keepdims=True) for each in (eeg, added))
    found = compare_spectra(eeg, added, preview.sfreq / step, band, stop_bands)
    inner = {name: getattr(found, name)[1:-1] for name in ("hertz", "eeg", "template")}
    return found.model_copy(update=inner), dict(zip(shared, found.rms_uv, strict=True))


def analyse(
    template: Template,
    seconds: Sequence[Chunk],
    preview: Preview | None,
    band: tuple[float, float] | None,
    stop_bands: Sequence[tuple[float, float]] = (),
) -> TemplateAnalysis:
    """``seconds`` and ``preview`` are those of a ``RecentSignal``."""
    against, rms_uv = None, dict[str, float]()
    if preview and band and len(seconds) >= MIN_S:
        with suppress(InputError):  # It does not fit the stream.
            against, rms_uv = _compare(template, seconds, preview, band, stop_bands)
    values, names, unit = template.values()
    rows = slice(None, None, math.ceil(len(values) / MAX_ROWS))
    points = slice(None, None, math.ceil(values.shape[1] / MAX_POINTS))
    sites = []
    for name, budget_uv in zip(template.ch_names, template.budget_uv.tolist(), strict=True):
        x, y = scalp_position(name) or (None, None)
        rms = rms_uv.get(canonical(name))
        sites.append(Site(name=name, x=x, y=y, budget_uv=budget_uv, rms_uv=rms))
    return TemplateAnalysis(
        rows=names[rows],
        unit=unit,
        seconds=values.shape[1] / template.sfreq,
        waveform=values[rows, points].astype(float).round(4).tolist(),
        sites=sites,
        against=against,
    )
