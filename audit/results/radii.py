"""Pooling the proven radii of a study's folds and seeds, and holding every attack against them."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core import Inject
from ...core.measures import Estimate, chance_level, share
from ...jammer.attacks import LADDER
from ..cells import Cell, LadderCell, Output, Plan, ProofCell
from ..proof import Radii, proven_measures, within
from ..study import Budget
from .breaking import BreakingPoint, Rung, Who, broken_below, pooled_ladder, who_of
from .proofs import Bracket, DecoderProof, LowerLimit, own_budget
from .rows import Decided, PooledTrials, Row, by_seed, group_by
from .spelling import Combine
from .wording import aim, attack_name, microvolts

Read = Callable[[Cell], Output]
Attempt = tuple[Inject, Rung, float | None]  # and its budget in the victim's spreads, if known


@dataclass(frozen=True, eq=False)
class _Proven:
    """One subject's radii at one place, shape (2, n_seeds, n_trials) or (..., n_characters)."""

    trials: PooledTrials
    radii: Radii
    characters: Radii | None

    @property
    def judged(self) -> Radii:
        return self.radii if self.characters is None else self.characters

    def accuracy(self, budget: Budget) -> Estimate:
        """In the measure that the decoder is judged on."""
        proven = within(self.judged, budget.size, budget.in_uv)
        if self.characters is not None:
            return share(proven.mean(0))
        return proven_measures(self.trials.label, proven, self.trials.overlap)["bca"]

    def unbroken_up_to(self, threshold: float, in_uv: bool) -> float:
        """The largest budget at which the proven accuracy is above ``threshold``, or 0."""
        radii = self.judged[int(in_uv)]
        weights = np.ones(radii.shape[1])
        if self.characters is None:
            weights /= np.bincount(self.trials.label)[self.trials.label]
        order = np.argsort(-radii, axis=None)
        kept = np.tile(weights, len(radii))[order].cumsum() / (weights.sum() * len(radii))
        above = radii.ravel()[order][kept > threshold + 1e-9]
        return float(above[0]) if len(above) else 0.0

    def n_turned(self, rung: Rung, xi: float | None) -> int:
        """The proven trials and characters that went wrong. ``xi`` is in the decoder's spreads."""

        def turned(radii: Radii, wrong: np.ndarray) -> int:
            proven = within(radii, rung.max_uv, True) | within(radii, xi or math.inf, False)
            return int((proven & wrong.any(1)).sum())

        count = turned(self.radii, rung.choices != self.trials.label)
        if self.characters is not None and self.trials.characters and rung.written is not None:
            count += turned(self.characters, rung.written != self.trials.characters.found.meant)
        return count


def gather_proofs(
    plan: Plan,
    finished: Container[Cell],
    read: Read,
    trials: Mapping[tuple[str, str], Mapping[str, PooledTrials]],
    rows: Sequence[Row],
    decided: Mapping[Row, Decided],
    points: Sequence[BreakingPoint],
    combine: Combine,
) -> list[DecoderProof]:
    """For each protocol and decoder whose proofs are all finished."""
    ladders = group_by(plan.ladders, lambda cell: who_of(cell.decoder_cell))
    upper = {(each.protocol, each.decoder, each.subject): each for each in points}

    def proof(key: tuple[str, str], cells: Sequence[ProofCell]) -> DecoderProof:
        facts = [read(cell).facts for cell in cells]
        facts.sort(key=lambda each: bool(each["form"]))  # One fold with no proof leaves none.
        found = DecoderProof(protocol=key[0], decoder=key[1], **facts[0])
        if not found.form:
            return found
        own_rows = [row for row in rows if (row.condition.protocol, row.condition.decoder) == key]
        proven, limits, turned = {}, [], []
        for who, own in group_by(cells, lambda cell: who_of(cell.decoder_cell)).items():
            subject, tested, outputs = who[2], trials[key][who[2]], list(map(read, own))
            proven[subject] = {place: _pooled(outputs, place, tested) for place in own[0].places}
            attacked = [row for row in own_rows if row.subject == subject]
            turned += _contradictions(who, proven[subject], _of_rows(attacked, decided))
            rungs = _of_ladders(ladders.get(who, ()), finished, read, tested)
            turned += _contradictions(who, proven[subject], rungs)
            if who in upper or any(row.valid for row in attacked):
                spread = max(read(cell.decoder_cell).facts["max_spread_uv"] for cell in own)
                limits.append(_lower_limit(who, proven[subject]["stream"], spread, upper.get(who)))
        if turned:
            return found.model_copy(update={"contradictions": turned})
        by_row = _by_row(own_rows, proven, combine)
        figures = {"budgets": _brackets(by_row), "breaking_points": limits, "by_row": by_row}
        return found.model_copy(update=figures)

    by_decoder = group_by(plan.proofs, lambda cell: who_of(cell.decoder_cell)[:2])
    return [proof(*each) for each in by_decoder.items() if all(c in finished for c in each[1])]


def _contradictions(
    who: Who, proven: Mapping[Inject, _Proven], attempts: Iterable[Attempt]
) -> list[str]:
    return [
        f"For subject {who[2]}, {count} proven decision(s) of {who[1]} went wrong under "
        f"{microvolts(rung.max_uv)} on the {place} ({rung.attack})."
        for place, rung, xi in attempts
        if (count := proven[place].n_turned(rung, xi))
    ]


def _pooled(outputs: Sequence[Output], place: Inject, trials: PooledTrials) -> _Proven:
    n_seeds = len(trials.clean)

    def pooled(name: str) -> Radii:
        return by_seed([each.arrays[name] for each in outputs], n_seeds).swapaxes(0, 1)

    characters = None
    if trials.characters:
        rows = trials.characters.found.rows
        firsts = [each.start for each in rows]
        counts = by_seed([each.arrays["n_flashes"][None] for each in outputs], n_seeds)[0, 0]
        # A character that lies in two folds was proven only in parts.
        is_whole = counts[firsts] == [each.stop - each.start for each in rows]
        characters = pooled(f"{place}_characters")[..., firsts] * is_whole
    return _Proven(trials, pooled(place), characters)


def _of_rows(rows: Sequence[Row], decided: Mapping[Row, Decided]) -> Iterator[Attempt]:
    for row in rows:
        found, condition, budget = decided[row], row.condition, own_budget(row)
        names = {"attacked": f"{attack_name(condition)}, {aim(condition)}", "noise": "noise"}
        for state, name in names.items():
            rung = Rung(row.xi, row.max_uv, name, getattr(found, state), found.written.get(state))
            yield condition.added_to, rung, None if budget.in_uv else budget.size


def _of_ladders(
    cells: Sequence[LadderCell], finished: Container[Cell], read: Read, trials: PooledTrials
) -> Iterator[Attempt]:
    for (uniform, _), own in group_by(cells, lambda cell: (cell.uniform, cell.timing)).items():
        if all(cell in finished for cell in own):
            attacked, noise = pooled_ladder(list(map(read, own)), trials)
            yield from (("stream", rung, None if uniform else rung.xi) for rung in attacked + noise)


def _lower_limit(
    who: Who, proven: _Proven, max_spread_uv: float, point: BreakingPoint | None
) -> LowerLimit:
    trials = proven.trials
    if characters := trials.characters:
        clean, chance = np.mean(characters.clean == characters.found.meant), 1 / characters.n_keys
    else:
        clean, chance = trials.measure(trials.clean, None)["bca"].value, chance_level(trials.label)
    xi, uniform = (proven.unbroken_up_to(broken_below(clean, chance), uv) for uv in (False, True))
    curve = [(each * max_spread_uv, proven.accuracy(Budget(each)).value) for each in LADDER]
    return LowerLimit(
        subject=who[2],
        xi=xi,
        max_uv=xi * max_spread_uv,
        uniform_uv=uniform,
        curve=curve,
        point=point,
    )


def _by_row(
    rows: Sequence[Row], proven: Mapping[str, Mapping[Inject, _Proven]], combine: Combine
) -> dict[Row, Estimate]:
    """The proven accuracy at each row's budget. A mean is over the same subjects as its row."""

    def accuracy(row: Row) -> Estimate:
        # A mean's microvolts are the most of any subject, so each must be proven at those.
        place, budget = row.condition.added_to, own_budget(row)
        if row.subject:
            return proven[row.subject][place].accuracy(budget)
        return combine([proven[name][place].accuracy(budget) for name in row.subjects])

    return {row: accuracy(row) for row in rows}


def _brackets(by_row: Mapping[Row, Estimate]) -> list[Bracket]:
    """The strongest attack at each place and budget.

    Any attack gives a true upper limit, so this one may be chosen on the test trials.
    """

    def case(row: Row) -> tuple[object, ...]:
        c = row.condition
        return row.subject, row.mean_of, c.added_to, c.budget, own_budget(row) == c.budget

    rows = [row for row in by_row if row.condition.budget.in_uv or not row.condition.is_transfer]
    rows.sort(key=lambda row: (row.condition.added_to != "stream", row.condition.budget))
    lowest = (
        min(own, key=lambda row: row.accuracy("attacked").value)
        for own in group_by(rows, case).values()
    )
    return [Bracket(row=row, proven=by_row[row]) for row in lowest]
