"""Flickering targets, from their names to a template, on the simulated subject."""

from dataclasses import replace
from operator import itemgetter

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from neurojam.audit import evaluate
from neurojam.core import Event, InputError
from neurojam.core.eeg.flicker import holding_period
from neurojam.decoder import Decoder, choose_task, train
from neurojam.decoder.models.cca import FilterBankCca
from neurojam.jammer import Problem, Tlm, craft
from neurojam.jammer.attacks import auto
from neurojam.jammer.attacks.problem import Score
from neurojam.streamer import simulate


@pytest.fixture(scope="module")
def seen():
    return simulate("ssvep", n_trials=16)


@pytest.fixture(scope="module")
def unseen():
    return simulate("ssvep", run=2, n_trials=24)


@pytest.fixture(scope="module")
def decoder(seen):
    return Decoder.from_bytes(train(seen, model="classical").to_bytes())


def named(recording, labels):
    events = (Event(at, labels[n % len(labels)]) for n, (at, _) in enumerate(recording.events))
    return replace(recording, name="run", events=tuple(events))


@pytest.mark.parametrize(
    ("labels", "paradigm", "events", "given_hertz", "classes"),
    [
        (["8.57Hz", "12Hz", "rest"], None, None, None, ["8.57Hz", "12Hz"]),
        (["stim/8,57 HZ", "stim/12 hz"], None, None, None, ["stim/8,57 HZ", "stim/12 hz"]),
        (["8.57", "12", "rest"], None, None, None, ["8.57", "12"]),
        (["8.57", "12", "rest"], "ssvep", "8.57,12,rest", None, ["8.57", "12"]),
        (["8.57Hz", "12Hz"], None, "8.57Hz=left,12Hz=right", None, ["left", "right"]),
        (["1", "2"], None, "1=8.57Hz,2=12Hz", None, ["8.57Hz", "12Hz"]),
        (["a", "b"], None, None, "b=12, A=8.57 Hz", ["a", "b"]),
        (["1", "2"], "ssvep", None, [8.57, 12], ["1", "2"]),
    ],
)
def test_the_frequencies(seen, labels, paradigm, events, given_hertz, classes):
    found, _ = choose_task([named(seen, labels)], paradigm, events, frequencies=given_hertz)
    assert dict(found.frequencies) == dict(zip(classes, (8.57, 12), strict=True))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"], {}, "do not say how fast"),
        (["13Hz", "60Hz"], {}, r"6 to 45 Hz leaves out 60Hz \(60 Hz\)"),
        (["a", "b"], {"frequencies": "8,57,12"}, "Decimals take a point"),
        (["a", "b"], {"frequencies": "a=fast"}, "Cannot read 'fast'"),
        (["a", "b"], {"frequencies": [12, 12], "model": "classical"}, "have the same"),
        (["a", "b"], {"frequencies": [8, 12], "paradigm": "mi"}, "for flickering targets"),
    ],
)
def test_frequencies_that_will_not_do(seen, labels, options, message):
    with pytest.raises(InputError, match=message):
        train(named(seen, labels), **{"paradigm": "ssvep"} | options)


def test_the_usual_window_never_runs_into_the_next_trial(seen):
    quick = replace(seen, events=tuple(Event(at // 3, label) for at, label in seen.events))
    with pytest.raises(InputError, match="Say when the targets flicker"):
        choose_task([quick], "ssvep", None)


def test_the_scores_are_canonical_correlations_of_sub_bands(decoder):
    spec = decoder.spec
    window = np.random.default_rng(0).standard_normal((8, spec.n_times), np.float32)
    hertz, time = (
        np.fft.rfftfreq(spec.n_times, 1 / spec.sfreq),
        np.arange(spec.n_times) / spec.sfreq,
    )

    def basis(signals, low):
        kept = np.fft.irfft(np.fft.rfft(signals) * ((hertz >= low) & (hertz <= 45)))
        return np.linalg.qr(kept.T)[0]

    expected = np.zeros(4)
    for m, low in enumerate(8.57 * np.arange(1, 4) - 2, 1):
        for k, name in enumerate(spec.classes):
            harmonics = [
                each for each in spec.frequencies[name] * np.arange(1, 6) if low <= each <= 45
            ]
            waves = [
                wave(2 * np.pi * each * time) for each in harmonics for wave in (np.sin, np.cos)
            ]
            correlation = np.linalg.norm(basis(window, low).T @ basis(waves, low), 2)
            expected[k] += (m**-1.25 + 0.25) * correlation**2
    plain = FilterBankCca(spec, 1.0, np.zeros(4))
    np.testing.assert_allclose(plain.predict(window[None])[0], expected, rtol=2e-3)


def test_its_gradient_is_right_also_under_a_common_reference(decoder):
    generator = torch.Generator().manual_seed(0)
    window, step = torch.randn(
        2, 1, 8, decoder.spec.n_times, generator=generator, dtype=torch.double
    )
    window = (window - window.mean(1, keepdim=True)).requires_grad_()
    (slope,) = torch.autograd.grad(decoder.logits(window)[0, 1], window)
    ahead, behind = (decoder.classifier(window + sign * 1e-3 * step)[0, 1] for sign in (1, -1))
    assert float((slope * step).sum()) == pytest.approx(float(ahead - behind) / 2e-3, rel=0.02)


@given(hertz=st.floats(6, 45), least=st.integers(64, 256))
def test_a_period_holds_its_target(decoder, hertz, least):
    length = holding_period(decoder.spec, [hertz], least, 128.0)
    harmonics = 128.0 / length * np.arange(length)
    assert length >= least
    assert abs(harmonics - hertz).min() < 0.02


@pytest.mark.parametrize("method", ["auto", "tlm"])
def test_a_target_between_the_usual_harmonics_is_reached(decoder, seen, unseen, method):
    found = evaluate(decoder, unseen, craft(decoder, seen, target="8.57Hz", method=method))
    assert found.measures()["clean"]["bca"].value > 0.8
    assert found.rates()[0] > 0.95


def test_an_imagery_decoder_of_flickers_gets_such_periods_too(seen):
    decoder = train(seen, paradigm="mi", max_steps=1, device="cpu")
    period = craft(decoder, seen, target="8.57Hz", method=Tlm(max_steps=1)).pattern.shape[1]
    cycles = 8.57 * period / 128
    assert cycles == pytest.approx(round(cycles), abs=0.03)


@pytest.mark.parametrize(("seconds", "is_held"), [(0.5, False), (3 / 8.57, True), (None, True)])
def test_a_period_that_cannot_hold_the_target_is_warned_of(decoder, seen, unseen, seconds, is_held):
    length = seconds and round(seconds * seen.sfreq)
    template = craft(decoder, seen, target="8.57Hz", n_samples=length, method="tlm", n_trials=4)
    warnings = evaluate(decoder, unseen, template).warnings
    assert any("no harmonic at 8.57 Hz" in each for each in warnings) != is_held


def test_each_of_many_targets_may_come_only_twice(seen):
    labels = [f"{8 + 0.2 * number:g}Hz" for number in range(8)]
    assert set(choose_task([named(seen, labels)], None, None)[1]) == set(labels)


@pytest.mark.parametrize(
    ("descent", "square", "chosen"),
    [(0.88, 0.86, "the target's square wave"), (0.88, 0.8, "TLM"), (0.3, 0.26, "TLM")],
)
def test_a_square_wave_that_gains_nearly_as_much_is_preferred(
    decoder, seen, monkeypatch, descent, square, chosen
):
    """A descent flatters itself on its own windows, most of all with many channels."""
    members = auto._members
    monkeypatch.setattr(auto, "_members", lambda *given: itemgetter(0, -2)(list(members(*given))))
    rates = iter([descent, square])  # With nothing added, it is 0.25.
    monkeypatch.setattr(Problem, "score_odds", lambda *_: Score(*[next(rates, 0.25)] * 2))
    template = craft(decoder, seen, target="8.57Hz")
    assert template.origin["chosen"] == chosen
    spectrum = abs(np.fft.rfft(template.pattern)).sum(0)
    hertz = spectrum.argmax() * 128 / template.pattern.shape[1]
    assert hertz / round(hertz / 8.57) == pytest.approx(8.57, abs=0.02)
