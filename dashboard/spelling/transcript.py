"""From the decisions on a speller's flashes to characters, as they are written."""

from collections import deque
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import Flash
from ...core.eeg.spelling import by_character, evidence, flash_scores, is_whole, meant_by
from ...core.eeg.tags import TARGET
from ...core.live.messages import Decision, DecoderInfo, Wanted
from ..records import Character

_RECENT = 64  # characters
_SHOWN = {"sample", "whole", "meant", "clean", "jammed", "wanted", "n_flashes"}
MAX_EXTRA_FLASHES = 2000  # a character with so many more than in training has missed its end


class Transcript:
    """The characters that one decoder writes on both streams.

    A character is given as soon as it has its usual number of flashes, or when the next begins.
    If more flashes follow it is given again, with the same ``sample``, and replaces the first.

    Args:
        decoder: A speller.
        wanted: What the jammer has said so far, by segment and start. Its owner adds to it.
    """

    def __init__(self, decoder: DecoderInfo, wanted: dict[tuple[int, int], Wanted]) -> None:
        speller = decoder.speller
        assert speller
        self._recent: deque[Character] = deque(maxlen=_RECENT)  # the oldest first
        self._usual = speller.n_flashes  # of a character in this stream, as far as it has come
        self._speller, self._sfreq, self._wanted = speller, decoder.sfreq, wanted
        self._target = decoder.classes.index(decoder.event_map[TARGET])
        self._lengths: deque[int] = deque(maxlen=1000)  # in flashes, of characters that ended
        # Of the present character:
        self._decisions: deque[Decision] = deque(maxlen=speller.n_flashes + MAX_EXTRA_FLASHES)
        self._flashes: deque[Flash] = deque(maxlen=self._decisions.maxlen)
        self._sample = 0
        self._pause_s: float | None = None
        self._may_end = True

    def on_loss(self) -> None:
        """Samples were lost, so the present character may have had flashes that we never see."""
        self._may_end = False

    def add(self, decision: Decision, flash: Flash) -> list[Character]:
        """The characters that this flash finishes or changes."""
        given = []
        if not self._flashes:
            self._begin(decision, None)
        else:
            last = self._flashes[-1]
            is_seam = decision.segment != self._decisions[-1].segment or flash.sample < last.sample
            if is_seam or len(by_character([last, flash])) > 1:
                follows = flash.from_start and not is_seam
                given.append(self._end(has_ended=follows and self._may_end))
                pause_s = (flash.start - last.sample) / self._sfreq
                self._begin(decision, pause_s if follows else None)
        self._decisions.append(decision)
        self._flashes.append(flash)
        extra = flash.number + 1 - self._usual
        if extra >= 0 and extra % self._speller.n_groups == 0:
            given.append(self._give(has_ended=False))
        return given

    def fill_in_wanted(self) -> list[Character]:
        """The characters that were given before the attacker's key for them was known."""
        filled = []
        for place, character in enumerate(list(self._recent)):
            if not character.wanted and (again := self._with_wanted(character)).wanted:
                self._recent[place] = again
                filled.append(again)
        return filled

    def view(self, swap_id: int) -> dict[str, Any]:
        """The latest characters over all swaps, and each key's evidence for the present one."""

        def shown(character: Character) -> dict[str, Any]:
            return character.model_dump(include=_SHOWN) | {"counts": character.swap == swap_id}

        clean, jammed = self._evidence().round(3).tolist()
        return {
            "characters": list(map(shown, self._recent)),
            "present": shown(self._character(has_ended=False)),
            "usual_flashes": self._usual,
            "evidence": {"clean": clean, "jammed": jammed},
        }

    def _with_wanted(self, character: Character) -> Character:
        wanted = self._wanted.get((character.segment, character.start))
        if wanted and character.swap in (None, wanted.swap):
            return character.model_copy(update={"wanted": wanted.key})
        return character

    def _begin(self, decision: Decision, pause_s: float | None) -> None:
        self._decisions.clear()
        self._flashes.clear()
        self._sample, self._pause_s, self._may_end = decision.index, pause_s, True

    def _end(self, *, has_ended: bool) -> Character:
        last = self._flashes[-1]
        if has_ended and last.from_start:
            self._lengths.append(last.number + 1)
            self._usual = median_high(self._lengths)
        character = self._give(has_ended=has_ended)
        # A streamer that restarts numbers its segments anew.
        self._wanted.pop((character.segment, character.start), None)
        return character

    def _give(self, *, has_ended: bool) -> Character:
        if self._recent and self._recent[-1].sample == self._sample:
            self._recent.pop()
        self._recent.append(self._character(has_ended=has_ended))
        return self._recent[-1]

    def _evidence(self) -> NDArray[np.float64]:
        """Shape (2, n_keys): clean and jammed."""
        both = [(each.clean_probabilities, each.jammed_probabilities) for each in self._decisions]
        return evidence(self._speller, self._flashes, flash_scores(both, self._target).T)

    def _character(self, *, has_ended: bool) -> Character:
        speller, flashes, decision = self._speller, self._flashes, self._decisions[-1]
        clean, jammed = (speller.keys[key] for key in self._evidence().argmax(-1))
        swaps, last = {each.swap for each in self._decisions}, flashes[-1]
        duration_s = (last.sample - last.start) / self._sfreq
        character = Character(
            sample=self._sample,
            recording=decision.recording,
            segment=decision.segment,
            start=last.start,
            swap=decision.swap if len(swaps) == 1 else None,
            whole=is_whole(speller, flashes, self._usual, has_ended=has_ended),
            meant=meant_by(speller, flashes),
            clean=clean,
            jammed=jammed,
            n_flashes=len(flashes),
            interval_s=duration_s / last.number if last.number else None,
            pause_s=self._pause_s,
        )
        return self._with_wanted(character)
