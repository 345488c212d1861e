"""``evaluate``, and the parts of its result that a defence's judge asks for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, Template, listing
from ...core.eeg.recording import check_distinct
from ...core.eeg.spelling import Characters, Keys, count_characters, flash_scores
from ...core.eeg.template import check_aim, with_text
from ...core.eeg.victim import target_class
from ...core.measures import Trial, count_overlap
from ...jammer import noise_like
from ...streamer import Recordings, as_recordings
from ..evaluation_result import STATES, Evaluation
from ..spelling import SpellerResult, attacker_texts
from .deciding import Decided, decide_all, trials_under
from .flaws import at_chance, bad_signal, cautions, leaks
from .streams import decibels

if TYPE_CHECKING:
    from ...decoder import Decoder, DecoderSpec


def evaluate(
    decoder: "Decoder",
    recordings: Recordings,
    template: Template | None = None,
    *,
    spell: str | None = None,
    seed: int = 0,
) -> Evaluation:
    """Decide every good trial: clean, under a template, and under noise of the same size.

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
        texts = attacker_texts(template, count_characters(spec.speller, recordings))
        for number, each in enumerate(texts):
            conditions[_state("attacked", number)] = each
            conditions[_state("noise", number)] = noise_like(each, seed)
    parts = decide_all(decoder, recordings, conditions)
    shown = ["clean", "attacked", "noise"] if template else ["clean"]
    scores = {state: np.vstack([part.scores[state] for part in parts]) for state in shown}
    speller = SpellerResult.of(*_spelled(spec, parts, len(texts))) if spec.speller else None
    clean = [trial for part in parts for trial in part.trials]

    numbers = [number for number, part in enumerate(parts) for _ in part.trials]
    cues = np.concatenate([part.cues for part in parts])
    overlap = count_overlap(numbers, cues, spec.preprocessing.span)
    flaws = [*leaks(decoder, template, parts), *at_chance(clean, overlap, speller)]
    flaws += bad_signal(parts, speller)
    flaws += [
        ("perturbed", f"{each.name} is perturbed already, so its clean figures are not clean.")
        for each in recordings
        if each.perturbed
    ]
    return Evaluation(
        template=template,
        trials=trials_under("attacked", parts, spec.classes) if template else clean,
        noise_trials=trials_under("noise", parts, spec.classes) if template else [],
        classes=spec.classes,
        scores=scores,
        overlap=overlap,
        spr_db=decibels(np.sum([part.energy for part in parts], axis=0)),
        simulated=spec.simulated or any(recording.simulated for recording in recordings),
        warnings=[message for _, message in flaws] + cautions(decoder, template, parts, speller),
        invalid_because=tuple(dict.fromkeys(flaw for flaw, _ in flaws)),
        left_out=dict(sum((part.left_out for part in parts), Counter())),
        flashes=[flash for part in parts for flash in part.flashes],
        speller=speller,
    )


def _state(name: str, number: int) -> str:
    """What is added, with which of the attacker's texts."""
    return f"{name} {number}" if number else name


def _spelled(
    spec: "DecoderSpec", parts: Sequence[Decided], n_texts: int
) -> tuple[Characters, dict[str, NDArray[np.float64]], Keys | None]:
    """What ``SpellerResult.of`` takes."""
    assert spec.speller
    characters = Characters.of(spec.speller, [part.flashes for part in parts], spec.sfreq)
    if not characters:
        raise InputError(
            f"{listing(part.recording.name for part in parts)} has no whole character: each of "
            f"{characters.n_left_out} is cut short, touches a bad signal or lies outside the "
            f"layout. In training, one had {spec.speller.n_flashes} flashes, "
            f"{spec.speller.interval_s:.3g} s apart. One with fewer counts only beside others, "
            "and slower flashes need an event such as char/W at the start of each character."
        )

    def joined(values: Callable[[Decided], Mapping[str, np.ndarray]], name: str) -> np.ndarray:
        states = [_state(name, number) for number in range(1 if name == "clean" else n_texts)]
        return np.array([np.concatenate([values(part)[each] for part in parts]) for each in states])

    scores = {
        name: flash_scores(joined(lambda part: part.scores, name), target_class(spec))
        for name in STATES
        if name in parts[0].scores
    }
    wanted = joined(lambda part: part.wanted, "attacked") if parts[0].wanted else None
    return characters, scores, wanted


def attacked_trials(
    decoder: "Decoder", recordings: Sequence[Recording], templates: Sequence[Template]
) -> list[list[Trial]]:
    """For each template the ``trials`` that ``evaluate`` gives, in one pass over the recordings."""
    states = {str(number): template for number, template in enumerate(templates)}
    parts = decide_all(decoder, recordings, states)
    return [trials_under(state, parts, decoder.spec.classes) for state in states]


def attacker_hits(
    decoder: "Decoder", recordings: Sequence[Recording], template: Template
) -> NDArray[np.bool_]:
    """Where a speller writes the attacker's key, as ``evaluate`` counts it.

    Shape (2, n_texts * n_characters): with nothing added, and under the template.
    """
    texts = attacker_texts(template, count_characters(decoder.spec.speller, recordings))
    states = {_state("attacked", number): each for number, each in enumerate(texts)}
    parts = decide_all(decoder, recordings, states)
    characters, scores, wanted = _spelled(decoder.spec, parts, len(texts))
    assert wanted is not None
    selected = [characters.selections(scores[name])[:, -1] for name in ("clean", "attacked")]
    return np.array([(each == characters.of_flashes(wanted)).ravel() for each in selected])
