"""Viewers are shown no folder of the machine that the bench runs on."""

import pytest
from job_client import serving, wait

from neurojam.core.workers import Worker
from neurojam.decoder import train
from neurojam.streamer.export import write_recording


def test_the_state_names_none(others, client, source, tmp_path):
    paths = {"recordings": (f"{tmp_path}/run.edf",), "own_recordings": (f"{tmp_path}/own.edf",)}
    others.monitor.on_source(source.model_copy(update=paths))
    with client.websocket_connect("ws://127.0.0.1:8000/api/live") as socket:
        state = socket.receive_text()
    assert '"own_recordings":["own.edf"]' in state
    assert tmp_path.name not in state


@pytest.mark.parametrize("path", ["templates/craft", "decoders/train", "decoders/breaking-point"])
def test_a_job_names_none(toy_recording, tmp_path, monkeypatch, path):
    monkeypatch.setattr(Worker, "call", lambda _, task, **keywords: task(**keywords))
    seen, unseen = (str(tmp_path / f"{name}_raw.fif") for name in ("seen", "unseen"))
    recording = toy_recording(n_channels=3, strength=0)
    recording.data[:, 300] = float("nan")  # So that there is something to say of it.
    write_recording(recording, seen)
    write_recording(toy_recording(1, n_channels=3, strength=0), unseen)
    content = train(seen, model="classical").to_bytes()
    with serving(tmp_path, content, craft_on=[seen], test_on=[unseen]) as client:
        body = {"method": "noise"} if "craft" in path else {}
        job = wait(client, client.post(f"/api/{path}", json=body).json()["job"])
    assert job["state"] == "done"
    assert tmp_path.name not in str(job)
