"""What a job makes of a stream with gaps, or with few cues. The stream is played from memory."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from neurojam.core import InputError, silent
from neurojam.dashboard.jobs.feed import UNCUED, Feed
from neurojam.streamer import service

SFREQ = 128


def inlet_of(chunks):
    """Gives one of the chunks at each pull."""
    chunks = iter(chunks)
    layout = SimpleNamespace(
        sfreq=SFREQ,
        ch_names=("C1", "C2", "C3", "C4"),
        simulated=True,
        feed="amp",
        triggers=(("a",), ("b",)),
        unpack=lambda frames: [SimpleNamespace(chunk=chunk) for chunk in frames],
    )
    return SimpleNamespace(uid="amp", layout=layout, pull=lambda _: ([next(chunks)], None))


@pytest.fixture(scope="module")
def signal(toy_recording):
    return toy_recording(7, n_trials=120)


@pytest.fixture
def play(monkeypatch):
    def play(chunks):
        inlet = inlet_of(chunks)
        monkeypatch.setattr(service, "await_feed", lambda *_: inlet)

    return play


def cued_from(signal, seconds):
    return replace(signal, events=tuple(e for e in signal.events if e.sample >= seconds * SFREQ))


@pytest.mark.parametrize(
    ("lost", "start", "stop"),
    [
        (range(5, 9), 0, 24),
        (range(5, 300), 300, 320),
        ([second for second in range(30) if second % 10], 30, 50),
    ],
)
def test_lost_samples_do_not_count_and_many_begin_it_again(signal, lost, start, stop):
    chunks = [chunk for second, chunk in enumerate(signal.chunks(SFREQ)) if second not in lost]
    found = service.capture(inlet_of(chunks), 20, silent, from_cue=False)
    assert (found.start / SFREQ, found.stop / SFREQ) == (start, stop)
    assert np.isfinite(found.data[0]).sum() == 20 * SFREQ


def test_if_the_experiment_begins_late_it_is_recorded_from_a_cue(signal, toy_decoder, play):
    play(cued_from(signal, 90).chunks(SFREQ))
    found = Feed(None, 100).crafting(toy_decoder, silent)
    assert found.start >= 100 * SFREQ
    assert min(found.event_counts().values()) > 3


def test_too_few_trials_are_refused_and_not_kept(signal, toy_decoder, play):
    feed = Feed(None, 100)
    one_class = replace(signal, events=tuple(each for each in signal.events if each.label == "a"))
    play(one_class.chunks(SFREQ))
    for record in (feed.crafting, feed.held_out):
        with pytest.raises(InputError, match=r"too few whole trials: 0 of b.*--record"):
            record(toy_decoder, silent)
    play(signal.chunks(SFREQ))
    assert feed.crafting(toy_decoder, silent).event_counts().keys() == {"a", "b"}


def test_a_trial_with_a_gap_is_not_whole(signal, toy_decoder, play):
    play(chunk for second, chunk in enumerate(signal.chunks(SFREQ)) if second % 2)
    with pytest.raises(InputError, match="0 of a, 0 of b"):
        Feed(None, 60).held_out(toy_decoder, silent)


def test_a_stretch_with_no_cue_serves_templates_but_no_audit(signal, toy_decoder, play):
    play(cued_from(signal, 200).chunks(SFREQ))
    with pytest.raises(InputError, match=r"crafting needs 6.*--record"):
        Feed(None, 5).crafting(toy_decoder, silent)
    feed = Feed(None, 100)
    assert feed.crafting(toy_decoder, silent).notes == (UNCUED,)
    cued = feed.crafting(toy_decoder, silent, needs_cues=True)
    assert cued.events and set(cued.events) <= set(signal.events)
