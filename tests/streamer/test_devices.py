"""Files in the layouts of real amplifiers and their programs, filled with noise."""

import json

import mne
import numpy as np
import pytest
from device_signal import (
    CENTRAL,
    CODES,
    CUES,
    EMOTIV,
    NOISE,
    SAMPLES,
    SFREQ,
    TIMES,
    UNIX,
    ZEROS,
    N,
    check,
    emotiv_edf,
)
from scipy.io import savemat
from typer.testing import CliRunner

from device_files import described, eeg_stream, write_edf, write_table, write_xdf
from neurojam.cli.app import app
from neurojam.core import InputError
from neurojam.core.eeg.recording import pack_recording, unpack_recording
from neurojam.streamer import read_recording


def test_emotivs_housekeeping_is_not_eeg_although_it_claims_microvolts(tmp_path):
    recording = read_recording(emotiv_edf(tmp_path / "a.edf"))
    check(recording, EMOTIV)
    roles = {each.name: each.role for each in recording.channels}
    names = ("TIME_STAMP_ms", "COUNTER", "INTERPOLATED", "T7", "RAW_CQ", "MarkerValueInt")
    assert " ".join(roles[name] for name in names) == "clock counter validity eeg other trigger"
    assert unpack_recording(pack_recording(recording)).channels == recording.channels


def test_the_packets_that_emotiv_filled_in_are_bad(tmp_path):
    path = emotiv_edf(tmp_path / "a.edf", INTERPOLATED=(SAMPLES // 10 == 30))
    check(read_recording(path), EMOTIV, bad=((300, 310),), notes=1)


def test_an_emotiv_stream_calls_everything_eeg(tmp_path):
    columns = {"Timestamp": UNIX + TIMES, "Counter": SAMPLES % 128, "Interpolate": ZEROS, **EMOTIV}
    columns |= {"HardwareMarker": ZEROS, "Markers": CODES}
    kinds = dict.fromkeys(columns, ("EEG", "microvolts")) | {"Timestamp": ("EEG", "seconds")}
    check(read_recording(write_xdf(tmp_path / "a.xdf", eeg_stream(columns, SFREQ, kinds))), EMOTIV)


def test_the_end_of_an_emotiv_interval_is_no_cue(tmp_path):
    index, value = np.full((2, N), np.nan)
    rows = [256, 400, 512, 700, 896, 1000]
    index[rows], value[rows] = [1, -1, 2, -2, 3, -3], [1, 1, 1, 1, 2, 2]
    eeg = {f"EEG.{name}": values for name, values in EMOTIV.items()}
    columns = {"Timestamp": UNIX + TIMES, "EEG.Counter": SAMPLES % 128, "EEG.Interpolated": ZEROS}
    columns |= {**eeg, "EEG.RawCq": ZEROS + 500, "MarkerIndex": index, "MarkerValueInt": value}
    title = "title:run, sampling rate:eeg_128;mot_32, samples:1280"
    check(read_recording(write_table(tmp_path / "a.csv", columns, title=title)), eeg)
    marked = {"MarkerIndex": np.nan_to_num(index), "MarkerValueInt": np.nan_to_num(value)}
    check(read_recording(emotiv_edf(tmp_path / "a.edf", **marked)), EMOTIV)


def test_emotivs_table_of_intervals_goes_by_its_seconds(tmp_path):
    table = {"latency": [2.0, 4.0, 7.0], "duration": [1.0] * 3, "type": ["left", "left", "right"]}
    table |= {"marker_value": [1, 1, 2], "timestamp": UNIX + np.array([2, 4, 7])}
    path = write_table(tmp_path / "intervals.csv", table | {"marker_id": [1, 2, 3]})
    recording = read_recording(emotiv_edf(tmp_path / "a.edf"), event_table=path)
    check(recording, EMOTIV, ((256, "left"), (512, "left"), (896, "right")))


def test_emotivs_old_table_has_its_names_and_its_rate_in_the_title(tmp_path):
    columns = {"COUNTER": SAMPLES % 129, "INTERPOLATED": ZEROS, **EMOTIV, "RAW_CQ": ZEROS + 500}
    columns |= {"GYROX": 8190 + NOISE[7] // 1, "MARKER": CODES, "SYNC": ZEROS}
    columns |= {"TIME_STAMP_s": TIMES // 1, "TIME_STAMP_ms": TIMES % 1 * 1000 // 1}
    title = f"title:run, sampling:128, subject:X, labels:{' '.join(columns)}, chan:13, units:emotiv"
    path = write_table(tmp_path / "a.csv", columns, title=title, header=False, sep=", ")
    check(read_recording(path), EMOTIV)


@pytest.mark.parametrize("markers", [None, "Status"])
@pytest.mark.parametrize("gain", [1, 100])
def test_a_status_that_is_scaled_like_a_voltage_gives_its_stored_codes(tmp_path, markers, gain):
    path = write_edf(tmp_path / "a.bdf", CENTRAL | {"Status": CODES * gain / 32}, 10, step=1 / 32)
    events = tuple((sample, str(gain * int(code))) for sample, code in CUES)
    check(read_recording(path, markers=markers), events=events)


@pytest.mark.parametrize("jitter", [NOISE[3] / 8, (NOISE[3] > 20) / 32])
def test_an_idle_analogue_input_called_trigger_gives_no_events(tmp_path, jitter):
    path = write_edf(tmp_path / "a.bdf", CENTRAL | {"Trigger": 900 + jitter}, 10, step=1 / 32)
    recording = read_recording(path)
    check(recording, events=(), notes=1)
    assert recording.channels[-1][1:] == ("other", "uV", "it holds a signal, and no codes")
    with pytest.raises(InputError, match="Trigger holds a signal"):
        read_recording(path, markers="trigger")


def test_a_status_line_that_rests_high_gives_no_events_of_its_own(tmp_path):
    columns = {"Trig1": -8191999 + 2 * CODES, **CENTRAL}
    path = write_xdf(tmp_path / "a.xdf", eeg_stream(columns, SFREQ))
    check(read_recording(path), events=((256, "3"), (512, "3"), (896, "5")))


def test_nihon_kohdens_other_inputs_are_not_eeg(tmp_path):
    eeg = {f"EEG {name}-Ref": values for name, values in CENTRAL.items()}
    others = dict(zip(("POL E", "POL PG1", "POL X1", "POL DC01", "POL $A1"), NOISE, strict=False))
    check(read_recording(write_edf(tmp_path / "a.edf", eeg | others, 10, step=0.25)), eeg, ())


def test_an_unknown_name_that_claims_microvolts_is_judged_by_its_values(tmp_path):
    eeg = EMOTIV | CENTRAL | {"Nose": NOISE[9]}
    columns = eeg | {"Box": CODES, "Ramp": SAMPLES % 100, "Spare": ZEROS}
    recording = read_recording(write_edf(tmp_path / "a.edf", columns, 10, step=0.25))
    check(recording, eeg, notes=2)
    assert "alone: Nose." in recording.notes[0]
    assert "Not taken for EEG: Box, Ramp, Spare." in recording.notes[1]


def test_only_biosemis_status_is_taken_apart(tmp_path):
    check(
        read_recording(
            write_edf(
                tmp_path / "a.bdf",
                CENTRAL | {"Status": 0xFF00 + CODES},
                10,
                steps=dict.fromkeys(CENTRAL, 0.25),
            )
        )
    )
    eeg = {f"EXG{row + 1}": values for row, values in enumerate(NOISE)}
    path = write_table(tmp_path / "a.csv", eeg | {"Status": CODES * 100_000})
    events = tuple((sample, f"{code}00000") for sample, code in CUES)
    check(read_recording(path, sfreq=SFREQ), eeg, events)


def test_large_codes_that_are_held_are_no_jitter(tmp_path):
    path = write_table(tmp_path / "a.csv", CENTRAL | {"stim": 33025 + SAMPLES // 16 % 6})
    assert len(read_recording(path, sfreq=SFREQ).events) == N // 16


@pytest.mark.parametrize("sfreq", [960, 1000 / 1.0005])
def test_times_rounded_to_milliseconds_are_no_gaps(tmp_path, sfreq):
    columns = {"time": np.round(np.arange(4 * N) / sfreq, 3), "Cz": np.tile(NOISE[0], 4)}
    recording = read_recording(write_table(tmp_path / "a.csv", columns))
    assert (recording.sfreq, recording.bad_spans) == (round(sfreq, -1), ())


def test_openbcis_title_says_how_many_columns_are_eeg(tmp_path):
    columns = [SAMPLES % 256, *CYTON.values(), *[ZEROS] * 6, UNIX * 1000 + SAMPLES * 4]
    title = "%OpenBCI Raw EEG Data\n%Number of channels = 8\n%Sample Rate = 250.0 Hz"
    path = write_table(tmp_path / "a.txt", dict(enumerate(columns)), title=title, header=False)
    check(read_recording(path), CYTON, (), 250)


def test_an_electrode_with_a_blank_unit_is_read_and_named(tmp_path):
    path = write_edf(tmp_path / "a.edf", CENTRAL, 10, step=0.25, units={"Cz": ""})
    recording = read_recording(path)
    check(recording, events=(), notes=1)
    assert "Cz no unit" in recording.notes[0]


def test_a_unit_may_be_padded_with_nul(tmp_path):
    path = write_edf(tmp_path / "a.edf", CENTRAL, 10, step=0.25)
    path.write_bytes(path.read_bytes().replace(b"uV      ", b"uV\0\0\0\0\0\0"))
    check(read_recording(path), events=())


def test_faster_and_slower_side_channels_leave_the_rate_alone(tmp_path):
    pulses = np.bincount([1025, 2051, 3586, 3586], minlength=4 * N)  # each a quarter of a sample
    columns = {"ECG": np.tile(NOISE[3], 4), **CENTRAL}
    for trigger in (pulses, CODES[::4]):
        path = write_edf(tmp_path / "a.edf", columns | {"Trigger": trigger}, 10, step=0.25)
        check(read_recording(path))


def cue_stream(rows, rate=0, names=(), form="int32", start=1000):
    stamps = [start + sample / SFREQ for sample, _ in CUES]
    return "cues", "Markers", rate, described(names), stamps, rows, form


@pytest.mark.parametrize("rate", [0, 0.5, 10, 10_000])
def test_a_marker_stream_may_state_a_rate_and_send_each_marker_once(tmp_path, rate):
    cues = cue_stream([[1], [1], [2]], rate)
    check(read_recording(write_xdf(tmp_path / "a.xdf", eeg_stream(CENTRAL, SFREQ), cues)))


@pytest.mark.parametrize("rest", [0, -1])
def test_a_marker_stream_may_sample_a_trigger(tmp_path, rest):
    held = np.convolve(CODES, np.ones(40))[:N, None]
    held[held == 0] = rest
    cues = ("cues", "Markers", SFREQ, "", 1000 + TIMES, held)
    check(read_recording(write_xdf(tmp_path / "a.xdf", eeg_stream(CENTRAL, SFREQ), cues)))


@pytest.mark.parametrize("names", [("MarkerTime", "MarkerValue", "CurrentTime"), ()])
def test_a_markers_code_may_stand_between_its_times(tmp_path, names):
    cues = cue_stream([[UNIX + n, code, UNIX + n] for n, code in enumerate([1, 1, 2])], 0, names)
    check(read_recording(write_xdf(tmp_path / "a.xdf", eeg_stream(CENTRAL, SFREQ), cues)))


def test_notes_hide_no_trigger_channel_and_a_repeated_cue_counts_once(tmp_path):
    eeg = eeg_stream(CENTRAL | {"Trigger": CODES}, SFREQ)
    notes = ("notes", "Markers", 0, "", [1000.5], [["start"]])
    path = write_xdf(tmp_path / "a.xdf", eeg, notes)
    check(read_recording(path), events=((64, "start"), *CUES))
    check(read_recording(path, markers="Trigger"))
    check(read_recording(path, markers="notes"), events=((64, "start"),))
    late = cue_stream([[1], [1], [2]], start=1000 + 4 / SFREQ)
    found = read_recording(write_xdf(path, eeg, late))
    check(found, events=tuple((sample + 4, label) for sample, label in CUES))


def test_eeg_in_unix_time_beside_markers_on_lsls_clock_is_named(tmp_path):
    eeg = eeg_stream(CENTRAL, SFREQ, start=UNIX)
    recording = read_recording(write_xdf(tmp_path / "a.xdf", eeg, cue_stream([[1], [1], [2]])))
    check(recording, events=(), notes=1)
    assert "amp is stamped in Unix time and cues on LSL's clock" in recording.notes[0]


def test_an_eeglab_epoch_is_labelled_by_its_event_at_time_zero(tmp_path):
    kinds = [["target", "press"], ["fixation", "standard"], ["target"], ["standard", "press"]]
    delays = [[0.0, 400.0], [-200.0, 0.0], [0.0], [0.0, 400.0]]  # ms
    epochs = [
        (np.array(k, object), np.array(d, object)) for k, d in zip(kinds, delays, strict=True)
    ]
    events = [
        (kind, 51 + 200 * number + delay / 10)
        for number, (own, times) in enumerate(epochs)
        for kind, delay in zip(own, times, strict=True)
    ]
    content = {"data": NOISE[:3, :800].reshape(3, 4, 200).swapaxes(1, 2), "nbchan": 3, "trials": 4}
    content |= {"pnts": 200, "srate": 100, "xmin": -0.5, "xmax": 1.49}
    content["chanlocs"] = np.array([(name,) for name in CENTRAL], [("labels", object)])
    content["event"] = np.array(events, [("type", object), ("latency", object)])
    content["epoch"] = np.array(epochs, [("eventtype", object), ("eventlatency", object)])
    for saved in (content, {"EEG": content}):
        savemat(tmp_path / "a.set", saved, appendmat=False)
        labels = [label for _, label in read_recording(tmp_path / "a.set").events]
        assert labels == ["target", "standard"] * 2


def unicorn(path, *, counter=SAMPLES + 1, valid=ZEROS + 1, header=True):
    eeg = {f"EEG {row + 1}" if header else f"Ch{row + 1}": NOISE[row] for row in range(8)}
    motion = (f"{sensor} {axis}" for sensor in ("Accelerometer", "Gyroscope") for axis in "XYZ")
    columns = eeg | dict.fromkeys(motion, NOISE[9] / 100) | {"Battery Level": ZEROS + 93.33}
    columns |= {"Counter": counter, "Validation Indicator": valid}
    return read_recording(write_table(path, columns, header=header), sfreq=250), eeg


@pytest.mark.parametrize(("header", "n_notes"), [(True, 1), (False, 2)])
def test_a_unicorns_invalid_samples_are_bad_and_its_lost_ones_a_break(tmp_path, header, n_notes):
    valid = (SAMPLES < 800) | (SAMPLES >= 1050)
    found = unicorn(tmp_path / "a.csv", valid=valid.astype(int), header=header)
    check(*found, events=(), sfreq=250, bad=((800, 1050),), notes=n_notes)
    found = unicorn(tmp_path / "a.csv", counter=SAMPLES + 250 * (SAMPLES >= 800), header=header)
    check(*found, events=(), sfreq=250, bad=((800, 801),), notes=n_notes)
    assert "at least 250 lost" in found[0].notes[-1]


CYTON = {f"EXG Channel {row}": NOISE[row] for row in range(8)}


def brainflow(path, times, *, counter=SAMPLES % 256, eeg=CYTON, n_other=13, rows=SAMPLES):
    columns = [counter, *eeg.values(), *[ZEROS] * n_other, np.round(UNIX + times, 6), CODES]
    table = {str(number): column[rows] for number, column in enumerate(columns)}
    return write_table(path, table, header=False, sep="\t")


@pytest.mark.parametrize("sfreq", [None, 250])
@pytest.mark.parametrize("burst", [10, 120, 300])
def test_brainflows_bursts_give_the_true_rate(tmp_path, burst, sfreq):
    path = brainflow(tmp_path / "a.csv", SAMPLES // burst * burst / 250 + SAMPLES % burst * 2e-5)
    check(read_recording(path, sfreq=sfreq), CYTON, sfreq=250)


def test_a_late_timestamp_that_is_made_up_for_is_no_loss(tmp_path):
    times = SAMPLES / 250 + np.clip(3 - (SAMPLES - 50) % 200, 0, None) / 1000
    check(read_recording(brainflow(tmp_path / "a.csv", times)), CYTON, sfreq=250)
    table = write_table(tmp_path / "a.csv", {"time": times, **CENTRAL, "marker": CODES})
    check(read_recording(table), sfreq=250)


def test_a_short_gap_in_exact_timestamps_is_a_break(tmp_path):
    times = (SAMPLES + 12 * (SAMPLES >= 600)) / 256
    table = write_table(tmp_path / "a.csv", {"time": times, **CENTRAL, "marker": CODES})
    check(read_recording(table), sfreq=256, bad=((600, 601),), notes=1)


def test_repeated_rows_are_one_sample(tmp_path):
    path = brainflow(tmp_path / "a.csv", SAMPLES / 250, rows=SAMPLES.repeat(2))
    check(read_recording(path), CYTON, sfreq=250, notes=1)


@pytest.mark.parametrize("sfreq", [None, 256])
def test_a_packet_counter_is_no_clock(tmp_path, sfreq):
    eeg = {f"Ch{row + 1}": NOISE[row] for row in range(4)}
    path = brainflow(tmp_path / "a.csv", SAMPLES / 256, counter=SAMPLES // 12, eeg=eeg, n_other=1)
    check(read_recording(path, sfreq=sfreq), eeg, sfreq=256, notes=1)


@pytest.mark.parametrize(
    ("counter", "breaks"),
    [
        (SAMPLES * 2 % 256, []),  # a Daisy
        (np.resize([0, *np.arange(101, 201).repeat(2)], N), []),  # a Ganglion
        (np.r_[0, np.resize(np.arange(101, 201).repeat(2), N - 1)], []),
        ((9000 + SAMPLES) % 10_000, []),
        (np.rint(SAMPLES * 1000 / 240), []),  # milliseconds
        (2**25 + SAMPLES + (SAMPLES >= 99), [99]),
        ((SAMPLES + 6 * (SAMPLES >= 250)) % 256, [250]),
        (SAMPLES + SAMPLES // 3, list(range(3, N, 3))),
        ((65_000 + SAMPLES) % 2**16, []),
        ((SAMPLES + 9 * (SAMPLES >= 506)) % 256, [506]),  # It loses the end of a round.
        ((SAMPLES + 6 * (SAMPLES >= 506)) % 256, [506]),
        (SAMPLES // 12 + (SAMPLES >= 600), [600]),
        (np.where(SAMPLES < 700, 5000 + SAMPLES, SAMPLES - 699), [700]),  # It starts again.
    ],
)
def test_only_a_counters_losses_are_breaks(tmp_path, counter, breaks):
    path = write_table(tmp_path / "a.csv", {"Sample Index": counter, **CENTRAL})
    assert [start for start, _ in read_recording(path, sfreq=250).bad_spans] == breaks


def test_the_sample_of_openbcis_gui_5(tmp_path):
    stamps = UNIX * 1000 + SAMPLES // 2 * 8
    clock = [f"12:00:{stamp % 60_000 / 1000:06.3f}" for stamp in stamps]
    eeg = {name: 6e4 + values for name, values in CYTON.items()}
    columns = [SAMPLES % 256, *eeg.values(), *NOISE[8:11] / 100, *[ZEROS * 1.0] * 10, stamps, clock]
    title = (
        "%OpenBCI Raw EEG Data\n%Number of channels = 8\n%Sample Rate = 250 Hz\n%Board = Cyton\n"
    )
    title += ",".join(["0.0"] * 24)
    path = write_table(tmp_path / "a.txt", dict(enumerate(columns)), title=title, header=False)
    with_zeros = {name: np.r_[0, values] for name, values in eeg.items()}
    check(read_recording(path), with_zeros, (), 250, bad=((0, 1),))


def test_the_bci_competitions_integers_are_tenths_of_a_microvolt(tmp_path):
    counts = np.rint(NOISE[:3] * 10).astype(np.int16)
    content = {"nfo": {"fs": SFREQ, "clab": list(CENTRAL)}}
    content["mrk"] = {"pos": [257, 513, 897], "y": [1, 1, 2]}
    for stored in (counts, counts / 10):
        savemat(tmp_path / "a.mat", content | {"cnt": stored.T})
        check(read_recording(tmp_path / "a.mat"), dict(zip(CENTRAL, counts / 10, strict=True)))


@pytest.mark.parametrize("options", [{}, {"sfreq": SFREQ, "markers": "stims"}])
def test_openvibes_matlab_file(tmp_path, options):
    content = {"samples": NOISE[:3].T, "sampleTime": TIMES, "samplingFreq": SFREQ}
    content |= {"channelNames": np.array(list(CENTRAL), object)}
    savemat(tmp_path / "a.mat", content | {"stims": [[2.0, 769, 0], [4, 769, 0], [7, 770, 0]]})
    events = ((256, "769"), (512, "769"), (896, "770"))
    check(read_recording(tmp_path / "a.mat", **options), events=events)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.dat", b"HeaderLen= 90 SourceCh= 3 StatevectorLen= 1\r\n", "does not read BCI2000"),
        ("a.dat", b"BCI2000V= 1.1 HeaderLen= 90 SourceCh= 3\r\n", "does not read BCI2000"),
        ("a.cnt", b"RIFF\0\0\0\0CNT " * 90, "another package.*antio"),
        ("a.cnt", b"Version 3.0\0" * 900, "Cannot read .*a.cnt: (?!Could not read file using)"),
    ],
)
def test_a_format_that_is_not_read_is_not_called_damaged(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as caught:
        read_recording(tmp_path / name)
    assert "cut off" not in str(caught.value)


def test_a_new_run_in_a_gdf_file_is_a_break():
    raw = mne.io.RawArray(NOISE[:3] * 1e-6, mne.create_info(3, SFREQ, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([0, 5], 0, "32766"))
    assert read_recording(raw).bad_spans == ((640, 641),)


def test_inspect_shows_roles_and_units_and_what_was_assumed(tmp_path):
    path = str(brainflow(tmp_path / "a.csv", SAMPLES / 250))
    found = json.loads(CliRunner().invoke(app, ["inspect", path, "--json"]).stdout)
    layout = {"reason": "BrainFlow's layout"}
    assert found["channels"][:2] == [
        {"name": "column 1", "role": "counter", "unit": ""} | layout,
        {"name": "EXG Channel 0", "role": "eeg", "unit": "uV"} | layout,
    ]
    assert [text[-14:] for text in found["assumed"]] == [
        "t BrainFlow's.",
        "re read as uV.",
        " rate, 250 Hz.",
    ]
    text = CliRunner().invoke(app, ["inspect", path]).stdout
    assert all(part in text for part in ["trigger", "column 24", *found["assumed"]])
