"""A dashboard without services, and starting and following its jobs through the endpoints."""

import time
from contextlib import closing, contextmanager

import numpy as np
from fastapi.testclient import TestClient

from neurojam.core.images.pictures import encode_png
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store

PIXEL, PATCH, PREVIEW = (f"/api/images/{name}" for name in ("one-pixel", "patch", "preview"))
PICTURE = encode_png(np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8))
ENDLESS = {"steps": 20_000}


@contextmanager
def serving(home, decoder=None, **offered):
    store = Store({"plain": decoder} if decoder else {}, home)
    monitor, tasks = Monitor(store), BackgroundTasks(home, **offered)
    app = create_app(monitor, Control(monitor, print), LiveUpdates(monitor, []), tasks)
    with closing(tasks), TestClient(app, base_url="http://127.0.0.1:8000") as client:
        if decoder:
            tasks.restore(store)
        client.tasks = tasks
        client.on_ready = lambda: tasks.on_ready(store)
        yield client


def start(client, path, image=PICTURE, files=None, **fields):
    response = client.post(path, files={"image": image, **(files or {})}, data=fields)
    assert response.status_code == 202, response.text
    return response.json()["job"]


def wait(client, job_id, until=lambda job: job["state"] not in ("queued", "running")):
    deadline = time.monotonic() + 400
    while not until(job := client.get(f"/api/jobs/{job_id}").json()):
        assert job["state"] in ("queued", "running"), job
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return job


def result(client, job_id):
    job = wait(client, job_id)
    assert (job["state"], job["progress"], job["error"]) == ("done", 1, None)
    return job["result"]


def download(client, found, name):
    return client.get(found["files"][name]).content
