"""A package that imports torch works over HTTP, and the dashboard itself loads none of it."""

import os
import subprocess
import sys

from neurojam.decoder import train
from neurojam.streamer import read_recording, write_recording

ENTRY_POINTS = """
[neurojam.attacks]
flat = heavy:Flat
blind = heavy:Blind
broken = no_such_module:Attack
[neurojam.models]
dense = heavy:Dense
[neurojam.paradigms]
rhythm = heavy:RHYTHM
[neurojam.defences]
clip = heavy:Clip
[neurojam.readers]
noise = heavy:READER
"""
PLUGIN = """
from collections.abc import Callable

import numpy as np
import torch

from neurojam.decoder import InputDefence, Network, Paradigm
from neurojam.jammer import Solution, TemplateAttack
from neurojam.streamer import Reader, Signal


class Flat(TemplateAttack):
    name, title, summary = "flat", "An offset", "It adds a constant."
    level: float = 1

    def run(self, problem, aims, progress):
        return [Solution(np.full(problem.shape, self.level)) for _ in aims]


class Blind(Flat):
    name = "blind"
    hook: Callable = abs  # It has no JSON Schema.


class Dense(Network):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs, n_times)
        self.dense = torch.nn.Linear(n_chans * n_times, n_outputs)

    def forward(self, x):
        return self.dense(x.flatten(1))


class Clip(InputDefence):
    name, title, summary = "clip", "Clipping", "It clips."
    at: float = 3

    def transform(self, windows, spec):
        return windows.clamp(-self.at, self.at)


def read(path, options):
    return Signal(np.random.default_rng(0).normal(0, 10, (2, 999)), ["C3", "C4"], 100)


RHYTHM = Paradigm(name="rhythm", title="A rhythm", summary="waves", band=(5, 30), window=(1, 2))
READER = Reader(name="noise", title="Noise", suffixes=[".noise"], uploads=[".noise"], read=read)
"""
SESSION = """
import sys, time
from contextlib import closing
from pathlib import Path

from fastapi.testclient import TestClient

from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store


def result(path, **wanted):
    started = client.post(path, json=wanted)
    assert started.status_code == 202, started.text
    while not (job := client.get(f"/api/jobs/{started.json()['job']}").json())["result"]:
        assert not job["error"], job
        time.sleep(0.1)
    return job["result"]


home = Path("home").absolute()
monitor = Monitor(Store({"plain": Path("decoder").read_bytes()}, home))
tasks = BackgroundTasks(home, craft_on=["toy_raw.fif"], harden="clip")
app = create_app(monitor, Control(monitor, print), LiveUpdates(monitor), tasks)
with closing(tasks), TestClient(app, base_url="http://127.0.0.1:8000") as client:
    titles = [each[-1]["title"] for each in client.get("/api/registry").json().values()]
    assert titles == ["An offset", "Dense", "A rhythm", "Clipping", "Noise"], titles
    assert "broken" not in client.get("/api/attacks").text
    assert "cannot be loaded" in client.get("/api/registry/attacks").json()[-2]["error"]
    assert "cannot be described" in client.get("/api/registry/attacks").json()[-3]["error"]

    wrong = {"method": "flat", "settings": {"level": "a"}}
    refused = client.post("/api/templates/craft", json=wrong)
    assert (refused.status_code, refused.json()["detail"][:14]) == (422, '"level" cannot')
    assert result("/api/templates/craft", method="flat", settings={"level": 0.5})["template"]

    chosen = {"model": "dense", "paradigm": "rhythm", "defence": "clip", "settings": {"at": 2}}
    name = result("/api/decoders/train", **chosen, max_steps=2)["decoder"]
    assert client.get("/api/decoders").json()[1]["id"] == name == "dense-rhythm-clip"
    assert client.post("/api/recordings", files={"file": ("a.NOISE", b"x")}).status_code == 201
assert not {"torch", "heavy"} & set(sys.modules)
"""


def test_each_kind_of_plugin_works_and_stays_in_the_workers(tmp_path, toy_recording):
    (record := tmp_path / "heavy-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: heavy\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(ENTRY_POINTS)
    (tmp_path / "heavy.py").write_text(PLUGIN)
    (path,) = write_recording(toy_recording(n_trials=20), tmp_path / "toy_raw.fif")
    train([read_recording(path)], paradigm="mi", model="classical").save(tmp_path / "decoder")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, "-P", "-c", SESSION], os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
