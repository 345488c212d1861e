"""Many viewers, and a long look at 64 channels. NEUROJAM_SOAK_S sets the length of both.

With `-s` they print the figures of docs/results/reliability.md.
"""

import asyncio
import os
import re
import socket
import time

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from websockets.asyncio.client import connect

from waiting import until

SOAK_S = float(os.environ.get("NEUROJAM_SOAK_S", 8))
pytestmark = pytest.mark.timeout(600 + 2 * SOAK_S)

# Counts the frames that the traces are drawn in.
COUNT_FRAMES = """() => {
  const context = document.getElementById('traces').getContext('2d');
  window.nFrames = 0;
  context.clearRect = function (...box) {
    window.nFrames++;
    CanvasRenderingContext2D.prototype.clearRect.apply(this, box);
  };
}"""


@pytest.fixture(scope="module")
def bench(start, tmp_path_factory):
    with start(tmp_path_factory.mktemp("home"), speed=1) as bench:
        yield bench


def test_twenty_viewers_of_which_one_has_stopped_reading(bench):
    address = (bench.base_url.host, bench.base_url.port)
    url = f"ws://{bench.base_url.netloc.decode()}/api/live"
    bench.set("playback", speed=10)  # Over 1 MB a second for each, which soon fills the sockets.
    bench.set("jammer", template="push")

    statuses, ends = bench.pipeline.statuses, time.monotonic() + SOAK_S

    async def read():
        """Each signal's time of arrival. It ends once it has all that was sent in the time."""
        seen, index, goal = {}, -1, 0
        async with connect(url, proxy=None) as viewer:
            while len(seen) < 60 or index < goal or time.monotonic() < ends:
                if found := re.match(r'{"type":"signal","index":(\d+)', await viewer.recv()):
                    seen[index := int(found[1])] = time.monotonic()
                if time.monotonic() < ends:
                    goal = statuses["streamer"].next_index
        return seen

    async def watch():
        with socket.socket() as small:
            small.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            small.connect(address)
            async with connect(url, sock=small, max_queue=1, ping_interval=None, close_timeout=0):
                return await asyncio.gather(*(read() for _ in range(19)))

    views = asyncio.run(watch())
    assert bench.read("stats")["samples_lost"] == 0
    made = statuses["decoder"].decisions
    until(lambda: bench.read("runs")[0]["n_decisions"] >= made > 0)

    first, last = max(map(min, views)), min(map(max, views))
    sent = [index for index in set().union(*views) if first <= index <= last]
    times = np.array([[seen.get(index, np.nan) for index in sent] for seen in views])
    spread_ms = np.nanpercentile(1e3 * np.ptp(times, axis=0), [50, 99]) if sent else None
    print(f"{len(sent)} blocks, {np.isnan(times).sum()} missed, ms to the last viewer {spread_ms}")
    print("delays", bench.read("health")["delays_ms"], "decisions", made)


@pytest.mark.every_frame
def test_the_pages_memory_is_flat_with_64_channels(page, bench):
    bench.set("jammer", template="push")
    bench.set("playback", speed=20)  # until the curve and the lists are full
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.goto("/")
    page.select_option("#rows", "64")
    expect(page.locator("#evidence")).to_contain_text("12 trials")
    until(lambda: bench.read("stats")["windows"] > 500)
    bench.set("playback", speed=1 if SOAK_S > 60 else 10)  # A short look needs more signal.
    page.evaluate(COUNT_FRAMES)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    processes = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    renderers = [
        psutil.Process(p["id"]) for p in processes["processInfo"] if p["type"] == "renderer"
    ]

    def measure():
        devtools.send("HeapProfiler.collectGarbage")
        found = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
        heap = devtools.send("Runtime.getHeapUsage")
        return found | {
            "frames": page.evaluate("nFrames"),
            "heap": heap["usedSize"] + heap["backingStorageSize"],
            "resident": max(each.memory_info().rss for each in renderers),
        }

    samples = [measure()]
    for _ in range(10):
        page.wait_for_timeout(100 * SOAK_S)
        samples.append(measure())
    names = ("heap", "resident", "Nodes", "JSEventListeners", "frames", "Timestamp", "TaskDuration")
    for name in names:
        print(name, [round(each[name], 1) for each in samples])

    # Messages that come between a collection and its count only ever add to it.
    for name, slack in (("heap", 2**21), ("Nodes", 100), ("JSEventListeners", 10)):
        early, late = ([each[name] for each in part] for part in (samples[:3], samples[-4:]))
        assert min(late) < max(early) + slack, name
    assert samples[-1]["frames"] > samples[0]["frames"]
