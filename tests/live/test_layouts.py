"""One amplifier's signal gives the same channels, events and decisions in files and live."""

import uuid
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pylsl
import pytest
from hypothesis import given, settings, strategies as st

from device_files import eeg_stream, write_edf, write_table, write_xdf
from neurojam.audit import evaluate
from neurojam.core.confine import confine_ports
from neurojam.core.eeg.names import canonical
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.jammer.service import RelayService
from neurojam.streamer import ReadOptions, read_recording
from neurojam.streamer.channels.housekeeping import MarkerStream
from neurojam.streamer.service.aligner import Aligner
from neurojam.streamer.service.bridge import Bridge, BridgeOptions
from neurojam.streamer.service.channels import FeedChannels
from waiting import until

SFREQ, NAMES = 128, ("AF3", "T7", "Pz", "T8")


def emotiv(eeg, codes, lost):
    samples, zeros = np.arange(len(codes)), np.zeros(len(codes))
    counter = (samples + 5 * (samples >= lost)) % 128
    live = {"Timestamp": 1.6e9 + samples / SFREQ, "Counter": counter, "Interpolate": zeros}
    live |= {name: 4000 + values for name, values in eeg.items()}
    live |= {"HardwareMarker": zeros, "Markers": codes}
    kinds = dict.fromkeys(live, ("EEG", "microvolts")) | {"Timestamp": ("EEG", "seconds")}
    own = {name: live[name] for name in eeg}
    edf = {"TIME_STAMP_s": samples // SFREQ, "COUNTER": counter, "INTERPOLATED": zeros, **own}
    edf |= {"RAW_CQ": counter * 3, "MarkerValueInt": codes, "MARKER_HARDWARE": zeros}
    text = {"Timestamp": live["Timestamp"], "EEG.Counter": counter, "EEG.Interpolated": zeros}
    text |= {f"EEG.{name}": values for name, values in own.items()} | {"MarkerValueInt": codes}
    return SimpleNamespace(live=live, kinds=kinds, edf=edf, suffix=".edf", text=text)


def biosemi(eeg, codes, _):
    """Its state lies above the trigger lines and changes, and the upper 8 lines are not wired."""
    held = np.convolve(codes, np.ones(5))[: len(codes)]
    words = held + 0x91FF00 - 2**24 + 2**17 * (np.arange(len(codes)) // 1000 % 2)
    spare = eeg["T7"] * 3
    live = {"Trig1": words, **eeg, "EX1": spare, "AUX1": spare}
    kinds = dict.fromkeys(eeg, ("EEG", "microvolts")) | {"Trig1": ("Trigger", "microvolts")}
    kinds |= {"EX1": ("EXG", "microvolts"), "AUX1": ("AUX", "microvolts")}
    edf = {**eeg, "EXG1": spare, "GSR1": spare, "Status": words}
    text = {"time": np.arange(len(codes)) / SFREQ, **edf}
    return SimpleNamespace(live=live, kinds=kinds, edf=edf, suffix=".bdf", text=text)


def made(layout, recording):
    eeg = dict(zip(NAMES, np.rint(recording.data.clip(-90, 90) * 4.0) / 4, strict=True))
    codes = np.zeros(recording.n_times)
    for sample, label in recording.events:
        codes[sample] = 1 + "ab".index(label)
    return layout(eeg, codes, recording.events[5].sample + 200)


def files(folder, source):
    seconds = len(source.live["T7"]) // SFREQ
    steps = dict.fromkeys([*NAMES, "EXG1", "GSR1"], 0.25)
    return [
        write_edf(folder / f"a{source.suffix}", source.edf, seconds, steps=steps),
        write_xdf(folder / "a.xdf", eeg_stream(source.live, SFREQ, source.kinds)),
        write_table(folder / "a.csv", source.text),
    ]


@pytest.mark.parametrize(("layout", "n_broken"), [(emotiv, 1), (biosemi, 0)])
def test_edf_xdf_csv_and_a_live_stream_agree(tmp_path, rig, toy_recording, layout, n_broken):
    # LSL holds a minute, so the second can be sent at once. EDF needs whole seconds.
    first, second = toy_recording(0).crop(0, 108 * SFREQ), toy_recording(1).crop(0, 50 * SFREQ)
    decoder = train(files(tmp_path, made(layout, first))[0], model="classical")
    template = craft(decoder, [], method="noise", timing="locked", xi=1.0)
    source = made(layout, second)
    cues = tuple((sample, str(1 + "ab".index(label))) for sample, label in second.events)
    results = []
    for recording in map(read_recording, files(tmp_path, source)):
        assert list(map(canonical, recording.ch_names)) == list(map(canonical, NAMES))
        assert (recording.events, recording.sfreq) == (cues, SFREQ)
        trials = evaluate(decoder, [recording], template).trials
        results.append([(each.label, each.clean, each.attacked) for each in trials])
    expected = results[0]
    assert results == [expected] * 3
    assert (len(expected), len({clean for _, clean, _ in expected})) == (len(cues) - n_broken, 2)

    name = f"amp-{uuid.uuid4().hex[:8]}"
    info = pylsl.StreamInfo(name, "EEG", len(source.live), SFREQ, "double64", name)
    info.set_channel_labels(list(source.live))
    info.set_channel_types([source.kinds[each][0] for each in source.live])
    info.set_channel_units([source.kinds[each][1] for each in source.live])
    amplifier, rows = pylsl.StreamOutlet(info), np.array(list(source.live.values()), float).T.copy()
    confine_ports()
    rig.start(lambda stop: Bridge(rig.bench, BridgeOptions(name, labels=("1", "2")), stop))
    rig.start(lambda stop: RelayService(rig.bench, rig.url, stop, template))
    rig.decode(decoder)
    quiet = rows[: cues[0][0]]

    def is_running():
        amplifier.push_chunk(quiet, pylsl.local_clock())
        return rig.status("decoder").state == "running"

    until(is_running)
    amplifier.push_chunk(rows, (pylsl.local_clock() + 5 + np.arange(len(rows)) / SFREQ).tolist())

    def decided():
        return [(each.label, each.clean, each.jammed) for each in rig.decisions() if each.label]

    until(lambda: len(decided()) == len(expected))
    assert decided() == expected


def feed(columns, kinds=None, *, labels=("1", "2"), markers=None):
    rows = np.array(list(columns.values()), float).T
    stated = [(kinds or {}).get(name, ("", "")) for name in columns]
    header = SimpleNamespace(name="amp", labels=tuple(columns))
    header.kinds, header.units = zip(*stated, strict=True)
    return FeedChannels(header, rows[:SFREQ], ReadOptions(), labels, markers), rows


NOISE = np.random.default_rng(0).normal(0, 15, (4, 1280))
EEG = dict(zip(NAMES, NOISE, strict=True))
CODES = np.bincount([256, 512, 896, 896], minlength=1280)
CUES = [(256, "1"), (512, "1"), (896, "2")]


def cues_in(events, labels=("1", "2")):
    return [event for event in events if event.label in labels]


def test_every_trigger_channel_of_a_liveamp_is_read(tmp_path):
    codes = np.where(CODES, CODES, -1)
    columns = EEG | {
        "ACC_X": NOISE[0],
        "SampleCounter": np.arange(1280),
        "DeviceTrigger": codes * 0 - 1,
    }
    columns |= {"STETriggerIn": codes, "STETriggerOut": codes}
    kinds = dict.fromkeys(("DeviceTrigger", "STETriggerIn"), ("Trigger", "integer"))
    channels, rows = feed(columns, kinds)
    assert (channels.names, cues_in(channels.read(rows)[1])) == (NAMES, CUES)
    path = write_xdf(tmp_path / "a.xdf", eeg_stream(columns, SFREQ, kinds))
    assert list(read_recording(path).events) == CUES

    columns["DeviceTrigger"] = np.roll(codes.clip(max=1), 50)
    recording = read_recording(write_xdf(path, eeg_stream(columns, SFREQ, kinds)))
    assert set(recording.event_counts()) == {"DeviceTrigger/1", "1", "2"}
    channels, rows = feed(columns, kinds)
    assert cues_in(channels.read(rows)[1]) == CUES
    channels, rows = feed(columns, kinds, labels=tuple(recording.event_counts()))
    assert sorted(cues_in(channels.read(rows)[1], channels.labels)) == list(recording.events)


def test_markers_may_name_a_channel_of_the_stream():
    channels, rows = feed(EEG | {"Button": CODES, "Trigger": np.roll(CODES, 9)}, markers="Button")
    assert (channels.marker_stream, cues_in(channels.read(rows)[1])) == (None, CUES)
    channels, rows = feed(EEG | {"Trigger": CODES}, markers="cues")
    assert (channels.marker_stream, channels.read(rows)[1]) == ("cues", [])


def test_a_unicorn_stream_with_no_names_is_known_by_its_layout():
    columns = [*NOISE, *NOISE, *NOISE[:3] / 100, *NOISE[:3] / 9, np.full(1280, 93.3)]
    columns += [np.arange(1280) + 7 * (np.arange(1280) >= 700), np.arange(1280) // 100 != 3]
    channels, rows = feed({f"Ch{number}": each for number, each in enumerate(columns, 1)})
    data, _ = channels.read(rows)
    assert channels.names == tuple(f"Ch{number}" for number in range(1, 9))
    assert np.flatnonzero(np.isnan(data[0])).tolist() == [*range(300, 400), 700]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.integers(10, 1279), max_size=30), st.integers(140, 1279))
def test_the_chunks_of_a_stream_change_nothing(cuts, lost):
    source = emotiv(EEG, np.convolve(CODES, np.ones(40))[:1280], lost)
    channels, rows = feed(source.live, source.kinds)
    markers = MarkerStream(["Ch1"], "Markers", SFREQ)
    events, missing, sampled = [], [], []
    for start, stop in pairwise([0, *sorted(cuts), 1280]):
        data, found = channels.read(rows[start:stop])
        events += [(start + sample, label) for sample, label in cues_in(found)]
        missing += (start + np.flatnonzero(np.isnan(data[0]))).tolist()
        sampled += markers.push(rows[start:stop, -1:], np.arange(start, stop) / SFREQ)
    assert (events, missing) == (CUES, [lost])
    assert sampled == [(sample / SFREQ, label) for sample, label in CUES]


def test_markers_that_are_no_cues_are_kept_to_be_named_until_a_cue_comes():
    markers, aligner = (
        MarkerStream(["MarkerTime", "MarkerValue"], "Markers", 0),
        Aligner(128, ["1"], 0),
    )
    for code, strangers in [(7, ["7"]), (1, [])]:
        (marker,) = markers.push(np.array([[1.6e9, code]]), np.array([5.0]))
        aligner.add_marker(*marker)
        assert list(aligner.strangers or ()) == strangers
