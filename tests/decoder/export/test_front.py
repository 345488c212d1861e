"""The graph's first steps on a lead-in, against a stream's filter that has all of the past."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings, strategies as st
from scipy.signal import firwin, sosfilt, unit_impulse

from neurojam.core import Event, InputError, Recording
from neurojam.decoder import DecoderSpec, Preprocessing, Windower
from neurojam.decoder.export.checking import made_up_signal
from neurojam.decoder.export.filters import FORGOTTEN, Recursive
from neurojam.decoder.export.front import Front, cut


def spec_of(scaling="fixed", n_channels=2, **changes):
    steps = {"sfreq": 128, "band": (4, 40), "order": 4, "decim": 1, "offset": 10, "n_times": 50}
    return DecoderSpec(
        model="eegnet",
        paradigm="mi",
        ch_names=[f"E{n}" for n in range(n_channels)],
        spread_uv=np.linspace(5, 20, n_channels),
        preprocessing=Preprocessing(**steps | changes),
        event_map={"a": "a", "b": "b"},
        classes=("a", "b"),
        scaling=scaling,
    )


def streamed(spec, recording):
    windower = Windower(spec, spec.ch_names, spec.sfreq, sliding=False)
    return [window for chunk in recording.chunks(4096) for window in windower.push(chunk)]


def from_raw(front, raw):
    return front.logits(torch.from_numpy(raw), lambda windows: windows).numpy()


@settings(max_examples=15)
@given(
    scaling=st.sampled_from(["fixed", "fixed", "zscore", "moving"]),
    sfreq=st.sampled_from([128, 250]),
    low=st.sampled_from([0, 0.5, 4, 8]),
    high=st.sampled_from([12, 32, 64]),
    order=st.integers(1, 12),
    decim=st.integers(1, 3),
    offset=st.integers(-30, 100),
    n_times=st.integers(31, 70),
    notch=st.sampled_from([0, 50]),
    fir=st.booleans(),
)
@example("fixed", 2048, 0.1, 40, 4, 10, -200, 200, 50, False)
@example("fixed", 128, 0, 64, 4, 1, 0, 64, 0, False)
def test_a_lead_in_gives_the_streams_window(
    scaling, sfreq, low, high, order, decim, offset, n_times, notch, fir
):
    steps = {"sfreq": sfreq, "band": (low, high), "order": order, "decim": decim, "notch": notch}
    if fir:
        taps = firwin(101, 30, fs=sfreq) - (firwin(101, 8, fs=sfreq) if low else 0)
        steps["taps"] = tuple(taps)
    check_the_window(spec_of(scaling, offset=offset, n_times=n_times, **steps))


@pytest.mark.parametrize(
    ("sfreq", "band"),
    [(100, (1, 50)), (110, (4, 40)), (120.5, (1, 60)), (500, (30, 240)), (2048, (1, 200))],
)
def test_it_does_so_with_the_stops_for_mains_hum(sfreq, band):
    spec = spec_of(sfreq=sfreq, band=band)
    check_the_window(spec.replace(preprocessing=spec.preprocessing.without_hum((50, 60))))


def check_the_window(spec):
    front = Front(spec)
    recording = made_up_signal(spec, front.n_times)
    windows = streamed(spec, recording)
    starts = np.array([window.cue for window in windows]) + front.offset
    assert starts.max() > 0
    for window, raw in zip(
        windows[::3], cut(recording.data, starts[::3], front.n_times), strict=True
    ):
        np.testing.assert_allclose(from_raw(front, raw), window.data.ravel(), atol=5e-4)


def test_moving_scaling_remembers_an_amplifiers_transient():
    spec = spec_of("moving")
    front = Front(spec)
    data = np.float32(10 * np.random.default_rng(0).standard_normal((2, 32_000)))
    data[:, 10:60] *= 1e5
    cues = range(12_000, 31_900, 2000)
    events = tuple(Event(cue, "a") for cue in cues)
    windows = streamed(spec, Recording("noise", data, 128.0, spec.ch_names, events, True))
    inputs = cut(data, np.add(cues, front.offset), front.n_times)
    for window, raw in zip(windows, inputs, strict=True):
        np.testing.assert_allclose(from_raw(front, raw), window.data.ravel(), atol=1e-3)


@pytest.mark.parametrize("band", [(4, 40), (0, 40)])
@pytest.mark.parametrize("scaling", ["fixed", "moving"])
def test_copies_of_the_first_sample_pad_as_nan_does(scaling, band):
    spec = spec_of(scaling, band=band)
    front = Front(spec)
    data = np.float32(30_000 + 10 * np.random.default_rng(0).standard_normal((2, 200)))
    recording = Recording("noise", data, 128.0, spec.ch_names, (Event(5, "a"),), True)
    (window,) = streamed(spec, recording)
    raw = data[:, np.maximum(0, 5 + front.offset + np.arange(front.n_times))]
    np.testing.assert_allclose(from_raw(front, raw), window.data.ravel(), atol=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_sample_spoils_a_window_but_not_a_lead_in(value):
    front = Front(spec_of())
    for place, spoiled in [(front.lead_in - 1, False), (front.lead_in, True), (-1, True)]:
        raw = np.ones((2, front.n_times), np.float32)
        raw[1, place] = value
        assert (np.isnan(from_raw(front, raw)) == spoiled).all()


@pytest.mark.parametrize("band", [(4, 40), (0.1, 20), (0, 30)])
def test_the_lead_in_is_as_long_as_the_filter_remembers(band):
    sections = spec_of(band=band, notch=50).preprocessing.sections()
    memory = Recursive(sections, 1).memory
    sizes = abs(sosfilt(sections, unit_impulse(3 * memory)))
    assert sizes[memory:].sum() <= FORGOTTEN < sizes[int(0.7 * memory) :].sum()


def test_an_input_has_a_limit():
    with pytest.raises(InputError, match=r"remembers \d+ s"):
        Front(spec_of(n_channels=64, sfreq=2048, band=(0.01, 40)))
