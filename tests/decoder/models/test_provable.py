"""The linear and the band-power decoder: what they learn, refuse and store."""

import numpy as np
import pytest
import torch
from raw_attack import cut, turns, with_added

from neurojam.core import InputError
from neurojam.core.eeg.spelling import Characters, flash_scores
from neurojam.core.eeg.victim import target_class
from neurojam.decoder import MODELS, train
from neurojam.decoder.pipeline.stream import band_pass
from neurojam.decoder.proving import Prover
from neurojam.streamer import read_recording
from toy_speller import LAYOUT, speller_recording


def radii(decoder, recording):
    return Prover(decoder).trials(recording, cut(decoder, recording))[0]


@pytest.mark.parametrize("n_channels", [1, 6])
def test_the_band_power_decoder_learns_a_rhythm_and_is_proven(toy_recording, n_channels):
    fitted, checked, unseen = (toy_recording(seed, n_trials=10, n_channels=6) for seed in range(3))
    names = fitted.ch_names[:n_channels]
    decoder = train(fitted.pick(names), validation=checked, model="bandpower", max_steps=40)
    assert (radii(decoder, unseen) > 0.05).mean() >= 0.9
    inputs = np.stack([window.data for window in cut(decoder, unseen)])
    followed = decoder.logits(torch.from_numpy(inputs))
    np.testing.assert_allclose(followed, decoder.classifier.predict(inputs), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paradigm": "p300"}, "a waveform after the cue. Use .*linear"),
        ({"paradigm": "ssvep", "frequencies": (12, 17)}, "a line in the spectrum. Use .*classical"),
        ({"scaling": "zscore"}, "takes away the power"),
    ],
)
def test_the_band_power_decoder_refuses_what_it_does_not_suit(toy_recording, options, message):
    with pytest.raises(InputError, match=message):
        train(toy_recording(0, n_trials=8), model="bandpower", **options)


@pytest.mark.parametrize("model", ["linear", "bandpower"])
def test_weights_of_another_shape_are_refused(toy_recording, model):
    decoder = train(toy_recording(0, n_trials=8), model=model, max_steps=1)
    arrays = decoder.classifier.arrays()
    for name, array in arrays.items():
        if name != "taps":
            with pytest.raises(ValueError, match="its weights are not those"):
                MODELS[model].load(decoder.spec, arrays | {name: array[..., 1:]}, decoder.device)


@pytest.mark.parametrize("repetitions", [2, 4])
def test_a_characters_radius_is_exact(repetitions):
    """The opponent follows the gradient of each other key's evidence through the real filter."""
    seen, unseen = speller_recording("ABCDEFGHI"), speller_recording("E", seed=1)
    decoder = train(seen, paradigm="speller", layout=LAYOUT, model="linear")
    spec, windows = decoder.spec, cut(decoder, unseen)
    flashes, target = [window.flash for window in windows], target_class(spec)
    characters = Characters.of(spec.speller, [flashes], spec.sfreq)
    (radius,) = np.unique(Prover(decoder).characters(unseen, windows, repetitions=repetitions)[1])
    assert radius > 0

    response = band_pass(np.eye(unseen.n_times, dtype=np.float32), spec.preprocessing)
    weight = decoder.classifier.weight[target] - decoder.classifier.weight[1 - target]
    slopes = [weight @ response[:, w.start : w.stop : spec.decim].T for w in windows]
    count = repetitions * spec.speller.n_groups
    by_key = np.einsum("fk,fcn->kcn", spec.speller.mask(flashes)[:count], slopes[:count])

    def written(size):
        for slope in by_key - by_key[characters.meant[0]]:
            attacked = cut(decoder, with_added(unseen, size * np.sign(slope), 0))
            scores = flash_scores(decoder.decide(attacked), target)
            yield characters.text(characters.selections(scores)[repetitions - 1])

    assert set(written(radius)) == {"E"}
    assert set(written(1.01 * radius)) != {"E"}


def test_subject_42_is_proven_on_a_run_that_training_never_saw(real_eeg):
    *seen, unseen = (
        read_recording(real_eeg / f"eegmmidb/S042/S042R{n:02}.edf") for n in (6, 10, 14)
    )
    events = {"T1": "fists", "T2": "feet"}
    decoder = train(seen[0], validation=seen[1], events=events, model="bandpower")
    found, windows = radii(decoder, unseen), cut(decoder, unseen)
    assert (found >= 0.05).mean() >= 0.6
    for trial in np.argsort(found)[[7, -1]]:
        budget = found[trial] * decoder.spec.spread_uv.astype(float)
        assert not turns(decoder, unseen, windows[trial], budget)
        assert turns(decoder, unseen, windows[trial], 2 * budget)
