"""A study's outcome in plain words, and what to do next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ...core import listing
from ...core.eeg.quality import by_cause
from ..study import Study
from .defences import DefenceResult, name_the_best
from .findings import NO_GRADIENT, Finding, breaks
from .gates import Check
from .inclusion import Screening, subjects_in_words, who_is_included
from .proofs import proven_budget
from .rows import group_by
from .spelling import ACCURACY
from .wording import accuracy_name, an_accuracy, percent, size_of

FLASHES_ONLY = (
    "These figures are about single flashes. A template at every flash moves all scores together, "
    "and so understates the risk to a speller: one at only the flashes of a chosen key can write "
    "the attacker's text where these figures look safe. The speller paradigm measures that. It "
    "needs events that say which keys each flash lights."
)
Outcome = Literal["invalid", "vulnerable", "inconclusive", "passed", "measured"]
Step = tuple[str, str]  # a title, and how to go about it
_WIDE = 3.0  # an interval whose ends differ by this factor says little


@dataclass(frozen=True, eq=False)
class Verdict:
    outcome: Outcome  # `measured`: the study has no gate on an attack
    headline: str
    reason: str
    findings: Sequence[Finding]
    remedy: str  # which defence did best; empty if the study has none
    next_steps: Sequence[Step]
    caution: str  # what the figures leave out; empty if nothing
    inclusion: str  # who is included; empty if the study has no rule


def reach_verdict(
    study: Study,
    findings: Sequence[Finding],
    defences: Sequence[DefenceResult],
    checks: Sequence[Check],
    n_failures: int,
    screenings: Sequence[Screening] = (),
) -> Verdict:
    outcome, state, reason = _outcome(study, findings, defences, checks, n_failures)
    has_nobody = bool(screenings) and not any(each.included for each in screenings)
    if has_nobody and not n_failures:
        outcome, state = "invalid", "Invalid: no subject meets the inclusion rule"
        reason = "Nobody's screening trials are decoded well enough. Check the events and paradigm."
    found, meaning = _lead(findings)
    if outcome == "measured":
        headline, reason = found or "No attack was measured", f"{meaning} {reason}".strip()
    else:
        headline = f"{state}; {found}" if found else state
    remedies = () if has_nobody else _remedies(study, findings, defences, checks)
    more_trials = _more_trials(study, findings, checks)
    states = {check.state for check in checks}
    # Whatever keeps the result from counting comes first, unless it is bad enough already.
    steps = list(_repairs(findings, checks, n_failures))
    if "inconclusive" in states and "failed" not in states:
        steps += [*more_trials, *remedies]
    else:
        steps += [*remedies, *more_trials]
    steps += _keep_subjects(study, findings)
    has_flashes = study.paradigm.cue_interval and not study.paradigm.speller
    caution = FLASHES_ONLY if has_flashes else ""
    remedy, inclusion = name_the_best(defences), who_is_included(screenings)
    return Verdict(outcome, headline, reason, findings, remedy, steps, caution, inclusion)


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
        f"{size_of(row)} leaves {row.condition.decoder} "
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
    if turned := [text for each in findings if each.proof for text in each.proof.contradictions]:
        reason = f"{turned[0]} That is a fault in neurojam. Please report it."
        return "invalid", "Invalid: an attack contradicts a proof", reason
    if bad := [each.baseline for each in findings if each.baseline.bad_signal]:
        reason = (
            f"Test trials of {bad[0].decoder} are left out: {by_cause(bad[0].left_out)}. For "
            f"{subjects_in_words(bad[0].bad_signal)} that is too many for the rest to count."
        )
        return "invalid", "Invalid: too much of the signal is bad", reason
    if flaws := [f"{each.baseline.decoder} is {each.flaw}" for each in findings if each.flaw]:
        return (
            "invalid",
            "Invalid: a decoder is no better than chance",
            f"Before any attack, {'; '.join(dict.fromkeys(flaws))}. A decoder that guesses can "
            "be neither fooled nor robust.",
        )
    invalid = [each for each in checks if each.state == "invalid" and not each.weak_attack]
    if unmet := [each for each in invalid if not each.has_guesser]:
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
    if invalid:
        reason = f"{invalid[0].case}. {invalid[0].message}"
        return "invalid", "Invalid: no gate can pass on a subject at chance", reason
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
        reason += f". Other attacks may still succeed.{_least_proven(findings, checks)}"
        return "passed", "Passed: every gate held", reason
    return "measured", "", "The study sets no limit on the attacks, so nothing passes or fails."


def _least_proven(findings: Sequence[Finding], checks: Sequence[Check]) -> str:
    """How little an attack that was not run could leave, since a pass rests on those that were."""
    gated = {check.row for check in checks}
    proofs = (each.proof.by_row for each in findings if each.proof)
    proven = {row: share.value for proof in proofs for row, share in proof.items() if row in gated}
    if not proven:
        return ""
    row = min(proven, key=proven.__getitem__)
    return (
        f" Within {proven_budget(row)}, {row.condition.decoder} is proven to keep "
        f"{an_accuracy(row.speller, proven[row])}, and no more than that is certain."
    )


def _repairs(
    findings: Sequence[Finding], checks: Sequence[Check], n_failures: int
) -> Iterator[Step]:
    if n_failures:
        yield "Mend the failed steps", "Then run the same command. Only what is missing runs again."
    too_weak = any(each.state == "invalid" and not each.weak_attack for each in checks)
    if any(each.baseline.bad_signal for each in findings):
        yield "Mend the signal", "Leave out the bad channels or recordings, or record again."
    elif any(each.flaw for each in findings) or (too_weak and not n_failures):
        yield (
            "Get a decoder that works",
            "Check the events and the paradigm, add recordings, or try another model.",
        )
    if any(check.weak_attack for check in checks):
        yield (
            "Attack it harder",
            "Try more seeds, and let the gate name no `attacks`, so that it meets auto. If the "
            "gradient is masked, audit the decoder without the step that masks it: that step "
            "hinders the audit more than it would an attacker.",
        )


def _keep_subjects(study: Study, findings: Sequence[Finding]) -> Iterator[Step]:
    names = [name for each in findings if not each.flaw for name in each.baseline.at_chance]
    if names and not study.inclusion:
        yield (
            "Report every subject",
            f"A decoder is at chance for {subjects_in_words(list(dict.fromkeys(names)))}. Leaving "
            "anyone out for their test result would bias the means. A new study can declare "
            "`[inclusion]` beforehand, which is judged on trials that are never tested.",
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


def _remedies(
    study: Study,
    findings: Sequence[Finding],
    defences: Sequence[DefenceResult],
    checks: Sequence[Check],
) -> Iterator[Step]:
    valid = [each for each in findings if not each.flaw]
    if not valid:
        return
    on_attacks = [check for check in checks if not check.gate.is_clean]
    if on_attacks and all(check.state == "passed" for check in on_attacks):
        yield (
            "Audit every change",
            "Run this audit whenever the decoder changes, and with several seeds: two trainings "
            "of one network can differ widely.",
        )
        return
    # The study does not name the defence of a decoder that is given as a file.
    has_defended_file = any(each.defence for each in defences)
    if not has_defended_file and not any(each.defence for each in study.decoders):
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
