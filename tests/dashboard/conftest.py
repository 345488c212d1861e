"""The dashboard in this process, with the test playing the other services."""

import asyncio
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from job_client import serving

from neurojam.core import Template
from neurojam.core.live.messages import (
    SERVICES,
    Decision,
    Decisions,
    DecoderInfo,
    DecoderRefused,
    ReplaySource,
    Status,
    SwapConfirmed,
)
from neurojam.core.storage import file_hash, pack
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.history.recorder import Recorder
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store

CH_NAMES = ("C3", "C4")
DECODER = pack("decoder", 1, {}, {"model": "eegnet"})


@pytest.fixture
def template():
    pattern = np.random.default_rng(0).uniform(-0.2, 0.2, (2, 50))
    spread_uv = np.array([10.0, 20.0])
    return Template(pattern, spread_uv, CH_NAMES, 100.0, 0.2, "free", "stream", "tlm", "fists")


@pytest.fixture
def given(tmp_path, template):
    paths = [tmp_path / "fists.safetensors", tmp_path / "noise.safetensors"]
    template.save(paths[0])
    replace(template, method="noise", target=None).save(paths[1])
    return paths


@pytest.fixture
def source():
    return ReplaySource(
        recordings=("/data/run.edf",),
        ch_names=CH_NAMES,
        sfreq=100,
        simulated=False,
        speed=1,
        loop=True,
        first_index=0,
    )


@pytest.fixture
def decoder_info():
    return DecoderInfo(
        sha256=file_hash(DECODER),
        model="eegnet",
        paradigm="mi",
        classes=("fists", "feet"),
        event_map={"T1": "fists", "T2": "feet"},
        ch_names=CH_NAMES,
        sfreq=100,
        simulated=False,
        device="cpu",
        band=(4, 40),
        overlap_s=1,
    )


class StandIns:
    """The other services. ``answer`` turns a request into its service's reply, or into None."""

    def __init__(self, store, recorder):
        self.now, self.index, self.swaps = 0.0, 0, []
        self.monitor = Monitor(store, lambda: self.now, recorder)
        self.control = Control(self.monitor, self._ask)
        self.answer = lambda swap: SwapConfirmed(swap=swap, from_sample=self.index)

    def _ask(self, swap):
        self.swaps.append(swap)
        if reply := self.answer(swap):
            handlers = {
                SwapConfirmed: self.control.on_confirmed,
                DecoderRefused: self.control.on_decoder_refused,
            }
            handle = handlers.get(type(reply), self.control.on_answer)
            asyncio.get_running_loop().call_soon(handle, reply)

    def decide(self, clean, jammed, **fields):
        """One window, or with a ``cue`` one trial, under the last swap that was asked for."""
        self.index += 25
        defaults = {
            "kind": "trial" if "cue" in fields else "window",
            "index": self.index,
            "recording": 0,
            "segment": 0,
            "cue": None,
            "label": None,
            "clean_probabilities": (0.5, 0.5),
            "jammed_probabilities": (0.5, 0.5),
            "swap": self.swaps[-1].id if self.swaps else 0,
            "latency_ms": 1,
        }
        message = Decisions(decisions=(Decision(clean=clean, jammed=jammed, **defaults | fields),))
        self.monitor.on_decisions(message)
        return message


@pytest.fixture
def others(tmp_path, given, source, decoder_info):
    recorder = Recorder(tmp_path / "home")
    others = StandIns(Store({"plain": DECODER}, tmp_path / "home", given), recorder)
    others.monitor.on_source(source)
    others.monitor.on_decoder(decoder_info)
    for service in SERVICES:
        others.monitor.on_status(Status(service=service, state="running"))
    with closing(recorder):
        yield others


@pytest.fixture
def client(others, tmp_path):
    tasks = BackgroundTasks(tmp_path / "home")
    feed = LiveUpdates(others.monitor, ["a note"])
    app = create_app(others.monitor, others.control, feed, tasks, [tmp_path / "reports"])
    with closing(tasks), TestClient(app, base_url="http://127.0.0.1:8000") as client:
        yield client


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def api(home):
    """A dashboard with no services, whose worker lasts for the whole file."""
    with serving(home) as client:
        yield client
