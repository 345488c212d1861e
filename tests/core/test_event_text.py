"""Labels that hold the commas and equals signs with which events are typed."""

import json
import shlex
import sys
import threading
from dataclasses import replace

import pytest
from hypothesis import given, strategies as st

from neurojam.cli.options import as_flag
from neurojam.core import Event, InputError
from neurojam.core.eeg.event_text import spell_events
from neurojam.core.eeg.names import parse_events
from neurojam.core.errors import spelled
from neurojam.decoder import DecoderSpec
from neurojam.streamer import write_recording

LEFT, RIGHT = "mi,2,0,2.0", "mi,2,1,2.0"
SIDES = {LEFT: "left", RIGHT: "right"}


@pytest.mark.parametrize(
    ("typed", "labels", "events"),
    [
        (f"{LEFT}=left,{RIGHT}=right", [LEFT, RIGHT, "mi", "2"], SIDES),
        (f'"{LEFT}"=left, "{RIGHT}" = right', [], SIDES),
        (f"{LEFT},rest,{RIGHT}", [LEFT, RIGHT, "rest"], {LEFT: LEFT, "rest": "rest", RIGHT: RIGHT}),
        ("cue=l,cue=r=right", ["cue=l", "cue=r"], {"cue=l": "cue=l", "cue=r": "right"}),
        (["cue=l", f"{RIGHT}=right"], ["cue=l", RIGHT], {"cue=l": "cue=l", RIGHT: "right"}),
        ('{"a": 1, "b": 2}=up', ['{"a": 1, "b": 2}'], {'{"a": 1, "b": 2}': "up"}),
        ("T1=fists,T2", ["T1", "T2", "T1=fists,T2"], {"T1": "fists", "T2": "T2"}),
        ("1,2", ["1", "2", "1,2"], {"1": "1", "2": "2"}),
        ('"1,2"=both,1', ["1", "2", "1,2"], {"1,2": "both", "1": "1"}),
        ('"go"=a', ['"go"'], {'"go"': "a"}),
    ],
)
def test_a_label_is_typed_as_it_is_or_in_quotes(typed, labels, events):
    assert parse_events(typed, labels) == events


NAMES = st.text('a1,=" ', min_size=1, max_size=5).map(str.strip).filter(bool)


@given(st.dictionaries(NAMES, NAMES, max_size=4))
def test_what_a_message_suggests_is_read_back(events):
    assert parse_events(spell_events(events)) == events


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (f"{LEFT}=left,{RIGHT}=right", SIDES),
        ("cue=l,cue=r", {"cue=l": "cue=l", "cue=r": "cue=r"}),
        ("cue=l=left,cue=r=right", {"cue=l": "left", "cue=r": "right"}),
    ],
)
def test_with_no_recording_at_hand_the_refusal_shows_the_quotes(typed, meant):
    with spelled(as_flag), pytest.raises(InputError, match="two classes") as refusal:
        parse_events(typed)
    flag, line = shlex.split(str(refusal.value).partition("write ")[2])
    assert (flag, parse_events(line)) == ("--events", meant)


@pytest.mark.usefixtures("confinable")
def test_commands_take_labels_with_commas_and_those_that_inspect_shows(
    neurojam, toy_recording, tmp_path, monkeypatch
):
    recording, path, out = toy_recording(n_trials=11), tmp_path / "run_raw.fif", tmp_path / "new"
    cues = [Event(sample, LEFT if label == "b" else RIGHT) for sample, label in recording.events]
    write_recording(replace(recording, events=tuple(cues)), path)
    shown = sorted(
        line.split() for line in neurojam("inspect", path)[1].splitlines() if "mi," in line
    )
    assert [count for count, _ in shown] == ["5", "6"]
    assert parse_events(f"{shown[0][1]}=left,{shown[1][1]}=right") == SIDES

    line = "train", path, "--model=classical", "--json", "--out", out
    _, output, _ = neurojam(*line, "--events", f"{LEFT}=left,{RIGHT}=right")
    assert json.loads(output)["validation"]["n_trials"] == 11
    assert DecoderSpec.load(out).event_map == SIDES

    feeds = []
    monkeypatch.setattr("neurojam.streamer.service.Bridge", lambda _, feed, stop: sys.exit(feed))
    monkeypatch.setattr("neurojam.cli.commands.services.stop_signal", threading.Event)
    monkeypatch.setattr("neurojam.cli.commands.services.start_logging", lambda *_: None)
    for typed in ([f"--events={spell_events(SIDES)}"], [f"--events={LEFT}", "--cues-of", out]):
        feeds.append(neurojam("jam", "--source=amplifier", *typed)[0])
    assert [feed.labels for feed in feeds] == [(LEFT, RIGHT), (LEFT, RIGHT)]
