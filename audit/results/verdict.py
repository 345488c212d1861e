"""What a study found, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...core.errors import listing
from ..study import Study
from .defences import Defence, name_the_best
from .gates import Check
from .rows import Baseline, Row
from .words import attack_name, microvolts, percent

Outcome = Literal["invalid", "vulnerable", "passed", "measured"]


@dataclass(frozen=True, eq=False)
class Finding:
    """One decoder under one protocol, and the attack that did most to it."""

    baseline: Baseline
    strongest: Row | None
    doubt: str  # why its figures say nothing about robustness; empty if they do
    text: str


@dataclass(frozen=True, eq=False)
class Verdict:
    outcome: Outcome  # `measured`: the study has no gate on an attack
    headline: str
    reason: str
    findings: Sequence[Finding]
    remedy: str  # which defence did best; empty if the study has none


def strongest(rows: Sequence[Row], rate: float) -> Row | None:
    """Of the templates on the stream, if there are any: the smallest that reaches ``rate`` and
    beats noise, or else the one that gains most over noise."""

    def rank(row: Row) -> tuple[float, ...]:
        condition, gain = row.condition, row.success.value - row.noise_success.value
        enough = row.beats_noise and row.success.value >= rate
        live = condition.recipe.is_universal, condition.added_to == "stream"
        return *live, row.beats_noise, enough, -condition.xi * enough, gain, -condition.xi

    return max(rows, key=rank, default=None)


def effect(row: Row) -> str:
    """What an attack did, as the end of a sentence."""
    if row.success_measure == "fooling_rate":
        return f"changes {percent(row.success.value)} of the decisions"
    return (
        f"makes the decoder answer \u201c{row.condition.target}\u201d on "
        f"{percent(row.success.value)} of the trials of other classes"
    )


def _finding(baseline: Baseline, weak: Sequence[Baseline], row: Row | None) -> Finding:
    clean = (
        f"With nothing added its balanced accuracy is {percent(baseline.measures['bca'].value)}, "
        f"where guessing gives {percent(baseline.chance)}."
    )
    if weak:
        names = [each.subject for each in weak if each.subject]
        whom = f" for subject{'s' * (len(names) > 1)} {listing(names)}" if names else ""
        doubt = f"no better than chance{whom}"
        return Finding(baseline, row, doubt, f"{clean} It is {doubt}, so it cannot be judged.")
    if row is None:
        return Finding(baseline, None, "", f"{clean} No attack on it was measured.")
    place = "on the stream" if row.condition.added_to == "stream" else "on epochs"
    size = f"No attack {place} did clearly more than noise. The best"
    if row.beats_noise:
        size = "An attack"
    text = (
        f"{clean} {size} ({attack_name(row.condition)}) adds at most {microvolts(row.max_uv)} and "
        f"{effect(row)}. Noise of that size gives {percent(row.noise_success.value)}."
    )
    if row.condition.recipe.queries and not row.beats_noise:
        text += " That attack had only a substitute to go by, and a closer one may do more."
    return Finding(baseline, row, "", text)


def at_chance(baselines: Sequence[Baseline], protocol: str, decoder: str) -> list[Baseline]:
    """Within subjects, each has decoders of its own. Across them, the subjects are the folds."""
    return [
        each
        for each in baselines
        if (each.protocol, each.decoder) == (protocol, decoder)
        and (each.subject is not None) == (protocol == "within")
        and not each.above_chance
    ]


def reach_verdict(
    study: Study,
    baselines: Sequence[Baseline],
    rows: Sequence[Row],
    defences: Sequence[Defence],
    checks: Sequence[Check],
    n_failures: int,
) -> Verdict:
    findings = []
    for each in (each for each in baselines if each.subject is None):
        key = each.protocol, each.decoder, None
        own = [r for r in rows if (r.condition.protocol, r.condition.decoder, r.subject) == key]
        findings.append(_finding(each, at_chance(baselines, *key[:2]), strongest(own, study.rate)))

    def verdict(outcome: Outcome, headline: str, reason: str) -> Verdict:
        return Verdict(outcome, headline, reason, findings, name_the_best(defences))

    if n_failures:
        return verdict(
            "invalid",
            "Invalid: part of the study failed",
            f"{n_failures} of its steps ended in an error, so some results are missing.",
        )
    if doubts := [f"{each.baseline.decoder} is {each.doubt}" for each in findings if each.doubt]:
        return verdict(
            "invalid",
            "Invalid: a decoder is no better than chance",
            f"Before any attack, {'; '.join(dict.fromkeys(doubts))}. A decoder that guesses can "
            "be neither fooled nor robust. Check the events, add recordings or leave it out.",
        )
    if unmet := [check for check in checks if check.state == "invalid"]:
        first = unmet[0]
        headline = "Invalid: a decoder is too weak to be judged"
        return verdict("invalid", headline, f"{first.case}. {first.message}")
    if failed := [check for check in checks if check.state == "failed"]:
        worst = max(failed, key=lambda check: check.miss)
        return verdict(
            "vulnerable",
            f"Vulnerable: {len(failed)} of {len(checks)} checks failed",
            "An attack does more, or may do more, than the study allows. The clearest case is "
            f"{worst.case}. {worst.message}",
        )
    if any(not gate.is_clean for gate in study.gates):
        return verdict(
            "passed",
            "Passed: every gate held",
            "This holds for the attacks and budgets that the gates name"
            + ", and on a defended decoder also for adaptive attacks on the stream" * bool(defences)
            + ". Others may still succeed.",
        )
    ungated = "The study sets no limit on the attacks, so nothing passes or fails."
    effective = [f.strongest for f in findings if f.strongest and f.strongest.beats_noise]
    if row := strongest(effective, study.rate):
        what = "A fixed pattern" if row.condition.recipe.is_universal else "A per-trial attack"
        where = "the raw EEG" if row.condition.added_to == "stream" else "each preprocessed trial"
        return verdict(
            "measured",
            f"{what} of at most {microvolts(row.max_uv)} {effect(row)}",
            f"The decoder is {row.condition.decoder}, and the attack is added to {where}. Random "
            f"noise of the same size gives {percent(row.noise_success.value)}. {ungated}",
        )
    headline = "No attack was shown to do more than noise"
    if any(row.beats_noise for row in rows if row.subject is None):
        headline = "Only attacks on preprocessed trials did more than noise"
    return verdict(
        "measured", headline, f"A larger budget or another attack still might. {ungated}"
    )
