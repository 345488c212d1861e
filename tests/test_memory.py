"""No step holds a second copy of a long recording, and working in parts changes no result.

The parts are made small, so that four minutes count as long. tracemalloc sees NumPy's arrays.
"""

import hashlib
import tracemalloc
from dataclasses import replace

import edfio
import mne
import numpy as np
import pytest

from neurojam.audit import evaluate, inspect_recording
from neurojam.core import Event, Recording
from neurojam.core.eeg import blocks
from neurojam.decoder import PARADIGMS, train
from neurojam.decoder.training.preparing import prepare
from neurojam.jammer import Tlm, add_template, craft
from neurojam.streamer import read_recording, to_raw, write_recording

SFREQ, N_TIMES, N_CHANNELS = 1000.0, 240_000, 32
SIZE = 4 * N_CHANNELS * N_TIMES


def use_parts(monkeypatch, n_values):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", n_values)
    monkeypatch.setattr(blocks, "GROUP_VALUES", n_values)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    use_parts(monkeypatch, 2**15)


def peak_of(work):
    """The result, and the most that the work held at once, in recordings."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / SIZE
    finally:
        tracemalloc.stop()


def flawed(seed):
    """With a bad span, missing samples, and a flat channel that a decoder leaves out."""
    data = 30 * np.random.default_rng(seed).standard_normal((N_CHANNELS, N_TIMES), np.float32)
    data[3] = 0
    data[20, 7000:7010] = np.nan
    events = tuple(Event(10_000 + 30_000 * n, "ab"[n % 2]) for n in range(6))
    names = tuple(f"E{row}" for row in range(N_CHANNELS))
    return Recording("long", data, SFREQ, names, events, True, bad_spans=((3000, 4000),))


@pytest.fixture(scope="module")
def long():
    return flawed(0)


def trained(recording, **options):
    return train(recording, max_steps=1, device="cpu", **options)


@pytest.fixture(scope="module")
def decoders():
    """By their rate. They take the channels in another order."""
    other = flawed(1)
    other = other.pick(other.ch_names[::-1])
    return {sfreq: trained(other.resampled(sfreq)) for sfreq in (SFREQ, SFREQ / 2)}


@pytest.fixture
def without_mnes_zeros(monkeypatch):
    """Before 1.13, MNE opens an EDF file with zeros that it never touches, so they take no memory.

    tracemalloc would count them. What is held before and after that call still counts.
    """
    read_raw = mne.io.read_raw

    def opened(path, **options):
        peak_before = tracemalloc.get_traced_memory()[1] / SIZE
        raw = read_raw(path, **options)
        if path.suffix == ".edf":
            assert peak_before < 1.3
            tracemalloc.reset_peak()
        return raw

    monkeypatch.setattr(mne.io, "read_raw", opened)


@pytest.mark.usefixtures("without_mnes_zeros")
@pytest.mark.parametrize(("name", "most"), [("a_raw.fif", 0.4), ("a.vhdr", 0.4), ("a.edf", 1.3)])
def test_a_file_is_written_and_read_in_parts(tmp_path, long, name, most):
    path = tmp_path / name
    write_recording(long.crop(0, 1000), path)  # This and the next load the libraries.
    read_recording(path)
    assert peak_of(lambda: write_recording(long, path, overwrite=True))[1] < most
    found, peak = peak_of(lambda: inspect_recording(read_recording(path)))
    assert peak < 1.3
    np.testing.assert_allclose(found.recording.data, to_raw(long).get_data() * 1e6, atol=5e-3)


def test_an_array_loses_an_empty_channel_with_no_copy(tmp_path, long):
    data = long.data.T.astype(float)
    data[:, 5], data[9, 8] = np.nan, np.inf
    np.save(tmp_path / "a.npy", data)
    found, peak = peak_of(
        lambda: read_recording(tmp_path / "a.npy", sfreq=SFREQ, names=long.ch_names)
    )
    assert peak < 1.3
    data[9, 8] = np.nan
    np.testing.assert_array_equal(found.data, np.delete(data.T, 5, 0))


def test_a_slower_channel_has_no_seams(tmp_path, long):
    signals = [
        edfio.EdfSignal(long.data[0, ::step], SFREQ / step, label=name, physical_dimension="uV")
        for name, step in (("C3", 1), ("C4", 4))
    ]
    edfio.Edf(signals).write(tmp_path / "a.edf")
    whole = mne.io.read_raw(tmp_path / "a.edf", preload=True, verbose="error").get_data()
    np.testing.assert_array_equal(read_recording(tmp_path / "a.edf").data, np.float32(whole * 1e6))


def test_a_segment_is_hashed_as_a_whole_with_no_copy(long):
    segment = replace(long.crop(1, N_TIMES), events=(), bad_spans=())
    digest, peak = peak_of(lambda: segment.digest)
    assert peak < 0.1
    facts = repr((SFREQ, long.ch_names, [], 1)).encode()
    assert digest == hashlib.sha256(segment.data.tobytes() + facts).hexdigest()


@pytest.mark.parametrize("scaling", ["fixed", "zscore", "moving"])
def test_training_holds_no_copy(long, decoders, scaling):
    decoder, peak = peak_of(lambda: trained(replace(long), scaling=scaling))
    assert len(decoder.spec.ch_names) == N_CHANNELS - 1
    assert peak < 0.9


@pytest.mark.parametrize("sfreq", [SFREQ, SFREQ / 2])
def test_attacks_hold_only_what_another_rate_makes(long, decoders, sfreq):
    decoder, share = decoders[sfreq], sfreq / SFREQ
    resampled = share if share < 1 else 0
    attack = Tlm(max_steps=1)
    craft(decoder, long.crop(0, 50_000), target="a", method=attack)  # loads the libraries
    template, peak = peak_of(lambda: craft(decoder, replace(long), target="a", method=attack))
    assert peak < resampled + 0.9
    assert peak_of(lambda: evaluate(decoder, replace(long), template))[1] < resampled + 0.6
    assert peak_of(lambda: add_template(long, template))[1] < share + 0.45


@pytest.mark.parametrize("scaling", ["fixed", "zscore", "moving"])
def test_the_size_of_the_parts_changes_no_window(monkeypatch, long, scaling):
    recording = long.crop(0, 80_000).pick(long.ch_names[:24])
    recording.data[:, 50_000:65_000] = 0  # a dropout, which the spread leaves out
    task = {"model": "", "event_map": {"a": "a", "b": "b"}, "classes": ("a", "b")}
    spec, trials = prepare([recording], 1, PARADIGMS["mi"], scaling=scaling, **task)
    use_parts(monkeypatch, SIZE)
    whole_spec, whole = prepare([recording], 1, PARADIGMS["mi"], scaling=scaling, **task)
    np.testing.assert_array_equal(spec.spread_uv, whole_spec.spread_uv)
    np.testing.assert_array_equal(trials.windows, whole.windows)
    np.testing.assert_array_equal(trials.unit, whole.unit)
