"""What `train` fills in when it is given no paradigm or no events, and what it refuses to guess."""

import json
import re
import shlex

import numpy as np
import pytest

from neurojam.cli.options import as_flag
from neurojam.core import Event, InputError, Recording
from neurojam.core.eeg.names import parse_events
from neurojam.core.errors import spelled
from neurojam.decoder.training import task
from neurojam.streamer import read_recording, simulate


def choose_task(recordings, paradigm, events):
    """The paradigm's name and the classes, or the message of the command line."""
    with spelled(as_flag):
        paradigm, event_map = task.choose_task(recordings, paradigm, events)
    return paradigm.name, event_map


def cued(labels, every=5.0):
    """A recording of nothing but these labels, ``every`` seconds apart."""
    events = tuple(Event(round(100 * every * n), label) for n, label in enumerate(labels))
    return [Recording("cued", np.zeros((1, 1), np.float32), 100.0, ("Cz",), events)]


@pytest.mark.parametrize(
    "labels",
    [["a", "b"], ["rest", "move"], ["left", "right", "feet", "tongue"], ["1", "2", "BAD_blink"]],
)
def test_plain_imagery_needs_no_options(labels):
    classes = {label: label for label in labels if label != "BAD_blink"}
    assert choose_task(cued(labels * 6), None, None) == ("mi", classes)


@pytest.mark.parametrize(
    ("labels", "paradigm", "suggested"),
    [
        (["left", "right", "Rest"] * 6, None, "left,right"),
        (["left", "right", "rest"] * 6, "mi", "left,right"),
        (["TrialStart", "left hand", "right hand"] * 6, None, "'left hand,right hand'"),
        (["768", "769", "1", "768", "770", "1"] * 6, None, "769,770"),
        (["a", "b"] * 6 + ["note"], None, "a,b"),
        (["1", "1", "1", "2"] * 6 + ["9"] * 3, "p300", "1,2"),
        (["Target", "Non-Target", "run"] * 6, "p300", "Target,Non-Target"),
    ],
)
def test_labels_that_may_be_no_classes_are_refused(labels, paradigm, suggested):
    with pytest.raises(InputError, match=f"such as --events {suggested}$"):
        choose_task(cued(labels), paradigm, None)


@pytest.mark.parametrize(
    ("labels", "every", "events", "suggested"),
    [
        (["1", "2"], 0.2, None, "p300"),
        (["1", "2"], 2.0, None, "ern"),
        (["Target", "NonTarget"], 5.0, None, "p300"),
        (["1", "2"], 5.0, {"1": "correct", "2": "error"}, "ern"),
        (["1", "1", "1", "2"], 5.0, None, "ern"),
    ],
)
def test_cues_unlike_imagery_need_a_paradigm(labels, every, events, suggested):
    recordings = cued(labels * 6, every)
    with pytest.raises(InputError, match=f"--paradigm {suggested}$"):
        choose_task(recordings, None, events)
    assert choose_task(recordings, "mi", events)[0] == "mi"


def test_a_simulated_source_states_its_paradigm():
    runs = {name: simulate(name, n_trials=24) for name in ("mi", "p300", "ern")}
    for name, run in runs.items():
        assert choose_task([run.crop(0, run.stop - 1)], None, None)[0] == name
    with pytest.raises(InputError, match="mix the paradigms"):
        choose_task([runs["p300"], runs["ern"]], None, None)


@pytest.mark.parametrize(
    ("pattern", "paradigm", "classes"),
    [
        ("eegmmidb/S042/S042R06.edf", "mi", {"T1", "T2"}),
        ("p300_gtec/S1_train_raw.fif", "p300", {"target", "nontarget"}),
        ("p300_muse/**/*.csv.gz", "p300", {"1", "2"}),
    ],
)
def test_the_suggestions_are_right_for_real_recordings(real_eeg, pattern, paradigm, classes):
    recordings = [read_recording(min(real_eeg.glob(pattern)))]
    with pytest.raises(InputError) as refusal:
        choose_task(recordings, None, None)
    option, value = shlex.split(re.split("such as ", str(refusal.value))[-1])
    given = (None, parse_events(value)) if option == "--events" else (value, None)
    found, event_map = choose_task(recordings, *given)
    assert (found, set(event_map.values())) == (paradigm, classes)


def test_the_command_takes_the_sources_paradigm_and_reports_validation(neurojam, tmp_path):
    line = "train", "simulated:ern::channels=FCz,Cz", "--max-steps=1", "--out", tmp_path / "new"
    assert json.loads(neurojam(*line, "--json")[1])["paradigm"] == "ern"
    _, output, messages = neurojam(*line)
    assert "validation accuracy" in output
    assert "held-out" not in output + messages


@pytest.mark.parametrize("events", [["1", "2"], np.array([1, 2]), "1,2", {1: "1", 2: "2"}])
def test_events_may_be_codes_or_a_list_of_labels(events):
    assert choose_task(cued(["1", "2", "3"] * 5), "mi", events) == ("mi", {"1": "1", "2": "2"})
