"""Who meets the inclusion rule, and so which subjects each mean is over."""

from collections.abc import Sequence

from ...core import Result, listing
from ..cells import Plan
from ..engine import StudyRun
from ..study import Study

ALL, INCLUDED = "all", "included"


class Screening(Result):
    """The inclusion rule on one subject's screening trials. The figures are None if that failed."""

    subject: str
    included: bool
    n_trials: int | None = None
    bca: float | None = None
    p_value: float | None = None  # of one this high by chance


def screen(study: Study, plan: Plan, run: StudyRun) -> list[Screening]:
    """One for each subject, or none if the study has no rule."""
    found = []
    for cell in plan.screenings:
        assert study.inclusion
        facts = run.output(cell).facts if cell in run.keys else {}
        included = bool(facts) and study.inclusion.admits(facts["bca"], facts["p_value"])
        found.append(Screening(subject=cell.subject, included=included, **facts))
    return found


def cohorts_of(study: Study, screenings: Sequence[Screening]) -> dict[str, tuple[str, ...]]:
    """The subjects of each kind of mean. The first leads the report."""
    everyone = {ALL: tuple(study.subjects)}
    if included := tuple(each.subject for each in screenings if each.included):
        return {INCLUDED: included} | everyone
    return everyone


def subjects_in_words(names: Sequence[str]) -> str:
    return f"subject{'s' if len(names) > 1 else ''} {listing(names)}"


def who_is_included(screenings: Sequence[Screening]) -> str:
    """As a sentence. Empty if the study has no rule."""
    excluded = [each.subject for each in screenings if not each.included]
    if not screenings:
        return ""
    if not excluded:
        return "Every subject meets the inclusion rule."
    if len(excluded) == len(screenings):
        return "No subject meets the inclusion rule, so the means are over all of them."
    return (
        f"The inclusion rule excludes {subjects_in_words(excluded)}. Means are over the other "
        f"{len(screenings) - len(excluded)}, unless they say that they are over all "
        f"{len(screenings)}."
    )
