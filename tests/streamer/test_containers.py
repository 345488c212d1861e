"""XDF, BIDS, arrays and MNE's objects."""

import sys
from collections import Counter

import mne
import numpy as np
import pytest
import pyxdf
from scipy.io import savemat

from device_files import write_xdf
from extras import needs_pymatreader
from neurojam.core import InputError, Recording
from neurojam.core.eeg.tags import read_tags
from neurojam.streamer import Source, read_recording, simulate, to_raw, write_recording

N, NAMES = 1000, ["C3", "Cz", "C4"]
EEG = np.random.default_rng(0).normal(0, 20, (3, N)).astype(np.float32)
EVENTS = ((200, "1"), (600, "2"))
CODES = np.bincount([200, 600, 600], minlength=N)
MATLAB_73 = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"  # stands before HDF5's own header


def check(recording, events=EVENTS):
    assert (recording.sfreq, list(recording.ch_names), recording.events) == (100, NAMES, events)
    np.testing.assert_allclose(recording.data, EEG, rtol=1e-5)


def test_xdf_markers_fall_on_their_samples_despite_jitter_and_a_pause(tmp_path):
    true = 5000 + np.arange(N) / 100 + 7 * (np.arange(N) >= 500)
    stamps = true + np.random.default_rng(1).uniform(-0.012, 0.012, N)
    described = "".join(
        f"<channel><label>{name}</label><type>{kind}</type><unit>0</unit></channel>"
        for name, kind in [*((name, "eeg") for name in NAMES), ("eye", "EOG")]
    )
    eeg = ("amp", "eeg", 100, described, stamps, np.vstack([EEG * 1e-6, CODES]).T)
    texts = ("cues", "Markers", 0, "", [true[200], true[499] + 3], [["1"], ["in the pause"]])
    numbers = ("codes", "Markers", 0, "", [true[600]], [[2.0]])
    gaze = ("eyes", "Gaze", 0, "described in words", [true[9]], [[0.5]])
    recording = read_recording(path := write_xdf(tmp_path / "a.xdf", eeg, texts, numbers, gaze))
    check(recording)
    assert recording.bad_spans == ((500, 501),)
    check(read_recording(path, markers="Codes"), EVENTS[1:])

    write_xdf(path, eeg, ("other", *eeg[1:]))
    with pytest.raises(InputError, match=r"several EEG streams: amp.*other.*`stream`"):
        read_recording(path)
    check(read_recording(f"{path}::stream=other"), ())


@pytest.mark.parametrize(
    ("name", "n_outside"), [("switch_example", 0), ("clock_resets", 0), ("minimal", 1)]
)
def test_real_xdf_files_agree_with_pyxdf(real_eeg, name, n_outside):
    path = real_eeg / f"formats/xdf/{name}.xdf"
    recording, streams = read_recording(path), pyxdf.load_xdf(str(path))[0]
    (eeg,) = [stream for stream in streams if stream["info"]["type"] == ["EEG"]]
    np.testing.assert_array_equal(recording.data, eeg["time_series"].T)
    assert recording.sfreq == float(eeg["info"]["nominal_srate"][0])
    texts = [row[0] for stream in streams if stream is not eeg for row in stream["time_series"]]
    assert Counter(texts).total() - n_outside == len(recording.events)
    assert not Counter(recording.event_counts()) - Counter(texts)


def test_a_real_xdf_file_with_no_eeg_is_refused(real_eeg):
    with pytest.raises(InputError, match="holds no EEG"):
        read_recording(real_eeg / "formats/xdf/empty_streams.xdf")


def test_a_real_bids_folder(real_eeg):
    recording = read_recording(real_eeg / "formats/bids/tiny_bids")
    assert recording.events == ((0, "start_experiment"), (1000, "show_stimulus"))
    assert (recording.sfreq, recording.data.shape) == (5000, (63, 10000))
    assert "PO10" not in recording.ch_names  # It is marked as bad.


def test_bids_runs_share_tables_from_above_and_subjects_are_not_pooled(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    table = "onset\tduration\ttrial_type\tvalue\n2\t0\tcue\t1\n6\t0\tcue\t2\n99\t0\tlate\t3\n"
    (tmp_path / "task-mi_events.tsv").write_text(table)
    (tmp_path / "task-mi_channels.tsv").write_text("name\ttype\nC3\tEEG\nX1\tEMG\n")
    recording = Recording("", np.vstack([EEG, EEG[:1]]), 100.0, (*NAMES, "X1"), ())
    for name in ("sub-a_task-mi_run-10", "sub-a_task-mi_run-2", "sub-b_task-mi"):
        write_recording(recording, tmp_path / name[:5] / "eeg" / f"{name}_eeg.vhdr")
    with pytest.raises(InputError, match="2 subjects"):
        read_recording(tmp_path)
    with pytest.raises(InputError, match="2 recordings"):
        read_recording(tmp_path / "sub-a")
    first, second = Source.parse(tmp_path / "sub-a").expand()
    assert "run-2_" in first.path
    check(read_recording(second), ((200, "cue/1"), (600, "cue/2")))


@pytest.mark.parametrize(
    "variables",
    [
        {"y": EEG.T, "trig": CODES[:, None], "fs": 100, "channels": np.array(NAMES, object)},
        {"cnt": EEG.T, "nfo": {"fs": 100, "clab": NAMES}, "mrk": {"pos": [201, 601], "y": [1, 2]}},
        {
            "EEG": {
                "data": EEG,
                "srate": 100,
                "chanlocs": np.array([(name,) for name in NAMES], [("labels", object)]),
                "event": np.array([(201, 1), (601, 2)], [("latency", object), ("type", object)]),
            }
        },
    ],
)
def test_matlab_files(tmp_path, monkeypatch, variables):
    monkeypatch.setitem(sys.modules, "pymatreader", None)
    savemat(tmp_path / "a.mat", variables)
    check(read_recording(tmp_path / "a.mat"))


@needs_pymatreader
def test_a_matlab_file_in_hdf5(tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, value in {"y": EEG, "trig": [CODES], "fs": [[100]]}.items():
            file[name] = np.array(value, float).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(MATLAB_73)
    check(read_recording(tmp_path / "a.mat", names=NAMES))


@pytest.mark.parametrize("name", ["a.mat", "a.set"])
def test_without_its_reader_a_matlab_file_in_hdf5_names_the_ways_out(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "pymatreader", None)
    (tmp_path / name).write_bytes(MATLAB_73)
    with pytest.raises(InputError, match=r"pip install pymatreader.*option -v7"):
        read_recording(tmp_path / name)


def test_numpy_files(tmp_path):
    events = [[200, 0, 1], [600, 0, 2]]
    np.savez(tmp_path / "a.npz", X=EEG / 1e3, unit="mV", sfreq=100, ch_names=NAMES, events=events)
    check(read_recording(tmp_path / "a.npz"))
    np.save(tmp_path / "a.npy", np.vstack([EEG, CODES]).T)
    check(read_recording(f"{tmp_path / 'a.npy'}::sfreq=100::names=C3,Cz,C4"))
    np.savez(tmp_path / "two.npz", train=EEG, test=EEG, fs=100)
    check(read_recording(tmp_path / "two.npz", stream="test", names=NAMES), ())
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.savez(tmp_path / "epochs.npz", X=EEG.reshape(5, 3, 200), y=range(5), fs=100)
    causes = {"a.npy": "`sfreq`", "two.npz": "`stream`", "objects.npy": "run code"}
    np.savez(tmp_path / "lengths.npz", X=EEG, fs=100, events=[[200, 1, 50], [600, 2, 50]])
    np.savez(tmp_path / "seconds.npz", X=EEG, fs=100, samples=range(1, 9), y=[1, 2] * 4)
    causes |= {"epochs.npz": "tmin", "lengths.npz": "three columns", "seconds.npz": "their unit"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_recording(tmp_path / name)
    np.savez(tmp_path / "b.npz", X=EEG, fs=100, cues=[2.0, 6.0])
    assert "No events were found in cues" in read_recording(tmp_path / "b.npz").notes[-1]


@pytest.fixture
def raw():
    info = mne.create_info([*NAMES, "STI"], 100, [*["eeg"] * 3, "stim"])
    return mne.io.RawArray(np.vstack([EEG * 1e-6, CODES]), info, first_samp=33, verbose="error")


def test_a_raw_with_its_bad_spans_and_breaks(raw):
    check(read_recording(raw))
    raw.set_annotations(mne.Annotations([1, 8], [0.5, 0], ["bad_blink", "EDGE boundary"]))
    assert read_recording(raw).bad_spans == ((100, 150), (800, 801))


@pytest.mark.parametrize("suffix", [".fif", ".vhdr", ".edf"])
def test_the_unit_says_what_the_stored_numbers_are(tmp_path, suffix):
    stored_uv = 1e6 if suffix == ".fif" else 1.0
    mislabelled = Recording("", EEG * stored_uv / 1e3, 100.0, tuple(NAMES), ())
    write_recording(mislabelled, path := tmp_path / f"a_raw{suffix}")
    np.testing.assert_allclose(read_recording(path, unit="mV").data, EEG, atol=0.01)


@pytest.mark.parametrize(("tmin", "tmax"), [(-0.5, 1), (0.5, 2), (-1, 3.9)])
def test_epochs_keep_their_place_after_the_cue(tmp_path, raw, tmin, tmax):
    events = mne.find_events(raw, verbose="error")
    epochs = mne.Epochs(raw, events, {"a": 1, "b": 2}, tmin, tmax, (None, None), verbose="error")
    epochs.save(tmp_path / "a-epo.fif", verbose="error")
    np.savez(
        tmp_path / "a.npz", X=epochs.get_data("eeg"), y=["a", "b"], tmin=tmin, fs=100, unit="V"
    )
    for source in (epochs, tmp_path / "a-epo.fif", tmp_path / "a.npz"):
        recording = read_recording(source)
        assert [label for _, label in recording.events] == ["a", "b"]
        for (cue, _), (original, _) in zip(recording.events, EVENTS, strict=True):
            times = np.arange(round(tmin * 100), round(tmax * 100) + 1)
            found, expected = recording.data[:, cue + times], EEG[:, original + times]
            np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-3)
    overlapping = tmax - tmin > 4
    assert np.isnan(read_recording(epochs).data).any() != overlapping


@pytest.mark.parametrize("suffix", [".fif", ".edf", ".vhdr", ".xdf"])
def test_a_spellers_tags_survive_each_format(tmp_path, suffix):
    labels = ["char/w", "target/row4", "nontarget/item/a", "char/,", "target/items/A,5_", "char/_"]
    events = tuple(zip((0, 1, 20, 500, 500, 999), labels, strict=True))
    path = tmp_path / f"run{suffix}"
    if suffix == ".xdf":
        stamps = [5 + sample / 100 for sample, _ in events]
        markers = ("flashes", "Markers", 0, "", stamps, [[label] for label in labels])
        write_xdf(path, ("amp", "EEG", 100, "", 5 + np.arange(N) / 100, EEG.T), markers)
    else:
        write_recording(read_recording(EEG, sfreq=100, events=events), path)
    found = {(sample, read_tags(label)) for sample, label in read_recording(path).events}
    assert found == {(sample, read_tags(label)) for sample, label in events}


@pytest.mark.parametrize(("decim", "markers"), [(1, True), (1, False), (2, False)])
def test_a_spellers_epochs_keep_their_tags_and_pauses(decim, markers):
    recording = simulate("speller", n_trials=120)
    raw = to_raw(recording)
    chosen = "target|nontarget|char" if markers else "target|nontarget"
    events, ids = mne.events_from_annotations(raw, regexp=chosen, verbose="error")
    epochs = mne.Epochs(raw, events, ids, -0.125, 0.75, decim=decim, verbose="error")
    samples, labels = zip(*read_recording(epochs).events, strict=True)
    assert list(labels) == [label for _, label in recording.events if label in ids]
    assert list(np.diff(samples) * decim) == list(np.diff(events[:, 0]))
