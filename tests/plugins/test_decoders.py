"""Networks and input defences of many shapes work, and the mistakes in them are named."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from neurojam.audit import defences, evaluate
from neurojam.audit.per_trial import evaluate_per_trial
from neurojam.audit.substitutes import Extraction, substitute_decoders
from neurojam.core import InputError
from neurojam.decoder import (
    MODELS,
    Decoder,
    Defence,
    InputDefence,
    Network,
)
from neurojam.jammer import ATTACKS, Goal, TemplateAttack, Tlm, craft

ENTRY_POINTS = """
[neurojam.models]
bare = own_decoders:Bare
power = own_decoders:Power
convolutional = own_decoders:Convolutional
[neurojam.defences]
smoothing = own_decoders:Smoothing
rounding = own_decoders:Rounding
detached = own_decoders:Detached
"""
OWN_NETWORKS = ["bare", "power", "convolutional"]
QUICK = Tlm(max_steps=30, batch_size=16)


@pytest.fixture
def plugin(install):
    install("own_decoders", Path(__file__).with_name("own_decoders.py").read_text(), ENTRY_POINTS)
    return import_module("own_decoders")


def target_rate(decoder, data, **options):
    template = craft(decoder, data[:1], target="a", xi=2.0, **options)
    return evaluate(decoder, data[2:], template).to_json()["attacked"]["target_rate"]


@pytest.mark.parametrize("defence", [None, "adversarial", "peers", "smoothing"])
@pytest.mark.parametrize("model", OWN_NETWORKS)
def test_a_network_needs_only_forward(plugin, trained, check_decoder, data, model, defence):
    decoder = trained(model=model, defence=defence)
    assert evaluate(decoder, data[2:]).to_json()["clean"]["bca"] >= 0.8
    check_decoder(decoder)


def test_every_attack_and_a_substitute_work_on_such_a_network(plugin, trained, data):
    decoder = trained(model="convolutional")
    for attack in ATTACKS.values():
        if issubclass(attack, TemplateAttack):
            template = craft(decoder, data[:1], method=attack.name, xi=2.0)
            rate = evaluate(decoder, data[:1], template).to_json()["attacked"]["fooling_rate"]
        else:
            trials = evaluate_per_trial(decoder, data[2:], Goal(xi=2.0), attack=attack())
            rate = np.mean([trial.attacked != trial.clean for trial in trials])
        assert rate >= 0.3 or attack.is_control, attack.name
    (copy,) = substitute_decoders(decoder, [64], Extraction(model="power")).values()
    assert Decoder.from_bytes(copy.to_bytes()).spec.model == "power"


@pytest.mark.parametrize(
    ("model", "shape"), [("bare", (2, 1)), ("power", (6, 2)), ("convolutional", (6, 4))]
)
def test_the_features_are_what_the_output_layer_reads(plugin, trained, model, shape):
    classifier = trained(model=model, max_steps=3).classifier
    windows = torch.randn(3, 4, 256)
    features = classifier.features(windows)
    assert features.shape == (3, *shape)
    torch.testing.assert_close(classifier.head(features.flatten(1)), classifier(windows))


def test_batch_norms_get_the_statistics_of_all_windows_without_dropout():
    class Normed(Network):
        def __init__(self):
            super().__init__(1, 2, 2)
            self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.BatchNorm1d(2))

        def forward(self, x):
            return self.layers(x)

    network, drifting = Normed(), torch.linspace(0, 9, 600).view(300, 1, 2)
    network.bind(network.prepare(drifting)).calibrate(torch.arange(300))
    found = network.layers[2].running_var, network.layers[2].running_mean
    torch.testing.assert_close(found, torch.var_mean(drifting[:, 0], 0), rtol=0.02, atol=0)


def test_a_subclass_does_not_inherit_fast_forms_that_ignore_its_forward():
    class Negated(MODELS["eegnet"]):
        def forward(self, x):
            return -super().forward(x)

    network, windows = Negated(3, 2, 64), torch.randn(2, 3, 64)
    torch.testing.assert_close(network.fold()(windows), network(windows))
    assert Negated.name == "negated"


def test_what_is_not_registered_works_but_cannot_be_saved(plugin, trained, data, caplog):
    class Mine(plugin.Power): ...

    class Wider(plugin.Smoothing):
        name = "wider"

    for options, missing in [({"model": Mine}, "model 'mine'"), ({"defence": Wider()}, "defence")]:
        decoder = trained(max_steps=1, **options)
        assert f"cannot be saved, since the {missing}" in caplog.text
        assert len(evaluate(decoder, data[2:]).trials) == 10
        with pytest.raises(InputError, match=f"cannot be saved: the {missing}.*entry point"):
            decoder.to_bytes()
    assert set(decoder.adaptive_views()) == {"exact", "bpda"}
    assert trained(model=plugin.Power, max_steps=1).to_bytes()


def test_a_network_that_cuts_its_gradient_is_named(plugin, trained, data):
    class Cut(plugin.Power):
        def forward(self, x):
            return super().forward(x.detach())

    with pytest.raises(InputError, match=r"Cut fails.*leaves autograd"):
        craft(trained(model=Cut), data[:1], method="tlm")


def test_mistakes_in_a_network_or_a_defence_are_named(plugin, trained):
    class EEGNet(plugin.Power): ...

    class Flat(plugin.Power):
        def forward(self, x):
            return super().forward(x).flatten()

    class Keywords(Network):
        def __init__(self, channels): ...

    class Noisy(plugin.Smoothing):
        name = "noisy"

        def transform(self, windows, spec):
            return windows + torch.randn_like(windows)

    for options, message in [
        ({"model": EEGNet}, "Another model is called 'eegnet'"),
        ({"model": Flat}, "Flat fails on windows.*not one logit a class"),
        ({"model": Keywords}, "Keywords cannot be built with.*n_chans"),
        ({"model": "convolutional", "window": (1, 1.2)}, "fails on windows.*longer `window`"),
        ({"defence": Noisy()}, "nor on chance"),
    ]:
        with pytest.raises(InputError, match=message):
            trained(**options)
    with pytest.raises(TypeError, match="needs a name, a title and a summary"):
        type("Nameless", (Defence,), {"__module__": __name__})


@pytest.mark.parametrize("model", ["power", "classical"])
@pytest.mark.parametrize("defence", ["smoothing", "rounding", "detached"])
def test_an_input_defence_is_attacked_through(plugin, trained, check_decoder, data, model, defence):
    decoder = Decoder.from_bytes(trained(model=model, defence=defence).to_bytes(), "cpu")
    check_decoder(decoder)
    assert ("BPDA" in decoder.gradient_note) == (defence != "smoothing")
    assert target_rate(decoder, data, method=QUICK) >= 0.9


def test_an_input_defence_stands_in_front_of_the_model(plugin, trained, data):
    class Swapped(InputDefence):
        name, title, summary = "swapped", "Swapped", "It reverses the channels."

        def transform(self, windows, spec):
            return windows.flip(1)

    decoder = trained(model="classical", defence=Swapped())
    assert evaluate(decoder, data[2:]).to_json()["clean"]["bca"] == 1
    unguarded = Decoder(decoder.spec.replace(defence=None), decoder.classifier.inner)
    assert evaluate(unguarded, data[2:]).to_json()["clean"]["bca"] < 0.9


def test_a_defence_that_hides_its_gradient_is_found_out(plugin, trained, data):
    hardened, plain = (trained(model="power", defence=each) for each in ("rounding", None))
    effort = {"settings": QUICK, "n_restarts": 0, "n_rounds": 1}
    found = defences.attack_defence(
        hardened, plain, data[:1], data[2:], targets=["a"], xi=2, **effort
    )
    rates = {attempt.attack: attempt.rate for attempt in found.attempts}
    assert rates["bpda"] >= 0.9 > rates["exact"]
    assert found.masks_gradients
