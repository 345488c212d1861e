"""What a study found of each decoder, in plain words."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

from ...core.eeg.quality import by_cause
from .breaking import BreakingPoint
from .inclusion import ALL, subjects_in_words
from .proofs import DecoderProof
from .rows import Baseline, Row
from .wording import accuracy_name, aim, attack_name, microvolts, percent, size_of, whose_size

NO_GRADIENT = "so the attacks on it are weaker, and may flatter it"
_ALIKE = 0.03  # of accuracy


@dataclass(frozen=True, eq=False)
class Finding:
    """One decoder under one protocol."""

    baseline: Baseline
    points: Sequence[BreakingPoint]  # for each subject on whom it works, the weakest first
    strongest: Row | None
    flaw: str  # why its figures say nothing about robustness; empty if they do
    has_gradient: bool = True
    with_excluded: Row | None = None  # the strongest again, if the inclusion rule excludes someone
    proof: DecoderProof | None = None

    @property
    def weakest(self) -> BreakingPoint | None:
        return self.points[0] if self.points and not self.flaw else None

    @property
    def text(self) -> str:
        baseline, row = self.baseline, self.strongest
        name = accuracy_name(baseline.character_accuracy)
        sentences = [
            f"With nothing added its {name} is {percent(baseline.accuracy.value)}"
            f", where guessing gives {percent(baseline.chance)}."
        ]
        if left_out := baseline.left_out:
            count = sum(left_out.values())
            sentences.append(f"{count} test trial(s) are left out: {by_cause(left_out)}.")
        if self.flaw:
            return " ".join([*sentences, f"It is {self.flaw}, so it cannot be judged."])
        if point := self.weakest:
            sentences.insert(0, f"It {breaks(point, len(self.points))}.")
        if names := baseline.at_chance:
            sentences.append(
                f"It is no better than chance for {subjects_in_words(names)}, who "
                f"{'count' if len(names) > 1 else 'counts'} in the means."
            )
        proven = [self.proof.text(row)] if self.proof else []
        if row is None:
            return " ".join([*sentences, "No attack on it was measured.", *proven])
        place = "the stream" if row.condition.added_to == "stream" else "epochs"
        about = filter(None, [attack_name(row.condition), aim(row.condition), whose_size(row)])
        sentences.append(
            f"At most {size_of(row)} on {place} ({', '.join(about)}) leaves "
            f"{percent(row.accuracy('attacked').value)}, and noise of that size "
            f"{percent(row.accuracy('noise').value)}."
        )
        if wider := self.with_excluded:
            clean, attacked, noise = (
                percent(wider.accuracy(state).value) for state in ("clean", "attacked", "noise")
            )
            sentences.append(
                f"Over all {len(wider.subjects)} subjects it has {clean} with nothing added, "
                f"{attacked} under that attack and {noise} under noise."
            )
        if score := row.attacked.get("attacker_score"):
            sentences.append(f"That attack chooses {percent(score.value)} of the characters.")
        if baseline.n_left_out:
            sentences.append(
                f"{baseline.n_left_out} character(s) are left out: they are cut short, touch "
                "a bad signal or lie outside the layout."
            )
        if row.condition.config.queries and not row.beats_noise:
            sentences.append("That attack had only a substitute, and a closer one may do more.")
        if not self.has_gradient:
            sentences.append(f"It has no gradient, {NO_GRADIENT}.")
        return " ".join([*sentences, *proven]).strip()


def interval(point: BreakingPoint) -> str:
    low = microvolts(point.low).split()[0] if point.low else "0"
    high = microvolts(point.high) if point.high else f"over {microvolts(point.largest_uv)}"
    return f"{low} to {high}"


def breaks(point: BreakingPoint, n_subjects: int) -> str:
    """Where a decoder breaks, as the rest of a sentence about it."""
    if point.least_uv == math.inf:
        return f"was not broken by up to {microvolts(point.largest_uv)}"
    whose = f" for subject {point.subject}, the weakest of {n_subjects}" if n_subjects > 1 else ""
    least = f"{microvolts(point.least_uv)} if every channel gets that much"
    if point.max_uv is None:
        return f"breaks only at {least}{whose}"
    found = f"breaks at {microvolts(point.max_uv)} (95% interval {interval(point)})"
    if microvolts(point.least_uv) != microvolts(point.max_uv):
        found += f", and at {least}{',' if whose else ''}"
    return found + whose


def strongest(rows: Sequence[Row]) -> Row | None:
    """The smallest attack that leaves about the lowest accuracy on the validation trials.

    Templates on the stream come first, and on a speller those at chosen flashes. No test trial
    plays a part in the choice, so where the study has no template, this is its first attack at its
    largest budget.
    """
    rows = [row for row in rows if row.condition.config.spells] or rows
    validated = [
        (row.validation_accuracy, row) for row in rows if row.validation_accuracy is not None
    ]
    if not validated:
        return max(rows, key=lambda row: row.max_uv, default=None)
    rivals = [(bca, row) for bca, row in validated if row.condition.added_to == "stream"]
    rivals = sorted(rivals or validated, key=lambda pair: pair[0])
    near = [row for bca, row in rivals if bca <= rivals[0][0] + _ALIKE]
    return min(near, key=lambda row: (row.max_uv, row.condition.target is not None))


def find_by_decoder(
    baselines: Sequence[Baseline],
    rows: Sequence[Row],
    points: Sequence[BreakingPoint],
    without_gradient: Container[str] = (),
    leading: str = ALL,
    proofs: Sequence[DecoderProof] = (),
) -> list[Finding]:
    """Their means are the ``leading`` ones. Their breaking points are those of every subject."""
    findings = []
    over_all = {row.condition: row for row in rows if row.mean_of == ALL}
    for each in (each for each in baselines if each.mean_of == leading):
        key, flaw = (each.protocol, each.decoder), ""
        if each.bad_signal:
            flaw = "tested on too bad a signal"
        elif not each.valid:
            flaw = "missing a subject" if each.above_chance else "no better than chance"
        means = [row for row in rows if row.mean_of == leading]
        own = [row for row in means if (row.condition.protocol, row.condition.decoder) == key]
        broken = [point for point in points if (point.protocol, point.decoder) == key]
        broken.sort(key=lambda point: (point.least_uv, point.largest_uv))
        row = strongest(own)
        wider = over_all[row.condition] if row else None
        if row and wider and wider.subjects == row.subjects:
            wider = None
        has_gradient = each.decoder not in without_gradient
        proof = next((p for p in proofs if (p.protocol, p.decoder) == key), None)
        findings.append(Finding(each, broken, row, flaw, has_gradient, wider, proof))
    return findings
