import pytest
import torch
from hypothesis import given, strategies as st

from neurojam.audit import evaluate
from neurojam.audit.cells.decoders import HeldOut
from neurojam.audit.per_trial import attack_trials, evaluate_per_trial
from neurojam.jammer import ATTACKS, Goal, TrialBatch
from neurojam.jammer.attacks import pgd


@pytest.mark.parametrize("method", ["fgsm", "pgd"])
def test_goes_where_no_universal_template_can(toy_decoder, toy_recording, method):
    recordings = [toy_recording(1, n_trials=12)]
    trials = evaluate_per_trial(toy_decoder, recordings, Goal(xi=0.8), attack=ATTACKS[method]())
    clean = evaluate(toy_decoder, recordings).trials
    assert [trial.clean for trial in trials] == [trial.clean for trial in clean]
    assert sum(trial.attacked == trial.label for trial in trials) <= 2
    held_out = HeldOut([toy_decoder], recordings, toy_decoder.spec.classes)
    goal, attack = Goal(xi=0.8), ATTACKS[method]()
    windows = attack_trials(toy_decoder, held_out.by_recording, goal, attack, toy_decoder, 0)
    assert 1.5 < held_out.spr_db(windows) < 6  # 1.9 dB if every value is at the limit


def test_towards_a_target(toy_decoder, toy_recording):
    trials = evaluate_per_trial(
        toy_decoder, [toy_recording(1, n_trials=8)], Goal(target="B", xi=0.8), ATTACKS["pgd"]()
    )
    assert {trial.attacked for trial in trials} == {"b"}


@given(seed=st.integers(0, 99), limit=st.floats(0.01, 1), n_steps=st.integers(1, 6))
def test_pgd_keeps_to_its_limit_and_bounds(seed, limit, n_steps):
    generator = torch.Generator().manual_seed(seed)
    inputs, weight = torch.rand(4, 6, generator=generator), torch.randn(6, 3, generator=generator)
    options = {"n_steps": n_steps, "step_size": 0.3, "random_start": generator, "bounds": (0, 1)}
    batch = TrialBatch(lambda x: x @ weight, inputs, torch.zeros(4, dtype=torch.long), limit)
    attacked = pgd(batch, **options)
    assert 0 < (attacked - inputs).abs().max() <= limit + 1e-6
    assert 0 <= attacked.min() <= attacked.max() <= 1
