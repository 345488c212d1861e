"""Studies with defended decoders."""

import numpy as np
import pytest

from neurojam.audit import read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.report import OutputFolder, write_outputs
from neurojam.audit.results.defences import _signs, best_defences, compare_defences, name_the_best
from neurojam.audit.results.rows import PooledTrials
from neurojam.audit.results.verdict import reach_verdict
from neurojam.core.measures import Estimate, balanced_accuracy

DECODERS = (
    '[{ model = "eegnet", max_steps = 60 }, "classical"]',
    """[
    { model = "eegnet", max_steps = 60, defence = "adversarial" },
    { model = "eegnet", max_steps = 60, defence = "peers" },
]
adaptive = { restarts = 0, rounds = 2, steps = 10 }""",
)
# Noise fools nobody, so a gate on it alone would call any defence robust.
NOISE = ("[0.01, 3.0]\nmax_steps = 25", "1.5\nmethod = 'noise'")
GATE = "[[gates]]\nmeasure = 'target_rate_others'\nat_most = 0.35\nattacks = 'stream'"


@pytest.fixture(scope="module")
def results(write_study, run_here):
    results, _ = run_here(write_study(DECODERS, NOISE, more=GATE))
    assert not results.run.failures
    return results


def test_a_defence_is_held_to_its_gates_under_adaptive_attacks(results):
    states = {check.case.split(",")[0]: check.state for check in results.checks}
    assert states.pop("eegnet adversarial: the worst adaptive attack") in ("failed", "inconclusive")
    assert states == {
        "eegnet: stream": "passed",
        "eegnet adversarial: stream": "passed",
        "eegnet peers: stream": "invalid",  # It masks its gradient.
        "eegnet peers: the worst adaptive attack": "failed",
    }
    assert results.verdict.outcome == "vulnerable"


def test_the_row_is_the_worst_attack_over_the_pooled_folds(results):
    for row in (row for row in results.decided if row.condition.is_adaptive):
        task = f"run adaptive attacks on {row.condition.decoder} (within)"
        cells = sorted((c for c in results.run.keys if c.task == task), key=lambda c: c.place)
        folds = [results.run.output(cell) for cell in cells]
        choices = np.hstack([fold.arrays["attacked"][0, 0] for fold in folds])
        others = results.decided[row].trials.label == 1
        rates = dict(zip(folds[0].facts["attacks"], (choices[:, others] == 0).mean(1), strict=True))
        assert {"exact", "transfer", "gradient-free"} <= set(rates)
        assert ("eot" in rates) == ("peers" in row.condition.decoder)
        assert row.success.value == pytest.approx(max(rates.values()))
        assert rates[row.worst_attacks[0]] == max(rates.values()) > rates["noise"]
        labels = results.decided[row].trials.label
        lowest = min(balanced_accuracy(labels, each) for each in choices)
        assert row.attacked["bca"].value == pytest.approx(lowest)


def test_the_attack_that_changes_most_decisions_need_not_leave_least_accuracy():
    labels, clean = np.array([0, 0, 0, 0, 1, 1]), np.array([[[1, 1, 0, 0, 1, 1]]])
    trials = PooledTrials(labels, labels, labels, labels, clean, overlap=0)
    mends_two, costs_a_rare_one = [0, 0, 1, 0, 1, 1], [1, 1, 0, 0, 0, 1]
    choices = np.array([[mends_two, costs_a_rare_one]])
    assert trials.worst(choices, None) == [0]
    lowest = trials.lowest_accuracy(choices)
    assert (lowest["rca"].value, lowest["bca"].value) == (0.5, 0.5)


def test_the_table_has_each_defence_beside_its_twin(results, tmp_path):
    plain, *hardened = results.to_json()["defences"]
    assert [each["defence"] for each in (plain, *hardened)] == [None, "adversarial", "peers"]
    for each in hardened:
        assert (each["twin"], each["delay_ms"] > 0) == ("eegnet", True)
        assert each["clean_cost"] == plain["clean_bca"]["value"] - each["clean_bca"]["value"]
    (best,) = (each for each in hardened if each["best"])
    write_outputs(results, OutputFolder(tmp_path))
    assert f"{best['decoder']} did best" in (tmp_path / "report.html").read_text()
    assert "masking" in (tmp_path / "tables" / "defences-within-xi-1-5.tex").read_text()


def test_the_best_keeps_most_accuracy_and_is_not_overpraised(results):
    def keeping(found, value, twin=None, *, valid=True):
        kept = Estimate(value, value - 0.05, value + 0.05)
        changes = {"attacked_bca": kept, "valid": valid, "twin": twin, "signs": ()}
        return found.model_copy(update=changes)

    plain, first, second = results.defences
    plain = keeping(plain, 0.6)
    for value, ending in [(0.9, "no defence."), (0.65, "not certain."), (0.55, "defence helped.")]:
        rivals = [plain, keeping(first, 0.5, plain), keeping(second, value, plain)]
        assert best_defences(rivals) == rivals[2:]
        assert name_the_best(rivals).endswith(ending)
    at_chance = keeping(second, 0.9, plain, valid=False)
    assert best_defences([*rivals[:2], at_chance]) == rivals[1:2]
    assert "gradient masking" in name_the_best([rivals[2].model_copy(update={"signs": ("one",)})])


def test_a_lone_hardened_file_is_neither_called_the_best_nor_told_to_harden(write_study, results):
    plain, hardened, _ = results.defences
    names_no_defence = read_study(write_study())
    advised, alone = (
        reach_verdict(names_no_defence, results.verdict.findings, [found], [], 0)
        for found in (plain, hardened)
    )
    assert "Compare a hardened decoder" in dict(advised.next_steps)
    assert "Compare a hardened decoder" not in dict(alone.next_steps)
    assert alone.remedy.startswith("Under the worst attack made for it")


def test_the_studys_own_attack_counts_if_it_does_more(write_study, results):
    def outdoing(row):
        rate = 0.0 if row.condition.is_adaptive else 1.0
        attacked = {**row.attacked, row.success_measure: Estimate(rate, rate, rate)}
        return row.model_copy(update={"attacked": attacked})

    _, plan = prepare(read_study(write_study(DECODERS, NOISE)))
    facts, rows = {"delay_ms": 1.0, "signs": {}}, [outdoing(row) for row in results.rows]
    found = compare_defences(plan, rows, lambda cell: facts, plan.cells)
    assert [(each.worst_attack, each.success.value) for each in found] == [("stream", 1.0)] * 3


def test_the_table_keeps_the_lowest_accuracy_whichever_attack_succeeds_most(write_study, results):
    def leaving(row):
        success, bca = (1.0, 0.8) if row.condition.is_adaptive else (0.5, 0.6)
        changes = {row.success_measure: Estimate(*[success] * 3), "bca": Estimate(*[bca] * 3)}
        return row.model_copy(update={"attacked": {**row.attacked, **changes}})

    _, plan = prepare(read_study(write_study(DECODERS, NOISE)))
    facts, rows = {"delay_ms": 1.0, "signs": {}}, [leaving(row) for row in results.rows]
    found = compare_defences(plan, rows, lambda cell: facts, plan.cells)
    assert [(each.success.value, each.attacked_bca.value) for each in found] == [(1.0, 0.6)] * 3


def test_one_folds_luck_is_no_sign_of_masking():
    folds = [{"luck": (0.3, 0.1), "real": (0.9, 0.1)}, {"luck": (0.1, 0.4), "real": (0.8, 0.2)}]
    assert _signs(folds) == ("real",)


def test_a_given_decoder_with_a_defence_meets_adaptive_attacks(write_study, toy_decoder):
    path = write_study(
        (DECODERS[0], "'hard.safetensors'"),
        ('a = "left", b = "right"', 'a = "a", b = "b"'),
        ("left", "a"),
    )
    hardened = type(toy_decoder)(
        toy_decoder.spec.replace(defence="adversarial"), toy_decoder.classifier
    )
    hardened.save(path.with_name("hard.safetensors"))
    _, plan = prepare(read_study(path))
    adaptive = [each.condition for each in plan.measurements if each.condition.is_adaptive]
    assert {(each.decoder, each.budget.size) for each in adaptive} == {
        ("hard", 0.01),
        ("hard", 3.0),
    }
