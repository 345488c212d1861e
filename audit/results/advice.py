"""What to do next, given what a study found."""

from collections.abc import Iterator, Sequence

from ..study import Study
from .findings import Finding
from .gates import Check

Step = tuple[str, str]  # a title, and how to go about it
_WIDE = 3.0  # an interval whose ends differ by this factor says little


def next_steps(
    study: Study, findings: Sequence[Finding], checks: Sequence[Check], n_failures: int
) -> list[Step]:
    """Whatever keeps the result from counting comes first, unless it is bad enough already."""
    repairs, remedies = _repairs(findings, checks, n_failures), _remedies(study, findings, checks)
    more_trials = _more_trials(findings, checks)
    states = {check.state for check in checks}
    if "inconclusive" in states and "failed" not in states:
        return [*repairs, *more_trials, *remedies]
    return [*repairs, *remedies, *more_trials]


def _repairs(
    findings: Sequence[Finding], checks: Sequence[Check], n_failures: int
) -> Iterator[Step]:
    if n_failures:
        yield "Mend the failed steps", "Then run the same command. Only what is missing runs again."
    too_weak = any(each.state == "invalid" and not each.weak_attack for each in checks)
    if any(each.doubt for each in findings) or (too_weak and not n_failures):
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


def _more_trials(findings: Sequence[Finding], checks: Sequence[Check]) -> Iterator[Step]:
    points = [each.weakest for each in findings if each.weakest and each.weakest.rung]
    if needed := [check.trials_needed for check in checks if check.trials_needed]:
        yield (
            "Record more trials",
            f"About {min(needed):,} test trials would settle the first open check, and "
            f"{max(needed):,} all of them, if the rates stay as they are."
            if min(needed) < max(needed)
            else f"About {needed[0]:,} test trials would settle it, if the rate stays as it is.",
        )
    elif any(not (p.low and p.high) or p.high.max_uv > _WIDE * p.low.max_uv for p in points):
        yield "Record more trials", "With so few, the breaking point is known only roughly."


def _remedies(study: Study, findings: Sequence[Finding], checks: Sequence[Check]) -> Iterator[Step]:
    valid = [each for each in findings if not each.doubt]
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
    if not any(recipe.electrodes for attack in study.attacks for recipe in attack.recipes):
        yield (
            "Find the electrodes that matter",
            "`neurojam craft --electrodes 4`, or `electrodes = 4` in a study's attack, finds the "
            "four that do most harm. Shield those first.",
        )
    if not on_attacks:
        yield (
            "Set a gate",
            "Decide how many microvolts the decoder must withstand. In a study, give an attack "
            'that `budget_uv`, and add `[[gates]]` with `measure = "bca"` and `at_least`.',
        )
