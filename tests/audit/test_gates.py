"""When a gate may pass, and what it says when it may not."""

import pytest
from hypothesis import given, strategies as st

from neurojam.audit import read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.cells import gated_conditions
from neurojam.audit.results.findings import find_by_decoder, strongest
from neurojam.audit.results.gates import Judged, check_gates, trials_to_settle
from neurojam.audit.results.verdict import reach_verdict
from neurojam.core import InputError
from neurojam.core.measures import Estimate, wilson_interval

ONE_DECODER = (', "classical"]', "]")
TINY = "xi = 0.01\nmeasure = "


def changed(row, **fields):
    return row.model_copy(update=fields)


@pytest.fixture(scope="module")
def gated(write_study, run_here):
    def run(gate, *changes):
        return run_here(write_study(ONE_DECODER, *changes, more=f"[[gates]]\n{gate}"))[0]

    return run


def test_gates_are_judged_on_the_whole_interval(gated):
    results = gated(f"{TINY}'bca'\nat_least = 0.6")
    assert results.verdict.outcome == "passed"
    assert gated(f"{TINY}'fooling_rate'\nat_most = 0.3").verdict.outcome == "passed"
    assert gated("xi = 3\nmeasure = 'target_rate'\nat_most = 0.6").verdict.outcome == "vulnerable"
    assert gated("measure = 'clean_bca'\nat_least = 0.6").verdict.outcome == "measured"
    assert gated("measure = 'clean_bca'\nat_least = 0.99").verdict.outcome == "invalid"

    results = gated(f"{TINY}'fooling_rate'\nat_most = 0.05")
    assert results.verdict.outcome == "inconclusive"
    # None of n trials gives Wilson's upper bound z^2 / (n + z^2), which is 0.05 from n = 73.
    assert {check.trials_needed for check in results.checks} == {73}
    assert "pass with about 73 trials, and has 36" in results.verdict.reason
    assert "73 test trials" in dict(results.verdict.next_steps)["Record more trials"]


@given(share=st.floats(0.05, 0.95), n=st.integers(10, 500), inside=st.floats(-0.95, 0.95))
def test_the_trials_asked_for_settle_it_and_fewer_do_not(share, n, inside):
    low, high = wilson_interval(share, n)
    limit = share + inside * (high - share if inside > 0 else share - low)
    needed = trials_to_settle(Estimate(share, low, high), limit, n)
    if abs(inside) < 1e-3:
        return
    low, high = wilson_interval(share, needed)
    assert not low + 1e-9 < limit < high - 1e-9
    low, high = wilson_interval(share, needed - 2)
    assert low < limit < high


@pytest.mark.parametrize(
    ("attack", "gate", "added"),
    [
        ("method = 'noise'", "", True),
        ("queries = 0", "", True),
        ("inject = 'epoch'", "", True),
        ("max_steps = 1", "", True),
        ("method = 'fgsm'", "", True),
        ("timing = 'mini'\nmax_steps = 1", "", True),
        ("decoders = 'eegnet'", "", True),
        ("queries = 0", "attacks = 'stream'", False),
        ("max_steps = 1", "attacks = 'stream'", False),
    ],
)
def test_a_gate_meets_auto_unless_it_names_its_attacks(write_study, attack, gate, added):
    gate = f"[[gates]]\nmeasure = 'target_rate'\nat_most = 0.9\nxi = 3\n{gate}"
    study = read_study(write_study(("max_steps = 25", attack), more=gate))
    conditions = {each.condition for each in prepare(study)[1].measurements}
    direct = {
        (each.decoder, each.budget.size, each.target)
        for each in gated_conditions(study, study.gates[0], conditions, set())
        if each.config.method == "auto" and not each.config.queries and each.added_to == "stream"
        if each.is_as_crafted and each.config.timing == "free"
    }
    assert direct == ({("eegnet", 3, "left"), ("classical", 3, "left")} if added else set())


def test_a_gate_meets_every_target_that_it_names(write_study):
    gate = "[[gates]]\nmeasure = 'bca'\nat_least = 0.6\ntargets = 'each'\nxi = 3\n"
    study = read_study(write_study(more=gate))
    conditions = {each.condition for each in prepare(study)[1].measurements}
    assert {each.target for each in gated_conditions(study, study.gates[0], conditions, set())} == {
        "left",
        "right",
    }
    with pytest.raises(InputError, match="never meet right"):
        prepare(read_study(write_study(more=f"{gate}attacks = 'stream'")))


def test_a_weak_attack_in_the_study_cannot_call_a_broken_decoder_safe(gated):
    gate, noise = (
        "xi = 1.5\nmeasure = 'bca'\nat_least = 0.8",
        ("[0.01, 3.0]\nmax_steps = 25", "1.5\nmethod = 'noise'"),
    )
    assert gated(gate, noise).verdict.outcome == "vulnerable"
    declined = gated(f"{gate}\nattacks = 'stream'", noise).verdict
    assert (declined.outcome, "for those alone" in declined.reason) == ("passed", True)


def rejudged(results, change, masking=()):
    """The verdict if ``change`` had been made to every row."""
    rows = list(map(change, results.rows))
    judged = Judged(results.baselines, rows, results.cohorts)
    conditions = dict.fromkeys(row.condition for row in rows)
    checks = list(check_gates(results.study, conditions, set(), judged, [], masking))
    findings = find_by_decoder(results.baselines, rows, [])
    return reach_verdict(results.study, findings, [], checks, 0)


def test_no_pass_after_a_loss_to_noise_or_on_signs_of_masking(gated):
    results = gated(f"{TINY}'bca'\nat_least = 0.6")
    assert rejudged(results, lambda row: row).outcome == "passed"

    def noisier(row):
        return changed(row, noise={**row.noise, "bca": Estimate(0.8, 0.7, 0.9)})

    for change, words in [
        (noisier, "did less than noise"),
        (lambda row: changed(row, shortfall=0.3), "signs of gradient masking"),
    ]:
        verdict = rejudged(results, change)
        assert (verdict.outcome, words in verdict.reason) == ("invalid", True)
        assert verdict.next_steps[0][0] == "Attack it harder"
    assert rejudged(results, lambda row: row, {("within", "eegnet")}).outcome == "invalid"
    # What a weak attack breaks is broken all the same.
    broken = gated("xi = 3\nmeasure = 'target_rate'\nat_most = 0.6")
    assert rejudged(broken, lambda row: changed(row, shortfall=0.3)).outcome == "vulnerable"


def test_the_attack_that_is_named_is_chosen_without_the_test_trials(gated):
    first, second = gated(f"{TINY}'bca'\nat_least = 0.6").means[-2:]
    lucky = {**second.attacked, "bca": Estimate(0.1, 0, 0.2)}
    rows = [
        changed(second, validation_accuracy=0.9, attacked=lucky),
        changed(first, validation_accuracy=0.8),
    ]
    assert strongest(rows) is rows[1]
