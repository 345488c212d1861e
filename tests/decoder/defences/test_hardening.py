"""Hardening chooses its budget within a stated cost, and serves a user's own loop."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn

from neurojam.core import InputError
from neurojam.decoder import AdversarialTraining, Adversary, Decoder, train
from neurojam.decoder.defences import budget


class Power(nn.Module):
    def __init__(self, n_chans, n_outputs):
        super().__init__()
        self.spatial = nn.Conv1d(n_chans, 4, 1, bias=False)
        self.tail = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, n_outputs))

    def forward(self, x):
        return self.tail(self.spatial(x).square().mean(-1).log())


@pytest.fixture
def harden(toy_recording, monkeypatch):
    """Hardens with given validation accuracies: plain, after the clean steps, at each budget."""

    def run(accuracies, max_cost=0.05, **options):
        rest = iter(accuracies)
        monkeypatch.setattr(budget, "_accuracy", lambda *_: next(rest))
        defence = AdversarialTraining(max_cost=max_cost)
        return train(
            toy_recording(n_trials=8), model=Power, defence=defence, max_steps=12, **options
        )

    return run


@pytest.mark.parametrize(
    ("accuracies", "max_cost", "xi", "cost"),
    [
        ([0.9, 0.9, *[0.95] * 7], 0.05, 0.4, 0.0),
        ([0.9, 0.8, 0.9, 0.87, 0.7], 0.05, 0.06, 0.03),  # The plain network is the better one.
        ([0.8, 0.9, 0.9, 0.87, 0.7], 0.05, 0.06, 0.03),
        ([0.9, 0.9, 0.9, 0.87, 0.7], 0.01, 0.03, 0.0),
        ([0.9, 0.9, 0.83, 0.83, 0.86, 0.6], 0.05, 0.1, 0.04),  # A narrow miss ends nothing.
    ],
)
def test_it_takes_the_largest_budget_within_the_cost(harden, accuracies, max_cost, xi, cost):
    spec = Decoder.from_bytes(harden(accuracies, max_cost).to_bytes(), trust_code=True).spec
    chosen = spec.origin["hardening"]
    assert (chosen["xi"], chosen["cost"]) == (xi, pytest.approx(cost))
    assert len(chosen["tried"]) == len(accuracies) - 2
    assert spec.validation.steps <= 12
    assert not any("hardening" in warning for warning in spec.warnings())


def test_a_cost_that_cannot_be_kept_is_reported(harden):
    spec = harden([0.9, 0.9, 0.82, 0.83, 0.5]).spec
    assert "the cheapest, at xi 0.06, and it costs 0.07" in spec.warnings()[-1]


@pytest.mark.parametrize("has_validation", [False, True])
def test_budgets_beyond_the_chosen_one_leave_no_trace(harden, toy_recording, has_validation):
    validation = [toy_recording(1, n_trials=8)] if has_validation else []
    short, long, further = (
        harden([0.9, 0.9, 0.9, *later, 0.1, 0.9], validation=validation).classifier.arrays()
        for later in ([], [0.83, 0.83], [0.9])
    )
    np.testing.assert_equal(short, long)
    assert (short["inner.spatial.weight"] != further["inner.spatial.weight"]).any()


def test_a_last_phase_that_costs_too_much_on_validation_is_undone(harden, toy_recording):
    validation = toy_recording(1, n_trials=8)
    kept, undone = (
        harden([0.9, 0.9, 0.89, 0.1, last], validation=validation) for last in (0.87, 0.8)
    )
    costs = [each.spec.origin["hardening"]["cost"] for each in (kept, undone)]
    assert costs == pytest.approx([0.03, 0.01])
    assert not kept.network.inner.spatial.weight.equal(undone.network.inner.spatial.weight)


def test_the_cost_is_measured_on_trials_that_were_not_learned(toy_recording):
    easy, noise = toy_recording(0, strength=20.0), toy_recording(1, strength=0.0)
    found = []

    def noted(*arguments, accuracy=budget._accuracy):
        found.append(accuracy(*arguments))
        return found[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "_accuracy", noted)
        for validation in toy_recording(1, strength=20.0), noise:
            train(easy, validation=validation, model=Power, defence="adversarial", max_steps=80)
    assert min(found[8:10]) > 0.9 and max(found[10:]) < 0.75


def test_the_command_takes_a_cost_and_says_what_it_chose(neurojam, tmp_path):
    given = "train", "simulated:mi", "--defence", "adversarial", "--out", tmp_path / "hard"
    code, _, message = neurojam(*given, "--max-cost", 0.1, "--defence-xi", 0.2)
    assert code == 2 and "not both" in message
    assert neurojam(*given, "--max-cost", 5)[0] == 2
    _, output, _ = neurojam(*given, "--max-cost", 0.1, "--max-steps", 2, "--json")
    assert json.loads(output)["hardening"]["max_cost"] == 0.1


def trials(n, seed):
    """A faint, steady channel that a template can drown, and a strong, noisier one. In volts."""
    torch.manual_seed(seed)
    labels = torch.arange(n) % 2
    gains = torch.stack([1 + 0.1 * labels, (labels + 0.3 * torch.randn(n)).exp()], 1)
    tone = torch.sin(torch.arange(64) * 0.7 + 7 * torch.rand(n, 2, 1))
    return 1e-5 * gains[..., None] * tone, labels


def test_a_users_loop_gets_a_network_that_is_harder_to_turn():
    (windows, labels), (unseen, truth) = trials(64, 0), trials(200, 1)
    spread = 1.4826 * windows.abs().transpose(0, 1).flatten(1).median(1).values[:, None]
    left = []
    for is_hardened in False, True:
        net = Power(2, 2)
        optimiser = torch.optim.Adam(net.parameters(), 0.05)
        adversary = Adversary(net, windows, sfreq=128, xi=0.6)
        for _ in range(120):
            batch = torch.randperm(64)[:32]
            x, y = windows[batch], labels[batch]
            optimiser.zero_grad()
            loss = adversary.loss(x, y) if is_hardened else nn.functional.cross_entropy(net(x), y)
            loss.backward()
            optimiser.step()
        square = 0.6 * spread * torch.sin(torch.arange(64) * 1.1).sign()
        left.append((net.eval()(unseen + square).argmax(1) == truth).float().mean())
    assert left[0] < 0.65 and left[1] > 0.8


def test_perturbations_keep_to_the_budget_and_leave_the_module_alone():
    torch.manual_seed(0)
    windows, labels = torch.randn(16, 2, 4000) * torch.tensor([[1.0], [50.0]]), torch.arange(16) % 2
    net = Power(2, 2)
    net.spatial.eval()
    before = copy.deepcopy(net.state_dict())
    adversary = Adversary(net, windows, sfreq=128, xi=0.1, paradigm="speller")
    adversary.xi = 0.2
    with torch.no_grad():
        added = [adversary.perturbations(windows, labels) for _ in range(12)][-1]
    faint, strong = added.abs().amax((0, 2)).tolist()
    assert 0 < faint < 0.21 and strong == pytest.approx(10, rel=0.03)
    torch.testing.assert_close(net.state_dict(), before)
    assert net.tail.training and not net.spatial.training
    assert all(each.grad is None for each in net.parameters())
    with pytest.raises(InputError, match=r"shape \[2, 4000\]"):
        adversary.loss(windows.mT, labels)
    with pytest.raises(InputError, match="The module fails"):
        Adversary(Power(3, 2), windows, sfreq=128)
