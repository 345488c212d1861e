"""File formats that another package adds."""

import json
import sys

import numpy as np
import pytest

from neurojam.core import InputError
from neurojam.streamer import (
    as_recordings,
    read_recording,
    simulate,
    upload_suffixes,
    write_recording,
)

ENTRY_POINTS = """
[neurojam.readers]
broken = no_such_module:READER
greedy = lab_formats:GREEDY
lab = lab_formats:LAB
wrapped = lab_formats:WRAPPED
"""
FORMATS = """
import json
import numpy as np
from neurojam.streamer import Reader, Signal, to_raw

def read(path, options):
    content = json.loads(path.read_text())
    return Signal(np.array(content.pop("data")), **content)

LAB = Reader(
    name="lab", title="Lab JSON", suffixes=(".LAB",), read=read, uploads=(".lab",), in_bids=True
)
OURS = (".edf", ".vhdr", ".my.csv", ".vmrk")
GREEDY = Reader(name="greedy", title="All", suffixes=OURS, read=read, uploads=OURS)
WRAPPED = Reader(
    name="wrapped", title="Raw", suffixes=(".raw",), read=lambda path, _: to_raw(path.read_text())
)
"""
EEG = np.random.default_rng(0).normal(0, 0.02, (3, 500))  # mV
CODES = np.bincount([300], minlength=500)


@pytest.fixture(autouse=True)
def plugins(install):
    install("lab_formats", FORMATS, ENTRY_POINTS)


def write_lab(path, **changes):
    content = {"data": [*EEG.tolist(), CODES.tolist()], "ch_names": ["C3", "C4", "EOG", "Trigger"]}
    content |= {"sfreq": 100, "unit": "mV", "events": [[100, "go"]]}
    path.write_text(json.dumps(content | changes))
    return path


def test_a_new_format_gets_units_channels_events_and_every_option(tmp_path):
    path = write_lab(tmp_path / "run.lab")
    whole = read_recording(path)
    assert (whole.ch_names, whole.events) == (("C3", "C4"), ((100, "go"), (300, "1")))
    np.testing.assert_allclose(whole.data, 1e3 * EEG[:2], rtol=1e-6)

    (tmp_path / "run.tsv").write_text("onset\tlabel\n2\tcue\n")
    chosen = read_recording(
        f"{path}::event_table={{stem}}.tsv", channels="eog,c3", names="A,B", unit="uV"
    )
    assert (chosen.ch_names, chosen.events) == (("A", "B"), ((200, "cue"),))
    np.testing.assert_allclose(chosen.data, EEG[[2, 0]], rtol=1e-6)
    assert read_recording(path, resample=50).used_by([whole.source]) == [(0, 250)]
    assert read_recording(write_lab(path, sfreq=0), sfreq=100).digest == whole.digest


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"sfreq": 0}, {}, "states no sampling rate"),
        ({}, {"sfreq": 250}, "this one has 100 Hz"),
        ({"ch_names": ["C3"]}, {}, "a row for each channel"),
        ({"ch_names": ["C3", "C3", "EOG", "Trigger"]}, {}, "several channels called C3"),
        ({"events": [[500, "late"]]}, {}, "not at its samples"),
        ({"data": [[]] * 4}, {}, "holds no samples"),
        ({"unit": "parsec"}, {}, "Cannot read the unit"),
        ({"stray": 1}, {}, r"Cannot read .*stray.*not a recording.*Lab JSON \(\.lab\)"),
    ],
)
def test_a_new_format_gets_the_checks(tmp_path, changes, options, cause):
    with pytest.raises(InputError, match=cause):
        read_recording(write_lab(tmp_path / "run.lab", **changes), **options)


def test_a_reader_may_give_a_raw(tmp_path):
    (tmp_path / "a.raw").write_text("simulated:ern")
    recording = read_recording(tmp_path / "a.raw", channels="Cz")
    assert (recording.ch_names, recording.simulated, len(recording.events)) == (("Cz",), True, 420)


def test_a_bids_folder_and_the_uploads_follow_the_registry(tmp_path):
    write_lab(tmp_path / "sub-1_eeg.lab")
    (tmp_path / "sub-1_channels.tsv").write_text("name\ttype\nC4\tMISC\n")
    assert [each.ch_names for each in as_recordings(tmp_path)] == [("C3",)]
    ours = (".edf", ".bdf", ".gdf", ".fif", ".xdf", ".csv", ".tsv", ".txt")
    assert upload_suffixes() == (*ours, ".lab")


def test_no_plugin_takes_or_breaks_one_of_our_formats(tmp_path, caplog):
    made = simulate("ern", n_trials=2)
    for name in ("a.edf", "a.vhdr"):
        write_recording(made, tmp_path / name)
        assert read_recording(tmp_path / name).ch_names == made.ch_names
    assert "lab_formats" not in sys.modules
    with pytest.raises(InputError, match="Name its header"):
        read_recording(tmp_path / "a.vmrk")
    assert "The reader 'greedy' is ignored for .my.csv" in caplog.text
    assert "The reader 'broken' (no_such_module:READER) cannot be loaded" in caplog.text
