from dataclasses import replace

import numpy as np
import pylsl
import pytest

from neurojam.core import InputError
from neurojam.core.eeg.recording import pack_recording, unpack_recording
from neurojam.core.live.counters import LEAD_S
from neurojam.core.live.frames import HELD, INDEX, indices
from neurojam.core.live.lsl import find
from neurojam.core.live.messages import MadeFrom, Playback, ReplaySource
from neurojam.core.live.mqtt import MqttClient
from neurojam.streamer.service.replay import Playlist, check_speed
from waiting import until


def test_every_sample_and_event_arrives_on_time_with_its_metadata(rig, recording):
    streamer = rig.stream([replace(recording, simulated=True)], speed=20, readers=())
    (info,) = until(lambda: find(rig.bench.stream("markers")))
    markers = pylsl.StreamInlet(info)
    markers.info(10)
    markers.open_stream(10)
    header = pylsl.StreamInlet(until(lambda: find(rig.bench.stream("raw")))[0]).info(10)
    inlet = rig.open("raw")
    frames, stamps = rig.read(inlet, 1000)
    streamer.result(60)

    (block,) = inlet.layout.unpack(frames)
    np.testing.assert_array_equal(block.chunk.data, recording.data)
    assert (block.first_index, block.chunk.events) == (0, recording.events)
    # One schedule for the whole replay, and no sample leaves before its time.
    np.testing.assert_allclose(stamps - stamps[0], np.arange(1000) / 2000, atol=1e-6)
    assert frames[:, HELD].min() >= -1e-4
    labels, times = markers.pull_chunk(10, max_samples=len(recording.events))
    assert (info.type(), labels) == ("Markers", [[label] for _, label in recording.events])
    assert times == [stamps[sample] for sample, _ in recording.events]

    assert (header.type(), header.nominal_srate()) == ("EEG", 100)
    assert header.get_channel_labels()[:3] == ["C3", "Cz", "C4"]
    assert header.get_channel_units()[:3] == ["microvolts"] * 3
    assert header.get_channel_types().count("EEG") == 3
    assert header.get_channel_labels()[-1] == "trigger"
    assert [header.desc().child_value(key) for key in ("simulated", "perturbed")] == [
        "true",
        "false",
    ]
    assert rig.wait_state("streamer", "finished").samples == 1000
    assert rig.heard[ReplaySource][-1].simulated


def test_a_loop_keeps_positions_and_counts_on_also_after_a_restart(rig, recording):
    recordings = [recording, recording.crop(0, 50)]
    streamer = rig.stream(recordings, 900, speed=20, loop=True, readers=())
    inlet = rig.open("raw")
    blocks = inlet.layout.unpack(rig.read(inlet, 300)[0][:300])
    found = [(b.first_index, b.chunk.segment, b.chunk.start, b.chunk.stop) for b in blocks]
    assert found == [(0, 0, 900, 1000), (100, 1, 0, 50), (150, 2, 900, 1000), (250, 3, 0, 50)]

    streamer.stop()
    sent = rig.wait_state("streamer", "stopped").next_index
    rig.stream(recordings, 900, speed=20, loop=True, readers=())
    inlet = rig.open("raw")
    block = inlet.layout.unpack(rig.read(inlet, 1)[0])[0]
    assert block.first_index == inlet.layout.first_index > sent >= 300
    assert (block.chunk.start, block.chunk.segment % 2) == (900, 0)
    assert block.chunk.segment > 3


def test_replay_waits_for_a_slow_reader_and_for_the_last_sample(rig, recording):
    long = replace(recording, data=np.tile(recording.data, 9))  # more than LSL's buffers hold
    streamer = rig.stream([long], speed=1000, readers=["jammer"])
    assert rig.wait_state("streamer", "waiting").detail == "for the jammer"
    with MqttClient(rig.bench, "jammer", {}) as reader:
        inlet = rig.open("raw")
        reader.report(state="running", reading=inlet.uid)
        rig.wait_state("streamer", "running")
        rig.wait_state("streamer", "waiting")
        parts = [rig.read(inlet, LEAD_S * 100)[0]]
        assert len(parts[0]) == LEAD_S * 100
        assert not len(inlet.pull(0.1)[0])
        while (n_times := sum(map(len, parts))) < long.n_times:
            reader.report(next_index=n_times)
            parts.append(rig.read(inlet, 1)[0])
        assert not streamer.done()
        reader.report(next_index=n_times)
        streamer.result(60)
    np.testing.assert_array_equal(np.vstack(parts)[:, :INDEX].T, long.data)


def test_a_second_streamer_in_one_run_is_refused(rig, recording):
    rig.stream([recording], readers=())
    until(lambda: find(rig.bench.stream("raw")))
    with pytest.raises(InputError, match=r"exists already.*--run"):
        rig.stream([recording], readers=()).result(60)
    assert find(f"x' or name='{rig.bench.stream('raw')}") == []


def test_recordings_are_replayed_on_the_channels_that_they_share(recording):
    other = replace(recording, ch_names=("c4.", "Oz", "C3"))
    first, second = Playlist([recording, other]).recordings
    assert first.ch_names == second.ch_names == ("C3", "C4")
    np.testing.assert_array_equal(second.data, other.data[[2, 0]])


def test_what_cannot_be_replayed(recording):
    with pytest.raises(InputError, match="rates do not fit"):
        Playlist([recording, replace(recording, sfreq=250.0)])
    with pytest.raises(InputError, match="shares no channel"):
        Playlist([recording, replace(recording, ch_names=("x", "y", "z"))])
    with pytest.raises(InputError, match="`start` must be from 0 to 999"):
        Playlist([recording], start=1000)
    for speed in (0, -1, float("nan"), float("inf")):
        with pytest.raises(InputError, match="`speed`"):
            check_speed(speed)


def test_a_restart_is_obeyed_once_and_a_change_of_speed_skips_nothing(rig, recording):
    rig.stream([recording], speed=0.1, loop=True, readers=())
    inlet = rig.open("raw")
    first = rig.read(inlet, 1)[0]
    rig.link.send(restart := Playback(restart=True))
    assert rig.order(speed=2) is None
    second = rig.read(inlet, 50)[0]
    rig.link.send(restart)
    assert rig.order(speed=30) is None
    frames = np.vstack([first, second, rig.read(inlet, 1500)[0]])
    before, after, *_ = inlet.layout.unpack(frames)
    np.testing.assert_array_equal(indices(frames), np.arange(len(frames)))
    assert 0 == before.chunk.start < before.chunk.stop < 1000
    np.testing.assert_array_equal(after.chunk.data, recording.data)
    assert (after.chunk.events, rig.heard[ReplaySource][-1].speed) == (recording.events, 30)


def test_a_fetched_recording_is_a_new_stream_that_says_what_was_made_from_it(rig, recording):
    other = replace(recording, name="other", data=-recording.data, sfreq=200.0, events=())
    stretches = [recording.crop(0, 500), recording.crop(0, 501), other]
    rig.link.send(MadeFrom(stretches=tuple(each.source for each in stretches)))
    rig.stream([recording], 500, speed=20, loop=True, readers=())
    inlet = rig.open("raw")
    rig.read(inlet, 1)
    until(lambda: rig.heard[ReplaySource][-1].overlaps == (stretches[1].digest,))

    assert "Cannot fetch" in rig.order(recording="0" * 64, paused=True)
    assert "not a neurojam recording" in rig.order(recording=rig.offer(b"damaged"))
    assert (rig.heard[ReplaySource][-1].paused, rig.heard[ReplaySource][-1].sha256) == (False, None)
    assert rig.order(recording=rig.offer(pack_recording(other))) is None
    source = rig.heard[ReplaySource][-1]
    assert (source.recordings, source.sfreq, source.overlaps) == (("other",), 100, (other.digest,))
    new = rig.open("raw", after=inlet)
    block = new.layout.unpack(rig.read(new, 500)[0])[0]
    assert block.first_index == source.first_index > 0
    np.testing.assert_array_equal(block.chunk.data, other.resampled(100).data)


def test_the_segment_rises_with_each_change_of_recording(rig, recording):
    rig.stream([recording.crop(0, 20), recording.crop(0, 30)], speed=20, loop=True, readers=())
    inlet, segments = rig.open("raw"), []
    for wanted in (rig.offer(pack_recording(recording.crop(0, 40))), "own", None):
        blocks = inlet.layout.unpack(rig.read(inlet, 200)[0])
        segments += [block.chunk.segment for block in blocks]
        if wanted:
            assert rig.order(recording=wanted) is None
            inlet = rig.open("raw", after=inlet)
    assert segments == sorted(set(segments))
    assert (blocks[0].chunk.stop, blocks[0].chunk.segment % 2) == (20, 0)


def test_a_playlist_is_known_by_the_content_that_it_replays(recording):
    renamed, other = replace(recording, name="copy"), replace(recording, data=-recording.data)
    first, copy, second = Playlist([recording, renamed, other]).digests
    assert first == copy != second
    assert Playlist([unpack_recording(pack_recording(renamed))]).digests == (first,)
    assert Playlist([recording], start=1).digests != (first,)


def test_a_packed_recording_keeps_its_digest(recording):
    marked = replace(recording, bad_spans=((310, 320),)).crop(5, 900)
    assert unpack_recording(pack_recording(marked)).source == marked.source
    with pytest.raises(InputError, match="damaged recording"):
        unpack_recording(pack_recording(replace(recording, data=recording.data[:, :10])))
