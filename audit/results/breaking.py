"""The breaking point: the smallest budget that takes half of the accuracy above chance away.

It is an upper bound, since a better attack can only lower it. The accuracy is the balanced one,
or for a speller that of its characters.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import Result, Unlisted
from ...core.eeg.spelling import Keys
from ...core.measures import Estimate, chance_level
from ...jammer.attacks import LADDER, MASKING_GAP
from ..cells import NOISE_EVERY, Cell, DecoderCell, LadderCell, Output
from .rows import Choices, Decided, PooledTrials, Row, by_seed, group_by, pooled_wanted
from .spelling import ACCURACY
from .wording import aim, attack_name

Who = tuple[str, str, str]  # a protocol, a decoder and a subject
Curve = Sequence[tuple[float, Estimate]]  # against microvolts

_N_RESAMPLES = 2000
_MAX_BLOCKS = 500  # of one class; bounds the resampling's memory


class Rung(NamedTuple):
    """One template's budget, and what the decoder made of the test trials under it."""

    xi: float
    max_uv: float
    attack: str
    choices: Choices  # (n_seeds, n_placements, n_trials)
    written: Keys | None = None  # by a speller, (n_seeds, n_placements, n_characters)
    wanted: Keys | None = None  # by its attacker, (n_placements, n_characters)


Ladder = tuple[list[Rung], list[Rung]]  # under the templates, and under noise


class BreakingPoint(Result):
    """Of one decoder on one subject. A budget of None lies beyond the largest that was tried."""

    protocol: str
    decoder: str
    subject: str
    xi: float | None
    max_uv: float | None
    low: float  # microvolts; the 95% interval lies above this budget
    high: float | None  # and ends at this one
    xi_low: float
    xi_high: float | None
    attack: str
    largest_uv: float  # the largest budget that was tried
    n_trials: int
    clean_bca: Estimate
    attacked_bca: Estimate | None
    # These four are a speller's.
    n_characters: int | None = None
    clean_character_accuracy: Estimate | None = None
    attacked_character_accuracy: Estimate | None = None
    attacker_score: Estimate | None = None
    uniform: "BreakingPoint | None" = None  # the same, if every channel may get as much as any
    threshold: Unlisted[float]  # at or below this accuracy, the decoder counts as broken
    curve: Unlisted[Curve]  # each budget of the ladder, and its accuracy
    noise_curve: Unlisted[Curve]
    attacker_curve: Unlisted[Curve]  # of the attacker's score on a speller
    is_off_the_curve: Unlisted[bool]  # it comes from one of the study's own attacks

    @property
    def clean_accuracy(self) -> Estimate:
        return self.clean_character_accuracy or self.clean_bca

    @property
    def attacked_accuracy(self) -> Estimate | None:
        return self.attacked_character_accuracy or self.attacked_bca

    @property
    def least_uv(self) -> float:
        """The fewest microvolts that broke the decoder in either way. Infinite if none did."""
        own = math.inf if self.max_uv is None else self.max_uv
        return min(own, self.uniform.least_uv) if self.uniform else own


def breaking_point(
    who: Who,
    trials: PooledTrials,
    ladder: Sequence[Rung],
    noise: Sequence[Rung],
    others: Sequence[Rung] = (),
) -> BreakingPoint:
    """The first budget that breaks the decoder, among those of a rising ``ladder``.

    ``others`` are more templates on the stream, within the same kind of budget. One that breaks
    the decoder sooner than the ladder does is as good a proof.
    """
    characters = trials.characters

    def measures(rung: Rung) -> dict[str, Estimate]:
        if characters and rung.written is not None:
            return characters.measure(rung.written, rung.wanted)
        return trials.measure(rung.choices, None)

    def curve(rungs: Sequence[Rung], name: str) -> Curve:
        return [(rung.max_uv, measures(rung)[name]) for rung in rungs]

    rungs = sorted([*ladder, *others], key=lambda rung: rung.max_uv)
    nothing = Rung(0, 0, "", trials.clean, characters.clean if characters else None)
    if characters:
        name, chance, meant = ACCURACY, 1 / characters.n_keys, characters.found.meant
        hits = np.array([np.mean(rung.written == meant, (0, 1)) for rung in (nothing, *rungs)])
        labels, overlap = np.zeros(len(meant), np.int64), 0
    else:
        name, chance = "bca", chance_level(trials.label)
        hits = np.array([np.mean(r.choices == trials.label, (0, 1)) for r in (nothing, *rungs)])
        labels, overlap = trials.label, trials.overlap
    first, low, high = first_break(labels, hits[0], hits[1:], overlap, chance)
    beyond: list[Rung | None] = [*rungs, None]
    broken, above = beyond[first], beyond[high]
    # The break lies somewhere below its rung, and two ladders have the same budgets.
    lowest = rungs[low].max_uv if low < len(rungs) else math.inf
    below = next((rung for rung in reversed(rungs) if rung.max_uv < lowest), None)
    clean, attacked = measures(nothing), measures(broken) if broken else {}
    protocol, decoder, subject = who
    return BreakingPoint(
        protocol=protocol,
        decoder=decoder,
        subject=subject,
        xi=broken.xi if broken else None,
        max_uv=broken.max_uv if broken else None,
        low=below.max_uv if below else 0.0,
        high=above.max_uv if above else None,
        xi_low=below.xi if below else 0.0,
        xi_high=above.xi if above else None,
        attack=(broken or ladder[-1]).attack,
        largest_uv=ladder[-1].max_uv,
        n_trials=len(trials.label),
        clean_bca=trials.measure(trials.clean, None)["bca"],
        attacked_bca=trials.measure(broken.choices, None)["bca"] if broken else None,
        n_characters=len(characters.found) if characters else None,
        clean_character_accuracy=clean.get(ACCURACY),
        attacked_character_accuracy=attacked.get(ACCURACY),
        attacker_score=attacked.get("attacker_score"),
        threshold=broken_below(clean[name].value, chance),
        curve=curve(ladder, name),
        noise_curve=curve(noise, name),
        attacker_curve=curve(ladder, "attacker_score") if characters else (),
        is_off_the_curve=any(rung is broken for rung in others),
    )


def broken_below(clean: float, chance: float) -> float:
    """The accuracy at which half of the ``clean`` one above chance is gone."""
    return (clean + chance) / 2


def first_break(
    labels: NDArray[np.int64],
    clean: NDArray[np.float64],
    right: NDArray[np.float64],
    overlap: int,
    chance: float,
) -> tuple[int, int, int]:
    """The first rung that breaks the decoder, or n_rungs, and the ends of its 95% interval.

    ``clean`` (n_trials,) and ``right`` (n_rungs, n_trials) say how often each trial was decided
    rightly. The interval is a bootstrap over each class's trials, in blocks where they overlap.
    Its percentiles are widened for few trials (Hesterberg 2015), as Student's interval is.
    A speller's trials here are its characters, all of one class.
    """
    from scipy.special import ndtr, stdtrit

    classes = np.unique(labels)
    rng = np.random.default_rng(0)
    # The mean of this over the classes is at most half of chance where the decoder is broken.
    kept = right - clean / 2
    means, resampled = np.zeros(len(right)), np.zeros((_N_RESAMPLES, len(right)))
    fewest = math.inf  # blocks in a class
    for name in classes:
        own = kept[:, labels == name]
        length = max(overlap + 1, math.ceil(own.shape[1] / _MAX_BLOCKS))
        starts = np.arange(0, own.shape[1], length)
        sums, sizes = np.add.reduceat(own, starts, axis=1), np.diff(starts, append=own.shape[1])
        counts = rng.multinomial(len(starts), np.full(len(starts), 1 / len(starts)), _N_RESAMPLES)
        means += own.mean(1) / len(classes)
        resampled += counts @ sums.T / (counts @ sizes)[:, None] / len(classes)
        fewest = min(fewest, len(starts))

    def first(values: NDArray[np.float64]) -> NDArray[np.intp]:
        broken = values <= chance / 2 + 1e-9
        return np.where(broken.any(-1), broken.argmax(-1), len(right))

    found = int(first(means))
    if fewest < 2:
        return found, 0, len(right)
    tail = float(ndtr(-math.sqrt(fewest / (fewest - 1)) * stdtrit(fewest - 1, 0.975)))
    low = int(np.quantile(first(resampled), tail, method="lower"))
    high = int(np.quantile(first(resampled), 1 - tail, method="higher"))
    return found, min(low, found), max(high, found)


def who_of(cell: DecoderCell) -> Who:
    return cell.split.protocol, cell.decoder.name, cell.split.subject


def breaking_points(
    cells: Sequence[LadderCell],
    finished: Container[Cell],
    read: Callable[[Cell], Output],
    trials: Mapping[tuple[str, str], Mapping[str, PooledTrials]],
    decided: Mapping[Row, Decided],
) -> tuple[list[BreakingPoint], set[tuple[str, str]]]:
    """The finished ladders' points, and each protocol and decoder whose gradient misled `auto`.

    ``decided`` holds the choices under the study's own attacks. Those on the stream count too.
    """
    rungs: dict[Who, list[Rung]] = defaultdict(list)
    shares: dict[Who, list[Rung]] = defaultdict(list)  # those whose budget is an xi of the ladder's
    for row in (row for row in decided if row.condition.added_to == "stream"):
        c = row.condition
        name = f"{attack_name(c)}, {aim(c)}"
        who = c.protocol, c.decoder, str(row.subject)
        found, characters = decided[row], decided[row].trials.characters
        wanted = characters.of_trials(found.wanted) if characters else None
        written = found.written.get("attacked")
        rungs[who].append(Rung(row.xi, row.max_uv, name, found.attacked, written, wanted))
        if not c.budget.in_uv and row.xi <= LADDER[-1]:
            shares[who].append(rungs[who][-1])

    points = []
    shortfalls: dict[tuple[str, str], list[float]] = defaultdict(list)
    for who, own in group_by(cells, lambda cell: who_of(cell.decoder_cell)).items():
        if not all(cell in finished for cell in own):
            continue
        tested = trials[who[:2]][who[2]]
        outputs = {cell: read(cell) for cell in own}
        by_spread: list[Ladder] = []
        even: list[Ladder] = []
        for (is_uniform, _), folds in group_by(own, lambda c: (c.uniform, c.timing)).items():
            ladder = pooled_ladder([outputs[cell] for cell in folds], tested)
            (even if is_uniform else by_spread).append(ladder)
        # Every template lies within a uniform budget of its largest value.
        uniform = _lowest(who, tested, even, [*_attacks(by_spread), *rungs[who]])
        point = _lowest(who, tested, by_spread, shares[who])
        points.append(point.model_copy(update={"uniform": uniform}))
        shortfalls[who[:2]] += [outputs[c].facts["shortfall"] for c in own if not c.timing]
    return points, {key for key, own in shortfalls.items() if np.mean(own) > MASKING_GAP}


def _attacks(ladders: Iterable[Ladder]) -> list[Rung]:
    return [rung for attacked, _ in ladders for rung in attacked]


def _lowest(
    who: Who, trials: PooledTrials, ladders: Sequence[Ladder], others: Sequence[Rung]
) -> BreakingPoint:
    """The point over all of them. Its curves are those of the ladder that it lies on."""
    points = []
    for ladder in ladders:
        rivals = _attacks(each for each in ladders if each is not ladder)
        points.append(breaking_point(who, trials, *ladder, [*rivals, *others]))
    return min(points, key=lambda point: point.is_off_the_curve)


def pooled_ladder(outputs: Sequence[Output], trials: PooledTrials) -> Ladder:
    """One subject's ladder over all folds and seeds, under the templates and under noise."""
    n_seeds, characters = len(trials.clean), trials.characters
    wanted = characters.of_trials(pooled_wanted(outputs, n_seeds)) if characters else None

    def pooled(name: str, number: int) -> np.ndarray:
        return by_seed([each.arrays[name][number] for each in outputs], n_seeds)

    def decided(state: str, number: int) -> tuple[Choices, Keys | None]:
        written = characters.select(pooled(f"{state}_scores", number)) if characters else None
        return pooled(state, number), written

    ladder = []
    for number, xi in enumerate(outputs[0].facts["xi"]):
        attack = Counter(each.facts["attack"][number] for each in outputs).most_common(1)[0][0]
        max_uv = max(each.facts["max_uv"][number] for each in outputs)
        ladder.append(Rung(xi, max_uv, attack, *decided("attacked", number), wanted))
    noise = [
        Rung(rung.xi, rung.max_uv, "noise", *decided("noise", number))
        for number, rung in enumerate(ladder[::NOISE_EVERY])
    ]
    return ladder, noise
