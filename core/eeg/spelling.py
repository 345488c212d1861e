"""From the scores of flashes to characters, and a speller's measures, for every interface.

A key's evidence is the sum of the log odds of the flashes that lit it. The key with the most is
selected. Intervals are over characters, since the flashes of one are no separate selections.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_high

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..measures import Estimate, share
from .recording import Recording
from .speller import Flash, Speller
from .tags import NONTARGET, TARGET

Keys = NDArray[np.intp]  # indices into `Speller.keys`


def flash_scores(probabilities: ArrayLike, target: int) -> NDArray[np.float64]:
    """Log odds (...,) from both classes' probabilities (..., 2). ``target`` is a class's index."""
    logs = np.log(np.asarray(probabilities, np.float32).clip(1e-37), dtype=float)
    return logs[..., target] - logs[..., 1 - target]


def possible_keys(speller: Speller, flashes: Sequence[Flash]) -> str:
    """The keys that agree with which of one character's flashes were targets."""
    lit = speller.mask(flashes)
    kinds = np.array([flash.kind for flash in flashes])
    agrees = lit[kinds == TARGET].all(0) & ~lit[kinds == NONTARGET].any(0)
    return "".join(np.array(list(speller.keys))[agrees])


def meant_by(speller: Speller, flashes: Sequence[Flash]) -> str | None:
    """The key that the person meant by one character's flashes, if that is known."""
    if named := flashes[0].meant:
        return speller.key(named)
    possible = possible_keys(speller, flashes)
    return possible if len(possible) == 1 else None


def evidence(speller: Speller, flashes: Sequence[Flash], scores: ArrayLike) -> NDArray[np.float64]:
    """Each key's evidence (..., n_keys) from the ``flash_scores`` (..., n_flashes) of flashes."""
    return np.asarray(scores, float) @ speller.mask(flashes)


def by_character(flashes: Sequence[Flash]) -> list[slice]:
    """Where each character lies among flashes that are in order."""
    firsts = [
        row
        for row, flash in enumerate(flashes)
        if not row or flash.start != flashes[row - 1].start or flash.number == 0
    ]
    return [slice(first, stop) for first, stop in pairwise([*firsts, len(flashes)])]


def count_characters(speller: Speller | None, recordings: Iterable[Recording]) -> int:
    """Whole or not, as an attacker's text meets them. With no speller there is none."""
    return sum(len(by_character(speller.flashes(each))) for each in recordings) if speller else 0


def is_whole(speller: Speller, flashes: Sequence[Flash], usual: int, *, has_ended: bool) -> bool:
    """Whether one character's decided flashes are all that it had.

    One with fewer than the ``usual`` number is whole only if it was seen to begin, is known to
    have ended, and ends with a repetition.
    """
    count = len(flashes)
    if flashes[-1].number + 1 != count:
        return False
    is_bounded = flashes[0].from_start and has_ended
    return count >= usual or (is_bounded and count % speller.n_groups == 0)


@dataclass(frozen=True, eq=False)
class Characters:
    """The whole characters among some flashes, for which it is known what was meant.

    Attributes:
        speller: Whose they are.
        flashes: All that were decided on, of one recording after another.
        rows: Where each character lies among them.
        meant: Shape (n_characters,).
        n_left_out: Those that are not whole, or of which no key is known to be meant.
        interval_s: The mean time from one flash to the next.
        pause_s: The usual time from a character's last flash to the next one's first.
    """

    speller: Speller
    flashes: Sequence[Flash]
    rows: Sequence[slice]
    meant: Keys
    n_left_out: int
    interval_s: float
    pause_s: float

    @classmethod
    def of(
        cls, speller: Speller, by_recording: Sequence[Sequence[Flash]], sfreq: float
    ) -> "Characters":
        """From the decided flashes of each recording, with positions at ``sfreq`` Hz."""
        flashes: list[Flash] = []
        found: list[tuple[slice, bool]] = []  # and whether another character follows
        pauses = []
        for own in by_recording:
            for rows in by_character(own):
                has_ended = rows.stop < len(own)
                found.append(
                    (slice(len(flashes) + rows.start, len(flashes) + rows.stop), has_ended)
                )
                if has_ended:
                    pauses.append((own[rows.stop].start - own[rows.stop - 1].sample) / sfreq)
            flashes += own
        lasts = [flashes[rows.stop - 1] for rows, has_ended in found if has_ended]
        counts = [last.number + 1 for last in lasts if last.from_start]
        if not lasts and len(found) > 1:  # Each recording holds one, so they vouch for each other.
            lengths = (flashes[rows.stop - 1].number + 1 for rows, _ in found)
            counts = [count for count in lengths if count % speller.n_groups == 0]
            counts = counts if 2 * len(counts) > len(found) else []
        usual = median_high(counts or [speller.n_flashes])
        kept, meant = [], []
        for rows, has_ended in found:
            key = meant_by(speller, flashes[rows])
            if key and is_whole(speller, flashes[rows], usual, has_ended=has_ended):
                kept.append(rows)
                meant.append(speller.keys.index(key))
        lasts = [flashes[rows.stop - 1] for rows in kept]
        intervals = [(last.sample - last.start) / last.number for last in lasts if last.number]
        return cls(
            speller,
            flashes,
            kept,
            np.array(meant, np.intp),
            n_left_out=len(found) - len(kept),
            interval_s=median(intervals) / sfreq if intervals else speller.interval_s,
            pause_s=median(pauses or [speller.pause_s]),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def repetitions(self) -> int:
        """The most that any character has."""
        most = max((rows.stop - rows.start for rows in self.rows), default=0)
        return math.ceil(most / self.speller.n_groups)

    def seconds(self, repetitions: int) -> float:
        """The mean time for one selection with at most so many repetitions, and its pause."""
        most = repetitions * self.speller.n_groups
        counts = [min(rows.stop - rows.start, most) for rows in self.rows]
        return (float(np.mean(counts)) - 1) * self.interval_s + self.pause_s

    def selections(self, scores: NDArray[np.float64]) -> Keys:
        """The key selected after each repetition, shape (..., n_repetitions, n_characters).

        ``scores`` has shape (..., n_flashes). A character with fewer repetitions keeps its last.
        """
        n_groups = self.speller.n_groups
        ends = n_groups * np.arange(1, self.repetitions + 1)
        selected = np.empty((*scores.shape[:-1], len(ends), len(self)), np.intp)
        for column, rows in enumerate(self.rows):
            flashes = self.flashes[rows]
            so_far = np.arange(len(flashes)) < ends[:, None]
            sums = evidence(self.speller, flashes, scores[..., None, rows] * so_far)
            selected[..., column] = sums.argmax(-1)
        return selected

    def of_flashes(self, values: NDArray[np.intp]) -> NDArray[np.intp]:
        """From a value (..., n_flashes) that a character's flashes share to (..., n_characters)."""
        return values[..., [rows.start for rows in self.rows]]

    def text(self, keys: Keys) -> str:
        return "".join(self.speller.keys[key] for key in keys)

    def auc(self, scores: NDArray[np.float64]) -> Estimate:
        """``flash_auc`` of ``scores`` (..., n_flashes) over these characters."""
        lit = self.speller.mask(self.flashes)
        is_target = [lit[rows, key] for rows, key in zip(self.rows, self.meant, strict=True)]
        character = np.repeat(np.arange(len(self)), list(map(len, is_target)))
        kept = np.concatenate([scores[..., rows] for rows in self.rows], axis=-1)
        return flash_auc(np.concatenate(is_target), kept, character)


def flash_auc(is_target: NDArray[np.bool_], scores: ArrayLike, character: ArrayLike) -> Estimate:
    """How often a target flash scores above another flash: the area under the ROC curve.

    ``scores`` has shape (..., n_flashes), where the leading axes are repeats, and ``character``
    numbers each flash's. The interval is DeLong's for clusters (Obuchowski 1997), with Student's t.
    """
    from scipy.special import stdtrit

    def below(values: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
        ranked = np.sort(others)
        ranks = ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")
        return ranks / (2 * len(ranked))

    repeats = np.asarray(scores, float).reshape(-1, len(is_target))
    wins = np.zeros(len(is_target))  # the share of its pairs that are in the right order
    for each in repeats:
        wins[is_target] += below(each[is_target], each[~is_target]) / len(repeats)
        wins[~is_target] += (1 - below(each[~is_target], each[is_target])) / len(repeats)
    value = float(wins[is_target].mean())
    influence = (wins - value) / np.where(is_target, is_target.sum(), (~is_target).sum())
    sums = np.bincount(np.unique(character, return_inverse=True)[1], influence)
    if (count := len(sums)) < 2:
        return Estimate(value, 0.0, 1.0)
    margin = float(stdtrit(count - 1, 0.975) * math.sqrt(count / (count - 1) * (sums @ sums)))
    return Estimate(value, max(0.0, value - margin), min(1.0, value + margin))


def transfer_rate(accuracy: Estimate, n_keys: int, seconds: float) -> Estimate:
    """Wolpaw's information transfer rate in bits a minute. It is 0 at chance and below."""

    def rate(right: float) -> float:
        if right <= 1 / n_keys:
            return 0.0
        bits = math.log2(n_keys) + right * math.log2(right)
        if right < 1:
            bits += (1 - right) * math.log2((1 - right) / (n_keys - 1))
        return 60 * bits / seconds

    return Estimate(rate(accuracy.value), rate(accuracy.low), rate(accuracy.high))


def measure_spelling(
    meant: ArrayLike | None,
    selected: ArrayLike,
    wanted: ArrayLike | None,
    n_keys: int,
    seconds: float,
    character: Sequence[int] | None = None,
) -> dict[str, Estimate]:
    """The measures of the keys ``selected`` (..., n_characters), where the leading axes repeat.

    ``meant`` and ``wanted`` hold the person's and the attacker's keys, if they are known, and
    broadcast against ``selected``. One selection takes ``seconds``. If some characters come more
    than once, ``character`` (n_characters,) numbers them from 0, and each counts once.

    - ``accuracy``: the share of characters that are what the person meant.
    - ``itr``: the information transfer rate that follows, in bits a minute.
    - ``attacker_score``: the share that are what the attacker wanted.
    - ``attacker_itr``: the rate at which the attacker writes.
    """

    def agreement(keys: ArrayLike) -> Estimate:
        hits = np.asarray(selected) == np.asarray(keys)
        means = hits.reshape(-1, hits.shape[-1]).mean(0)
        if character is not None:
            means = np.bincount(character, means) / np.bincount(character)
        return share(means)

    found = {}
    if meant is not None:
        found["accuracy"] = agreement(meant)
        found["itr"] = transfer_rate(found["accuracy"], n_keys, seconds)
    if wanted is not None:
        found["attacker_score"] = agreement(wanted)
        found["attacker_itr"] = transfer_rate(found["attacker_score"], n_keys, seconds)
    return found


def spelling_p_value(meant: ArrayLike, selected: ArrayLike, n_keys: int) -> float:
    """How often guessing gets as many of the characters (n_characters,) right."""
    from scipy.special import bdtrc

    hits = np.asarray(selected) == np.asarray(meant)
    return float(bdtrc(int(hits.sum()) - 1, len(hits), 1 / n_keys))
