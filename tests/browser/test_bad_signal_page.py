"""An amplifier whose signal goes bad and recovers, through LSL, the broker and the pages."""

import threading
import uuid
from contextlib import contextmanager
from itertools import cycle
from types import SimpleNamespace

import httpx
import numpy as np
import pylsl
import pytest
from bad_signals import BAD_SIGNALS
from playwright.sync_api import expect

from neurojam.audit.launcher import launch
from neurojam.core.confine import confine_discovery, confine_ports
from neurojam.jammer import craft
from waiting import until

pytestmark = pytest.mark.timeout(600)
OVERFLOW = "(e => [e.scrollWidth > e.clientWidth, e.scrollHeight > e.clientHeight])"


@contextmanager
def amplifier(name, recording):
    """Sends a recording again and again at five times its pace, as the state that it gives says."""
    confine_discovery()
    info = pylsl.StreamInfo(name, "EEG", len(recording.ch_names), recording.sfreq, "float32", name)
    info.set_channel_labels(list(recording.ch_names))
    outlet, stop = pylsl.StreamOutlet(info), threading.Event()
    confine_ports()
    state = SimpleNamespace(spoiler=None, lag_s=0)

    def send():
        last = pylsl.local_clock()
        for chunk in cycle(recording.chunks(32)):
            if stop.wait(32 / recording.sfreq / 5):
                return
            data, now = chunk.data.copy(), pylsl.local_clock()
            if spoiler := state.spoiler:
                spoiler.apply(data, recording.sfreq)
            stamps = np.linspace(last, now, data.shape[1] + 1)[1:] - state.lag_s
            outlet.push_chunk(np.ascontiguousarray(data.T), stamps.tolist())
            last = now

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield state
    finally:
        stop.set()
        sender.join()


@pytest.fixture
def bench(toy_decoder, toy_recording, tmp_path):
    name = f"amp-{uuid.uuid4().hex[:8]}"
    toy_decoder.save(tmp_path / "decoder")
    craft(toy_decoder, [], method="noise").save(tmp_path / "noise")
    feed = [f"--source={name}", f"--template={tmp_path / 'noise'}"]
    with (
        amplifier(name, toy_recording(1)) as state,
        launch(tmp_path / "decoder", [], home=tmp_path / "home", feed=feed) as pipeline,
        httpx.Client(base_url=pipeline.url, trust_env=False, timeout=60) as bench,
    ):
        bench.amplifier = state
        yield bench


def test_it_is_named_everywhere_and_the_figures_stand_still(page, bench):
    def read(path):
        return bench.get(f"/api/{path}").json()

    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/")
    until(lambda: read("stats")["windows"])
    for fault, cause, text in [
        ({"spoiler": BAD_SIGNALS["railed"]}, "flat", "Flat channels: C2"),
        ({"lag_s": 60}, "late", "A source that is 6"),
    ]:
        vars(bench.amplifier).update(fault)
        expect(page.locator("#status")).to_contain_text(text)
        expect(page.locator("#explanation")).to_contain_text("the figures stand still")
        assert page.locator("html").evaluate(OVERFLOW) == [False, False]
        before, health = read("stats"), read("health")
        assert (health["ready"], health["bad_signal"]["cause"]) == (True, cause)
        count = before["left_out"]["windows"].get(cause, 0) + 8
        until(lambda n=count, key=cause: read("stats")["left_out"]["windows"].get(key, 0) > n)
        after = read("stats")
        assert (after["windows"], after["sliding"]) == (before["windows"], before["sliding"])
        if cause == "late":
            until(lambda: "s late" in read("health")["details"].get("streamer", ""))
            until(lambda: read("health")["delays_ms"].get("decoder", 0) > 59_000)

        vars(bench.amplifier).update(spoiler=None, lag_s=0)
        expect(page.locator("#status")).to_be_hidden()
        until(lambda n=after["windows"]: read("stats")["windows"] > n)

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/history")
    for cause in ("flat", "late"):
        expect(page.locator("#bad-signal")).to_contain_text(cause)
        expect(page.locator("#swaps")).to_contain_text(f"left out: {cause}")
    assert not page.locator("html").evaluate(OVERFLOW)[0]
