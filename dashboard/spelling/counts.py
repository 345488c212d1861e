"""The measures of the characters that count for one swap, live and in the history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

import numpy as np

from ...core import Speller
from ...core.eeg.spelling import Characters, transfer_rate
from ...core.measures import Estimate, share
from ..records import Character, SpellerMeasures

MAX_CHARACTERS = 5000  # beyond this the oldest make way

Place = tuple[int, int]  # a character's recording, and its start there


def _place(character: Character) -> Place:
    return character.recording, character.start


class CharacterCounts:
    """Holds each character once for each key that the attacker wanted there."""

    def __init__(self) -> None:
        self._attempts: dict[tuple[Place, str | None], Character] = {}
        self._measures: dict[bool, SpellerMeasures] = {}

    def add(self, character: Character) -> None:
        key = _place(character), character.wanted
        earlier = self._attempts.get(key)
        if earlier and earlier.whole and earlier.sample != character.sample:
            return  # A loop adds no evidence.
        if earlier and earlier.sample != character.sample:
            del self._attempts[key]  # It was cut short then, and takes its turn in the text now.
        self._attempts[key] = character
        if len(self._attempts) > MAX_CHARACTERS:
            del self._attempts[next(iter(self._attempts))]
        self._measures.clear()

    def measures(self, speller: Speller, *, on: bool) -> SpellerMeasures:
        """``on`` says whether a template is added."""
        if on not in self._measures:
            self._measures[on] = self._measure(speller, on)
        return self._measures[on]

    def _measure(self, speller: Speller, on: bool) -> SpellerMeasures:
        kept = [each for each in self._attempts.values() if each.whole]
        # What is known of some characters must be known of all, so that all measures share them.
        kept = [each for each in kept if each.meant] or kept
        kept = [each for each in kept if each.wanted] or kept
        kept.sort(key=lambda each: each.sample)
        meant, clean, jammed, wanted = (
            "".join(getattr(each, name) or "" for each in kept)
            for name in ("meant", "clean", "jammed", "wanted")
        )
        places = list(map(_place, kept))
        written = {"clean": clean, "attacked": jammed} if on else {"clean": clean}
        measures: dict[str, dict[str, Estimate]] = {}
        if kept:
            seconds = _seconds(speller, {_place(each): each for each in kept}.values())
            aims = (("accuracy", "itr", meant), ("attacker_score", "attacker_itr", wanted))
            for state, text in written.items():
                found = measures[state] = {}
                for name, rate, aim in aims:
                    if aim:
                        found[name] = _agreement(places, text, aim)
                        found[rate] = transfer_rate(found[name], len(speller.keys), seconds)
        return SpellerMeasures(
            meant=meant or None,
            clean=clean,
            attacked=written.get("attacked"),
            wanted=wanted or None,
            n_characters=len(set(places)),
            n_left_out=len({place for place, _ in self._attempts} - set(places)),
            measures=measures,
        )


def _agreement(places: Sequence[Place], text: str, aim: str) -> Estimate:
    """The attempts on one character are averaged first, so the interval is over characters."""
    hits = defaultdict(list)
    for place, written, key in zip(places, text, aim, strict=True):
        hits[place].append(written == key)
    return share(list(map(fmean, hits.values())))


def _seconds(speller: Speller, characters: Iterable[Character]) -> float:
    """The time for one selection, with its pause."""
    rows, intervals, pauses = [], [], []
    for each in characters:
        rows.append(slice(0, each.n_flashes))
        intervals.append(each.interval_s)
        pauses.append(each.pause_s)
    timed = Characters(
        speller,
        flashes=(),
        rows=rows,
        meant=np.empty(0, np.intp),
        n_left_out=0,
        interval_s=median(list(filter(None, intervals)) or [speller.interval_s]),
        pause_s=median(list(filter(None, pauses)) or [speller.pause_s]),
    )
    return timed.seconds(timed.repetitions)
