"""The inclusion rule, the means with and without those whom it excludes, and tests over them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

from neurojam.audit import prepare, read_study
from neurojam.audit.report.latex import to_latex
from neurojam.audit.report.sections import comparisons, inclusion
from neurojam.audit.results.breaking import BreakingPoint
from neurojam.audit.results.comparisons import compare
from neurojam.core.measures import mean_over_subjects, mean_over_trials

# The strength of the signal in each subject's two runs. The first run is the screening one.
PEOPLE = {"a": (12, 12), "b": (12, 9), "c": (12, 7), "blank": (0, 0), "late": (0, 12)}
STUDY = """
events = { a = "left", b = "right" }
paradigm = "mi"
protocol = "run"
breaking_point = false
decoders = "classical"
attacks = [{ name = "weak", method = "fgsm", xi = 0.1 }]
"""


@pytest.fixture(scope="module")
def run(toy_recording, save_recording, run_here, tmp_path_factory):
    def run(people=PEOPLE, rule="[inclusion]", more="", change=("", "")):
        folder = tmp_path_factory.mktemp("people")
        for name, strengths in people.items():
            for number, strength in enumerate(strengths):
                seed = 100 + 2 * list(PEOPLE).index(name) + number
                recording = toy_recording(seed, n_trials=20, strength=strength)
                save_recording(recording, folder / f"{name}_{number}_raw.fif")
        subjects = "".join(f"{name} = '{name}_*.fif'\n" for name in people)
        text = f"{STUDY.replace(*change)}{rule}\n[subjects]\n{subjects}{more}"
        (folder / "study.toml").write_text(text)
        results, _ = run_here(folder / "study.toml")
        assert not results.run.failures
        return results

    return run


@pytest.fixture(scope="module")
def results(run):
    return run(change=('"classical"', '["classical", { model = "classical", scaling = "moving" }]'))


def only(*names):
    return {name: PEOPLE[name] for name in names}


def gate(limit, more=""):
    return f"[[gates]]\nattacks = 'weak'\nmeasure = 'fooling_rate'\nat_most = {limit}\n{more}"


def test_test_trials_cannot_change_who_is_included(run, results):
    assert results.cohorts["included"] == ("a", "b", "c")
    opposite = {name: (first, 0 if second else 12) for name, (first, second) in PEOPLE.items()}
    changed = run(opposite)
    assert changed.summary()["inclusion"] == results.summary()["inclusion"]
    assert [b.subject for b in changed.baselines if b.above_chance] != ["a", "b", "c", "late"]
    assert changed.verdict.outcome == "invalid"


@pytest.mark.parametrize("first", ["'run'", 13, 27])
def test_no_protocol_tests_a_sample_that_the_rule_reads(
    write_study, toy_recording, save_recording, tmp_path, first
):
    save_recording(toy_recording(9), tmp_path / "more_raw.fif")
    two = f"bob = ['data/bob_1_raw.fif', '{tmp_path}/more_raw.fif']"
    top = f"protocol = ['within', 'run', 'cross']\ninclusion = {{ first = {first} }}"
    _, plan = prepare(read_study(write_study(("[subjects]", f"[subjects]\n{two}"), top=top)))
    read = [part for cell in plan.screenings for group in cell.data for part in group]
    tested = [part for cell in plan.decoder_cells for part in cell.split.test]
    assert len(plan.screenings) == 2
    assert not any(cell.needs for cell in plan.screenings)
    for a in read:
        assert all(a.stop <= b.start for b in tested if a.digest == b.digest)


def test_means_are_given_with_and_without_the_excluded(results):
    frame = results.to_frame().query("decoder == 'classical'")
    own = frame.dropna(subset="subject")
    for mean_of, members in {"included": own[own.included.astype(bool)], "all": own}.items():
        mean = frame[frame.mean_of == mean_of].squeeze()
        assert mean.n_subjects == len(members)
        assert mean.attacked_bca == pytest.approx(members.attacked_bca.mean())
        assert (mean.least_max_uv, mean.max_uv) == (members.max_uv.min(), members.max_uv.max())
        assert mean.max_uv_subject == members.subject[members.max_uv.idxmax()]
    assert list(own.subject[~own.valid]) == ["blank"]
    assert all(frame[frame.subject.isna()].valid)
    assert results.verdict.outcome == "measured"
    assert "excludes subjects blank, late" in results.verdict.inclusion
    assert "Over all 5 subjects" in results.verdict.findings[0].text


def test_an_interval_is_over_subjects_only_in_a_mean_of_five(results):
    own = [each for each in results.rows if each.condition.decoder == "classical"]
    for mean_of, combine in ("included", mean_over_trials), ("all", mean_over_subjects):
        (mean,) = (each for each in own if each.mean_of == mean_of)
        parts = [each.attacked["bca"] for each in own if each.subject in mean.subjects]
        assert mean_over_trials(parts) != mean_over_subjects(parts)
        assert mean.attacked["bca"] == combine(parts)


def test_no_decoder_is_credited_with_a_budget_that_it_never_met(results):
    first, second = (each.name for each in results.study.decoders)
    point = partial(BreakingPoint.model_construct, protocol="run")
    points = [point(decoder=first, subject=s, max_uv=None, largest_uv=20) for s in "ab"]
    points += [point(decoder=second, subject=s, max_uv=50, largest_uv=200) for s in "ab"]
    *_, test = compare("all", list(PEOPLE), results.baselines, results.rows, points)
    assert (test.first_mean, test.second_mean) == pytest.approx((20, 20))


def test_rows_baselines_and_tests_agree_on_validity(run):
    results = run(only("a", "b", "blank"), rule="intervals = 'subjects'")
    # One of three at chance: an interval over subjects then reaches down to guessing.
    valid = {None: False, "a": True, "b": True, "blank": False}
    assert {each.subject: each.valid for each in results.baselines} == valid
    assert {each.subject: each.valid for each in results.rows} == valid
    assert [each.valid for each in results.comparisons] == [False]
    assert results.verdict.outcome == "invalid"


def test_with_nobody_included_nothing_passes(run):
    results = run(only("a", "b"), rule="[inclusion]", more=gate(1))
    assert results.verdict.outcome == "passed"
    results = run(only("late"), more=gate(1), change=('"run"', '"within"\nfolds = 3'))
    assert results.verdict.headline.startswith("Invalid: no subject meets")
    assert "Compare a hardened decoder" not in dict(results.verdict.next_steps)


def test_a_gate_still_sees_an_excluded_subject_for_whom_the_decoder_works(run):
    within = ('protocol = "run"', "folds = 3")
    results = run(only("a", "blank", "late"), more=gate(1), change=within)
    assert results.verdict.outcome == "passed"
    assert sum("where it works (subjects a, late)" in each.case for each in results.checks) == 1
    results = run(only("a", "blank", "late"), more=gate(1, "subjects = 'each'"), change=within)
    assert {check.case.split()[-1] for check in results.checks} == {"a", "late"}
    results = run(only("a", "blank"), more=gate(1, "subjects = 'blank'"), change=within)
    assert results.verdict.outcome == "invalid"


def test_a_subject_at_chance_blocks_a_pass_but_hides_no_failure(run):
    people, strong = only("a", "b", "blank"), ("xi = 0.1", "xi = 2")
    assert run(people, "", change=strong).verdict.outcome == "measured"
    assert run(people, "", gate(1), strong).verdict.outcome == "invalid"
    assert run(people, "", gate(0.2), strong).verdict.outcome == "vulnerable"
    clean = "[[gates]]\nmeasure = 'clean_bca'\nat_least = 0.5"
    assert run(people, "", clean, strong).verdict.outcome == "invalid"


def test_each_test_follows_from_the_subjects_rows(results):
    rows = results.to_frame().dropna(subset="subject")
    tests = results.to_frame("comparisons")
    assert list(tests.kind) == ["noise", "noise", "clean", "attacked"] * 2
    for test in tests.itertuples():
        own = rows if test.mean_of == "all" else rows[rows.included.astype(bool)]
        if test.kind == "noise":
            own = own[own.decoder == test.decoder]
            first, second = own.attacked_bca.to_numpy(), own.noise_bca.to_numpy()
        else:
            sides = (own[own.decoder == name] for name in (test.first, test.second))
            first, second = (each[f"{test.kind}_bca"].to_numpy() for each in sides)
        assert (test.n_subjects, test.n_tests) == (len(first), 2)
        assert test.difference == pytest.approx(np.mean(first - second))
        if np.ptp(first - second) > 1e-9:
            interval = stats.ttest_rel(first, second).confidence_interval()
            assert (test.difference_low, test.difference_high) == pytest.approx(interval)
    assert "With 3 subjects, 2 paired tests of an attack against noise cannot" in (
        results.tests_summary
    )


def test_breaking_points_are_compared_by_their_ratio(results):
    first, second = (each.name for each in results.study.decoders)
    # None never broke, up to 16. The second decoder has no point for `blank`.
    found = {
        first: {"a": 2, "b": None, "c": None, "blank": 1, "late": 1},
        second: {"a": 1, "b": 2, "c": None, "late": 1},
    }
    points = [
        BreakingPoint.model_construct(
            protocol="run", decoder=decoder, subject=subject, max_uv=max_uv, largest_uv=16
        )
        for decoder, own in found.items()
        for subject, max_uv in own.items()
    ]
    *_, test = compare("all", list(PEOPLE), results.baselines, results.rows, points)
    assert (test.subjects, test.n_unbroken, test.n_tests) == (("a", "b", "c", "late"), 2, 3)
    assert (test.ratio.value, test.first_mean) == pytest.approx((2, 2**2.25))  # of 2, 8, 1 and 1
    assert (test.p_value, test.difference) == (0.5, None)
    (table,) = comparisons(replace(results, comparisons=[test])).blocks
    assert table.rows[0][1].note == "4 subjects, 2 not broken"
    assert table.rows[0][4].text == "2.00\N{MULTIPLICATION SIGN}"


def test_seeds_add_no_pairs_and_one_subject_has_no_test(run):
    once = run(only("a", "b"), "")
    twice = run(only("a", "b"), "", change=("decoders", "seeds = [0, 1]\ndecoders"))
    assert [len(each.subjects) for each in twice.comparisons] == [2] * len(once.comparisons)
    assert not run(only("a"), "").comparisons


def test_the_tables_say_whose_mean_they_are(results):
    tables = [*inclusion(results).blocks, *comparisons(results).blocks]
    texts = [to_latex(table, "tab:x") for table in tables]
    assert "cross-validated on their first run" in texts[0]
    assert ["the 3 included of 5 subjects" in text for text in texts[1:]] == [1, 1, 0, 0]
    assert all("No test can be significant with under 7 subjects" in text for text in texts[1:])
