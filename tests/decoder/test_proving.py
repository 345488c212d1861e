"""No signal within its radius turns a proven trial. The opponent attacks the raw stream."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from raw_attack import cut, filter_matrix, turns, with_added
from scipy import signal

from neurojam.core import Event, Recording
from neurojam.core.eeg.resampling import largest_gain, rate_ratio, resample
from neurojam.decoder import Decoder, DecoderSpec, Preprocessing
from neurojam.decoder.bounds.reach import NoProof, Reach
from neurojam.decoder.models.bandpower import BandPower
from neurojam.decoder.models.classical import Classical
from neurojam.decoder.models.eegnet import EEGNet
from neurojam.decoder.models.linear import Linear
from neurojam.decoder.proving import Prover

SFREQ = 64.0
FILTERS = [
    {"band": (4.0, 20.0)},
    {"band": (1.0, 10.0)},  # It remembers far longer than a window lasts.
    {"band": (9.0, 11.0), "order": 2},
    {"band": (0.0, 12.0), "notch": 25.0},
    {"band": (4.0, 20.0), "stops": [{"hertz": 25, "wander": 0.2, "order": 2, "db": 58.1}]},
    {"band": (0.0, 32.0)},
    {"band": (3.0, 20.0), "taps": tuple(signal.firwin(21, (3, 20), pass_zero=False, fs=SFREQ))},
]
KINDS = ("linear", "bandpower", "classical")


def random_case(seed, kind, filtering):
    """A decoder with random weights, and a recording whose trials it decides rightly.

    The first window starts with the stream, and the second at a restart of the filter.
    """
    rng = np.random.default_rng(seed)
    n_channels, n_classes, n_times = rng.integers(1, 5), rng.integers(2, 5), rng.integers(8, 25)
    steps = Preprocessing(
        **{"sfreq": SFREQ, "order": 4, "decim": rng.integers(1, 4), "offset": 0, "n_times": n_times}
        | filtering
    )
    classes, names = tuple("abcd"[:n_classes]), tuple(f"E{n}" for n in range(n_channels))
    spread = rng.uniform(2, 30, n_channels)
    spec = DecoderSpec(
        model=kind,
        paradigm="mi",
        ch_names=names,
        spread_uv=spread,
        preprocessing=steps,
        event_map={name: name for name in classes},
        classes=classes,
    )
    n_filters, bias = rng.integers(1, 5), rng.normal(size=n_classes)
    spatial, weight = (
        rng.normal(size=(n_filters, n_channels)),
        rng.normal(size=(n_classes, n_filters)),
    )
    if kind == "linear":
        model = Linear(rng.normal(size=(n_classes, n_channels, n_times)), bias)
    elif kind == "classical":
        model = Classical(spatial, np.empty((0, n_times)), weight, bias)
    else:
        taps = rng.normal(size=(n_filters, rng.integers(1, 7)))
        model = BandPower(*(torch.tensor(each).float() for each in (spatial, taps, weight, bias)))
    decoder = Decoder(spec, model)
    data = spread[:, None] * rng.normal(size=(n_channels, 560)) + rng.choice([0, 3000])
    data[:, 99] = np.nan
    events = tuple(Event(cue, "a") for cue in (0, 100, 480))
    recording = Recording("noise", data.astype(np.float32), SFREQ, names, events, True)
    decided = decoder.decide(cut(decoder, recording)).argmax(1)
    events = tuple(Event(cue, classes[k]) for (cue, _), k in zip(events, decided, strict=True))
    return decoder, replace(recording, events=events)


def attack(decoder, recording, window, budget_uv):
    """The opponent, who knows that the filter starts anew after the missing sample."""
    stretch = recording.crop(100, recording.stop) if window.start else recording
    return turns(decoder, stretch, window, budget_uv, lead_s=6, n_steps=10)


def budgets(decoder, recording, in_uv):
    """Each trial with a radius, and that in microvolts for each channel."""
    windows, spread = cut(decoder, recording), decoder.spec.spread_uv.astype(float)
    radii = Prover(decoder).trials(recording, windows)[int(in_uv)]
    unit = np.ones_like(spread) if in_uv else spread
    return [
        (window, radius * unit) for window, radius in zip(windows, radii, strict=True) if radius
    ]


@settings(max_examples=45)
@given(st.integers(0, 2**32), st.sampled_from(KINDS), st.sampled_from(FILTERS), st.booleans())
def test_no_signal_within_its_radius_turns_a_trial(seed, kind, filtering, in_uv):
    decoder, recording = random_case(seed, kind, filtering)
    proven = budgets(decoder, recording, in_uv)
    assert proven
    assert not any(attack(decoder, recording, *each) for each in proven)


@pytest.mark.parametrize("number", range(5))
def test_the_opponent_reaches_the_linear_bound(number):
    decoder, recording = random_case(number, "linear", FILTERS[number])
    window, budget = budgets(decoder, recording, in_uv=number % 2)[-1]
    assert attack(decoder, recording, window, 1.01 * budget)


def count_turned(kind, filtering, factor=1.0):
    cases = [random_case(seed, kind, filtering) for seed in range(6)]
    last = [(case, budgets(*case, in_uv=False)[-1]) for case in cases]
    return sum(attack(*case, window, factor * budget) for case, (window, budget) in last)


def test_the_opponent_comes_near_the_band_power_bound():
    assert count_turned("bandpower", FILTERS[0], factor=1.5) >= 3


@pytest.mark.parametrize("kind", ["linear", "bandpower"])
def test_the_opponent_beats_a_bound_that_forgets_the_time_before_the_window(monkeypatch, kind):
    whole = Reach.back

    def forgetful(self, weights):
        raw = whole(self, weights)
        raw[..., : len(self.response) - 1] = 0
        return raw

    monkeypatch.setattr(Reach, "back", forgetful)
    assert count_turned(kind, FILTERS[2]) >= 3


def test_the_rest_of_a_response_that_is_cut_short_still_counts(monkeypatch):
    monkeypatch.setattr("neurojam.decoder.bounds.reach._LEFT", 0.5)
    assert count_turned("linear", FILTERS[1]) == 0
    whole = Reach.of
    monkeypatch.setattr(Reach, "of", lambda steps: replace(whole(steps), spill=0.0))
    assert count_turned("linear", FILTERS[1]) >= 3


@given(st.integers(0, 2**32), st.sampled_from(FILTERS), st.integers(1, 4))
def test_no_signal_has_more_power_than_the_rms_gain_allows(seed, filtering, decim):
    rng = np.random.default_rng(seed)
    taps, n_outputs = rng.normal(size=rng.integers(1, 6)), int(rng.integers(1, 20))
    sizes = {"order": 4, "decim": decim, "offset": 0, "n_times": n_outputs + len(taps) - 1}
    steps = Preprocessing(**{"sfreq": SFREQ} | sizes | filtering)
    matrix = filter_matrix(steps, 200, False).double().numpy()
    matrix = np.lib.stride_tricks.sliding_window_view(matrix, len(taps), axis=1) @ taps
    signs = np.sign(rng.normal(size=(16, len(matrix))))
    for _ in range(20):
        signs = np.sign(signs @ matrix @ matrix.T)
    found = np.sqrt(np.square(signs @ matrix).mean(1).max())
    bound = float(Reach.of(steps).rms_gain(torch.tensor(taps)[None], n_outputs))
    assert bound / 2.5 < found <= bound * (1 + 1e-5)


def test_a_decision_that_rounding_could_turn_is_not_proven():
    decoder, recording = random_case(0, "linear", FILTERS[0])
    window, weight = cut(decoder, recording)[-1], decoder.classifier.weight
    level = -np.einsum("ct,kct->k", window.data, weight)
    lead = np.eye(len(level))[decoder.spec.classes.index(window.label)]
    for margin, is_proven in ((1e-5, False), (1e-2, True)):
        close = Decoder(decoder.spec, Linear(weight, level + margin * lead))
        assert close.spec.classes[close.decide([window]).argmax()] == window.label
        assert Prover(close).trials(recording, [window]).all() == is_proven


def test_a_wrong_decision_has_no_radius():
    decoder, recording = random_case(1, "bandpower", FILTERS[0])
    wrong = [replace(w, label="ab"[w.label == "a"]) for w in cut(decoder, recording)]
    assert not Prover(decoder).trials(recording, wrong).any()


@pytest.mark.parametrize("seed", range(3))
def test_the_radius_on_epochs_is_exact_for_a_linear_decoder(seed):
    decoder, recording = random_case(seed, "linear", FILTERS[seed])
    window, weight = cut(decoder, recording)[-1], decoder.classifier.weight
    label = decoder.spec.classes.index(window.label)
    worst = np.sign(weight - weight[label]).astype(np.float32)
    xi = np.float32(Prover(decoder, "epoch").trials(recording, [window])[0, 0])
    assert (decoder.predict(window.data + xi * worst).argmax(1) == label).all()
    assert (decoder.predict(window.data + 1.01 * xi * worst).argmax(1) != label).any()


def test_a_radius_also_holds_for_a_signal_that_is_added_before_resampling():
    decoder, slow = random_case(2, "linear", FILTERS[4])
    recording = slow.crop(400, 560).resampled(96.0)
    (window,) = cut(decoder, recording.resampled(SFREQ))
    ratio, label = rate_ratio(96.0, SFREQ), decoder.spec.classes.index(window.label)
    matrix = resample(np.eye(recording.n_times, dtype=np.float32), ratio)
    assert 1.5 < abs(matrix).sum(0)[30:-30].max() == pytest.approx(largest_gain(ratio), rel=1e-3)

    steps, first = decoder.spec.preprocessing, window.start - 400
    matrix = matrix[:, first : first + steps.span : steps.decim]
    radius = Prover(decoder).trials(recording, [window])[1, 0]
    assert radius > 0
    for weight in decoder.classifier.weight - decoder.classifier.weight[label]:
        attacked = with_added(recording, radius * np.sign(weight @ matrix.T), recording.start)
        assert decoder.decide(cut(decoder, attacked.resampled(SFREQ))).argmax() == label


def test_nothing_is_claimed_beyond_the_derivation():
    decoder, _ = random_case(0, "linear", FILTERS[0])
    spec, model = decoder.spec, decoder.classifier

    class Clipped(Linear):
        def predict(self, windows):
            return super().predict(windows.clip(-1, 1))

    endless = spec.preprocessing.replace(sfreq=20_000.0, band=(0.01, 30.0))
    tangent = Classical(np.ones((1, 1)), np.ones((1, 8)), np.ones((2, 3)), np.ones(2))
    refused = {
        "neural network": Decoder(spec, EEGNet(2, 2, 64).fold()),
        "zscore scaling": Decoder(spec.replace(scaling="zscore"), model),
        "moving scaling": Decoder(spec.replace(scaling="moving"), model),
        "not known": Decoder(spec, Clipped(model.weight, model.bias)),
        "tangent space": Decoder(spec, tangent),
        "remembers too long": Decoder(spec.replace(preprocessing=endless), model),
    }
    for reason, each in refused.items():
        with pytest.raises(NoProof, match=reason):
            Prover(each)
