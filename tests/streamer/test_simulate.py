from collections import Counter

import numpy as np
import pytest
from scipy.signal import welch

from neurojam.core import InputError
from neurojam.streamer import read_recording, simulate


def epochs(recording, label, channel, start_s, stop_s):
    row = recording.data[recording.ch_names.index(channel)]
    offsets = np.arange(round(start_s * recording.sfreq), round(stop_s * recording.sfreq))
    return np.array([row[cue + offsets] for cue, name in recording.events if name == label])


def band_power(signals, sfreq, low, high):
    hz, power = welch(signals, sfreq, nperseg=128)
    return power[..., (low <= hz) & (hz <= high)].mean()


@pytest.mark.parametrize(
    ("paradigm", "n_channels", "counts"),
    [
        ("mi", 22, {"feet": 36, "left": 36, "right": 36, "tongue": 36}),
        ("p300", 16, {"nontarget": 1500, "target": 300}),
        ("ern", 16, {"correct": 315, "error": 105}),
        ("ssvep", 8, {"8.57Hz": 24, "10Hz": 24, "12Hz": 24, "15Hz": 24}),
    ],
)
def test_a_source_names_one_repeatable_run(paradigm, n_channels, counts):
    recording = read_recording(f"simulated:{paradigm}")
    assert (recording.name, recording.simulated) == (f"simulated:{paradigm}", True)
    assert (len(recording.data), recording.sfreq) == (n_channels, 128)
    assert recording.data.dtype == np.float32
    assert recording.event_counts() == counts
    assert recording.digest == simulate(paradigm, seed=1, run=1).digest
    assert 3 < np.median(recording.data.std(axis=1)) < 30


def test_a_subject_keeps_its_head_over_runs():
    sources = ["simulated:mi:3", "simulated:mi:3:2", "simulated:mi:4:1"]
    first, second, other = (read_recording(source) for source in sources)
    assert first.events != second.events
    same = np.linalg.norm(np.cov(first.data) - np.cov(second.data))
    assert 2 * same < np.linalg.norm(np.cov(first.data) - np.cov(other.data))


def test_imagery_weakens_the_rhythm_over_its_own_area():
    recording = simulate("mi", seed=2)
    areas = {"left": "C4", "right": "C3", "feet": "Cz", "tongue": "C5"}
    for label, channel in areas.items():
        power = {
            name: band_power(epochs(recording, name, channel, 1, 3), 128, 9, 13) for name in areas
        }
        assert min(power, key=power.get) == label


@pytest.mark.parametrize(
    ("paradigm", "rare", "common", "channel", "span_s", "sign"),
    [
        ("p300", "target", "nontarget", "Pz", (0.3, 0.42), 1),
        ("ern", "error", "correct", "FCz", (0.24, 0.3), -1),
        ("ern", "error", "correct", "Cz", (0.38, 0.46), 1),
    ],
)
def test_rare_events_evoke_their_potential(paradigm, rare, common, channel, span_s, sign):
    recording = simulate(paradigm, seed=2)
    rare_uv, common_uv = (epochs(recording, n, channel, *span_s).mean() for n in (rare, common))
    assert sign * (rare_uv - common_uv) > 1.5


@pytest.mark.parametrize("run", range(3))
def test_a_spellers_target_flashes_cross_at_its_character(run):
    keys = np.array(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789_")).reshape(6, 6)
    recording = simulate("speller", run=run, n_trials=590)
    samples, labels = (np.reshape(part, (10, 61)) for part in zip(*recording.events, strict=True))
    for marker, *flashes in labels:
        column, row = sorted({label for label in flashes if label.startswith("target/")})
        assert marker == f"char/{keys[int(row[-1]) - 1, int(column[-1]) - 1]}"
        assert set(Counter(flashes).values()) == {5}
    assert (np.diff(samples) == [1, *[16] * 59]).all()
    assert (samples[1:, 0] - samples[:-1, -1] > 2 * 128).all()
    other = simulate("speller", run=run + 1, n_trials=590)
    assert list(labels[:, 0]) != [label for _, label in other.events[::61]]


def test_flicker_raises_its_own_frequency_and_harmonic():
    recording = simulate("ssvep")
    targets = {"8.57Hz": 60 / 7, "10Hz": 10, "12Hz": 12, "15Hz": 15}
    means = np.array([epochs(recording, name, "Oz", 0.5, 4).mean(axis=0) for name in targets])
    for harmonic in (1, 2):
        cycles = harmonic * np.outer(np.arange(448) / 128, list(targets.values()))
        amplitudes_uv = 2 * np.abs(means @ np.exp(2j * np.pi * cycles)) / 448
        assert list(amplitudes_uv.argmax(axis=0)) == [0, 1, 2, 3]
        assert amplitudes_uv.max() < 2.5


def test_the_background_falls_with_frequency_and_blinks_are_frontal():
    recording = simulate("mi", n_trials=40)
    assert len(recording.events) == 40
    assert band_power(recording.data, 128, 2, 4) > 8 * band_power(recording.data, 128, 30, 40)
    slow = np.array([np.convolve(row, np.ones(16) / 16, "valid") for row in recording.data])
    assert recording.ch_names[np.quantile(slow, 0.999, axis=1).argmax()] == "Fz"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("simulated:p30", "Did you mean 'p300'.* needs real recordings"),
        ("simulated:mi:x", "whole numbers"),
    ],
)
def test_a_bad_source_says_how_to_write_it(source, message):
    with pytest.raises(InputError, match=message):
        read_recording(source)
