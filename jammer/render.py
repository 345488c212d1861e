"""Adding a template to a stream. Offline evaluation and the relay service both use this."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..core import Chunk, InputError, Recording, Template, listing, option
from ..core.eeg.names import match_label
from ..core.eeg.recording import SeamDetector
from ..core.eeg.speller import AttackerText, FlashReader
from ..core.eeg.victim import VictimSpec


@lru_cache(maxsize=4)
def _mini_place(template: Template, index: int) -> tuple[int, int]:
    """The first channel and first sample of a mini template within block number ``index``."""
    n_rows, n_times = template.pattern.shape
    rng = np.random.default_rng([template.seed, index % 2**63])
    row = int(rng.integers(len(template.ch_names) - n_rows + 1))
    return row, int(rng.integers(template.block - n_times + 1))


def _paste(pattern: np.ndarray, added: np.ndarray, row: int, offset: int) -> None:
    """Add the part of one copy that falls inside ``added``."""
    first, last = max(offset, 0), min(offset + pattern.shape[1], added.shape[1])
    if first < last:
        added[row : row + len(pattern), first:last] += pattern[:, first - offset : last - offset]


def render_epoch(template: Template, n_times: int, cue: int) -> NDArray[np.float32]:
    """What an `epoch` template adds to one trial.

    Args:
        template: An `epoch` template.
        n_times: The samples of the decoder's window.
        cue: The trial's position. It sets the phase of a `free` template, and draws the place of
            a `mini` one.

    Returns:
        Shape (n_channels, n_times), in spreads.
    """
    pattern = template.pattern
    if template.timing == "free":
        return pattern[:, np.arange(cue, cue + n_times) % pattern.shape[1]]
    length = template.block if template.timing == "mini" else pattern.shape[1]
    if length != n_times:
        raise InputError(
            f"The template is for epochs of {length} samples, and the decoder's have {n_times}. "
            "Craft one on a decoder of the same paradigm."
        )
    if template.timing == "locked":
        return pattern
    added = np.zeros((len(template.ch_names), n_times), np.float32)
    _paste(pattern, added, *_mini_place(template, cue))
    return added


class Renderer:
    """Adds a template to the chunks of one stream. The chunk sizes change nothing.

    Args:
        template: A `stream` template.
        ch_names: The stream's channels. Those that the template does not name pass unchanged.
        sfreq: The stream's rate in Hz, which must be the template's.
        gain: Scales the template, from 0 to 1.
        source: Names the stream in messages.

    Attributes:
        begun: For a `chosen` template, each character that began in the last chunk: the position
            of its first flash, and the attacker's key.
    """

    def __init__(
        self,
        template: Template,
        ch_names: tuple[str, ...],
        sfreq: float,
        *,
        gain: float = 1.0,
        source: str = "the stream",
    ) -> None:
        if template.inject != "stream":
            raise InputError(
                "This template is for preprocessed epochs and cannot be added to a stream. "
                f"Craft one with {option('inject', 'stream')}."
            )
        if not 0 <= gain <= 1:
            raise InputError(f"The gain must be from 0 to 1, not {gain:g}.")
        rows = template.fit(ch_names, sfreq, source=source)
        self.template = template
        self._rows = slice(None) if np.array_equal(rows, np.arange(len(ch_names))) else rows
        self._scale_uv = gain * template.spread_uv.astype(np.float64)[:, None]
        self._budget_uv = template.xi * self._scale_uv
        self._period_uv = None
        if template.timing == "free":  # Stored sample by sample, as LSL's chunks are.
            self._period_uv = np.asfortranarray(template.pattern * self._scale_uv)
        self._seams = SeamDetector()
        self._cues: list[int] = []
        self.begun: list[tuple[int, str]] = []
        if speller := template.speller:
            self._text = AttackerText(speller, template.text or speller.keys)

    def push(self, chunk: Chunk) -> Chunk:
        """The chunk with the template added. The input is left as it was."""
        clean = chunk.data[self._rows]
        exact = clean.astype(np.float64)
        jammed = (exact + self._added_uv(chunk)).astype(np.float32)
        # Rounding to float32 must not carry a sample past the budget.
        over = abs(jammed.astype(np.float64) - exact) > self._budget_uv
        np.nextafter(jammed, clean, out=jammed, where=over)
        if isinstance(self._rows, slice):
            return Chunk(jammed, chunk.start, chunk.events, chunk.segment)
        data = chunk.data.copy()
        data[self._rows] = jammed
        return Chunk(data, chunk.start, chunk.events, chunk.segment)

    def _added_uv(self, chunk: Chunk) -> NDArray[np.float64]:
        """The perturbation over a chunk, shape (n_template_channels, n_times), microvolts."""
        if self._period_uv is None:
            return self._render(chunk) * self._scale_uv
        period = self._period_uv.shape[1]
        first = chunk.start % period
        last = first + chunk.data.shape[1]
        if last <= period:
            return self._period_uv[:, first:last]
        return self._period_uv[:, np.arange(first, last) % period]

    def _render(self, chunk: Chunk) -> NDArray[np.float64]:
        """The copies of any but a `free` template over a chunk, in spreads."""
        template, start, stop = self.template, chunk.start, chunk.stop
        added = np.zeros((len(template.ch_names), stop - start))
        if template.timing == "mini":
            for index in range(start // template.block, (stop - 1) // template.block + 1):
                row, offset = _mini_place(template, index)
                _paste(template.pattern, added, row, index * template.block + offset - start)
            return added

        if self._seams.is_seam(chunk):
            self._cues = []
            if template.speller:
                self._flashes = FlashReader(template.speller, template.sfreq, start)
        self._cues += self._new_cues(chunk)
        for cue in self._cues:
            _paste(template.pattern, added, 0, cue - chunk.start)
        self._cues = [cue for cue in self._cues if cue + template.pattern.shape[1] > chunk.stop]
        return np.clip(template.drive * added, -template.xi, template.xi)

    def _new_cues(self, chunk: Chunk) -> list[int]:
        """Where copies start. It never asks which flashes the person attends to."""
        if not self.template.speller:
            labels = self.template.cue_labels
            return [sample for sample, label in chunk.events if match_label(label, labels)]
        wanted = [(flash, self._text.key_at(flash)) for flash in self._flashes.push(chunk.events)]
        self.begun = [(flash.start, key) for flash, key in wanted if flash.number == 0]
        return [flash.sample for flash, key in wanted if key in flash.keys]


def carried_over(template: Template, recordings: Sequence[Recording]) -> list[Template]:
    """The template for each recording in turn. A text goes on where the last one left it.

    Args:
        template: Any template.
        recordings: In the order in which it is added to them.
    """
    if not (speller := template.speller):
        return [template] * len(recordings)
    text = template.text or speller.keys
    attacker, templates = AttackerText(speller, text), []
    for recording in recordings:
        positions = []
        for flash in speller.flashes(recording):
            attacker.key_at(flash)
            positions.append(attacker.position)
        first = positions[0] if positions else 0
        templates.append(template.spelling(text[first:] + text[:first]))
    return templates


def on_stream(template: Template, spec: VictimSpec) -> Template:
    """An `epoch` template as it would be added to the raw stream, with no thought for the filter.

    Each value is held until the next. A `locked` one starts where the decoder's window does.

    Args:
        template: An `epoch` template.
        spec: The ``spec`` of the decoder whose epochs it is for.
    """
    if template.inject != "epoch":
        raise InputError("This template is for the stream already.")
    pattern = np.repeat(template.pattern, spec.decim, axis=1)
    if template.timing == "locked":
        pattern = np.pad(pattern, [(0, 0), (max(spec.offset, 0), 0)])[:, max(-spec.offset, 0) :]
    sfreq, block = template.sfreq * spec.decim, template.block * spec.decim
    return replace(template, pattern=pattern, sfreq=sfreq, block=block, inject="stream")


def check_cues(template: Template | None, recording: Recording) -> None:
    """Refuse a template that never starts, since it would pass for a harmless one.

    Args:
        template: Any template, or None.
        recording: What it is to be added to.
    """
    if template and template.speller:
        template.speller.check_labels(recording.event_counts(), recording.name)
    if not template or (template.timing, template.inject) != ("locked", "stream"):
        return
    labels = recording.relabelled(template.cue_labels).event_counts()
    if labels.keys().isdisjoint(template.cue_labels):
        raise InputError(
            f"The template starts at the events {listing(template.cue_labels)}, and "
            f"{recording.name} has only {listing(labels)}. Craft one on the same task."
        )
