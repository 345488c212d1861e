import json
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from neurojam.audit import evaluate
from neurojam.audit.substitutes import (
    CheckpointDir,
    EegJudge,
    Extraction,
    ImageJudge,
    audit_substitute,
    substitute_classifiers,
    substitute_decoders,
)
from neurojam.audit.substitutes.training import describe
from neurojam.core import InputError
from neurojam.decoder import MODELS, Decoder, Network, train
from neurojam.decoder.substitutes import eeg_substitute
from neurojam.jammer import Tlm, craft
from neurojam.jammer.substitute import VictimError
from neurojam.streamer import write_recording


class Counted:
    """Records what the victim is asked, and breaks down at the call that would pass ``until``."""

    def __init__(self, spec, answer, until=np.inf):
        self.spec, self._answer, self._until = spec, answer, until
        self.seen, self.answers = [], []

    def predict(self, inputs):
        if self.n_queries + len(inputs) > self._until:
            raise VictimError("It timed out.")
        self.seen.append(inputs)
        self.answers.append(self._answer(inputs))
        return self.answers[-1]

    probabilities = predict
    n_queries = property(lambda self: sum(map(len, self.seen)))


def test_the_budget_is_kept_and_only_the_answers_reach_the_attacker(
    toy_decoder, digit_victim, tmp_path
):
    """A process that never had a victim or any data asks the same and makes the very same files.

    Had a gradient, a weight or an example leaked into the first attack, the two would differ.
    """
    script, budget = Path(__file__).with_name("blind_attacker.py"), 230
    attack = runpy.run_path(script)["attack"]
    victims = [
        Counted(toy_decoder.spec, toy_decoder.predict),
        Counted(digit_victim.spec, digit_victim.probabilities),
    ]
    hashes = [attack(victim.spec, victim.predict, budget) for victim in victims]
    assert [victim.n_queries for victim in victims] == [budget, budget]

    told = tmp_path / "told.json"
    known = [(describe(each.spec), [batch.tolist() for batch in each.answers]) for each in victims]
    threads = torch.get_num_threads()
    told.write_text(json.dumps({"victims": known, "budget": budget, "threads": threads}))
    blind = subprocess.run([sys.executable, "-B", script, told], capture_output=True, text=True)
    assert blind.returncode == 0, blind.stderr
    assert json.loads(blind.stdout) == {"hashes": hashes, "read": [str(told)]}


@pytest.mark.parametrize(("method", "budget"), [("replay", 420), ("random", 420), ("dast", 1600)])
def test_a_broken_run_resumes_to_the_same_file_and_pays_once(
    digit_victim, tmp_path, method, budget
):
    def run(victim, keep=None):
        how, counts = Extraction(method=method, labels_only=method == "random"), [100, budget]
        return substitute_classifiers(victim, counts, how, keep=keep, device="cpu")[budget]

    spec, answer, keep = (
        digit_victim.spec,
        digit_victim.probabilities,
        CheckpointDir(tmp_path, "digits"),
    )
    unbroken, first, second = (
        Counted(spec, answer),
        Counted(spec, answer, budget - 1),
        Counted(spec, answer),
    )
    expected = run(unbroken).to_bytes()
    with pytest.raises(VictimError, match=r"timed out.*are kept"):
        run(first, keep)
    assert first.n_queries > 100
    assert run(second, keep).to_bytes() == expected
    assert unbroken.n_queries == first.n_queries + second.n_queries == budget


def test_kept_queries_serve_only_the_same_victim_and_settings(digit_victim, tmp_path):
    def paid(count, identity="a", **how):
        victim = Counted(digit_victim.spec, digit_victim.probabilities)
        how = Extraction(method="dast", **how)
        substitute_classifiers(
            victim, [count], how, keep=CheckpointDir(tmp_path, identity), device="cpu"
        )
        return victim.n_queries

    assert [paid(20), paid(20), paid(1), paid(50)] == [20, 0, 0, 30]
    for state in tmp_path.glob("*.state"):
        state.write_bytes(b"damaged")
    assert [paid(50), paid(20, "b"), paid(20, labels_only=True), paid(20, seed=1)] == [
        0,
        20,
        20,
        20,
    ]


def test_an_image_substitute_copies_the_victim_and_its_examples_transfer(digits, digit_victim):
    found = substitute_classifiers(digit_victim, [0, 1500], device="cpu")
    judge = ImageJudge(digit_victim, digits.test.take(slice(100)), limit=0.2)
    untrained, trained = judge.point(found[0]), judge.point(found[1500])
    assert untrained["agreement"] < 0.4 < 0.8 < trained["agreement"]
    assert trained["transfer"] > untrained["transfer"] + 0.4
    aimed = [judge.transfer(each, "pgd", targeted=True) for each in found.values()]
    assert aimed[0] < aimed[1] < trained["transfer"]


@pytest.mark.parametrize("attack", ["fgsm", "bim", "pgd"])
def test_examples_are_whole_pixels_within_the_limit(digits, digit_victim, attack):
    victim = Counted(digit_victim.spec, digit_victim.probabilities)
    unlabelled = replace(digits.test.take(slice(10)), labels=np.full(10, -1))
    ImageJudge(victim, unlabelled, limit=0.25).transfer(digit_victim, attack)
    clean, attacked = victim.seen
    assert attacked.dtype == np.uint8
    assert abs(attacked.astype(int) - clean).max() == 63


def test_a_decoder_with_no_gradient_is_jammed_with_no_recording(toy_recording):
    victim, unseen = (
        train([toy_recording(0, strength=4)], model="classical"),
        [toy_recording(1, strength=4)],
    )
    stored = substitute_decoders(victim, [600], device="cpu")[600].to_bytes()
    substitute = Decoder.from_bytes(stored, "cpu")
    assert substitute.spec.simulated
    template = craft(substitute, [], target="a", xi=1)
    assert (template.crafted_on, template.origin["synthetic"]) == ((), True)
    result = evaluate(victim, unseen, template).to_json()
    assert result["attacked"]["target_rate"] > max(0.9, result["noise"]["target_rate"] + 0.1)

    only_labels = SimpleNamespace(spec=victim.spec, predict=lambda x: victim.predict(x).argmax(1))
    point = EegJudge(only_labels, unseen, xi=1).point(substitute)
    assert point == EegJudge(victim, unseen, xi=1).point(substitute)
    assert point["target_rates"]["a"] > 0.9


@pytest.mark.parametrize(
    ("how", "timing", "scaling"),
    [
        (Extraction(method="dast", model="shallow"), "locked", "zscore"),
        (Extraction(method="random", model="deep", labels_only=True), "mini", "moving"),
    ],
)
def test_other_networks_timings_and_scalings(toy_decoder, how, timing, scaling):
    victim = Decoder(toy_decoder.spec.replace(scaling=scaling), toy_decoder.classifier)
    substitute = substitute_decoders(victim, [40], how, device="cpu")[40]
    assert (substitute.spec.model, substitute.spec.scaling) == (how.model, scaling)
    options = {"target": "b", "timing": timing, "settings": Tlm(max_steps=2, batch_size=8)}
    assert craft(substitute, [], cue_interval=1.5, **options).pattern.any()
    with pytest.raises(InputError, match="cue_interval` cannot be 200"):
        craft(substitute, [], cue_interval=200, **options)
    with pytest.raises(InputError, match="No recording"):
        craft(victim, [], **options)


class Plain(Network):
    """Has only ``forward``, with a dropout, a batch norm and weights that must not learn."""

    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs, n_times)
        self.filters = nn.Conv1d(n_chans, 8, 9)
        self.gain = nn.Parameter(torch.ones(8), requires_grad=False)
        self.head = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, n_outputs))

    def forward(self, x):
        return self.head(self.gain * self.filters(x).var(2).log())


@pytest.mark.parametrize("method", ["replay", "dast"])
def test_a_plugin_with_only_forward_can_be_the_substitute(toy_decoder, monkeypatch, method):
    monkeypatch.setitem(MODELS._entries, "plain", SimpleNamespace(load=lambda: Plain, value=""))
    how = Extraction(method=method, model="plain")
    untrained, trained = substitute_decoders(toy_decoder, [0, 200], how, device="cpu").values()
    stored = Decoder.from_bytes(trained.to_bytes(), "cpu")
    before, after = untrained.classifier.arrays(), stored.classifier.arrays()
    assert not np.array_equal(before["filters.weight"], after["filters.weight"])
    assert (after["gain"] == 1).all()
    assert craft(stored, [], target="a", method=Tlm(max_steps=2)).pattern.any()


def test_the_workflow_scores_on_a_path_and_gives_the_json(toy_decoder, toy_recording, tmp_path):
    victim, unseen, saved = tmp_path / "victim", tmp_path / "unseen_raw.fif", {}
    toy_decoder.save(victim)
    write_recording(toy_recording(5), unseen)

    def claim(kind):
        return lambda content: saved.update({kind: content})

    found = audit_substitute(victim, 20, test=unseen, limit=0.5, claim=claim, device="cpu")
    assert saved == {"decoder": found.substitute.to_bytes()}
    result = json.loads(json.dumps(found.model_dump()))
    assert (result["model"], result["queries"], result["test"]["xi"]) == ("eegnet", 20, 0.5)
    assert [sorted(point["target_rates"]) for point in result["curve"]] == [["a", "b"]] * 2


@pytest.mark.parametrize("n_times", [32, 250, 325])
def test_the_eegnet_substitute_is_the_textbook_network(toy_decoder, n_times):
    spec = toy_decoder.spec
    spec = spec.replace(preprocessing=spec.preprocessing.replace(n_times=n_times))
    substitute, inputs = eeg_substitute(spec, torch.device("cpu")), torch.randn(3, 4, n_times)
    with torch.no_grad():
        for weight in substitute.network.parameters():
            weight.add_(0.1 * torch.randn_like(weight))
        expected = substitute.network.eval()(inputs)
        torch.testing.assert_close(substitute.logits(inputs), expected, atol=1e-3, rtol=1e-3)
