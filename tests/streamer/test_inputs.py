"""All that Python users may give for a recording."""

import inspect
import subprocess
import sys

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from neurojam.core import InputError
from neurojam.streamer import (
    ReadOptions,
    Source,
    as_recordings,
    read_recording,
    simulate,
    to_raw,
    write_recording,
)

ONLY_RECORDINGS = """
import sys
from neurojam.streamer import READERS, Recordings, as_recordings, simulate
assert READERS["edf"].suffixes == (".edf",)
assert len(as_recordings([simulate("mi", n_trials=1)])) == 1
assert not {"mne", "pandas", "pyxdf", "edfio", "pymatreader", "torch"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def made():
    return simulate("ern", n_trials=4)


def test_each_kind_of_input_alone_and_together(made, tmp_path):
    (path,) = write_recording(made, tmp_path / "a_raw.fif")
    raw = to_raw(made)
    epochs = mne.Epochs(raw, tmin=0, tmax=1, baseline=None, verbose="error")
    inputs = [made, path, f"{path}::channels=Cz", raw, epochs]
    alone = [recording for each in inputs for recording in as_recordings(each)]
    assert alone[0] is made
    assert [len(each.ch_names) for each in alone] == [16, 16, 1, 16, 16]
    assert [each.digest for each in as_recordings(iter(inputs))] == [each.digest for each in alone]
    assert as_recordings([]) == []
    assert read_recording(made, channels="cz", resample=64).data.shape == (
        1,
        (made.n_times + 1) // 2,
    )


def test_a_bids_folder_gives_its_runs_in_order(made, tmp_path):
    for run in (10, 2):
        write_recording(made, tmp_path / f"eeg/sub-1_run-{run}_eeg.fif")
    assert [each.name.split("_")[-2] for each in as_recordings(tmp_path)] == ["run-2", "run-10"]


def test_notes_are_logged_since_the_caller_may_never_see_the_recording(made, caplog):
    raw = to_raw(made)
    raw.info["bads"] = ["Cz"]
    as_recordings(raw)
    assert "the Raw: Marked as bad, and left out: Cz. `channels` reads any." in caplog.messages


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((2, 9)), r"read_recording\(array, sfreq="),
        ([np.zeros((2, 9))], r"read_recording\(array, sfreq="),
        (pd.DataFrame({"Cz": [1.0]}), r"read_recording\(array, sfreq="),
        (None, "type NoneType"),
        ({"a.edf": 1}, "type dict"),
        ([["a.edf"]], "type list"),
    ],
)
def test_anything_else_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        as_recordings(value)


def test_recordings_alone_load_no_reader_library():
    subprocess.run([sys.executable, "-P", "-c", ONLY_RECORDINGS], check=True)


def test_writers_take_any_one_recording(made, tmp_path):
    (path,) = write_recording(to_raw(made), tmp_path / "a_raw.fif")
    np.testing.assert_allclose(to_raw([path]).get_data(units="uV"), made.data, rtol=1e-6)
    with pytest.raises(InputError, match="one recording at a time, and was given 2"):
        write_recording([made, path], tmp_path / "b_raw.fif")


@given(st.text("ab:\\/ =,.", min_size=1).map(str.strip).filter(lambda path: "::" not in path + "."))
def test_a_source_survives_a_command_line_and_its_own_options_come_first(path):
    defaults = ReadOptions.of(unit="V", event_table=f"{path}.tsv", names=["a", "b"], sfreq=None)
    source = Source.parse(f"{path}.csv::Unit=mV::resample=256.1 Hz").with_defaults(defaults)
    assert source == Source(f"{path}.csv", defaults.replace(unit=1000, resample=256.1))
    assert Source.parse(str(source)) == source


def test_a_misspelt_option_after_a_path_is_named():
    with pytest.raises(InputError, match="Did you mean 'unit'"):
        Source.parse("run.csv::units=V")


def test_every_reading_option_is_a_keyword():
    assert set(ReadOptions.model_fields) < set(inspect.signature(read_recording).parameters)
