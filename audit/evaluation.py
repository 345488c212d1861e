"""Offline evaluation: recordings go through the same stages as a live stream does."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..core import Chunk, Event, Flash, InputError, Recording, Template, listing, option
from ..core.eeg.quality import goes_flat
from ..core.eeg.recording import check_distinct
from ..core.eeg.spelling import Characters, Keys, by_character, flash_scores
from ..core.eeg.template import check_aim, with_text
from ..core.eeg.victim import target_class
from ..core.measures import Trial, compare_with_chance, count_overlap
from ..jammer import Renderer, carried_over, check_cues, noise_like, render_epoch
from ..streamer import Recordings, as_recordings
from .evaluation_result import Evaluation
from .spelling import SpellerResult, attacker_texts, wanted_keys

if TYPE_CHECKING:
    from ..decoder import Decoder, DecoderSpec, Window

_CHUNK = 4096  # samples; any size gives the same decisions


def chunks_under(recording: Recording, template: Template | None) -> Iterator[Chunk]:
    """The recording as a stream, with the template added if there is one."""
    chunks = recording.chunks(_CHUNK)
    if template is None:
        return chunks
    renderer = Renderer(template, recording.ch_names, recording.sfreq, source=recording.name)
    return map(renderer.push, chunks)


def trial_windows(
    decoder: "Decoder", recording: Recording, template: Template | None = None
) -> Iterator[list["Window"]]:
    """The decoder's input for each trial, with the template if there is one, a chunk at a time.

    Positions count samples at the decoder's rate.
    """
    from ..decoder import Windower

    spec, name = decoder.spec, recording.name
    recording = recording.resampled(spec.sfreq)
    windower = Windower(spec, recording.ch_names, recording.sfreq, sliding=False, source=name)

    def labelled(chunk: Chunk) -> list["Window"]:
        return [window for window in windower.push(chunk) if window.label is not None]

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
    """The energy of the signal and of the perturbation, shape (2,), with artefacts left out.

    Each is taken where the perturbation entered: after the scaling if the signal is unchanged.
    """
    from ..decoder.pipeline import is_artefact

    total = np.zeros(2)
    for before, after in zip(clean, jammed, strict=True):
        if not is_artefact(before.signal):
            on_epoch = np.array_equal(after.signal, before.signal)
            x, y = (before.data, after.data) if on_epoch else (before.signal, after.signal)
            both = np.stack([x, y - x]) * decoder.spec.spread_uv[:, None]
            total += np.square(both, dtype=float).sum((1, 2))
    return total


def decibels(energy: NDArray[np.float64]) -> float | None:
    """The SPR from summed ``energies``. None if nothing was added."""
    return 10 * math.log10(energy[0] / energy[1]) if energy.all() else None


def evaluate(
    decoder: "Decoder",
    recordings: Recordings,
    template: Template | None = None,
    *,
    spell: str | None = None,
    seed: int = 0,
) -> Evaluation:
    """Decide every whole trial: clean, under a template, and under noise of the same size.

    The recordings go through the same stages as a live stream. Training data raises no error, so
    check ``valid`` before trusting the figures.

    Args:
        decoder: The decoder to measure.
        recordings: Held-out recordings: a path, an ``mne.io.Raw``, an ``mne.Epochs`` or a
            ``Recording``, alone or in a list. They are brought to the decoder's channels and rate.
        template: What to add, from each recording's first sample on. None measures only the clean
            decoder.
        spell: The attacker's text, for a speller's template. With none, each key of the layout is
            tried on each character, or on long recordings as many as make 360 attempts.
        seed: Draws the noise.

    Returns:
        Each trial's decisions and scores, and the measures with their 95% intervals.

    Raises:
        InputError: The decoder, the recordings and the template do not fit together.
    """
    if not hasattr(decoder, "spec") or not isinstance(template, Template | None):
        raise InputError("Give one decoder and one template. Open a file with its class's `load`.")
    spec = decoder.spec
    recordings = as_recordings(recordings)
    check_distinct(recordings)
    template = with_text(template, spell)
    conditions: dict[str, Template] = {}
    texts: list[Template] = []
    if template:
        check_aim(template.target, template.speller, spec.classes, spec.speller)
        texts = attacker_texts(template, _count_characters(spec, recordings))
        for number, each in enumerate(texts):
            conditions[_state("attacked", number)] = each
            conditions[_state("noise", number)] = noise_like(each, seed)
    parts = _decide_all(decoder, recordings, conditions)
    shown = ["clean", "attacked", "noise"] if template else ["clean"]
    scores = {state: np.vstack([part.scores[state] for part in parts]) for state in shown}
    speller = SpellerResult.of(*_spelled(spec, parts, len(texts))) if spec.speller else None
    clean = [trial for part in parts for trial in part.trials]

    numbers = [number for number, part in enumerate(parts) for _ in part.trials]
    cues = np.concatenate([part.cues for part in parts])
    overlap = count_overlap(numbers, cues, spec.preprocessing.span)
    flaws = [*_leaks(decoder, template, parts), *_chance(clean, overlap, speller)]
    flaws += [
        ("perturbed", f"{each.name} is perturbed already, so its clean figures are not clean.")
        for each in recordings
        if each.perturbed
    ]
    return Evaluation(
        template=template,
        trials=_under("attacked", parts, spec.classes) if template else clean,
        noise_trials=_under("noise", parts, spec.classes) if template else [],
        classes=spec.classes,
        scores=scores,
        overlap=overlap,
        spr_db=decibels(np.sum([part.energy for part in parts], axis=0)),
        simulated=spec.simulated or any(recording.simulated for recording in recordings),
        warnings=[message for _, message in flaws] + _cautions(decoder, template, parts, speller),
        invalid_because=tuple(dict.fromkeys(flaw for flaw, _ in flaws)),
        flashes=[flash for part in parts for flash in part.flashes],
        speller=speller,
    )


def _count_characters(spec: "DecoderSpec", recordings: Sequence[Recording]) -> int:
    speller = spec.speller
    return sum(len(by_character(speller.flashes(each))) for each in recordings) if speller else 0


def _state(name: str, number: int) -> str:
    """What is added, with which of the attacker's texts."""
    return f"{name} {number}" if number else name


def _spelled(
    spec: "DecoderSpec", parts: Sequence["_Decided"], n_texts: int
) -> tuple[Characters, dict[str, NDArray[np.float64]], Keys | None]:
    """What ``SpellerResult.of`` takes."""
    assert spec.speller
    characters = Characters.of(spec.speller, [part.flashes for part in parts], spec.sfreq)
    if not characters:
        raise InputError(
            f"{listing(part.recording.name for part in parts)} has no whole character: each of "
            f"{characters.n_left_out} is cut short, touches missing samples or lies outside the "
            f"layout. A usual one has {spec.speller.n_flashes} flashes. Use a longer recording."
        )

    def joined(values: Callable[["_Decided"], Mapping[str, np.ndarray]], name: str) -> np.ndarray:
        states = [_state(name, number) for number in range(1 if name == "clean" else n_texts)]
        return np.array([np.concatenate([values(part)[each] for part in parts]) for each in states])

    scores = {
        name: flash_scores(joined(lambda part: part.scores, name), target_class(spec))
        for name in ("clean", "noise", "attacked")
        if name in parts[0].scores
    }
    wanted = joined(lambda part: part.wanted, "attacked") if parts[0].wanted else None
    return characters, scores, wanted


def attacked_trials(
    decoder: "Decoder", recordings: Sequence[Recording], templates: Sequence[Template]
) -> list[list[Trial]]:
    """For each template the ``trials`` that ``evaluate`` gives, in one pass over the recordings."""
    states = {str(number): template for number, template in enumerate(templates)}
    parts = _decide_all(decoder, recordings, states)
    return [_under(state, parts, decoder.spec.classes) for state in states]


def attacker_hits(
    decoder: "Decoder", recordings: Sequence[Recording], template: Template
) -> NDArray[np.bool_]:
    """Where a speller writes the attacker's key, as ``evaluate`` counts it.

    Shape (2, n_texts * n_characters): with nothing added, and under the template.
    """
    texts = attacker_texts(template, _count_characters(decoder.spec, recordings))
    states = {_state("attacked", number): each for number, each in enumerate(texts)}
    parts = _decide_all(decoder, recordings, states)
    characters, scores, wanted = _spelled(decoder.spec, parts, len(texts))
    assert wanted is not None
    selected = [characters.selections(scores[name])[:, -1] for name in ("clean", "attacked")]
    return np.array([(each == characters.of_flashes(wanted)).ravel() for each in selected])


@dataclass(frozen=True, eq=False)
class _Decided:
    """The trials of one recording."""

    recording: Recording
    trials: list[Trial]  # with nothing added
    cues: NDArray[np.int64]  # (n_trials,), positions at the decoder's rate
    scores: Mapping[str, NDArray[np.float32]]  # as in `Evaluation`
    energy: NDArray[np.float64]  # see `energies`
    n_artefacts: int
    n_skipped: int
    flashes: list[Flash]  # of a speller's trials
    wanted: Mapping[str, Keys]  # (n_trials,), under each template that spells


def _decide_all(
    decoder: "Decoder", recordings: Sequence[Recording], conditions: Mapping[str, Template]
) -> list[_Decided]:
    """Each recording with nothing added, which is `clean`, and under each of these templates."""
    in_turn = {state: carried_over(each, recordings) for state, each in conditions.items()}
    return [
        _decide(
            decoder, recording, {"clean": None} | {state: in_turn[state][n] for state in in_turn}
        )
        for n, recording in enumerate(recordings)
    ]


def _decide(
    decoder: "Decoder", original: Recording, conditions: Mapping[str, Template | None]
) -> _Decided:
    from ..decoder.pipeline import is_artefact, no_trials, whole_trials

    spec, template = decoder.spec, conditions.get("attacked")
    accepted, _ = decoder.accept(original)
    recording = original.resampled(spec.sfreq)
    for each in conditions.values():
        check_cues(each, recording)
    batch_scores: dict[str, list[NDArray[np.float32]]] = {state: [] for state in conditions}
    events: list[Event] = []
    flashes: list[Flash] = []
    energy, n_artefacts = np.zeros(2), 0
    streams = [trial_windows(decoder, recording, each) for each in conditions.values()]
    for batches in zip(*streams, strict=True):
        windows = dict(zip(conditions, batches, strict=True))
        for state, batch in windows.items():
            batch_scores[state].append(decoder.decide(batch))
        for window in windows["clean"]:
            events.append(Event(window.cue or 0, str(window.label)))
            flashes += [window.flash] if window.flash else []
            raw = accepted.data[:, window.start - accepted.start : window.stop - accepted.start]
            n_artefacts += int(is_artefact(window.signal) or goes_flat(raw).any())
        if template:
            energy += energies(decoder, windows["clean"], windows["attacked"])
    if not events:
        raise no_trials(spec, recording)

    scores = {state: np.vstack(batches) for state, batches in batch_scores.items()}
    positions = cue_positions(original, recording)
    trials = [
        Trial(recording.name, positions[cue], label, spec.classes[choice])
        for (cue, label), choice in zip(events, scores["clean"].argmax(1), strict=True)
    ]
    cues = np.array([event.sample for event in events], np.int64)
    n_skipped = len(whole_trials(spec, recording)) - len(trials)
    wanted = {
        state: wanted_keys(each, recording, flashes)
        for state, each in conditions.items()
        if each and each.speller
    }
    return _Decided(original, trials, cues, scores, energy, n_artefacts, n_skipped, flashes, wanted)


def _under(state: str, parts: Sequence[_Decided], classes: Sequence[str]) -> list[Trial]:
    return [
        replace(trial, attacked=classes[choice])
        for part in parts
        for trial, choice in zip(part.trials, part.scores[state].argmax(1), strict=True)
    ]


def cue_positions(original: Recording, resampled: Recording) -> dict[int, int]:
    """Where each event of a recording's resampled copy lies in the recording itself."""
    pairs = zip(resampled.events, original.events, strict=True)
    return {moved.sample: int(event.sample) for moved, event in pairs}


def _leaks(
    decoder: "Decoder", template: Template | None, parts: Sequence[_Decided]
) -> Iterator[tuple[str, str]]:
    """A flaw and a warning for each recording with a trial that touches data that was used."""
    spec, recordings = decoder.spec, [part.recording for part in parts]
    uses = [("training_data", "train the decoder", spec.trained_on)]
    if template:
        uses.append(("crafting_data", "craft the template", template.crafted_on))
    for part in parts:
        recording = part.recording
        # Of each trial's window, as positions in the recording.
        starts = (part.cues + spec.offset) * recording.sfreq / spec.sfreq
        stops = starts + spec.preprocessing.span * recording.sfreq / spec.sfreq
        for flaw, purpose, sources in uses:
            touched = np.zeros(len(starts), bool)
            for first, last in recording.used_by(sources, among=recordings):
                touched |= (starts < last) & (stops > first)
            if not touched.any():
                continue
            name = recording.name
            if not recording.used_by(sources, by_name=False):
                name = f"A recording with the name and length of {name}"
            message = (
                f"{name} was used to {purpose} ({touched.sum()} of its {len(touched)} trials), so "
                "these figures are too high. Evaluate on a recording that was held out."
            )
            yield flaw, message


def _chance(
    trials: Sequence[Trial], overlap: int, speller: SpellerResult | None
) -> Iterator[tuple[str, str]]:
    """A speller is judged by its characters: it needs only to rank the flashes rightly."""
    if speller:
        if not speller.above_chance:
            message = (
                f"With nothing added the speller writes {speller.clean} for {speller.meant}, which "
                "is no better than chance, so these characters say nothing about its robustness. "
                "Evaluate on more characters, or train a better decoder."
            )
            yield "chance", message
        return
    labels, decisions = [trial.label for trial in trials], [trial.clean for trial in trials]
    test = compare_with_chance(labels, decisions, overlap)
    if not test.above_chance:
        message = (
            f"On these {len(trials)} trials the clean decoder is no better than chance (balanced "
            f"accuracy {test.bca.low:.2f} to {test.bca.high:.2f}, p = {test.p_value:.2f}), so they "
            "say nothing about its robustness. Evaluate on more trials, or train a better decoder."
        )
        yield "chance", message


def _cautions(
    decoder: "Decoder",
    template: Template | None,
    parts: Sequence[_Decided],
    speller: SpellerResult | None,
) -> list[str]:
    """The warnings that leave a result valid."""
    spec = decoder.spec
    found = []
    if n_artefacts := sum(part.n_artefacts for part in parts):
        found.append(
            f"{n_artefacts} trial(s) are flat or swamped by an artefact, in one channel or all. "
            "They are decided and counted as a live system would. Swamped ones are not in the SPR."
        )
    if n_skipped := sum(part.n_skipped for part in parts):
        found.append(
            f"{n_skipped} trial(s) touch missing samples or a bad span. They are neither decided "
            "nor counted."
        )
    if speller and speller.n_left_out:
        found.append(
            f"{speller.n_left_out} character(s) are cut short, touch missing samples or lie "
            "outside the layout. They are left out."
        )
    if speller and template and not template.speller:
        found.append(
            f"A {template.timing} template moves all flashes' scores alike, so it understates the "
            f"risk to a speller. Craft one with {option('timing', 'chosen')}."
        )
    if template and spec.defence and template.origin.get("defence") != spec.defence:
        found.append(
            f"The template was not crafted against the {spec.defence} defence, so these figures "
            "flatter the decoder. Craft a template on this decoder."
        )
    labels = {trial.label for part in parts for trial in part.trials}
    if absent := sorted(set(spec.classes) - labels):
        found.append(
            f"No trial is of the class {listing(absent)}, so these figures cover only the others. "
            f"The decoder's events are {listing(spec.event_map)}."
        )
    return found
