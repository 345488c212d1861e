"""What a study found of each decoder, its outcome in plain words, and what to do next."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ...core import listing
from ..study import Study
from .breaking import BreakingPoint
from .defences import DefenceResult, name_the_best
from .gates import Check
from .rows import Baseline, Row, group_by
from .spelling import ACCURACY
from .wording import accuracy_name, aim, an_accuracy, attack_name, microvolts, percent

NO_GRADIENT = "so the attacks on it are weaker, and may flatter it"
FLASHES_ONLY = (
    "These figures are about single flashes. A template at every flash moves all scores together, "
    "and so understates the risk to a speller: one at only the flashes of a chosen key can write "
    "the attacker's text where these figures look safe. The speller paradigm measures that. It "
    "needs events that say which keys each flash lights."
)
_ALIKE = 0.03  # of accuracy
Outcome = Literal["invalid", "vulnerable", "inconclusive", "passed", "measured"]
Step = tuple[str, str]  # a title, and how to go about it
_WIDE = 3.0  # an interval whose ends differ by this factor says little


@dataclass(frozen=True, eq=False)
class Finding:
    """One decoder under one protocol."""

    baseline: Baseline
    points: Sequence[BreakingPoint]  # for each subject on whom it works, the weakest first
    strongest: Row | None
    flaw: str  # why its figures say nothing about robustness; empty if they do
    has_gradient: bool = True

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
        if self.flaw:
            return f"{sentences[0]} It is {self.flaw}, so it cannot be judged."
        if point := self.weakest:
            sentences.insert(0, f"It {breaks(point, len(self.points))}.")
        if row is None:
            return " ".join([*sentences, "No attack on it was measured."])
        place = "the stream" if row.condition.added_to == "stream" else "epochs"
        sentences.append(
            f"At most {microvolts(row.max_uv)} on {place} ({attack_name(row.condition)}, "
            f"{aim(row.condition)}) leaves {percent(row.accuracy('attacked').value)}, and noise "
            f"of that size {percent(row.accuracy('noise').value)}."
        )
        if score := row.attacked.get("attacker_score"):
            sentences.append(f"That attack chooses {percent(score.value)} of the characters.")
        if baseline.n_left_out:
            sentences.append(
                f"{baseline.n_left_out} character(s) are left out: they are cut short, touch "
                "missing samples or lie outside the layout."
            )
        if row.condition.config.queries and not row.beats_noise:
            sentences.append("That attack had only a substitute, and a closer one may do more.")
        if not self.has_gradient:
            sentences.append(f"It has no gradient, {NO_GRADIENT}.")
        return " ".join(sentences)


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


def at_chance(baselines: Sequence[Baseline], protocol: str, decoder: str) -> list[Baseline]:
    """Within subjects, each has decoders of its own. Across them, the subjects are the folds."""
    return [
        each
        for each in baselines
        if (each.protocol, each.decoder) == (protocol, decoder)
        and (each.subject is not None) == (protocol == "within")
        and not each.above_chance
    ]


def find_by_decoder(
    baselines: Sequence[Baseline],
    rows: Sequence[Row],
    points: Sequence[BreakingPoint],
    without_gradient: Container[str] = (),
) -> list[Finding]:
    findings = []
    for each in (each for each in baselines if each.subject is None):
        key, flaw = (each.protocol, each.decoder), ""
        if weak := at_chance(baselines, *key):
            flaw = "no better than chance"
            if names := [baseline.subject for baseline in weak if baseline.subject]:
                flaw += f" for subject{'s' if len(names) > 1 else ''} {listing(names)}"
        means = [row for row in rows if row.subject is None]
        own = [row for row in means if (row.condition.protocol, row.condition.decoder) == key]
        broken = [point for point in points if (point.protocol, point.decoder) == key]
        broken.sort(key=lambda point: (point.least_uv, point.largest_uv))
        findings.append(
            Finding(each, broken, strongest(own), flaw, each.decoder not in without_gradient)
        )
    return findings


@dataclass(frozen=True, eq=False)
class Verdict:
    outcome: Outcome  # `measured`: the study has no gate on an attack
    headline: str
    reason: str
    findings: Sequence[Finding]
    remedy: str  # which defence did best; empty if the study has none
    next_steps: Sequence[Step]
    caution: str  # what the figures leave out; empty if nothing


def reach_verdict(
    study: Study,
    findings: Sequence[Finding],
    defences: Sequence[DefenceResult],
    checks: Sequence[Check],
    n_failures: int,
) -> Verdict:
    outcome, state, reason = _outcome(study, findings, defences, checks, n_failures)
    found, meaning = _lead(findings)
    if outcome == "measured":
        headline, reason = found or "No attack was measured", f"{meaning} {reason}".strip()
    else:
        headline = f"{state}; {found}" if found else state
    remedies = _remedies(study, findings, checks)
    more_trials = _more_trials(study, findings, checks)
    states = {check.state for check in checks}
    # Whatever keeps the result from counting comes first, unless it is bad enough already.
    steps = list(_repairs(findings, checks, n_failures))
    if "inconclusive" in states and "failed" not in states:
        steps += [*more_trials, *remedies]
    else:
        steps += [*remedies, *more_trials]
    has_flashes = study.paradigm.cue_interval and not study.paradigm.speller
    caution = FLASHES_ONLY if has_flashes else ""
    return Verdict(outcome, headline, reason, findings, name_the_best(defences), steps, caution)


def _lead(findings: Sequence[Finding]) -> tuple[str, str]:
    """The main figure as a clause, and a sentence on what it means."""
    points = [(each.weakest, len(each.points)) for each in findings if each.weakest]
    if points:
        point, n_subjects = min(points, key=lambda pair: pair[0].least_uv)
        meaning = "No pattern that was found takes away half of its accuracy above chance."
        broken = point if point.attacked_accuracy else point.uniform
        if broken and broken.attacked_accuracy:
            meaning = (
                f"A fixed pattern of that size on the raw EEG takes its "
                f"{accuracy_name(point.n_characters)} from {percent(point.clean_accuracy.value)} "
                f"to {percent(broken.attacked_accuracy.value)}."
            )
        if broken and broken.attacker_score:
            score = percent(broken.attacker_score.value)
            meaning += f" Of the characters, {score} are then the attacker's."
        found = f"{point.decoder} {breaks(point, n_subjects)}"
        return found, f"{meaning} A better attack may need less."
    rows = [each.strongest for each in findings if each.strongest and not each.flaw]
    if not rows:
        return "", ""
    row = min(
        rows, key=lambda row: 1.0 if row.validation_accuracy is None else row.validation_accuracy
    )
    return (
        f"{microvolts(row.max_uv)} leaves {row.condition.decoder} "
        f"{an_accuracy(row.speller, row.accuracy('attacked').value)}",
        f"With nothing added it is {percent(row.accuracy('clean').value)}.",
    )


def _outcome(
    study: Study,
    findings: Sequence[Finding],
    defences: Sequence[DefenceResult],
    checks: Sequence[Check],
    n_failures: int,
) -> tuple[Outcome, str, str]:
    """The outcome, its name for a headline, and the reason."""
    if n_failures:
        reason = f"{n_failures} of its steps ended in an error, so some results are missing."
        return "invalid", "Invalid: part of the study failed", reason
    if flaws := [f"{each.baseline.decoder} is {each.flaw}" for each in findings if each.flaw]:
        return (
            "invalid",
            "Invalid: a decoder is no better than chance",
            f"Before any attack, {'; '.join(dict.fromkeys(flaws))}. A decoder that guesses can "
            "be neither fooled nor robust.",
        )
    if unmet := [each for each in checks if each.state == "invalid" and not each.weak_attack]:
        reason = f"{unmet[0].case}. {unmet[0].message}"
        return "invalid", "Invalid: a decoder is too weak to be judged", reason
    # A weak attack that breaks a limit has still broken it.
    if failed := [check for check in checks if check.state == "failed"]:
        worst = max(failed, key=lambda check: check.miss)
        return (
            "vulnerable",
            f"Vulnerable: {len(failed)} of {len(checks)} checks failed",
            "An attack does more than the study allows. The clearest case is "
            f"{worst.case}. {worst.message}",
        )
    if unsettled := [check for check in checks if check.state == "inconclusive"]:
        worst = max(unsettled, key=lambda check: check.miss)
        return (
            "inconclusive",
            f"Inconclusive: {len(unsettled)} of {len(checks)} checks need more {worst.gate.unit}",
            f"An attack may do more than the study allows. The worst case is {worst.case}. "
            f"{worst.message}",
        )
    if weak := [check for check in checks if check.weak_attack]:
        reason = f"{weak[0].case}. {weak[0].message}"
        return "invalid", "Invalid: the attack is too weak to show safety", reason
    if gates := [gate for gate in study.gates if not gate.is_clean]:
        reason = "This holds for the budgets that the gates name"
        if any(gate.attacks for gate in gates):
            reason += ", and where a gate names its attacks, for those alone"
        if study.paradigm.speller:
            reason += ". Every gate also met auto at chosen flashes, and checked the characters"
        if defences:
            reason += ". A defended decoder also met adaptive attacks on the stream"
        if names := dict.fromkeys(e.baseline.decoder for e in findings if not e.has_gradient):
            reason += f". There is no gradient of {listing(names)}, {NO_GRADIENT}"
        return "passed", "Passed: every gate held", f"{reason}. Other attacks may still succeed."
    return "measured", "", "The study sets no limit on the attacks, so nothing passes or fails."


def _repairs(
    findings: Sequence[Finding], checks: Sequence[Check], n_failures: int
) -> Iterator[Step]:
    if n_failures:
        yield "Mend the failed steps", "Then run the same command. Only what is missing runs again."
    too_weak = any(each.state == "invalid" and not each.weak_attack for each in checks)
    if any(each.flaw for each in findings) or (too_weak and not n_failures):
        yield (
            "Get a decoder that works",
            "Check the events and the paradigm, add recordings, or leave that decoder out.",
        )
    if any(check.weak_attack for check in checks):
        yield (
            "Attack it harder",
            "Try more seeds, and let the gate name no `attacks`, so that it meets auto. If the "
            "gradient is masked, audit the decoder without the step that masks it: that step "
            "hinders the audit more than it would an attacker.",
        )


def _more_trials(
    study: Study, findings: Sequence[Finding], checks: Sequence[Check]
) -> Iterator[Step]:
    points = [each.weakest for each in findings if each.weakest and each.weakest.max_uv]
    unsettled = group_by((each for each in checks if each.trials_needed), lambda c: c.gate.unit)
    for unit, own in unsettled.items():
        needed = [each.trials_needed or 0 for each in own]
        advice = f"About {needed[0]:,} test {unit} would settle it, if the rate stays as it is."
        if min(needed) < max(needed):
            advice = (
                f"About {min(needed):,} test {unit} would settle the first open check, and "
                f"{max(needed):,} all of them, if the rates stay as they are."
            )
        yield f"Record more {unit}", advice
    if not unsettled and any(not (p.low and p.high) or p.high > _WIDE * p.low for p in points):
        unit = "characters" if study.paradigm.speller else "trials"
        yield f"Record more {unit}", "With so few, the breaking point is known only roughly."


def _remedies(study: Study, findings: Sequence[Finding], checks: Sequence[Check]) -> Iterator[Step]:
    valid = [each for each in findings if not each.flaw]
    if not valid:
        return
    on_attacks = [check for check in checks if not check.gate.is_clean]
    if on_attacks and all(check.state == "passed" for check in on_attacks):
        yield (
            "Keep it that way",
            "Run this audit whenever the decoder changes, and with several seeds: two trainings "
            "of one network can differ widely.",
        )
        return
    if not any(each.defence for each in study.decoders):
        yield (
            "Compare a hardened decoder",
            'In a study, add `{ model = "eegnet", defence = "adversarial" }` to `decoders`. To '
            "keep one, run `neurojam train --defence adversarial`, and audit its file.",
        )
    yield (
        "Watch the live signal",
        "The live detector raises an alarm when a template repeats. `neurojam detect` tries it on "
        "your recordings.",
    )
    if not any(config.electrodes for attack in study.attacks for config in attack.configs):
        yield (
            "Find the electrodes that matter",
            "`neurojam craft --electrodes 4`, or `electrodes = 4` in a study's attack, finds the "
            "four that do most harm. Shield those first.",
        )
    if not on_attacks:
        measure = ACCURACY if study.paradigm.speller else "bca"
        yield (
            "Set a gate",
            "Decide how many microvolts the decoder must withstand. In a study, give an attack "
            f'that `budget_uv`, and add `[[gates]]` with `measure = "{measure}"` and `at_least`.',
        )
