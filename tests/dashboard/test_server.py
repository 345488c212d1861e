"""`neurojam serve` as a process, on a real broker and real sockets."""

import json
import socket
import time
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from neurojam.audit.launcher import Supervisor
from neurojam.core import InputError
from neurojam.core.live.address import BenchAddress, free_port, listens
from neurojam.core.live.fetch import fetch
from neurojam.core.live.messages import (
    Decision,
    Decisions,
    Preview,
    Swap,
    SwapRefused,
    WantedDecoder,
)
from neurojam.core.live.mqtt import MqttClient
from neurojam.core.storage import pack

DECODER = pack("decoder", 1, {}, {})
MARKUP = "<img src=x onerror=alert(1)>"


class Served:
    def __init__(self, supervisor, folder):
        self.supervisor, self.folder = supervisor, folder
        self.bench, self.port = BenchAddress(f"127.0.0.1:{free_port()}", "test"), 0
        (folder / "decoder").write_bytes(DECODER)
        supervisor.start("broker", ["broker", f"--port={self.bench.port}"])
        self.wait(lambda: listens(self.bench.port))
        self.port = free_port()
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=60
        )
        self.start()

    def arguments(self, decoder="decoder"):
        options = [f"--broker={self.bench.broker}", "--run=test", f"--port={self.port}"]
        return [
            "serve",
            *options,
            f"--home={self.folder}",
            f"--note={MARKUP}",
            str(self.folder / decoder),
        ]

    def start(self):
        self.supervisor.start("serve", self.arguments())
        self.wait(lambda: listens(self.port))
        self.wait(lambda: self.http.get("/api/health").json()["services"]["dashboard"] == "running")

    def stop(self):
        child = self.supervisor.children["serve"]
        child.ask_to_stop()
        assert child.process.wait(60) == 0
        del self.supervisor.children["serve"]

    def process(self, name):
        return psutil.Process(self.supervisor.children[name].process.pid)

    def listening(self, name):
        return [
            item.laddr for item in self.process(name).net_connections() if item.status == "LISTEN"
        ]

    def wait(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            self.supervisor.check()
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Supervisor() as supervisor:
        served = Served(supervisor, tmp_path_factory.mktemp("home"))
        with closing(served.http):
            yield served


def test_it_offers_the_decoder_on_loopback(served):
    wanted = []
    with MqttClient(served.bench, None, {WantedDecoder: wanted.append}):
        served.wait(lambda: wanted)
    assert fetch(str(served.http.base_url), wanted[0].sha256) == DECODER
    assert served.listening("serve") == [("127.0.0.1", served.port)]


@pytest.mark.only_on("linux", "win32", why="macOS does not list another process's libraries")
def test_it_loads_no_torch(served):
    assert not any("torch_cpu" in item.path for item in served.process("serve").memory_maps())


@pytest.mark.parametrize(
    ("decoder", "cause"), [("decoder", "choose another with --port"), ("absent", "Check the path")]
)
def test_bad_input_is_one_message(served, decoder, cause):
    with Supervisor() as second:
        second.start("serve", served.arguments(decoder))
        second.children["serve"].process.wait(90)
        with pytest.raises(InputError, match=cause):
            second.check()


def test_a_viewer_that_stops_reading_holds_up_nobody(served):
    signal = np.zeros((64, 256), "<f4").tobytes()
    fields = {
        "step": 1,
        "segment": 0,
        "sfreq": 100,
        "clean": signal,
        "jammed": signal,
        "events": (),
    }
    url = f"ws://127.0.0.1:{served.port}/api/live"
    stuck = socket.create_connection(("127.0.0.1", served.port))
    stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    options = {"max_queue": 1, "close_timeout": 0, "proxy": None}
    with (
        connect(url, sock=stuck, **options),
        connect(url, proxy=None) as reading,
        MqttClient(served.bench, None, {}) as link,
    ):
        for index in range(100):  # 17 MB, several times what the sockets can hold
            link.send(Preview(index=index, ch_names=("Cz",) * 64, **fields))
            while (message := json.loads(reading.recv(60)))["type"] != "signal":
                pass
            assert message["index"] == index


def check_targets(page, link, decoder_info):
    """SSVEP's panel: the targets by frequency, each with its two scores."""
    facts = {"classes": ("rest", MARKUP, "8.57Hz"), "frequencies": {MARKUP: 13, "8.57Hz": 60 / 7}}
    link.send(decoder_info.model_copy(update=facts | {"sha256": "1" * 64}))
    window = Decision(
        kind="window", index=50, recording=0, segment=0, cue=None, label=None, swap=0, latency_ms=1,
        clean=MARKUP, clean_probabilities=(0.1, 0.7, 0.2),
        jammed="8.57Hz", jammed_probabilities=(0, 0.05, 0.95),
    )  # fmt: skip
    link.send(Decisions(decisions=(window,)))
    names = ["8.57 Hz", f"{MARKUP} 13 Hz", "rest no flicker"]
    expect(page.locator("#targets li > :first-child")).to_have_text(names)
    expect(page.locator("#targets .clean b")).to_have_text(["20%", "70%", "10%"])
    expect(page.locator("#targets .jammed b")).to_have_text(["95%", "5%", "0%"])
    expect(page.locator("#targets .leads b")).to_have_text(["95%", "70%"])
    expect(page.locator("#steering")).to_be_hidden()


def test_the_page_says_when_it_is_not_live_and_keeps_names_as_text(
    served, chromium, template, source, decoder_info
):
    content = replace(template, target=MARKUP).to_bytes()
    name = served.http.post("/api/templates", files={"file": (MARKUP, content)}).json()["id"]
    expect.set_options(timeout=60_000)

    def refuse(swap):
        link.send(SwapRefused(id=swap.id, cause="unavailable", reason=f"No {MARKUP}"))

    with sync_playwright() as playwright, MqttClient(served.bench, None, {Swap: refuse}) as link:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto(str(served.http.base_url))
        expect(page.locator("#status")).to_contain_text("the jammer is starting")

        link.send(source.model_copy(update={"recordings": (MARKUP,), "simulated": True}))
        facts = {"classes": (MARKUP, "feet"), "evoked": True, "paradigm_title": MARKUP}
        link.send(decoder_info.model_copy(update=facts))
        expect(page.locator("#model")).to_have_text(f"eegnet · {MARKUP}")
        expect(page.locator("#steering-title")).to_contain_text("How sure it is")
        with (
            MqttClient(served.bench, "streamer", {}) as a,
            MqttClient(served.bench, "jammer", {}) as b,
            MqttClient(served.bench, "decoder", {}) as c,
        ):
            for service in (a, b, c):
                service.report(state="running")
            expect(page.locator("#status")).to_have_text("Waiting for the first decision…")
        expect(page.locator("#status")).to_contain_text("the decoder has stopped")
        expect(page.locator("#simulated")).to_be_visible()

        page.click(f".choice[value='{name}']")
        for part in ("footer .refusal", "#recording", "#notes", "#templates", "#clean-matrix"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("img").count() == 1  # the logo
        expect(page.locator("#templates [aria-pressed=true]")).to_contain_text("Off")

        check_targets(page, link, decoder_info)

        served.stop()
        expect(page.locator("#status")).to_contain_text("Disconnected")
        expect(page.locator(f".choice[value='{name}']")).to_be_disabled()
        served.start()
        expect(page.locator(f".choice[value='{name}']")).to_be_enabled()
