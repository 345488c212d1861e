from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import signal

from neurojam.core import InputError
from neurojam.decoder import PARADIGMS, DecoderSpec, Preprocessing, Windower
from neurojam.decoder.pipeline.signals import robust_spread
from neurojam.decoder.pipeline.stream import band_pass
from neurojam.decoder.pipeline.trials import cut_trials

PLAIN_CUES = [name for name in PARADIGMS if not PARADIGMS[name].speller]


def spec_for(recording, paradigm):
    return DecoderSpec(
        model="eegnet",
        paradigm=paradigm,
        ch_names=recording.ch_names,
        spread_uv=np.arange(5, 5 + len(recording.ch_names)),
        preprocessing=Preprocessing.of(PARADIGMS[paradigm], recording.sfreq),
        event_map={"a": "a", "b": "b"},
        classes=("a", "b"),
    )


def windows_of(spec, recording, cuts=(), **options):
    windower = Windower(spec, recording.ch_names, recording.sfreq, **options)
    pieces = [recording.crop(*edges) for edges in pairwise([0, *sorted(cuts), recording.stop])]
    return [w for piece in pieces for chunk in piece.chunks(10**6) for w in windower.push(chunk)]


@given(
    paradigm=st.sampled_from(PLAIN_CUES),
    sfreq=st.sampled_from([128.0, 250.0, 500.0]),
    cuts=st.sets(st.integers(1, 1500), max_size=30),
)
def test_chunk_size_changes_nothing(toy_recording, paradigm, sfreq, cuts):
    recording = toy_recording(n_trials=8, sfreq=sfreq, every=0.9)
    spec = spec_for(recording, paradigm)
    whole, pieces = windows_of(spec, recording), windows_of(spec, recording, cuts)
    assert [(w.kind, w.start, w.label) for w in pieces] == [
        (w.kind, w.start, w.label) for w in whole
    ]
    assert sum(window.kind == "trial" for window in whole) == 8
    np.testing.assert_array_equal([w.data for w in pieces], [w.data for w in whole])


@pytest.mark.parametrize("paradigm", PLAIN_CUES)
def test_training_sees_the_windows_that_the_stream_gives(toy_recording, paradigm):
    recording = toy_recording(n_trials=4, sfreq=250.0)
    spec = spec_for(recording, paradigm)
    trials = cut_trials(spec, [recording], [band_pass(recording.data, spec.preprocessing)])
    streamed = [window.data for window in windows_of(spec, recording, sliding=False)]
    np.testing.assert_array_equal(trials.windows[trials.decisive], streamed)
    assert len(trials.windows) > 4 or paradigm == "p300"


def test_no_window_spans_a_seam_and_the_filter_restarts(toy_recording):
    recording = toy_recording(n_trials=3)
    spec = spec_for(recording, "mi")
    windower = Windower(spec, recording.ch_names, recording.sfreq)
    (before,), (after,) = recording.crop(0, 400).chunks(400), recording.crop(410, 2000).chunks(2000)
    windower.push(before)
    resumed = windower.push(after)
    fresh = Windower(spec, recording.ch_names, recording.sfreq).push(after)
    assert min(window.start for window in resumed) == 410
    np.testing.assert_array_equal([w.data for w in resumed], [w.data for w in fresh])


def test_a_large_dc_offset_does_not_ring(toy_recording):
    recording = toy_recording()
    preprocessing = Preprocessing.of(PARADIGMS["p300"], recording.sfreq)
    shifted = band_pass(recording.data + np.float32(2e5), preprocessing)
    np.testing.assert_allclose(shifted, band_pass(recording.data, preprocessing), atol=0.05)


def test_the_filter_is_a_causal_butterworth_and_a_stop_for_hum(toy_recording):
    data = toy_recording(n_trials=40).data
    data[:, 0] = 0
    expected = signal.lfilter(*signal.butter(4, (4, 40), "bandpass", fs=128), data)
    expected = signal.lfilter(*signal.cheby2(2, 58.1, (49.8, 50.2), "bandstop", fs=128), expected)
    filtered = band_pass(data, Preprocessing.of(PARADIGMS["mi"], 128.0))
    np.testing.assert_allclose(filtered, expected, atol=1e-3)


def test_a_transient_leaves_the_spread_alone():
    data = 6 * np.random.default_rng(0).standard_normal((1, 20000), np.float32)
    data[0, :100] = 2e5
    assert robust_spread([data]) == pytest.approx(6, rel=0.03)


def test_channel_order_does_not_matter_but_the_rate_does(toy_recording):
    recording = toy_recording(n_trials=2)
    spec = spec_for(recording, "mi")
    flipped = replace(recording, data=recording.data[::-1], ch_names=recording.ch_names[::-1])
    np.testing.assert_array_equal(
        windows_of(spec, flipped)[0].data, windows_of(spec, recording)[0].data
    )
    with pytest.raises(InputError, match="128 Hz"):
        Windower(spec, recording.ch_names, 160.0)
    with pytest.raises(InputError, match="above 80 Hz"):
        Preprocessing.of(PARADIGMS["mi"], 64.0)
