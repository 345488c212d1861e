from dataclasses import replace

import numpy as np
import pytest
import torch

from neurojam.audit import evaluate
from neurojam.core import Event, InputError
from neurojam.decoder import MODELS, Decoder, Schedule, Windower, train
from neurojam.decoder.models.base import Fit, evened
from neurojam.decoder.training.fitting import folds
from neurojam.streamer import read_recording, to_raw, write_recording


def accuracy(decoder, recording):
    return evaluate(decoder, [recording]).to_json()["clean"]["bca"]


@pytest.mark.parametrize(
    ("model", "scaling"),
    [
        ("eegnet", "zscore"),
        ("eegnet", "moving"),
        ("shallow", "fixed"),
        ("deep", "fixed"),
        ("classical", "fixed"),
    ],
)
def test_learns_and_survives_its_file(toy_recording, model, scaling, tmp_path):
    fitted, checked, unseen = (toy_recording(seed, n_trials=12, strength=20) for seed in range(3))
    decoder = train([fitted], validation=[checked], model=model, scaling=scaling, max_steps=60)
    assert accuracy(decoder, unseen) >= 0.9

    decoder.save(tmp_path / "decoder")
    loaded = Decoder.load(tmp_path / "decoder")
    windows = Windower(decoder.spec, unseen.ch_names, unseen.sfreq).push(next(unseen.chunks(2000)))
    np.testing.assert_array_equal(loaded.decide(windows), decoder.decide(windows))
    assert loaded.to_bytes() == decoder.to_bytes()


def test_a_loss_that_is_flat_at_first_does_not_end_the_training(toy_recording):
    fitted, checked = (toy_recording(n, n_channels=24, n_trials=16) for n in range(2))
    validation = train(fitted, validation=checked, max_steps=280, device="cpu").spec.validation
    assert validation.steps > 2 * Schedule().patience and validation.bca >= 0.85


def test_the_last_fit_learns_from_the_trials_that_its_fold_held_out(toy_recording, monkeypatch):
    fits = []
    advance = Fit.advance
    monkeypatch.setattr(Fit, "advance", lambda fit, n: fits.append((fit, n)) or advance(fit, n))
    train(toy_recording(n_trials=12), max_steps=10, device="cpu")
    *folds, (last, steps) = fits
    assert [n for _, n in folds] == [10] * 3 and steps == 5
    assert set(last.index) == set().union(*(fit.index for fit, _ in folds)) > set(folds[2][0].index)


def test_a_fit_does_not_depend_on_where_it_is_paused():
    def weights(*rounds):
        torch.manual_seed(0)
        network, labels = MODELS["eegnet"](2, 2, 32), torch.arange(8) % 2
        prepared, rng = network.prepare(torch.randn(8, 2, 32)), np.random.default_rng(0)
        fit = Fit(network, prepared, labels, np.arange(8), Schedule(), rng)
        for n_steps in rounds:
            fit.advance(n_steps)
        return network.dense.weight

    assert torch.equal(weights(6), weights(1, 3, 2)) and not torch.equal(weights(6), weights(5))


def test_rare_classes_are_repeated():
    labels = torch.tensor([1, 0, 0, 0, 0, 0, 0, 2, 2, 1])
    assert torch.bincount(labels[evened(torch.arange(1, 10), labels)]).tolist() == [6, 6, 6]


def test_the_seed_decides_the_weights(toy_recording):
    def content(seed):
        return train([toy_recording(n_trials=8)], seed=seed, max_steps=3, device="cpu").to_bytes()

    assert content(0) == content(0) != content(1)


def test_takes_a_path_or_an_mne_object_alone_or_in_a_list(toy_recording, tmp_path):
    fitted, checked = (replace(toy_recording(n, n_trials=8), simulated=False) for n in range(2))
    write_recording(fitted, tmp_path / "fitted_raw.fif")
    expected = train([fitted], validation=[checked], max_steps=1).spec
    for given in fitted, tmp_path / "fitted_raw.fif", [to_raw(fitted)]:
        spec = train(given, validation=to_raw(checked), max_steps=1).spec
        np.testing.assert_allclose(spec.spread_uv, expected.spread_uv, rtol=1e-4)
        assert spec.validation.n_trials == 8


def test_says_when_it_is_at_chance(toy_recording, toy_decoder):
    assert toy_decoder.spec.warnings() == []
    decoder = train([toy_recording(strength=0)], max_steps=40)
    assert not decoder.spec.validation.above_chance
    assert "no better than chance" in decoder.spec.warnings()[0]


@pytest.mark.slow
def test_choosing_the_stopping_step_seldom_passes_random_labels(toy_recording):
    def passes(seed):
        fitted, checked = (
            toy_recording(2 * seed + part, n_trials=n_trials, n_channels=2, strength=0)
            for part, n_trials in enumerate((6, 40))
        )
        decoder = train([fitted], validation=[checked], max_steps=60, seed=seed, device="cpu")
        return decoder.spec.validation.above_chance

    assert sum(map(passes, range(12))) <= 2


def test_no_fitted_trial_overlaps_a_held_out_one(toy_recording):
    recording = toy_recording(n_trials=300, every=0.2)
    decoder = train(recording, paradigm="p300", max_steps=1)
    spec, trials = decoder.spec, decoder.trials_of([recording])
    for fitted, held_out in folds(trials):
        gaps = np.abs(trials.cue[fitted][:, None] - trials.cue[held_out])
        assert gaps.min() >= spec.preprocessing.span


def test_validation_recordings_do_not_set_the_scale(toy_recording):
    fitted, other = toy_recording(0, n_trials=8), toy_recording(1, n_trials=8)
    loud = replace(other, data=3 * other.data)
    spreads = [train([fitted], validation=[v], max_steps=1).spec.spread_uv for v in (other, loud)]
    np.testing.assert_array_equal(*spreads)


def test_flat_channels_and_artefacts_are_set_aside(toy_recording):
    recording = toy_recording(n_trials=10)
    recording.data[3] = 5.0
    recording.data[:3, recording.events[0].sample + 200] = 1e6
    spec = train([recording], max_steps=1).spec
    assert spec.ch_names == ("C1", "C2", "C3")
    assert "C4" in spec.notes[0]
    assert spec.notes[1].startswith("1 trial")


def test_batches_and_then_patience_grow_with_the_data():
    assert Schedule().for_size(930, 30) == Schedule()
    assert Schedule().for_size(1280, 1280) == Schedule(batch_size=64, learning_rate=4e-3)
    large = Schedule().for_size(64_000, 64_000)
    assert large.batch_size == 64 and large.patience >= 4000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": {"a": "x", "bb": "y"}}, "Unknown event 'bb'. Did you mean 'b'"),
        ({"events": {"a": "x", "b": "x"}}, "at least two classes"),
        ({"model": "eegnets"}, "Did you mean 'eegnet'"),
        ({"scaling": "z-score"}, "Did you mean 'zscore'"),
        ({"model": dict}, "The factory dict fails"),
        ({"defence": 3}, "Give one of adversarial, peers, certified, or a subclass of Defence"),
        ({"paradigm": "cvep"}, "Unknown paradigm"),
    ],
)
def test_bad_settings(toy_recording, options, message):
    with pytest.raises(InputError, match=message):
        train([toy_recording(n_trials=8)], **options)


def test_bad_recordings(toy_recording):
    recording = toy_recording(n_trials=8)
    rare = replace(recording, events=(*recording.events, Event(recording.stop - 500, "c")))
    holed = replace(recording, data=np.where(np.arange(4)[:, None] == 1, np.nan, rare.data))
    for recordings, message in [
        ([], "No recording"),
        ([recording, recording], "same data"),
        ([replace(recording, events=())], "no events in toy0.*`event_table`.*`markers`"),
        ([rare], "such as events={'a': 'a', 'b': 'b'}$"),
        ([replace(recording, perturbed=True)], "template was added to toy0"),
        ([holed], "most samples of C2 are missing"),
    ]:
        with pytest.raises(InputError, match=message):
            train(recordings)
    with pytest.raises(InputError, match="Class 'c' has 1 usable"):
        train([rare], events={label: label for label in "abc"})
    with pytest.raises(InputError, match="template was added to toy1"):
        train([recording], validation=[replace(toy_recording(1), perturbed=True)])


@pytest.mark.parametrize("model", ["eegnet", "classical"])
def test_a_p300_behind_an_amplifier_transient(real_eeg, model):
    recording = read_recording(next((real_eeg / "p300_bi2012").glob("*.fif")))
    cuts = [recording.events[share * len(recording.events) // 5].sample for share in (3, 4)]
    fitted, checked, unseen = map(recording.crop, [0, *cuts], [*cuts, recording.stop])
    decoder = train([fitted], validation=[checked], paradigm="p300", model=model, max_steps=240)
    assert np.median(decoder.spec.spread_uv) < 20
    assert accuracy(decoder, unseen) > 0.65


def test_examples_count_their_cached_fronts(toy_recording):
    recording = toy_recording(n_trials=8)
    examples = train(recording, model="shallow", max_steps=1).examples([recording], "epoch")
    windows = 4 * len(examples.trial) * 4 * 256
    assert examples.n_bytes == windows + examples.logits.cache.nbytes > 5 * windows
