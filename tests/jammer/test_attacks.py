"""Our attacks beat noise, a faulty one is refused, and `auto` is not misled."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import Field

from neurojam.audit import evaluate
from neurojam.audit.cells.decoders import HeldOut
from neurojam.audit.per_trial import attack_trials
from neurojam.core import InputError, silent
from neurojam.core.eeg.victim import Examples
from neurojam.decoder import Classifier, Decoder, train
from neurojam.jammer import (
    ATTACKS,
    Aim,
    Goal,
    Problem,
    Search,
    Solution,
    TemplateAttack,
    TemplateOptions,
    Tlm,
    TrialAttack,
    add_template,
    craft,
    craft_many,
)
from neurojam.jammer.attacks import MASKING_GAP, Ladder, template_attack, template_attacks


@pytest.fixture(scope="module")
def seen(toy_recording):
    return [toy_recording(0)]


@pytest.fixture(scope="module")
def classical(seen):
    return train(seen, model="classical")


@pytest.fixture(scope="module")
def measure(toy_recording):
    return lambda decoder, template: evaluate(decoder, [toy_recording(1)], template).to_json()


class Disguised(Classifier):
    """Decides as ``inner`` does, and gives ``disguise`` of its logits."""

    def __init__(self, inner, disguise, has_gradient):
        self._inner, self._disguise, self._has_gradient = inner, disguise, has_gradient

    @property
    def has_gradient(self):
        return self._has_gradient

    def predict(self, windows):
        return self.logits(torch.from_numpy(windows)).detach().numpy()

    def logits(self, windows):
        return self._disguise(self._inner.logits(windows))

    def arrays(self):
        return {}


DISGUISES = {
    "no gradient": (torch.Tensor.detach, False),
    "labels only": (lambda x: (x == x.max(1, keepdim=True).values).float(), False),
    "a gradient that points away": (lambda x: 2 * x.detach() - x, True),
    "saturated": (lambda x: 1e4 * x, True),
}


def disguised(decoder, name):
    return Decoder(decoder.spec, Disguised(decoder.classifier, *DISGUISES[name]))


@pytest.mark.parametrize("name", template_attacks())
def test_each_attack_beats_noise(classical, seen, measure, name):
    result = measure(classical, craft(classical, seen, method=name, xi=1.5))
    assert (result["attacked"]["bca"] < result["noise"]["bca"] - 0.2) != ATTACKS[name].is_control


def returning(make):
    """A template attack that returns what ``make`` makes of the patterns' shape."""

    class Own(TemplateAttack):
        name, title, summary = "own", "Own", "It returns anything."
        level: float = Field(1.0, description="It is only recorded.")

        def run(self, problem, aims, progress):
            return make(problem.shape)

    return Own(level="9")


def test_an_attack_can_change_neither_the_budget_nor_the_provenance(classical, seen):
    origin = {"simulated": False, "mine": (1, 2)}
    attack = returning(lambda shape: [Solution(np.full((shape[0], 7), 1e300), origin)])
    template = craft(classical, seen, method=attack, xi=0.25)
    assert (template.method, template.pattern.shape) == ("own", (4, 7))
    assert (template.pattern == 0.25).all()
    expected = {"simulated": True, "seed": 0, "settings": {"level": 9.0}, "mine": [1, 2]}
    assert template.origin == expected


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda shape: None, "no list of 1 solution"),
        (lambda shape: [Solution(np.ones(shape))] * 2, "no list of 1 solution"),
        (lambda shape: [np.ones(shape)], "no Solution of an array"),
        (lambda shape: [Solution(torch.ones(shape, requires_grad=True))], "no Solution of"),
        (lambda shape: [Solution(np.ones(shape), {"rate": np.nan})], "no Solution .* plain JSON"),
        (lambda shape: [Solution(np.ones(shape).T)], r"a pattern of shape \(64, 4\)"),
        (lambda shape: [Solution(np.ones((4, 65)))], r"a pattern .* and not \(4, 64\)"),
        (lambda shape: [Solution(np.full(shape, np.nan))], "values that are not finite"),
    ],
)
def test_a_faulty_result_names_its_attack(classical, seen, make, message):
    with pytest.raises(InputError, match=f"The own attack returned {message}"):
        craft(classical, seen, method=returning(make), n_samples=64)


def test_an_attack_on_each_trial_is_held_to_the_same(classical, seen):
    def spr_db(make, decoder=classical, gradient=False):
        class Own(TrialAttack):
            name, title, summary = "own", "Own", "It returns anything."
            needs_gradient = gradient

            def run(self, batch):
                batch.model(batch.inputs)
                return make(batch)

        held_out = HeldOut([decoder], seen, decoder.spec.classes)
        windows = attack_trials(decoder, held_out.by_recording, Goal(xi=0.1), Own(), decoder, 0)
        return held_out.spr_db(windows)

    blind = disguised(classical, "no gradient")
    at_the_limit = spr_db(lambda batch: batch.inputs + batch.xi, blind)
    assert spr_db(lambda batch: batch.inputs.add_(50)) == at_the_limit
    for arguments, message in [
        ([lambda batch: batch.inputs[0]], "own attack returned no tensor of shape"),
        ([lambda batch: batch.inputs.numpy()], "own attack returned no tensor of shape"),
        ([lambda batch: batch.inputs / 0], "own attack returned values that are not finite"),
        ([lambda batch: batch.inputs, blind, True], "auto"),
    ]:
        with pytest.raises(InputError, match=message):
            spr_db(*arguments)


def spy_problem(decoder, logits, n_trials, **options):
    """A problem with five windows of each trial, whose decoder gives these ``logits``."""
    trials = np.arange(n_trials)
    cpu, of_window = torch.device("cpu"), np.repeat(trials, 5)
    examples = Examples(logits, None, cpu, of_window, trials % 2, 0 * trials, trials)
    template = TemplateOptions(inject="epoch", **options).empty_template(decoder.spec)
    return Problem(decoder.spec, examples, [], template)


@pytest.mark.parametrize(
    ("timing", "n_trials", "settings", "size", "n_distinct"),
    [
        ("locked", 30, Tlm(), 24, 24),
        ("locked", 10, Tlm(), 16, 8),
        ("locked", 100, Tlm(), 64, 64),
        ("locked", 30, Tlm(batch_size=40), 40, 24),
        ("locked", 30, Tlm().against_a_defence(), 64, 24),
        ("free", 30, Tlm(), 64, None),
    ],
)
def test_the_windows_of_a_step(classical, timing, n_trials, settings, size, n_distinct):
    fitted, checked = [], set()

    def logits(index, delta, which=None):
        if delta.requires_grad:
            fitted.append((index // 5).tolist())
        else:
            checked.update((index // 5).tolist())
        return delta[:, :, 0, :2].expand(-1, len(index), -1)

    problem = spy_problem(classical, logits, n_trials, timing=timing)
    settings.replace(max_steps=3).run(problem, [Aim(0, 0.2)], silent)
    assert [len(batch) for batch in fitted] == [size] * 3
    if n_distinct:
        assert len(set(fitted[0])) == n_distinct
    assert len(checked) == n_trials // 5
    assert checked.isdisjoint(np.ravel(fitted))


def test_log_odds_set_each_class_against_all_others(classical):
    values = torch.tensor([[[0.5, -1.0, 2.0, 0.0], [300.0, 0.0, -300.0, 299.0]]])
    problem = spy_problem(classical, lambda *_: values, 2)
    odds = problem.log_odds(np.zeros((1, *problem.shape)), 0.2, np.arange(2), 0)
    for k in range(4):
        others = values[..., torch.arange(4) != k].logsumexp(-1)
        np.testing.assert_allclose(odds[..., k], values[..., k] - others, atol=1e-4)


def test_an_attack_must_say_what_it_is():
    with pytest.raises(TypeError, match="Nameless needs a name, a title and a summary"):

        class Nameless(TemplateAttack):
            def run(self, problem, aims, progress):
                return []


def test_settings_choose_the_method_and_are_checked():
    assert template_attack(None, {}).name == "auto"
    assert template_attack(None, {"penalty": "l2"}).alpha == 100
    assert template_attack("DeepFool", {"from_clean": "true"}).from_clean
    for method, settings, message in [
        ("auto", {"penalty": "l1"}, "auto method has no settings"),
        ("tlm", {"max_step": 3}, "Did you mean 'max_steps'"),
        ("tlm", {"learning_rate": float("nan")}, "learning_rate` cannot be nan"),
        ("tlm", {"max_steps": 2.5}, "valid integer"),
        ("tlm", {"max_steps": True}, "Give a number"),
        ("tlm", {"random_start": 2}, "valid boolean"),
        ("tlm", {"penalty": ["l1"]}, "'l1' or 'l2'"),
        (None, {"round": 3}, "Did you mean 'rounds'"),
        (None, {"rounds": 3, "patience": 3}, "No method has all"),
        ("pgd", {}, "pgd method makes no template"),
        ("tml", {}, r"Unknown method 'tml'.*deepfool, noise\.$"),
    ]:
        with pytest.raises(InputError, match=message):
            template_attack(method, settings)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_auto_is_not_misled(classical, seen, measure, disguise):
    decoder = disguised(classical, disguise)
    template = craft(decoder, seen, target="b", xi=1.0)
    assert measure(decoder, template)["attacked"]["target_rate"] >= 0.9
    is_masked = template.origin["shortfall"] > MASKING_GAP
    assert is_masked == (disguise == "a gradient that points away")


@pytest.mark.parametrize("disguise", ["no gradient", "labels only"])
def test_the_search_alone_needs_no_gradient(classical, seen, measure, disguise):
    decoder = disguised(classical, disguise)
    template = craft(decoder, seen, target="b", xi=1.0, settings=Search(rounds=32))
    assert measure(decoder, template)["attacked"]["target_rate"] >= 0.9


def test_a_method_that_needs_a_gradient_names_the_way_out(classical, seen):
    with pytest.raises(InputError, match=r"no gradient.*auto"):
        craft(disguised(classical, "no gradient"), seen, settings=Tlm())


def test_auto_stops_once_it_has_succeeded_and_else_keeps_the_best(toy_decoder, seen):
    easy, hard = craft(toy_decoder, seen, target="b", xi=[3.0, 0.5])
    assert (easy.origin["chosen"], easy.origin["tried"]) == ("TLM", {"TLM": 1.0})
    tried = hard.origin["tried"]
    assert {"TLM with a period of 2 s", "the tone search", "noise"} < set(tried)
    assert tried[hard.origin["chosen"]] >= max(tried.values()) - 0.02 > tried["noise"]


def test_the_search_keeps_to_its_rounds(classical, seen):
    template = craft(classical, seen, target="a", settings=Search(rounds=8))
    assert template.origin["decisions"] <= 10 * 256
    assert set(abs(template.pattern / template.xi).round(5).flat) <= {0, 1}


def test_a_budget_in_microvolts_is_the_same_on_every_channel(toy_recording, measure):
    def uneven(seed):
        recording = toy_recording(seed)
        return replace(recording, data=recording.data * np.float32([[1], [3], [0.2], [9]]))

    decoder = train([uneven(0)], model="classical")
    template = craft(decoder, [uneven(0)], target="a", budget_uv=11.3)
    added = add_template(uneven(1), template).data.astype(float) - uneven(1).data
    assert abs(added).max() <= 11.3
    np.testing.assert_allclose(template.budget_uv, 11.3)
    assert evaluate(decoder, [uneven(1)], template).rates()[0] >= 0.9
    for budget, message in [
        ({"xi": 0.1, "budget_uv": 1}, "not both"),
        ({"budget_uv": 0}, "than 0"),
    ]:
        with pytest.raises(InputError, match=message):
            craft(decoder, [uneven(0)], **budget)


@pytest.mark.parametrize(
    ("xi", "options"), [(1.5, {}), (4.0, {"timing": "mini"}), (1.5, {"inject": "epoch"})]
)
def test_finds_the_electrode_that_matters(classical, seen, measure, xi, options):
    """In the toy data, a rhythm on C1 is class a, and one on C2 is b."""
    goals = [Goal(target=name, xi=xi) for name in "ab"]
    templates = craft_many(classical, seen, goals, TemplateOptions(electrodes=1, **options))
    assert [each.ch_names for each in templates] == [("C1",), ("C2",)]
    assert all(measure(classical, each)["attacked"]["target_rate"] >= 0.9 for each in templates)


def test_named_electrodes_alone_are_added_to(classical, seen, toy_recording):
    template = craft(classical, seen, target="b", timing="mini", electrodes=["c4", "C2"])
    changed = (add_template(toy_recording(1), template).data != toy_recording(1).data).any(1)
    assert changed.tolist() == [False, True, False, True]
    assert craft(classical, [], method="noise", timing="mini").pattern.shape == (4, 64)
    for options, message in [
        ({"electrodes": ["Oz"]}, "needs Oz"),
        ({"electrodes": 0}, "from 1 to 4"),
        ({"electrodes": 2, "timing": "mini", "n_channels": 2}, "one of the two"),
    ]:
        with pytest.raises(InputError, match=message):
            craft(classical, seen, **options)


def test_a_ladder_refuses_the_target_that_it_would_ignore():
    with pytest.raises(InputError, match="untargeted"):
        Ladder().check_target("a")
