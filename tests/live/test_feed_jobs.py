"""What jobs record of another program's stream, and a bridge that waits for a fit one."""

import uuid
from dataclasses import replace

import numpy as np
import pytest
from amplifier import amplifier

from neurojam.core import Event, InputError, Template, silent
from neurojam.dashboard.jobs.data import JobData
from neurojam.dashboard.jobs.eeg import TEMPLATE_FILE, craft_template
from neurojam.dashboard.jobs.feed import UNCUED, Feed
from neurojam.jammer import Goal, TemplateOptions
from neurojam.streamer import ReadOptions
from neurojam.streamer.service import Bridge, BridgeOptions
from waiting import until

READING = ReadOptions.of(unit="mV", names="C1,C2,C3,C4")


@pytest.fixture
def name():
    return f"amp-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def signal(toy_recording):
    """Its cues and its rhythms take turns, so that any stretch has enough of each class."""
    toy = toy_recording(7, n_trials=2000)
    cues = [Event(cue.sample, "ab"[number % 2]) for number, cue in enumerate(toy.events)]
    for own, cue in zip(toy.events, cues, strict=True):
        if own != cue:  # Each class is loud on a channel of its own.
            trial = slice(cue.sample, cue.sample + 4 * 128)
            toy.data[[0, 1], trial] = toy.data[[1, 0], trial]
    return replace(toy, events=tuple(cues))


def test_jobs_craft_on_one_stretch_and_test_on_a_later_one(rig, name, signal, toy_decoder):
    feed = BridgeOptions(name, f"{name}-cues", ("a", "b"), 0.5, READING)
    rig.start(lambda stop: Bridge(rig.bench, feed, stop))
    data = JobData(feed=Feed(rig.bench, 40))
    with amplifier(name, signal):
        (crafting,), (held_out,) = data.crafting(toy_decoder), data.held_out(toy_decoder)
        assert data.crafting(toy_decoder)[0].digest == crafting.digest
    assert crafting.stop <= held_out.start
    for stretch in (crafting, held_out):
        start = abs(signal.data - stretch.data[:, :1]).max(axis=0).argmin()
        sent = signal.crop(start, start + stretch.n_times)
        np.testing.assert_allclose(stretch.data, sent.data, atol=1e-3)
        assert stretch.n_times >= 40 * 128
    cues = {(sample - held_out.start + start, label) for sample, label in held_out.events}
    assert cues and cues <= set(signal.events)

    until(lambda: rig.status("streamer").state == "waiting")
    with amplifier(name, signal):  # It may now be on someone else.
        assert data.crafting(toy_decoder)[0].start > held_out.stop


def test_a_stream_with_no_cues_is_crafted_on_but_gives_no_accuracy(rig, name, signal, toy_decoder):
    rig.start(lambda stop: Bridge(rig.bench, BridgeOptions(name, reading=READING), stop))
    data = JobData(feed=Feed(rig.bench, 30))
    how = {"method": "tlm", "settings": {}, "seed": 0, "device": "cpu", "progress": silent}
    with amplifier(name, signal):
        goal = Goal(target="b", xi=3)
        found, files = craft_template(toy_decoder.to_bytes(), data, goal, TemplateOptions(), **how)
        with pytest.raises(InputError, match=r"needs cues.*--markers"):
            data.held_out(toy_decoder)
    assert found["crafting_rate"] > found["clean_rate"]
    assert (found["clean_bca"], found["crafting_bca"], found["warnings"][-1]) == (
        None,
        None,
        UNCUED,
    )
    assert Template.from_bytes(files[TEMPLATE_FILE]).crafted_on[0].name == f"the stream {name}"


def test_a_patient_bridge_says_why_a_stream_is_no_eeg_and_waits(rig, name, signal):
    feed = BridgeOptions(name, reading=READING, patient=True)
    bridge = rig.start(lambda stop: Bridge(rig.bench, feed, stop))
    with amplifier(name, replace(signal, data=1e5 * signal.data)):
        until(lambda: "cannot be EEG" in rig.status("streamer").detail)
    with amplifier(name, signal):
        until(lambda: rig.status("streamer").state == "running")
    assert not bridge.done()
