"""Who is in the means, and the paired tests over those subjects."""

from collections.abc import Sequence

from ....core.measures import Estimate
from ...results import Results
from ...results.comparisons import Comparison
from ...results.inclusion import ALL
from ...results.rows import group_by
from ...results.wording import CHARACTER_MEASURES, MEASURE_NAMES, aim, attack_name, microvolts
from ..blocks import DASH, Block, Entry, Line, Section, Table, p_value
from ..figures import whose_trials

_OPEN_ROWS = 16
_FIGURES = ("Difference", "Effect size", "p")
_HEADERS = {
    "noise": ("Decoder", "Attack", "Under attack", "Under noise", *_FIGURES),
    "decoders": ("Decoders", "Compared on", "First", "Second", *_FIGURES),
}
_SUBJECTS = {
    "noise": "Each attack against noise of the same budget and timing.",
    "decoders": "Decoder against decoder.",
}


def inclusion(results: Results) -> Section:
    study = results.study
    if not study.inclusion:
        return Section("", "", [])
    lines: list[Line] = []
    for each in results.screenings:
        verdict = Entry("yes", tone="good") if each.included else Entry("no", tone="unsure")
        figures = [DASH] * 3
        if each.bca is not None and each.p_value is not None:
            figures = [str(each.n_trials), f"{100 * each.bca:.1f}%", p_value(each.p_value)]
        lines.append([each.subject, *figures, verdict])
    rule = study.inclusion.in_words("characters" if study.paradigm.speller else "trials")
    caption = f"{rule} No decoder is tested on those trials. p is from a permutation test."
    header = ("Subject", "Screening trials", "Balanced accuracy", "p", "Included?")
    folded = f"All {len(lines)} subjects" if len(lines) > _OPEN_ROWS else ""
    intro = (
        "The study file declares the rule, and the rule reads only trials that are never tested. "
        f"So no result decides who counts. {results.verdict.inclusion}"
    )
    return Section(
        "Who is included?", intro, [Table("inclusion", caption, header, lines, 1, folded)]
    )


def comparisons(results: Results) -> Section:
    blocks: list[Block] = []
    shown = [each for each in results.comparisons if each.mean_of in results.distinct_means]
    groups = group_by(shown, lambda each: (each.mean_of, each.family, each.protocol))
    for (mean_of, family, protocol), own in groups.items():
        whose = whose_trials(results, protocol, mean_of=mean_of)
        name, folded = f"tests {family} {protocol}", ""
        if mean_of != results.leading:
            name += f" {ALL}"
        if mean_of != results.leading or len(own) > _OPEN_ROWS:
            folded = f"{_SUBJECTS[family]} {whose}"
        caption = f"{_SUBJECTS[family]} {whose} {_method(own)}"
        count = len(results.cohorts[mean_of])
        lines = [_line(each, count) for each in own]
        blocks.append(Table(name, caption, _HEADERS[family], lines, 2, folded))
    intro = (
        "Each subject gives one pair of figures, over all their folds and seeds. A test asks "
        "whether the difference would hold for other people, and its p-value is corrected for the "
        f"number of tests. {results.tests_summary}"
    )
    return Section("Are the differences real?", intro, blocks)


def _method(tests: Sequence[Comparison]) -> str:
    first = tests[0]
    sentences = [
        "Differences are in percentage points, and the effect size is Cohen's dz, both with 95% "
        "intervals. p is from an exact two-sided Wilcoxon signed-rank test over subjects, after "
        f"Holm's correction for {first.n_tests} test{'s' if first.n_tests > 1 else ''} and in "
        "small print before it. A star marks p at most 0.05."
    ]
    if any(each.ratio for each in tests):
        sentences.append(
            "Breaking points are those of the budget xi, as geometric means. They are compared by "
            "their ratio, over the subjects for whom both decoders are above chance."
        )
    if any(each.n_unbroken for each in tests):
        sentences.append("A decoder that never broke counts with the largest budget it met.")
    if all(len(each.subjects) < first.subjects_needed for each in tests):
        sentences.append(f"No test can be significant with under {first.subjects_needed} subjects.")
    return " ".join(sentences)


def _line(test: Comparison, n_subjects: int) -> Line:
    measure = (MEASURE_NAMES | CHARACTER_MEASURES).get(test.measure, "").lower()
    notes = [measure]
    what = "breaking point" if test.ratio else "nothing added"
    if c := test.condition:
        what = f"{attack_name(c)}, {aim(c)}, {c.budget}"
    if len(test.subjects) < n_subjects:
        notes.append(f"{len(test.subjects)} subjects")
    if test.n_unbroken:
        notes.append(f"{test.n_unbroken} not broken")
    who = c.decoder if c and test.kind == "noise" else f"{test.first} against {test.second}"
    means = test.first_mean, test.second_mean
    figures: Line
    if test.ratio:
        figures = [*map(microvolts, means), _signed(test.ratio, 1, 2, "\N{MULTIPLICATION SIGN}")]
    else:
        figures = [*(f"{100 * each:.1f}%" for each in means), _signed(test.difference, 100, 1)]
    star = "*" if test.significant else ""
    return [
        Entry(who, "" if test.valid else "not valid"),
        Entry(what, ", ".join(filter(None, notes))),
        *figures,
        _signed(test.effect_size, 1, 2),
        Entry(p_value(test.p_holm) + star, p_value(test.p_value), "good" if star else ""),
    ]


def _signed(estimate: Estimate | None, factor: float, decimals: int, unit: str = "") -> Entry:
    if estimate is None:
        return Entry(DASH)
    value, low, high = (
        f"{factor * each:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")
        for each in (estimate.value, estimate.low, estimate.high)
    )
    return Entry(value + unit, f"{low} to {high}")
