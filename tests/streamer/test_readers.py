import shutil

import edfio
import mne
import numpy as np
import pytest

from neurojam.core import Event, InputError
from neurojam.streamer import read_recording

SFREQ = 100
SIGNAL_UV = np.random.default_rng(0).normal(0, 20, (2, 1000))


def write_fif(path, *, triggers=None, notes=(), first_samp=0, dated=False, data=SIGNAL_UV):
    triggers = triggers or {}
    kinds = ["eeg", "eeg", "eog", *["stim"] * len(triggers)]
    info = mne.create_info(["C3", "c4.", "eye", *triggers], SFREQ, kinds)
    rows = np.vstack([data * 1e-6, np.zeros(1000), *triggers.values()])
    raw = mne.io.RawArray(rows, info, first_samp=first_samp, verbose="error")
    raw.set_meas_date(1e9 if dated else None)
    raw.set_annotations(mne.Annotations([t for t, _ in notes], 0, [text for _, text in notes]))
    raw.save(path, verbose="error")
    return path


def write_edf(path, units=("uV", "uV"), labels=("EEG C3", "EEG C4"), notes=()):
    signals = [
        edfio.EdfSignal(row, SFREQ, label=label, physical_dimension=unit)
        for row, label, unit in zip(SIGNAL_UV, labels, units, strict=True)
    ]
    annotations = [edfio.EdfAnnotation(onset, None, text) for onset, text in notes]
    edfio.Edf(signals, annotations=annotations).write(path)
    return path


def write_brainvision(folder, *, declare_length=False, marker=900):
    (folder / "run.eeg").write_bytes(SIGNAL_UV.T.astype("<f4").tobytes())
    (folder / "run.vhdr").write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=run.eeg\n"
        "MarkerFile=run.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
        + ("DataPoints=1000\n" if declare_length else "")
        + "NumberOfChannels=2\nSamplingInterval=10000\n[Binary Infos]\n"
        "BinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\nCh1=C3,,1,uV\nCh2=C4,,1,uV\n"
    )
    (folder / "run.vmrk").write_text(
        "Brain Vision Data Exchange Marker File, Version 1.0\n[Common Infos]\nDataFile=run.eeg\n"
        f"[Marker Infos]\nMk1=Stimulus,S  1,{marker + 1},1,0\n"
    )
    return folder / "run.vhdr"


def pulses(*spans, rest=0):
    codes = np.full(1000, float(rest))
    for start, stop, code in spans:
        codes[start:stop] += code
    return codes


def cut(path, n_bytes):
    path.write_bytes(path.read_bytes()[:n_bytes])


def test_only_eeg_is_read_in_microvolts_and_nothing_is_printed(tmp_path, capfd):
    path = write_fif(tmp_path / "unconventional.fif", triggers={"STI": pulses((5, 6, 1))})
    recording = read_recording(path)
    assert (recording.name, recording.ch_names) == (str(path), ("C3", "c4."))
    assert recording.data.dtype == np.float32
    assert not recording.simulated
    np.testing.assert_allclose(recording.data, SIGNAL_UV, rtol=1e-6)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("first_samp", [0, 12345])
def test_annotations_are_rounded_and_count_from_the_first_sample(tmp_path, first_samp, dated):
    notes = [(0, "a"), (0.29, "b"), (1.006, "c"), (9.99, "d")]
    path = write_fif(tmp_path / "a_raw.fif", notes=notes, first_samp=first_samp, dated=dated)
    assert read_recording(path).events == ((0, "a"), (29, "b"), (101, "c"), (999, "d"))


def test_triggers_on_the_first_sample_and_back_to_back(tmp_path):
    codes = pulses((0, 3, 5), (10, 11, 3), (11, 12, 1), (12, 20, 2), (999, 1000, 2))
    path = write_fif(tmp_path / "a_raw.fif", triggers={"STI": codes}, first_samp=77)
    assert read_recording(path).events == ((0, "5"), (10, "3"), (11, "1"), (12, "2"), (999, "2"))


def test_several_trigger_channels(tmp_path):
    lines = {"DIN1": pulses((5, 9, 1)), "DIN2": pulses((50, 59, 1)), "stuck": pulses(rest=4)}
    events = read_recording(write_fif(tmp_path / "a_raw.fif", triggers=lines)).events
    assert events == ((5, "DIN1/1"), (50, "DIN2/1"))
    lines["STI 014"] = pulses((5, 9, 1), (50, 59, 2))
    events = read_recording(write_fif(tmp_path / "b_raw.fif", triggers=lines)).events
    assert events == ((5, "1"), (50, "2"))


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ([(1, "l"), (2.01, "l"), (3, "r")], [(100, "l"), (201, "l"), (300, "r")]),
        ([(1, "l"), (2, "l")], [(100, "l"), (200, "l"), (300, "2")]),
        ([(1.01, "1")], [(101, "1"), (200, "1"), (300, "2")]),
        ([(3, "cough")], [(100, "1"), (200, "1"), (300, "cough"), (300, "2")]),
    ],
)
def test_an_event_stored_both_ways_counts_once(tmp_path, notes, expected):
    codes = pulses((100, 105, 1), (200, 205, 1), (300, 305, 2))
    path = write_fif(tmp_path / "a_raw.fif", triggers={"STI": codes}, notes=notes)
    assert list(read_recording(path).events) == expected


@pytest.mark.parametrize(("rest", "unit"), [(0, "Boolean"), (0xFF00, ""), (0, "uV")])
def test_biosemi_status_bits_are_not_events(tmp_path, rest, unit):
    status = pulses(
        (0, 100, 1 << 16), (200, 210, 7), (500, 1000, 1 << 20), (600, 610, 9), rest=rest
    )
    full = (-(2**23), 2**23 - 1)
    signals = [
        edfio.BdfSignal(SIGNAL_UV[0], SFREQ, label="Cz", physical_dimension="uV"),
        edfio.BdfSignal(
            status,
            SFREQ,
            label="Status",
            physical_dimension=unit,
            physical_range=full,
            digital_range=full,
        ),
    ]
    edfio.Bdf(signals).write(tmp_path / "a.bdf")
    assert read_recording(tmp_path / "a.bdf").events == ((200, "7"), (600, "9"))


@pytest.mark.parametrize(
    ("unit", "microvolts"), [("uV", 1), ("uv", 1), ("UV", 1), ("mV", 1e3), ("nV", 1e-3), ("V", 1e6)]
)
def test_edf_units(tmp_path, unit, microvolts):
    recording = read_recording(write_edf(tmp_path / "a.edf", units=(unit, "%")))
    assert recording.ch_names == ("EEG C3",)
    np.testing.assert_allclose(recording.data[0] / microvolts, SIGNAL_UV[0], atol=0.01)


def test_an_edf_channel_in_no_voltage_is_named_and_needs_a_unit(tmp_path):
    path = write_edf(tmp_path / "a.edf", units=("uV", "a.u."))
    assert "Not taken for EEG: EEG C4" in read_recording(path).notes[0]
    with pytest.raises(InputError, match="gives EEG C4 no unit"):
        read_recording(path, channels="C3,C4")
    found = read_recording(path, channels="C3,C4", unit="uV")
    np.testing.assert_allclose(found.data, SIGNAL_UV, atol=0.01)


@pytest.mark.filterwarnings("ignore:Encountered unsupported non-voltage")
@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.vhdr", "a_raw.fif"])
@pytest.mark.parametrize(("label", "kind"), [("Status", "misc"), ("Trigger", "eeg"), ("X", "eeg")])
def test_trigger_codes_survive_every_format(tmp_path, name, label, kind):
    codes = pulses((100, 105, 1), (200, 205, 2), (300, 305, 3))
    rows = np.vstack([SIGNAL_UV * 1e-6, codes * (1e-6 if kind == "eeg" else 1)])
    info = mne.create_info(["C3", "C4", label], SFREQ, ["eeg", "eeg", kind])
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(rows, info)
        (raw.save if name.endswith(".fif") else raw.export)(tmp_path / name)
    recording = read_recording(tmp_path / name, markers="x" if label == "X" else None)
    assert recording.events == ((100, "1"), (200, "2"), (300, "3"))
    assert recording.ch_names == ("C3", "C4")


def test_annotations_saved_with_dates_fit_their_recording(tmp_path):
    path = write_fif(tmp_path / "a_raw.fif", notes=[(2, "go")], first_samp=321, dated=True)
    mne.io.read_raw(path, verbose="error").annotations.save(tmp_path / "a.csv")
    assert read_recording(path, event_table=tmp_path / "a.csv").events == ((200, "go"),)


def test_only_a_bids_name_brings_in_the_tables_near_it(tmp_path):
    (tmp_path / "events.tsv").write_text("onset\ttrial_type\n1\tstranger\n")
    assert read_recording(write_edf(tmp_path / "my_eeg.edf")).events == ()


def test_latin1_annotations(tmp_path):
    path = write_edf(tmp_path / "a.edf", notes=[(2, "FuXe")])
    path.write_bytes(path.read_bytes().replace(b"FuXe", "Fuße".encode("latin-1")))
    assert read_recording(path).events == (Event(200, "Fuße"),)


def test_a_discontinuous_edf_is_refused_only_if_it_pauses(tmp_path):
    path = write_edf(tmp_path / "a.edf", notes=[(2, "go")])
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D"))
    assert read_recording(path).events == (Event(200, "go"),)
    path.write_bytes(path.read_bytes().replace(b"+9\x14\x14\x00\x00", b"+14\x14\x14\x00"))
    with pytest.raises(InputError, match="5 s of pauses"):
        read_recording(path)


@pytest.mark.parametrize("share", [0.001, 0.05, 0.3, 0.5, 0.9, 0.999])
@pytest.mark.parametrize(("name", "write"), [("a.edf", write_edf), ("a_raw.fif", write_fif)])
def test_a_cut_off_file_is_refused(tmp_path, capfd, name, write, share):
    path = write(tmp_path / name)
    cut(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match="cut off"):
        read_recording(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("n_bytes", "options", "evidence"),
    [
        (4003, {"marker": 1}, "middle of a sample"),
        (4000, {"marker": 1, "declare_length": True}, "500 of 1000"),
        (4000, {}, "markers beyond"),
    ],
)
def test_a_cut_off_brainvision_file_is_refused(tmp_path, n_bytes, options, evidence):
    path = write_brainvision(tmp_path, **options)
    np.testing.assert_allclose(read_recording(path).data, SIGNAL_UV, rtol=1e-6)
    cut(tmp_path / "run.eeg", n_bytes)
    with pytest.raises(InputError, match=f"cut off.*{evidence}"):
        read_recording(path)


def test_each_kind_of_bad_file_names_its_cause(tmp_path):
    (tmp_path / "empty.edf").touch()
    (tmp_path / "notes.docx").write_text("notes")
    (tmp_path / "text.bdf").write_text("not EEG " * 100)
    write_edf(tmp_path / "heart.edf", labels=("ECG", "EOG-left"))
    write_edf(tmp_path / "renamed.bdf")
    (tmp_path / "sub-1_channels.tsv").write_text("name\tlow_cutoff\nC3\t1\n")
    (tmp_path / "LOUD.VHDR").write_text("header")
    write_edf(tmp_path / "bare.edf", units=("", ""))
    write_fif(tmp_path / "nan.fif", data=SIGNAL_UV * np.nan)
    write_brainvision(tmp_path)
    (tmp_path / "run.eeg").unlink()
    causes = {
        "absent.edf": "no recording at",
        ".": "is a folder with no BIDS",
        "empty.edf": "is empty",
        "notes.docx": "not in a format",
        "text.bdf": "not a recording",
        "heart.edf": "no EEG: its channels are ECG, EOG-left",
        "bare.edf": "unit of voltage",
        "renamed.bdf": "End it in .edf",
        "sub-1_channels.tsv": "no EEG: it is one of BIDS's tables",
        "LOUD.VHDR": "lower case",
        "nan.fif": "no numbers in C3, c4",
        "run.vmrk": "Name its header",
        "run.vhdr": "run.eeg",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_recording(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "n_channels", "n_events"),
    [
        ("eegmmidb/S042/S042R14.edf", 64, 30),
        ("p300_gtec/S1_test_raw.fif", 8, 400),
        ("p300_bi2012/subject01_raw.fif", 17, 768),
        ("formats/bdf/test.bdf", 66, 1),
        ("formats/brainvision/test.vhdr", 26, 13),
        ("formats/edf/duplicate_channel_labels.edf", 3, 0),
        ("formats/edf/subsecond_starttime.edf", 3, 2),
        ("formats/edf/test.edf", 136, 19),
        ("formats/edf/test_edf_stim_channel.edf", 20, 12),
        ("formats/edf/test_utf8_annotations.edf", 10, 2),
        ("formats/eeglab/test_raw.set", 32, 154),
        ("formats/fif/test_bin_raw.fif", 32, 10),
    ],
)
def test_real_files_agree_with_mne(real_eeg, name, n_channels, n_events):
    recording = read_recording(real_eeg / name)
    raw = mne.io.read_raw(real_eeg / name, verbose="error")
    assert (len(recording.ch_names), len(recording.events)) == (n_channels, n_events)
    assert recording.sfreq == raw.info["sfreq"]
    expected = raw.get_data(list(recording.ch_names), units="uV", verbose="error")
    np.testing.assert_allclose(recording.data, expected, rtol=1e-6)

    found, ids = mne.events_from_annotations(raw, event_id=None, regexp=None, verbose="error")
    labels = {code: label for label, code in ids.items()}
    events = [(sample - raw.first_samp, labels[code]) for sample, _, code in found]
    if "stim" in raw.get_channel_types():
        options = {"consecutive": True, "initial_event": True, "shortest_event": 1}
        found = mne.find_events(raw, **options, verbose="error")
        events += [(sample - raw.first_samp, str(code)) for sample, _, code in found]
    assert set(events) <= set(recording.events)


@pytest.mark.parametrize(
    ("header", "data"),
    [
        ("bdf/test.bdf", "test.bdf"),
        ("brainvision/test.vhdr", "test.eeg"),
        ("eeglab/test_raw.set", "test_raw.fdt"),
        ("eeglab/test_raw.set", "test_raw.set"),
        ("fif/test_bin_raw.fif", "test_bin_raw.fif"),
    ],
)
def test_real_files_cut_in_half_are_refused(real_eeg, tmp_path, header, data):
    source = real_eeg / "formats" / header
    for part in source.parent.iterdir():
        shutil.copyfile(part, tmp_path / part.name)
    cut(tmp_path / data, (tmp_path / data).stat().st_size // 2)
    with pytest.raises(InputError, match="cut off"):
        read_recording(tmp_path / source.name)


def test_a_real_file_with_only_an_ecg_is_refused(real_eeg):
    with pytest.raises(InputError, match="holds no EEG"):
        read_recording(real_eeg / "formats/gdf/test_1ch.gdf")


def test_the_unit_of_a_gdf_file_applies_to_its_stored_numbers(real_eeg):
    path = real_eeg / "formats/gdf/test_1ch.gdf"  # It holds millivolts.
    found = read_recording(path, channels="ECG", unit="mV").data
    np.testing.assert_allclose(found, read_recording(path, channels="ECG").data, rtol=1e-6)
