from dataclasses import replace

import numpy as np
import pylsl
import pytest

from neurojam.core.live.lsl import find
from neurojam.core.live.messages import NO_SWAP, Swap, SwapConfirmed
from neurojam.core.live.mqtt import MqttClient
from neurojam.jammer import Renderer
from neurojam.jammer.service import relay
from waiting import until


def start(rig, recording, **options):
    streamer = rig.stream([recording], readers=["jammer"], hold=True, **{"speed": 20} | options)
    jammer, inlet = rig.jam(), rig.open("jammed")
    rig.wait_state("streamer", "paused")
    return streamer, jammer, inlet


def rendered(template, recording, gain=1.0):
    renderer = Renderer(template, recording.ch_names, recording.sfreq, gain=gain)
    return renderer.push(next(recording.chunks(recording.n_times))).data


def assert_jammed(inlet, frames, recording, templates):
    """Each row is its recording's sample plus the template of the swap that it names."""
    for block in inlet.layout.unpack(frames):
        template = templates[block.swap]
        whole = rendered(template, recording) if template else recording.data
        expected = whole[:, block.chunk.start : block.chunk.stop]
        np.testing.assert_array_equal(block.chunk.data, expected)


@pytest.mark.parametrize("timing", ["free", "locked", "mini"])
def test_the_jammed_stream_is_what_offline_rendering_gives(rig, recording, template_for, timing):
    stretch, template = recording.crop(130, 1000), template_for(recording, timing)
    _, _, inlet = start(rig, stretch)
    header = pylsl.StreamInlet(find(rig.bench.stream("jammed"))[0]).info(10)
    confirmed = rig.swap(template, gain=0.5)
    (block,) = inlet.layout.unpack(rig.read(inlet, stretch.n_times)[0])

    assert (confirmed.from_sample, block.swap) == (0, confirmed.swap.id)
    assert block.chunk.events == stretch.events
    np.testing.assert_array_equal(block.chunk.data, rendered(template, stretch, 0.5))
    assert header.desc().child_value("perturbed") == "true"
    assert header.source_id() == rig.bench.stream("jammed")


@pytest.mark.parametrize("broker", [None, "mosquitto"], indirect=True)
def test_swaps_take_effect_at_the_confirmed_sample(rig, recording, template_for):
    _, _, inlet = start(rig, recording, loop=True, speed=2)
    templates, answers, parts = {}, [], []
    for seed in range(4):
        if seed == 2:
            rig.pause()
        template = template_for(recording, seed=seed) if seed != 1 else None
        answers.append(rig.swap(template))
        templates[answers[-1].swap.id] = template
        if seed == 2:
            rig.pause(False)
        while not parts or inlet.layout.unpack(parts[-1])[-1].swap != answers[-1].swap.id:
            parts.append(rig.read(inlet, 1)[0])

    frames = np.vstack(parts)
    assert_jammed(inlet, frames, recording, templates)
    starts = {block.swap: block.first_index for block in reversed(inlet.layout.unpack(frames))}
    assert starts == {answer.swap.id: answer.from_sample for answer in answers}


def test_refused_and_repeated_swaps_change_nothing(rig, recording, template_for):
    _, _, inlet = start(rig, recording, loop=True)
    template = template_for(recording)
    old, running = rig.swap(None), rig.swap(template)
    rig.link.send(old.swap)
    refusals = {
        "channels do not fit": rig.swap(replace(template, ch_names=("C3", "Cz", "Oz"))),
        "rates do not fit": rig.swap(replace(template, sfreq=250.0)),
        "preprocessed epochs": rig.swap(replace(template, inject="epoch")),
        "not a neurojam template": rig.ask(Swap(sha256=rig.offer(b"text"))),
        "Cannot fetch": rig.ask(Swap(sha256="0" * 64)),
    }
    for words, refusal in refusals.items():
        assert words in refusal.reason
        assert refusal.cause == ("unavailable" if "fetch" in words else "unfit")

    while len(inlet.pull(0)[0]):
        pass
    frames = rig.read(inlet, 200)[0]
    assert_jammed(inlet, frames[-50:], recording, {running.swap.id: template})
    retained = []
    with MqttClient(rig.bench, None, {SwapConfirmed: retained.append}):
        assert set(retained) == {running}


def test_a_swap_from_off_to_off_leaves_the_stream_alone(rig, recording, template_for):
    _, jammer, _ = start(rig, recording, loop=True)
    template = template_for(recording)
    asked = [(None, 0.5), (template, 1), (template, 1), (None, 1), (None, 0.2), (None, 0.4)]
    answers = [rig.swap(*each) for each in asked]
    off = answers[3].swap.id
    assert [each.continues for each in answers] == [NO_SWAP, None, None, None, off, off]

    jammer.stop()
    rig.jam()
    inlet = rig.open("jammed")
    assert_jammed(inlet, rig.read(inlet, 100)[0], recording, {off: None})


def test_a_swap_is_refused_until_there_is_a_stream(rig):
    rig.jam()
    rig.wait_state("jammer", "waiting")
    assert rig.swap(None).cause == "unavailable"


def test_the_template_outlasts_a_restart_of_either_service(rig, recording, template_for):
    streamer, jammer, _ = start(rig, recording, loop=True)
    template = template_for(recording)
    templates = {rig.swap(template).swap.id: template}

    jammer.stop()
    rig.jam()
    inlet = rig.open("jammed")
    assert_jammed(inlet, rig.read(inlet, 100)[0], recording, templates)

    streamer.stop()
    rig.wait_state("jammer", "waiting")
    rig.stream([recording], readers=["jammer"], speed=20)
    inlet = rig.open("jammed")
    assert_jammed(inlet, rig.read(inlet, 1000)[0], recording, templates)


def test_a_template_that_cannot_be_restored_is_declared_off(
    rig, recording, template_for, monkeypatch
):
    monkeypatch.setattr(relay, "RESTORE_S", 0)
    _, jammer, _ = start(rig, recording, loop=True)
    rig.swap(template_for(recording))
    jammer.stop()
    rig.files.clear()
    rig.jam()
    until(lambda: rig.heard[SwapConfirmed][-1].swap.id == NO_SWAP)
    inlet = rig.open("jammed")
    frames = rig.read(inlet, 100)[0]
    assert_jammed(inlet, frames, recording, {NO_SWAP: None})
