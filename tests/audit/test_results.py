import numpy as np
import pytest

from neurojam.audit.results.rows import PooledTrials, baseline, smallest_budgets
from neurojam.audit.results.wording import percent
from neurojam.core.measures import mean_over_trials


def trials_of(label, clean):
    zeros = np.zeros(len(label), int)
    return PooledTrials(zeros, zeros, zeros, np.array(label), np.array(clean)[:, None], 0)


def test_measures_on_a_worked_example():
    trials = trials_of([0, 0, 0, 0, 1, 1], [[0, 0, 0, 1, 1, 0]])
    found = trials.measure(np.array([[[0, 1, 1, 1, 1, 1]]]), target=1)
    assert {name: each.value for name, each in found.items()} == pytest.approx(
        {
            "rca": 3 / 6,
            "bca": (1 / 4 + 1) / 2,
            "fooling_rate": 3 / 6,
            "target_rate": 5 / 6,
            "target_rate_others": 3 / 4,
        }
    )
    assert trials.confusion(trials.clean, 2).tolist() == [[3, 1], [1, 1]]


def test_seeds_and_placements_add_no_evidence():
    label, clean, attacked = np.random.default_rng(0).integers(2, size=(3, 40))
    once, often = trials_of(label, [clean]), trials_of(label, [clean] * 5)
    assert once.measure(attacked[None, None], 0) == often.measure(np.tile(attacked, (5, 30, 1)), 0)
    first, second = (
        baseline(("within", "d", "s"), [each], mean_over_trials) for each in (once, often)
    )
    assert first.model_dump() == second.model_dump()


def test_rounding_keeps_nearly_all_apart_from_all():
    assert [percent(x) for x in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "1%", "50%", "99%", "100%"]


def test_the_smallest_budget_that_is_enough(write_study, run_here):
    results, _ = run_here(write_study())
    rows = [row for row in results.means if row.condition.decoder == "eegnet"]
    small, large = rows
    (found,) = smallest_budgets(rows, large.success.value)
    assert (found.reached, found.high, found.noise) == (large, None, None)
    assert smallest_budgets(rows, small.success.high)[0].low is small
    assert 5 < found.reached.max_uv / 3 < 15  # the spread of 10 uV noise and a rhythm, band-passed
    assert results.verdict.outcome == "measured"


def test_a_decoder_that_is_left_guessing_needs_no_larger_budget(write_study, run_here):
    results, _ = run_here(write_study(('"left"\nxi', '"any"\nxi'), ("max_steps = 25", "")))
    for found in smallest_budgets(results.means, 0.8):
        assert found.largest_tried.attacked["fooling_rate"].value < 0.8
        assert found.reached is found.largest_tried
        assert found.reached.attacked["bca"].value < 0.55


def test_one_subject_at_chance_cannot_hide_in_a_mean(
    write_study, run_here, toy_recording, save_recording, tmp_path
):
    save_recording(toy_recording(4, n_trials=36, strength=0.0), tmp_path / "blank_raw.fif")
    subject = ("\n\n[[attacks]]", f"\nblank = '{tmp_path / 'blank_raw.fif'}'\n[[attacks]]")
    gate = "[[gates]]\nmeasure = 'fooling_rate'\nat_most = 1\nattacks = 'stream'"
    results, _ = run_here(write_study(subject, more=gate))
    assert {check.state for check in results.checks} == {results.verdict.outcome} == {"invalid"}
    assert "for subject blank" in results.verdict.reason
    assert {row.subject for row in results.rows if row.valid} == {None, "ann"}
    assert {row.at_chance for row in results.means} == {("blank",)}
