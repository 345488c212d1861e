"""Of several quick choices the last one wins, however long an earlier one takes to prepare."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from neurojam.core.eeg.recording import pack_recording
from neurojam.core.live.messages import PlaybackAnswer
from neurojam.core.storage import file_hash
from neurojam.dashboard.state.recordings import StoredRecording
from waiting import until


class Gate:
    """Holds up a method's calls for ``key`` until it is opened."""

    def __init__(self, monkeypatch, owner, method, key):
        self.reached, self.open = threading.Event(), threading.Event()
        original = getattr(owner, method)

        def held(asked, *arguments):
            if asked == key:
                self.reached.set()
                self.open.wait(60)
            return original(asked, *arguments)

        monkeypatch.setattr(owner, method, held)


@pytest.fixture
def hashes(others, source, decoder_info, toy_recording):
    """Of two stored recordings that fit the decoder."""
    files, hashes = others.monitor.store.recordings, {"own": "own"}
    for seed, key in enumerate(("slow", "quick")):
        content = pack_recording(toy_recording(seed, n_trials=2))
        kept = files.folder / f"{key}.safetensors"
        files.keep(StoredRecording(id=key, name=key, uploaded=True, kept=kept), content)
        hashes[key] = file_hash(content)
    others.monitor.on_source(source.model_copy(update={"replay": True}))
    others.monitor.on_decoder(decoder_info.model_copy(update={"event_map": {"a": "fists"}}))
    others.answer = lambda order: PlaybackAnswer(id=order.id)
    return hashes


@pytest.mark.parametrize("last", ["own", "quick", "slow"])
def test_a_recording_that_is_abandoned_is_never_played(client, others, hashes, monkeypatch, last):
    def choose(key):
        return client.put("/api/playback", json={"recording": key}).status_code

    def loading():
        return [each["id"] for each in client.get("/api/recordings").json() if each["loading"]]

    gate = Gate(monkeypatch, others.monitor.store.recordings, "read", "slow")
    with ThreadPoolExecutor() as threads:
        first = threads.submit(choose, "slow")
        assert gate.reached.wait(60)
        assert choose("absent") == 404  # That is no choice.
        assert loading() == ["slow"]
        assert client.delete("/api/recordings/slow").status_code == 409
        assert client.put("/api/playback", json={"speed": 2}).status_code == 200
        before = others.control._last_choice
        second = threads.submit(choose, last)
        until(lambda: others.control._last_choice != before)
        gate.open.set()
        assert (first.result(), second.result()) == (409, 200)
    assert [order.recording for order in others.swaps] == [None, hashes[last]]
    assert loading() == []


def test_a_swap_is_not_overtaken_by_a_later_one(client, others, monkeypatch):
    def choose(key):
        return client.put("/api/jammer", json={"template": key}).status_code

    templates = others.monitor.store.templates
    gate = Gate(monkeypatch, templates, "text", "fists")
    with ThreadPoolExecutor() as threads:
        first = threads.submit(choose, "fists")
        assert gate.reached.wait(60)
        second = threads.submit(choose, None)
        until(lambda: second.done() or others.control._turns["text"]._waiters)
        gate.open.set()
        assert (first.result(), second.result()) == (200, 200)
    assert client.get("/api/jammer").json()["template"] is None
