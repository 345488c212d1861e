"""What a speller writes in an evaluation: the attacker's texts, and the result."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ..core import Flash, InputError, Recording, Result, Template
from ..core.eeg.speller import AttackerText
from ..core.eeg.spelling import Characters, Keys, measure_spelling, spelling_p_value
from ..core.measures import CHANCE_LEVEL, Estimate

_MOST_ATTEMPTS = 360  # characters times texts


def attacker_texts(
    template: Template, n_characters: int, most: int = _MOST_ATTEMPTS
) -> list[Template]:
    """The template with each text that it is to be tried with.

    One that has a text keeps it. Otherwise it spells the layout's keys in turn, starting from each,
    so that every character meets every key. Where that takes more than ``most`` attempts, it starts
    from fewer, evenly spaced.
    """
    if not template.speller or template.text:
        return [template]
    keys = template.speller.keys
    count = int(np.clip(most // max(n_characters, 1), 1, len(keys)))
    starts = np.arange(count) * len(keys) // count
    return [template.spelling(keys[start:] + keys[:start]) for start in starts]


def wanted_keys(template: Template, recording: Recording, flashes: Sequence[Flash]) -> Keys:
    """The key that a `chosen` template is after at some ``flashes`` of a recording at its rate."""
    speller = template.speller
    assert speller
    attacker = AttackerText(speller, template.text or speller.keys)
    wanted = {flash.sample: attacker.key_at(flash) for flash in speller.flashes(recording)}
    try:
        return np.array([speller.keys.index(wanted[each.sample]) for each in flashes], np.intp)
    except KeyError:
        raise InputError(
            f"The template does not know all the flashes of {recording.name} by their labels. "
            "Craft one on this speller."
        ) from None


class Repetitions(Result):
    """What the speller would have written, had it stopped after so many repetitions.

    Attributes:
        repetitions: Of every group of keys.
        seconds: For one character, with the pause after it.
        texts: What is written under `clean`, and with a template under `noise` and `attacked`.
        measures: For each of those: `accuracy` and `itr` in bits a minute, and under a template
            that spells also `attacker_score` and `attacker_itr`.
    """

    repetitions: int
    seconds: float
    texts: dict[str, str]
    measures: dict[str, dict[str, Estimate]]


class SpellerResult(Result):
    """What a speller writes, and its measures with 95% intervals over characters.

    Attributes:
        meant: What the person meant.
        clean: What is written with nothing added.
        noise: What is written under noise with the template's timing and budget.
        attacked: What is written under the template.
        wanted: What the attacker wanted there, if the template spells.
        n_texts: How many of the attacker's texts the measures are a mean over. The strings above
            are those of the first.
        n_characters: Those that are counted.
        n_left_out: Those that are not whole, or for which no key of the layout was meant.
        above_chance: Whether the clean speller gets more of them right than guessing would.
        measures: Those of the last of ``by_repetitions``, with the `auc` of single flashes.
        by_repetitions: The result after each repetition.
    """

    meant: str
    clean: str
    noise: str | None
    attacked: str | None
    wanted: str | None
    n_texts: int
    n_characters: int
    n_left_out: int
    above_chance: bool
    measures: dict[str, dict[str, Estimate]]
    by_repetitions: list[Repetitions]

    @classmethod
    def of(
        cls, characters: Characters, scores: Mapping[str, NDArray[np.float64]], wanted: Keys | None
    ) -> "SpellerResult":
        """From each state's ``flash_scores`` (n_texts, n_flashes), and ``wanted`` keys likewise."""
        if wanted is not None:
            wanted = characters.of_flashes(wanted)
        selected = {state: characters.selections(each) for state, each in scores.items()}
        meant, n_keys = characters.meant, len(characters.speller.keys)
        curve = []
        for count in range(1, characters.repetitions + 1):
            seconds = characters.seconds(count)
            keys = {state: each[:, count - 1] for state, each in selected.items()}
            texts = {state: characters.text(each[0]) for state, each in keys.items()}
            measures = {
                state: measure_spelling(meant, each, wanted, n_keys, seconds)
                for state, each in keys.items()
            }
            curve.append(
                Repetitions(repetitions=count, seconds=seconds, texts=texts, measures=measures)
            )
        return cls(
            meant=characters.text(meant),
            clean=texts["clean"],
            noise=texts.get("noise"),
            attacked=texts.get("attacked"),
            wanted=None if wanted is None else characters.text(wanted[0]),
            n_texts=1 if wanted is None else len(wanted),
            n_characters=len(characters),
            n_left_out=characters.n_left_out,
            above_chance=spelling_p_value(meant, keys["clean"][0], n_keys) <= CHANCE_LEVEL,
            measures={
                state: measures[state] | {"auc": characters.auc(scores[state])} for state in scores
            },
            by_repetitions=curve,
        )
