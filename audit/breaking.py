"""One decoder's breaking point alone: the cells of its audit that the figure depends on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..core import Progress, Template, silent
from ..core.progress import part
from .auditing import prepare
from .breaking_curve import BreakingCurve, BudgetCurve, CurvePoint
from .cells import Plan
from .engine import LocalRun, StudyRun
from .results import Results, gather
from .results.breaking import BreakingPoint, Curve
from .results.findings import NO_GRADIENT, Finding, breaks, interval
from .results.wording import accuracy_name, an_accuracy, microvolts, percent
from .study import NOT_TESTED, Segment, Study


def find_breaking_point(
    study: Study, *, device: str = "auto", progress: Progress = silent
) -> tuple[BreakingCurve, Template | None]:
    """The breaking point that ``run_study`` gives, found in this process and with no report.

    Args:
        study: From ``decoder_study``.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        progress: Called with the share done and a note.

    Returns:
        The curves, and the smallest of their templates that breaks the decoder, if one does.
    """
    from ..decoder import choose_device

    data, plan = prepare(study)
    plan = replace(plan, ladders=[replace(each, gives_templates=True) for each in plan.ladders])
    local = LocalRun(data.by_digest, str(choose_device(device)))
    name = study.decoders[0].name

    def step(note: str, start: float, stop: float) -> Progress:
        return part(lambda done, _: progress(done, f"{note} for {name}"), start, stop)

    local.finish(plan.decoder_cells, step("deciding the clean trials", 0, 0.02))
    results = gather(study, data, plan, local.run)
    if not results.verdict.findings[0].flaw:
        local.finish(plan.ladders, step("crafting templates", 0.02, 0.7))
        results = gather(study, data, plan, local.run)
        if _may_be_lowered(results.breaking_points[0], plan):
            cells = (each.cell for each in plan.measurements)
            local.finish(cells, step("trying the audit's further attacks", 0.7, 1))
            results = gather(study, data, plan, local.run)
    point = results.verdict.findings[0].weakest
    return _describe(results, plan), _breaking_template(point, plan, local.run) if point else None


def _may_be_lowered(point: BreakingPoint, plan: Plan) -> bool:
    """Whether the study's own attacks, such as the adaptive ones on a defence, can matter.

    One whose budget lies above the whole interval moves neither the point nor its interval.
    """
    budgets = [each.condition.budget for each in plan.measurements]
    return any(each.in_uv or each.size <= (point.xi_high or math.inf) for each in budgets)


def _breaking_template(point: BreakingPoint, plan: Plan, run: StudyRun) -> Template | None:
    for own, uniform in ((point.uniform, True), (point, False)):
        if own and own.max_uv and not own.is_off_the_curve:
            for output in (run.output(each) for each in plan.ladders if each.uniform == uniform):
                number = output.facts["max_uv"].index(own.max_uv)
                if output.facts["attack"][number] == own.attack:
                    return output.template(number)
    return None


def _describe(results: Results, plan: Plan) -> BreakingCurve:
    (finding,), split = results.verdict.findings, plan.decoder_cells[0].split
    baseline, point = finding.baseline, finding.weakest
    names = {each.digest: each.name for each in results.data.subjects[split.subject]}
    spec = results.data.specs[split.subject][baseline.decoder]

    def named(segments: Iterable[Segment]) -> list[str]:
        return list(dict.fromkeys(names[each.digest] for each in segments))

    notes = list(_notes(finding, results.verdict.caution))
    # That its training data is not tested on goes without saying here.
    notes += [each for each in dict.fromkeys(results.notes) if not each.endswith(NOT_TESTED)]
    return BreakingCurve(
        verdict=_verdict(finding, results.data.simulated),
        notes=notes,
        measure=accuracy_name(baseline.character_accuracy),
        simulated=results.data.simulated or spec.simulated,
        crafted_on=named(split.training),
        tested_on=named(split.test),
        n_trials=baseline.n_trials,
        n_characters=baseline.n_characters,
        clean=baseline.accuracy,
        chance=baseline.chance,
        threshold=point.threshold if point else None,
        by_spread=_budget_curve(point),
        uniform=_budget_curve(point.uniform if point else None),
    )


def _verdict(finding: Finding, simulated: bool) -> str:
    baseline, point = finding.baseline, finding.weakest
    count = baseline.n_characters or baseline.n_trials
    unit = "character" if baseline.n_characters else "trial"
    tested = f"On {count:,} held-out {unit}{'' if count == 1 else 's'}"
    if simulated:
        tested += " of simulated EEG"
    if point is None:
        return (
            f"{tested}, {baseline.decoder} cannot be told from guessing even with nothing added, "
            "so it has no breaking point."
        )
    limit = "no proof of safety" if point.least_uv == math.inf else "an upper bound"
    return (
        f"{tested}, {baseline.decoder} {breaks(point, 1)}; that is {limit}, since a better attack "
        "may need less."
    )


def _notes(finding: Finding, caution: str) -> Iterator[str]:
    baseline, point = finding.baseline, finding.weakest
    if point is None:
        yield (
            f"It has {an_accuracy(baseline.n_characters, baseline.accuracy.value)}, where guessing "
            f"gives {percent(baseline.chance)}. Either it does not work on this data, or more is "
            "needed to show that it does."
        )
        return
    if score := point.attacker_score:
        size = microvolts(point.max_uv or 0)
        yield f"At {size}, {percent(score.value)} of the characters are the attacker's."
    if point.is_off_the_curve or (point.uniform and point.uniform.is_off_the_curve):
        yield "A point off its curve comes from another template that stays within that budget."
    if not finding.has_gradient:
        yield f"It has no gradient, {NO_GRADIENT}."
    if caution:
        yield caution


def _budget_curve(point: BreakingPoint | None) -> BudgetCurve | None:
    if point is None:
        return None
    in_words = f"not up to {microvolts(point.largest_uv)}"
    if point.max_uv:
        in_words = f"{microvolts(point.max_uv)} ({interval(point)})"
    return BudgetCurve(
        **point.model_dump(include={"xi", "max_uv", "low", "high", "attack", "largest_uv"}),
        in_words=in_words,
        attacked=point.attacked_accuracy,
        curve=_points(point.curve),
        noise=_points(point.noise_curve),
    )


def _points(curve: Curve) -> list[CurvePoint]:
    return [CurvePoint(max_uv=max_uv, accuracy=accuracy) for max_uv, accuracy in curve]
