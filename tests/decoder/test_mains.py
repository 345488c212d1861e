"""Mains hum stays out of new decoders, and stored ones keep the filter that they were made with."""

import json
from dataclasses import replace

import numpy as np
import pytest
from benchmark_scripts import script
from scipy import signal

from neurojam.audit import TrainingOptions, retrain, twin_difference
from neurojam.core import Event, InputError
from neurojam.core.storage import pack
from neurojam.decoder import PARADIGMS, Decoder, DecoderSpec, Detector, Preprocessing, train
from neurojam.decoder.pipeline.stream import band_pass
from neurojam.streamer import read_recording, simulate

MI = PARADIGMS["mi"]
RATES = (100, 110, 120, 125, 128, 160, 250, 256, 500, 2048)


@pytest.fixture(scope="module")
def hum():
    """The benchmark, which makes the hum."""
    return script("hum")


def gain(steps, hertz):
    return abs(signal.sosfreqz(steps.sections(), np.asarray(hertz, float), fs=steps.sfreq)[1])


@pytest.mark.parametrize("sfreq", RATES)
def test_every_band_rejects_hum_that_wanders_and_its_harmonics(sfreq):
    wide = [MI.replace(band=(low, high)) for low, high in ((1, 50), (30, min(200, sfreq / 2)))]
    for paradigm in (*(PARADIGMS[name] for name in ("mi", "p300", "ssvep")), *wide):
        steps = Preprocessing.of(paradigm, sfreq)
        for hertz in np.linspace([49.8, 59.8], [50.2, 60.2], 9):
            assert gain(steps, hertz).max() < 1.001e-3
            harmonics = np.outer(range(2, 6), hertz).ravel()
            assert (gain(steps, harmonics[harmonics < sfreq / 2]) < 3.2e-3).all()


@pytest.mark.parametrize("sfreq", RATES[2:])
@pytest.mark.parametrize("name", ["mi", "p300", "ssvep"])
def test_the_band_stays_as_it_was_and_the_filter_forgets_as_soon(name, sfreq):
    paradigm = PARADIGMS[name]
    steps, plain = (Preprocessing.of(paradigm.replace(mains=m), sfreq) for m in ((50, 60), ()))
    hertz = np.linspace(paradigm.band[0], 40)
    np.testing.assert_allclose(gain(steps, hertz), gain(plain, hertz), rtol=0.07)
    assert len(steps.impulse_response()) < 1.1 * len(plain.impulse_response())


@pytest.mark.parametrize("sfreq", [100.0, 125.0, 1000.0])
@pytest.mark.parametrize("hertz", [50, 60])
def test_hum_is_gone_within_a_second_of_a_restart(hum, toy_recording, hertz, sfreq):
    silent = toy_recording(n_trials=4, sfreq=sfreq)
    data = hum.with_hum(replace(silent, data=0 * silent.data), hertz).data
    second = round(sfreq)
    data[:, 10 * second] = np.nan
    left = abs(band_pass(data, Preprocessing.of(MI, sfreq)))
    assert max(left[:, second : 10 * second].max(), left[:, 11 * second :].max()) < 0.5


@pytest.mark.parametrize(("mains", "rejected"), [(None, [50, 60]), (60, [60]), ("none", [])])
def test_the_user_chooses_what_is_rejected_and_is_told(neurojam, tmp_path, mains, rejected):
    path, chosen = tmp_path / "decoder", ["--mains", mains] if mains else []
    arguments = "simulated:mi", "--model", "classical", "--band", "4,62", "--out", path, "--json"
    code, output, _ = neurojam("train", *arguments, *chosen)
    assert (code, json.loads(output)["rejected"]) == (0, rejected)
    assert list(DecoderSpec.load(path).preprocessing.rejected) == rejected


def test_what_cannot_be_filtered_is_refused():
    for mains in ("55", "fifty", [50, None], True):
        with pytest.raises(InputError, match="50, 60, both, or none"):
            MI.replace(mains=mains)
    with pytest.raises(InputError, match=r"leave little of the band, 47 to 53 Hz.*mains"):
        Preprocessing.of(MI.replace(band=(47, 53)), 250)


def flickering(toy_recording, hertz):
    """Class a flickers at 13 Hz and class b at ``hertz``."""
    recording = toy_recording(n_trials=12, sfreq=250.0, strength=0)
    times, names = np.arange(1000) / 250, {"a": 13, "b": hertz}
    for cue, label in recording.events:
        recording.data[:, cue : cue + 1000] += 3 * np.sin(2 * np.pi * names[label] * times)
    events = tuple(Event(cue, f"{names[label]}Hz") for cue, label in recording.events)
    return replace(recording, events=events)


@pytest.mark.parametrize(
    ("hertz", "band", "rejected", "warning"),
    [
        (15, None, (50, 60), ""),
        (15, (6, 62), (50, 60), "also takes a harmonic of 13Hz (52 Hz), 15Hz (60 Hz)"),
        (60, (6, 62), (50,), "60Hz is too near to the mains hum at 60 Hz"),
    ],
)
def test_no_flicker_is_filtered_away_unsaid(toy_recording, hertz, band, rejected, warning):
    spec = train(flickering(toy_recording, hertz), model="classical", band=band).spec
    assert tuple(each for each in spec.preprocessing.rejected if each < 70) == rejected
    assert gain(spec.preprocessing, [13, hertz]).min() > 0.6
    assert spec.validation.bca == 1
    assert warning in " ".join(spec.warnings())
    assert bool(warning) == bool(spec.warnings())


def test_a_decoder_of_format_2_keeps_its_filter_and_so_does_its_twin(toy_recording):
    runs = [toy_recording(0)]
    plain = train(runs, model="classical", mains="none")
    stored = json.loads(json.dumps(plain.spec.to_json()))
    del stored["preprocessing"]["stops"], stored["paradigm"]["mains"]
    old = Decoder.from_bytes(pack("decoder", 2, plain.classifier.arrays(), stored))
    expected = signal.butter(4, (4, 40), "bandpass", fs=128, output="sos")
    np.testing.assert_array_equal(old.spec.preprocessing.sections(), expected)
    for changes, difference in ({}, None), ({"mains": 50}, "filter for mains hum"):
        twin = retrain(old, runs, TrainingOptions(**changes)).decoder
        assert twin_difference(old.spec, twin.spec) == difference


@pytest.mark.parametrize("paradigm", ["mi", "ssvep"])
def test_hum_neither_rings_the_detector_nor_raises_its_thresholds(hum, paradigm):
    seen, unseen = (simulate(paradigm, run=run, n_trials=12) for run in (1, 2))
    clean = train(seen, model="classical").spec
    for hertz in (50, 60):
        spec = train(hum.with_hum(seen, hertz), model="classical").spec
        assert spec.thresholds == clean.thresholds
        np.testing.assert_allclose(spec.spread_uv, clean.spread_uv, rtol=0.02)
        stream = hum.with_hum(unseen, hertz)
        detector = Detector(spec, stream.ch_names, stream.sfreq)
        readings = detector.push(next(stream.chunks(round(30 * stream.sfreq))))
        assert {each.alarm for each in readings} == {None}


@pytest.mark.parametrize("model", ["eegnet", "shallow", "classical"])
def test_hum_changes_at_most_one_of_subject_42s_decisions(hum, real_eeg, model):
    files, task = hum.PEOPLE["Imagery 42"]
    *seen, unseen = map(read_recording, files)
    decoder = train(seen, model=model, **task)
    clean = hum.decisions(decoder, unseen)
    assert len(clean["trial"]) == 15
    for hertz in (50, 60):
        hummed = hum.decisions(decoder, hum.with_hum(unseen, hertz))
        assert np.sum(hummed["trial"] != clean["trial"]) <= 1
        assert np.mean(hummed["window"] != clean["window"]) < 0.01


def test_hum_in_training_barely_changes_subject_42s_budget(hum, real_eeg):
    files, task = hum.PEOPLE["Imagery 42"]
    seen = [read_recording(path) for path in files[:2]]
    assert 0 < hum.budget_change(seen, **task) < 0.1
