"""Tables that could be read in two ways, or hold more than samples."""

import numpy as np
import pytest
from device_signal import CENTRAL, NOISE, SAMPLES, SFREQ, N, check

from device_files import write_table
from neurojam.core import InputError
from neurojam.streamer import read_recording


@pytest.mark.parametrize("sfreq", [None, 256])
def test_a_row_a_second_is_not_eeg(tmp_path, sfreq):
    times = [f"2020-01-01 10:{second // 60:02}:{second % 60:02}.002" for second in SAMPLES]
    columns = {"TimeStamp": times, "Alpha_TP9": NOISE[5], "RAW_TP9": 800 + NOISE[0]}
    with pytest.raises(InputError, match=r"a row every 1 s.*save every sample"):
        read_recording(write_table(tmp_path / "a.csv", columns), sfreq=sfreq)


@pytest.mark.parametrize("below", [[np.mean], [np.std, np.mean, np.max]])
def test_a_summary_below_the_samples_is_refused(tmp_path, below):
    columns = {name: [*x, *(round(f(x), 2) for f in below)] for name, x in CENTRAL.items()}
    with pytest.raises(InputError, match=f"Line {N + 2 + below.index(np.mean)} .* means"):
        read_recording(write_table(tmp_path / "a.csv", columns), sfreq=SFREQ)


def test_a_sample_near_the_mean_of_a_signal_with_a_transient_is_no_summary(tmp_path):
    columns = {name: np.r_[1e5, -1e5, values] for name, values in CENTRAL.items()}
    check(read_recording(write_table(tmp_path / "a.csv", columns), sfreq=SFREQ), columns, ())


def test_whole_numbers_with_no_unit_may_be_counts(tmp_path):
    counts = {name: (8192 + values * 4).astype(int) for name, values in CENTRAL.items()}
    path = write_table(tmp_path / "a.csv", counts)
    with pytest.raises(InputError, match=r"amplifier's counts.*`unit`"):
        read_recording(path, sfreq=SFREQ)
    scaled = {name: values / 4 for name, values in counts.items()}
    check(read_recording(path, sfreq=SFREQ, unit=0.25), scaled, ())
    assert "amplifier's counts" in read_recording(NOISE // 1, sfreq=SFREQ).notes[-1]


def test_onsets_that_fit_as_seconds_and_as_samples_need_their_unit(tmp_path):
    long, table = np.tile(NOISE[:1], 40), tmp_path / "events.csv"
    table.write_text("onset,label\n100,a\n200,b\n300,a")
    with pytest.raises(InputError, match=r"seconds or samples.*`onset \(s\)`"):
        read_recording(long, sfreq=100, event_table=table)
    table.write_text("onset (s),label\n100,a\n200,b\n300,a")
    assert read_recording(long, sfreq=100, event_table=table).events[1] == (20_000, "b")
