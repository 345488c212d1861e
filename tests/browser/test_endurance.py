"""Many viewers, and a long look at 64 channels. NEUROJAM_SOAK_S sets the length of both.

With `-s` they print the figures of docs/dashboard.md.
"""

import asyncio
import json
import os
import socket
import time

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from websockets.asyncio.client import connect

SOAK_S = float(os.environ.get("NEUROJAM_SOAK_S", 8))
pytestmark = pytest.mark.timeout(240 + 2 * SOAK_S)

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

    async def read():
        """Each signal's index and time of arrival."""
        seen, ends = {}, time.monotonic() + SOAK_S
        async with connect(url, proxy=None) as viewer:
            while time.monotonic() < ends or len(seen) < 60:
                if (message := json.loads(await viewer.recv()))["type"] == "signal":
                    seen[message["index"]] = time.monotonic()
        return seen

    async def watch():
        with socket.socket() as small:
            small.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            small.connect(address)
            async with connect(url, sock=small, max_queue=1, ping_interval=None, close_timeout=0):
                return await asyncio.gather(*(read() for _ in range(19)))

    views = asyncio.run(watch())
    first, last = max(map(min, views)), min(map(max, views))
    shared = [index for index in sorted(set().union(*views)) if first <= index <= last]
    assert len(shared) > 30
    assert all(index in seen for seen in views for index in shared)
    assert bench.read("stats")["samples_lost"] == 0
    made = bench.pipeline.statuses["decoder"].decisions
    bench.until(lambda: bench.read("runs")[0]["n_decisions"] >= made)
    spread_ms = 1e3 * np.ptp([[seen[index] for index in shared] for seen in views], axis=0)
    print(f"{len(shared)} blocks; ms from first to last viewer", np.percentile(spread_ms, [50, 99]))
    print("delays", bench.read("health")["delays_ms"], "decisions", made)


def test_the_pages_memory_is_flat_with_64_channels(page, bench):
    bench.set("jammer", template="push")
    bench.set("playback", speed=20)  # until the curve and the lists are full
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.goto("/")
    page.select_option("#rows", "64")
    expect(page.locator("#evidence")).to_contain_text("12 trials")
    bench.until(lambda: bench.read("stats")["windows"] > 500)
    bench.set("playback", speed=1)
    page.evaluate(COUNT_FRAMES)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    processes = page.context.browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
    renderers = [
        psutil.Process(p["id"]) for p in processes["processInfo"] if p["type"] == "renderer"
    ]

    samples = []
    for _ in range(5):
        page.wait_for_timeout(200 * SOAK_S)
        devtools.send("HeapProfiler.collectGarbage")
        found = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
        found |= devtools.send("Runtime.getHeapUsage") | {"frames": page.evaluate("nFrames")}
        found["heap"] = found["usedSize"] + found["backingStorageSize"]
        found["resident"] = max(each.memory_info().rss for each in renderers)
        samples.append(found)
    for name in ("heap", "resident", "Nodes", "JSEventListeners", "frames", "TaskDuration"):
        print(name, [round(each[name], 1) for each in samples])

    first, last = samples[0], samples[-1]
    assert last["frames"] > first["frames"]
    assert last["heap"] < first["heap"] + 2**20
    assert last["Nodes"] < first["Nodes"] + 50
    assert last["JSEventListeners"] <= first["JSEventListeners"] + 5
