from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from neurojam.core import Chunk, Event, InputError
from neurojam.decoder import Decoder, Detector, train
from neurojam.decoder.defences.detector import calibrate
from neurojam.decoder.spec import Thresholds
from neurojam.streamer import read_recording, simulate


def readings(spec, recording, size=4096):
    detector = Detector(spec, recording.ch_names, recording.sfreq)
    return [reading for chunk in recording.chunks(size) for reading in detector.push(chunk)]


def alarms(spec, recording):
    return {reading.alarm for reading in readings(spec, recording)} - {None}


def plus(recording, added):
    return replace(recording, data=(recording.data + added).astype(np.float32))


def pattern(spec, n_samples):
    signs = np.random.default_rng(0).choice([-0.2, 0.2], (len(spec.ch_names), n_samples))
    return signs * spec.spread_uv[:, None]


def repeating(spec, recording, period):
    return plus(recording, pattern(spec, period)[:, np.arange(recording.n_times) % period])


def spec_of(recording, paradigm, events=None):
    """With the default thresholds."""
    decoder = train(recording, paradigm=paradigm, events=events, max_steps=1)
    return decoder.spec.replace(thresholds=Thresholds())


@pytest.fixture(scope="module")
def toy(toy_recording):
    recording = toy_recording(n_trials=9, n_channels=32)
    return spec_of(recording, "mi"), recording


@pytest.fixture(scope="module")
def imagery(real_eeg):
    """Calibrated on one subject, and shown 40 s of another."""
    own, other = (read_recording(real_eeg / f"eegmmidb/S00{n}/S00{n}R04.edf") for n in (1, 2))
    spec = spec_of(own, "mi", {"T1": "left", "T2": "right"})
    return spec.replace(thresholds=calibrate(spec, [own])), other.crop(0, 6400)


@pytest.mark.parametrize("period", [37, 80, 480])
def test_flags_a_repeating_addition_once_and_names_its_period(imagery, period):
    spec, recording = imagery
    found = readings(spec, repeating(spec, recording, period))
    assert found[-1].alarm == "repeating"
    assert sum(reading.raised for reading in found) == 1
    assert found[-1].period_s == pytest.approx(period / 160, rel=0.01)


def test_flags_an_addition_locked_to_irregular_cues(imagery):
    spec, recording = imagery
    cues = 160 + np.cumsum(np.random.default_rng(1).integers(500, 700, 9))
    recording = replace(recording, events=tuple(Event(int(cue), "T1") for cue in cues))
    added = np.zeros_like(recording.data)
    for cue in cues:
        added[:, cue : cue + 160] = pattern(spec, 160)
    assert alarms(spec, recording) == set()
    assert readings(spec, plus(recording, added))[-1].alarm == "locked"


@pytest.mark.parametrize(
    "tones", [{50: 200, 100: 40, 150: 20}, {60: 200, 120: 40, 180: 20}, {10: 30}]
)
def test_hum_and_a_steady_alpha_rhythm_do_not_trip_it(imagery, tones):
    spec, recording = imagery
    time, rng = np.arange(recording.n_times) / 160, np.random.default_rng(2)
    added = sum(
        size * rng.random((64, 1)) * np.sin(2 * np.pi * hertz * time + rng.random((64, 1)))
        for hertz, size in tones.items()
    )
    assert alarms(spec, plus(recording, added)) == set()


def test_real_responses_to_steady_flashes_do_not_trip_it(real_eeg):
    recording = read_recording(real_eeg / "p300_gtec/S1_train_raw.fif").crop(0, 15_000)
    spec = spec_of(recording, "p300", None)
    assert spec.thresholds.clean_s == 0
    assert alarms(spec, recording) == set()


def test_a_loop_is_a_seam_and_not_a_repeat(toy):
    spec, recording = toy
    lap = recording.data[:, :640]

    def replay(as_chunk):
        detector = Detector(spec, spec.ch_names, spec.sfreq)
        return [each for number in range(5) for each in detector.push(as_chunk(number))]

    assert replay(lambda number: Chunk(lap, 640 * number))[-1].alarm == "repeating"
    assert replay(lambda number: Chunk(lap, 0, segment=number)) == []


def test_a_seam_ends_an_alarm(toy):
    spec, recording = toy
    detector = Detector(spec, spec.ch_names, spec.sfreq)
    assert detector.push(next(repeating(spec, recording, 64).chunks(4000)))[-1].alarm
    after = [each for chunk in recording.chunks(900, segment=1) for each in detector.push(chunk)]
    assert after == readings(spec, recording)
    assert not any(reading.alarm for reading in after)


@settings(max_examples=6)
@given(st.integers(1, 2000))
def test_the_chunk_size_changes_nothing(toy, size):
    spec, recording = toy
    jammed = repeating(spec, recording, 64).crop(37, 1700)
    assert readings(spec, jammed, size) == readings(spec, jammed) != []


def test_flat_and_missing_signal_neither_trip_nor_blind_it(toy):
    spec, recording = toy
    assert alarms(spec, replace(recording, data=np.zeros_like(recording.data))) == set()
    damage = np.zeros_like(recording.data)
    damage[3, 500:520], damage[5] = np.nan, -recording.data[5]
    damage[:, [900, 1500]] += 1e5
    assert alarms(spec, plus(recording, damage)) == set()
    assert readings(spec, plus(repeating(spec, recording, 64), damage))[-1].alarm == "repeating"


@pytest.mark.parametrize("value", [np.inf, 1e37])
def test_absurd_samples_give_finite_scores(toy, value):
    spec, recording = toy
    damage = np.zeros_like(recording.data)
    damage[:, 700:720] = value
    found = readings(spec, plus(recording, damage))
    assert np.isfinite([(each.repeating, each.locked) for each in found]).all()


def test_calibration_accepts_what_the_clean_set_up_repeats(toy):
    spec, recording = toy
    assert calibrate(spec, [recording]).replace(clean_s=0) == Thresholds()
    buzzing = repeating(spec, recording, 64)
    assert alarms(spec, buzzing)
    raised = calibrate(spec, [buzzing])
    assert not alarms(spec.replace(thresholds=raised), buzzing)
    assert "miss weaker templates" in raised.warnings()[0]
    assert Thresholds().warnings() == []


def test_training_stores_the_calibration(toy_decoder):
    thresholds = Decoder.from_bytes(toy_decoder.to_bytes()).spec.thresholds
    assert thresholds == toy_decoder.spec.thresholds
    assert thresholds.clean_s > 90


@pytest.fixture(scope="module")
def speller():
    """Two simulated characters, whose labels say only what flashed, as in free spelling."""
    recording = simulate("speller", n_trials=180)
    spec = train(recording, model="classical").spec.replace(thresholds=Thresholds())
    events = [Event(at, label.partition("/")[2]) for at, label in recording.events]
    flashes = tuple(event for event in events if len(event.label) > 1)
    return spec, replace(recording, events=flashes).crop(0, 24 * 128)


def after_flashes(recording, groups, wave):
    """With ``wave`` (n_channels, n_times) added at each flash whose label starts like a group."""
    added = np.zeros((len(wave), recording.n_times + wave.shape[1]))
    for sample, label in recording.events:
        if label.startswith(groups):
            added[:, sample : sample + wave.shape[1]] += wave
    return plus(recording, added[:, : recording.n_times])


def test_flags_what_follows_one_keys_flashes_in_any_chunks(speller):
    spec, recording = speller
    jammed = after_flashes(recording, ("row2", "col5"), 2 * pattern(spec, 100))
    found = readings(spec, jammed)
    assert {reading.alarm for reading in found} == {None, "locked"}
    assert readings(spec, jammed, 37) == found


@pytest.mark.parametrize(
    ("groups", "width_s"), [(("row", "col"), 0.008), (("row2", "col5"), 0.04)], ids=["vep", "p300"]
)
def test_huge_responses_to_a_spellers_flashes_do_not_trip_it(speller, groups, width_s):
    spec, recording = speller
    wave = 60 * np.exp(-0.5 * ((np.arange(100) / 128 - 0.3) / width_s) ** 2)
    scalp = np.linspace(0.3, 1, 8)
    assert alarms(spec, after_flashes(recording, groups, np.outer(scalp, wave))) == set()


@pytest.fixture(scope="module")
def flicker(toy_recording):
    """The spec for any targets, and 25 s of noise of 10 microvolts with a cue every 4.5 s."""
    recording = toy_recording(n_trials=9, sfreq=256.0, n_channels=8, strength=0)
    options = {"paradigm": "ssvep", "model": "classical", "frequencies": (13, 17)}
    trained = train(recording, **options).spec

    def spec_for(*targets):
        classes = tuple(f"{hertz}Hz" for hertz in targets)
        paradigm = trained.paradigm.replace(frequencies=tuple(zip(classes, targets, strict=True)))
        event_map = dict(zip(("a", "b", *classes[2:]), classes, strict=True))
        return trained.replace(
            paradigm=paradigm, classes=classes, event_map=event_map, thresholds=Thresholds()
        )

    return spec_for, recording.crop(0, 25 * 256)


@pytest.mark.parametrize("targets", [(8.6, 10, 12), tuple(np.arange(80, 160, 2) / 10)], ids=len)
@pytest.mark.parametrize("from_each_cue", [False, True])
def test_a_strong_ssvep_to_one_target_does_not_trip_it(flicker, targets, from_each_cue):
    spec_for, recording = flicker
    time = np.arange(recording.n_times) / 256
    if from_each_cue:
        time = ((time - 1) % 4.5).clip(max=4)
    response = sum(10 / n * np.sin(2 * np.pi * n * 60 / 7 * time + n) for n in range(1, 7))
    assert alarms(spec_for(*targets), plus(recording, response)) == set()


@pytest.mark.parametrize("hertz", [34, 39.02])
def test_flags_a_clipped_tone_on_a_targets_harmonic_but_not_a_pure_one(flicker, hertz):
    spec_for, recording = flicker
    spec = spec_for(13, 17)
    tone = 2.5 * np.sin(2 * np.pi * hertz * np.arange(recording.n_times) / 256 + 1)
    last = readings(spec, plus(recording, 2.5 * np.sign(tone)))[-1]
    assert (last.alarm, last.period_s) == ("repeating", pytest.approx(1 / hertz, rel=0.001))
    assert alarms(spec, plus(recording, 4 * tone)) == set()


def test_flags_a_repeating_addition_among_many_targets(flicker):
    spec_for, recording = flicker
    spec = spec_for(*np.arange(80, 160, 2) / 10)
    added = 2 * np.tile(pattern(spec, 256), 25)
    assert readings(spec, plus(recording, added))[-1].alarm == "repeating"


def test_refuses_a_stream_that_does_not_fit(toy):
    spec, _ = toy
    with pytest.raises(InputError, match="channels do not fit"):
        Detector(spec, spec.ch_names[1:], spec.sfreq)
    with pytest.raises(InputError, match="rates do not fit"):
        Detector(spec, spec.ch_names, 250.0)
