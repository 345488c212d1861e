import json

import numpy as np
import pytest
import torch

from neurojam import decoder as decoders
from neurojam.audit import defences, evaluate
from neurojam.audit.defences.records import gradient_signs, per_trial_signs
from neurojam.core import InputError, Template
from neurojam.decoder import AdversarialTraining, Decoder, images
from neurojam.jammer import Tlm, TrainingAttack, craft
from neurojam.streamer.images import read_images

QUICK = {"settings": Tlm(max_steps=25, batch_size=16), "n_restarts": 1, "n_rounds": 3}


def target_rate(decoder, recording, template):
    return evaluate(decoder, [recording], template).to_json()["attacked"]["target_rate"]


def test_adversarial_training_resists_a_fresh_template(toy_recording):
    """Many faint channels invite dense filters, which a template moves far."""
    fitted, checked = (toy_recording(n, n_channels=24, n_trials=16) for n in range(2))
    unseen = toy_recording(2, n_channels=24, n_trials=64)
    rates = {}
    for defence in None, AdversarialTraining(xi=0.4):
        decoder = defences.train(
            [fitted], validation=[checked], defence=defence, max_steps=260, device="cpu"
        )
        assert evaluate(decoder, [unseen]).to_json()["clean"]["bca"] >= 0.85
        template = craft(decoder, [fitted], target="a", xi=0.4, settings=Tlm(max_steps=50))
        rates[defence] = target_rate(decoder, unseen, template)
    assert rates[defence] <= rates[None] - 0.2
    spec = Decoder.from_bytes(decoder.to_bytes()).spec
    assert (spec.defence, spec.defence_settings["xi"]) == ("adversarial", 0.4)


def test_the_defaults_do_not_flatter_a_defended_decoder(toy_decoder, toy_recording):
    defended = Decoder(toy_decoder.spec.replace(defence="adversarial"), toy_decoder.classifier)
    seen, unseen = [toy_recording(0)], [toy_recording(1)]
    usual, own = (
        craft(each, seen, target="a", xi=2.0, method="tlm") for each in (toy_decoder, defended)
    )
    assert (usual.pattern.shape[1], own.pattern.shape[1]) == (64, 256)
    assert own.origin["settings"]["patience"] > usual.origin["settings"]["patience"]
    assert evaluate(defended, unseen, Template.from_bytes(own.to_bytes())).warnings == []
    (warning,) = evaluate(defended, unseen, usual).warnings
    assert "not crafted against the adversarial defence" in warning


@pytest.mark.parametrize(
    "options",
    [{"model": "shallow", "scaling": "zscore"}, {"model": "deep", "paradigm": "p300"}],
)
def test_adversarial_training_is_repeatable_on_other_networks(toy_recording, options):
    def content():
        recordings = [toy_recording(n_trials=12)]
        return defences.train(recordings, defence="adversarial", max_steps=2, **options).to_bytes()

    assert content() == content()


def test_the_sparring_partner_hurts_within_its_budget(toy_decoder, toy_recording):
    recordings, rng = [toy_recording(0)], np.random.default_rng(0)
    examples = toy_decoder.examples(recordings, "stream")
    partner = TrainingAttack(toy_decoder.spec, examples, recordings, rng, xi=1.0)
    for _ in range(20):
        batch = rng.integers(len(examples.trial), size=32)
        labels = torch.from_numpy(examples.labels[examples.trial[batch]])
        added = partner(batch, labels)
    assert 0 < added[:8].abs().max() <= 0.3
    assert 0.3 < added[8:28].square().mean().sqrt() <= 1
    assert not added[28:].any()
    index = torch.from_numpy(batch)
    logits = examples.logits(index, torch.stack([0 * added, added]), torch.arange(32))
    clean, attacked = (
        torch.nn.functional.cross_entropy(z, labels, reduction="none") for z in logits
    )
    assert (attacked[:8] > clean[:8]).all()
    assert attacked[8:28].mean() > 2 * clean[8:28].mean()


def test_a_peer_decoder_meets_every_attack(toy_decoder, toy_recording):
    seen, checked, unseen = (toy_recording(seed, n_trials=10) for seed in (3, 4, 5))
    hardened = defences.train([seen], validation=[checked], defence="peers", max_steps=60)
    found = defences.attack_defence(
        hardened, toy_decoder, [seen], [unseen], targets=["A"], xi=1.0, **QUICK
    )
    rates = {attempt.attack: attempt.rate for attempt in found.attempts}
    assert set(rates) == {
        *("transfer", "exact", "bpda", "soft bpda", "eot", "restart 1", "gradient-free", "noise")
    }
    (worst,) = found.worst
    assert worst.any_rate >= worst.rate == max(rates.values()) == rates[worst.attack]
    assert rates["bpda"] >= 0.9
    assert worst.plain_rate == target_rate(
        toy_decoder,
        unseen,
        craft(toy_decoder, [seen], target="a", xi=1, settings=QUICK["settings"]),
    )
    assert all(len(each.trials) == 10 for each in found.attempts + found.per_trial)
    dumped = json.loads(found.model_dump_json())
    assert (dumped["defence"], dumped["rate"]) == ("peers", worst.rate)
    assert f"rate: {round(worst.rate, 2)}" in repr(found)


def test_a_plain_decoder_removes_nothing_and_a_leak_is_named(toy_decoder, toy_recording):
    seen = toy_recording(0)
    found = defences.attack_defence(
        toy_decoder, toy_decoder, [seen], [seen], targets=[None], xi=1.0, **QUICK
    )
    assert found.clean_cost == 0
    assert found.plain_rise > 0.3
    assert found.removed <= 0
    assert not found.masks_gradients
    assert "was used to train" in found.warnings[0]
    assert found.warnings[0] in repr(found)


def test_a_weak_decoder_is_not_taken_for_one_that_masks_gradients(toy_decoder, toy_recording):
    seen, faint = [toy_recording(0)], [toy_recording(1, n_trials=12, strength=0)]
    found = defences.attack_defence(toy_decoder, toy_decoder, seen, faint, targets=[None], **QUICK)
    assert found.accuracy["rca"] < 0.8
    assert [each.rate for each in found.per_trial if each.attack == "unbounded"] == [1.0]


def test_signs_of_masking():
    rates = {"exact": 0.5, "bpda": 0.9, "transfer": 0.55, "noise": 0.3, "gradient-free": 0.7}
    rates |= {"fgsm": 0.9, "pgd": 0.6, "unbounded": 0.95}
    assert [
        sign.name for sign in gradient_signs(rates) + per_trial_signs(rates) if sign.present
    ] == [
        "BPDA beats the exact gradient",
        "a gradient-free search beats the exact gradient",
        "one step beats many",
    ]


def test_there_is_one_train():
    assert defences.train is decoders.train


def test_bad_requests(toy_decoder, toy_recording):
    seen = [toy_recording(0)]
    other = toy_decoder.spec.replace(classes=("a", "c"), event_map={"a": "a", "b": "c"})
    for call, message in [
        (lambda: defences.train(seen, defence="peer"), "Did you mean 'peers'"),
        (lambda: defences.train(seen, defence="peers", model="classical"), "for networks"),
        (lambda: AdversarialTraining(xi=0), "xi is a share"),
        (
            lambda: defences.attack_defence(
                toy_decoder, Decoder(other, toy_decoder.classifier), seen, seen
            ),
            "different classes",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_fooling_curve_of_a_peernet():
    data = read_images("digits")
    plain, hardened = (images.train(data, model=name, epochs=2) for name in ("lenet", "pr-lenet"))
    sets = data.train.take(slice(100)), data.test.take(slice(60))
    small, large = defences.fooling_curve(
        hardened, plain, *sets, rhos=(0.02, 1.0), n_deepfool=10, n_steps=6
    )
    assert small.worst < 0.25
    assert large.any_rate >= large.worst >= large.hardened["bpda"] > large.hardened["noise"]
    assert min(large.plain["deepfool"], large.plain["exact"]) > large.plain["noise"]
    with pytest.raises(InputError, match="no peer layer"):
        defences.fooling_curve(plain, plain, *sets)
