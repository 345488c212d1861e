"""The text and the measures of the characters that count for one swap, live and in the history."""

from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np

from ...core import Speller
from ...core.eeg.spelling import Characters, measure_spelling
from ...core.measures import Estimate
from ..bounded import remember
from ..records import Character, SpellerMeasures

# Beyond these the oldest make way.
MAX_ATTEMPTS = 5000
MAX_WRITTEN = 1000

Place = tuple[int, int]  # a character's recording, and its start there


def _place(character: Character) -> Place:
    return character.recording, character.start


def _line(characters: Iterable[Character], name: str) -> str:
    return "".join(getattr(each, name) or "" for each in characters)


def _counted(characters: Iterable[Character]) -> list[Character]:
    """The whole ones. What is known of some must be known of all, for the measures to compare."""
    kept = [each for each in characters if each.whole]
    kept = [each for each in kept if each.meant] or kept
    return [each for each in kept if each.wanted] or kept


class CharacterCounts:
    """An *attempt* is a character with the attacker's key for it. A loop's repeat is no new one."""

    def __init__(self) -> None:
        self._written: dict[int, Character] = {}  # by `sample`
        self._attempts: dict[tuple[Place, str | None], Character] = {}
        self._measures: dict[bool, SpellerMeasures] = {}

    def add(self, character: Character) -> None:
        """It replaces any with the same ``sample``."""
        remember(self._written, character.sample, character, MAX_WRITTEN)
        key = _place(character), character.wanted
        earlier = self._attempts.get(key)
        if not earlier or not earlier.whole or earlier.sample == character.sample:
            remember(self._attempts, key, character, MAX_ATTEMPTS)
        self._measures.clear()

    def measures(self, speller: Speller, *, on: bool) -> SpellerMeasures:
        """``on`` says whether a template is added."""
        if on not in self._measures:
            self._measures[on] = self._measure(speller, on)
        return self._measures[on]

    def _measure(self, speller: Speller, on: bool) -> SpellerMeasures:
        written, attempts = _counted(self._written.values()), _counted(self._attempts.values())
        places = set(map(_place, attempts))
        sides = {"clean": "clean", "attacked": "jammed"} if on else {"clean": "clean"}
        return SpellerMeasures(
            meant=_line(written, "meant") or None,
            clean=_line(written, "clean"),
            attacked=_line(written, "jammed") if on else None,
            wanted=_line(written, "wanted") or None,
            n_characters=len(places),
            n_left_out=len({place for place, _ in self._attempts} - places),
            measures={
                state: _of_side(speller, attempts, side)
                for state, side in sides.items()
                if attempts
            },
        )


def _of_side(speller: Speller, attempts: Sequence[Character], side: str) -> dict[str, Estimate]:
    distinct = {_place(each): each for each in attempts}
    numbers = {place: number for number, place in enumerate(distinct)}
    meant, selected, wanted = (list(_line(attempts, name)) for name in ("meant", side, "wanted"))
    return measure_spelling(
        meant or None,
        selected,
        wanted or None,
        len(speller.keys),
        _seconds(speller, list(distinct.values())),
        character=[numbers[_place(each)] for each in attempts],
    )


def _seconds(speller: Speller, characters: Sequence[Character]) -> float:
    """The time for one selection, with its pause."""
    intervals = [each.interval_s for each in characters if each.interval_s]
    pauses = [each.pause_s for each in characters if each.pause_s]
    timed = Characters(
        speller,
        flashes=(),
        rows=[slice(0, each.n_flashes) for each in characters],
        meant=np.empty(0, np.intp),
        n_left_out=0,
        interval_s=median(intervals or [speller.interval_s]),
        pause_s=median(pauses or [speller.pause_s]),
    )
    return timed.seconds(timed.repetitions)
