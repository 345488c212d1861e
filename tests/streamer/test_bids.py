"""The tables of BIDS beside a file, and channels that are marked as bad."""

import numpy as np
import pytest
from device_signal import CENTRAL, CODES, CUES, EMOTIV, NOISE, check, emotiv_edf

from device_files import write_edf
from neurojam.core import InputError, Recording
from neurojam.decoder import train
from neurojam.streamer import read_recording, to_raw, write_recording


def test_the_tables_of_bids_go_before_the_file(tmp_path):
    columns = CENTRAL | {"AUX1": NOISE[3], "Fz": NOISE[4], "X2": CODES, "Pz": NOISE[5]}
    path = write_edf(tmp_path / "sub-1_eeg.edf", columns, 10, step=0.25, units={"Pz": ""})
    rows = ["name\ttype\tunits\tstatus", "Cz\tEEG\tn/a\tbad", "AUX1\tEEG\tµV\tgood"]
    rows += ["Fz\tEOG\tµV\tgood", "X2\tTRIG\tn/a\tgood", "Pz\tEEG\tmV\tgood"]
    (tmp_path / "sub-1_channels.tsv").write_text("\n".join(rows), "utf-8")
    eeg = {"C3": NOISE[0], "C4": NOISE[2], "AUX1": NOISE[3], "Pz": NOISE[5] * 1000}
    check(read_recording(path), eeg, notes=1)
    check(read_recording(path, channels="Cz"), {"Cz": NOISE[1]})

    path = tmp_path / "sub-2_eeg.vhdr"
    write_recording(Recording("", np.float32(NOISE[:3]), 128.0, tuple(CENTRAL), CUES), path)
    (tmp_path / "sub-2_events.tsv").write_text("onset\ttrial_type\n3\tleft\n")
    check(read_recording(path), events=((384, "left"),))


def test_what_converters_fill_bids_tables_with_changes_nothing(tmp_path):
    path = emotiv_edf(tmp_path / "sub-1_eeg.edf")
    rows = [f"{each.name}\tEEG\tV" for each in read_recording(path).channels]
    (tmp_path / "sub-1_channels.tsv").write_text("\n".join(["name\ttype\tunits", *rows]))
    for table in ("onset\tduration\ttrial_type\n", "onset\tduration\n1\t0\n"):
        (tmp_path / "sub-1_events.tsv").write_text(table)
        check(read_recording(path), EMOTIV)


def test_a_channel_that_is_bad_in_any_run_is_left_out_of_training(toy_decoder, toy_recording):
    raw = to_raw(toy_recording(1))
    raw.info["bads"] = ["C3"]
    decoder = train([toy_recording(0), raw], model="classical")
    assert decoder.spec.ch_names == ("C1", "C2", "C4")
    with pytest.raises(InputError, match=r"needs C3, which was set aside .*marked as bad"):
        read_recording(raw).pick(toy_decoder.spec.ch_names)
