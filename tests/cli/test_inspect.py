import json
import re
import subprocess
import sys

import numpy as np
import pytest

from neurojam.core.eeg.names import parse_unit
from neurojam.streamer import read_recording


def inspect(*arguments, flags=()):
    command = [sys.executable, *flags, "-m", "neurojam.cli", "inspect", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_json_is_all_that_is_printed_and_torch_is_not_loaded(real_eeg):
    path = real_eeg / "eegmmidb/S042/S042R06.edf"
    result = inspect(path, "--json", flags=["-X", "importtime"])
    found = json.loads(result.stdout)
    assert (found["sfreq"], found["n_times"], found["ch_names"][0]) == (160, 19680, "Fc5.")
    assert found["events"] == {"T0": 15, "T1": 8, "T2": 7}
    np.testing.assert_allclose(found["std_uv"], read_recording(path).data.std(axis=1), rtol=1e-4)
    assert "torch" not in {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_the_summary_labels_simulated_eeg():
    text = inspect("simulated:mi").stdout
    assert all(part in text for part in ["(simulated EEG)", "128 Hz", "POz", "36  tongue"])


def test_a_missing_file_is_one_message(tmp_path):
    result = inspect(tmp_path / "absent.edf", "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1
    assert "absent.edf" in result.stderr


@pytest.mark.parametrize(("typed", "shown"), [("V", "V"), ("1000", "mV"), ("0.5", "0.5 uV")])
def test_a_unit_that_was_given_is_shown_by_its_name(neurojam, tmp_path, typed, shown):
    path = tmp_path / "run.csv"
    values = np.random.default_rng(0).normal(0, 20, (400, 2)) / parse_unit(typed)
    np.savetxt(path, values, delimiter=",", header="C3,C4", comments="")
    output = neurojam("inspect", path, "--sfreq=160", "--unit", typed)[1]
    assert re.search(rf"^eeg +{shown} +its name +C3, C4", output, re.M)
