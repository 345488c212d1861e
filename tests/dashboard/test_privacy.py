"""Viewers are shown no folder of the machine that the bench runs on."""

import os
from functools import partial
from io import BytesIO

import pytest
from job_client import PATCH, PICTURE, PIXEL, serving, start, wait

from neurojam.core import InputError
from neurojam.core.workers import Worker
from neurojam.dashboard.jobs.data import JobData
from neurojam.dashboard.state.recordings import RecordingFiles
from neurojam.decoder import images, train
from neurojam.streamer.export import write_recording
from neurojam.streamer.images import read_bundled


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


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(RecordingFiles, "_in_worker", lambda _, read, *a, **kw: read(*a, **kw))


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("gone.edf::unit=mV", "gone.edf"),
        ("damaged.edf::unit=mV", "damaged.edf"),
        ("alone.vhdr", "alone.eeg"),
        ("whole_raw.fif::event_table={}/tables/gone.csv", "gone.csv"),
    ],
)
def test_an_unreadable_recording_names_none(in_process, toy_recording, tmp_path, typed, named):
    (tmp_path / "damaged.edf").write_bytes(b"0" * 999)
    for name in ("alone.vhdr", "whole_raw.fif"):
        write_recording(toy_recording(n_trials=2), tmp_path / name)
    (tmp_path / "alone.eeg").unlink()
    source = f"{tmp_path}/{typed.format(tmp_path)}"
    files = RecordingFiles(tmp_path / "home", [source])
    for read in (lambda: files.read([*files.entries][-1]), JobData(craft_on=(source,)).training):
        with pytest.raises(InputError, match=named) as refusal:
            read()
        assert tmp_path.name not in str(refusal.value)


def test_an_upload_that_is_gone_names_none(in_process, toy_recording, tmp_path):
    write_recording(toy_recording(n_trials=2), tmp_path / "run.edf")
    files = RecordingFiles(tmp_path / "home")
    entry = files.add("run.edf", BytesIO((tmp_path / "run.edf").read_bytes()))
    entry.kept.unlink()
    with pytest.raises(InputError, match=f"Cannot read the recording {entry.kept.name}:"):
        files.read(entry.id)


@pytest.mark.only_on("linux", "darwin", why="Windows cannot move an open database")
def test_a_home_that_cannot_be_written_names_none(client, template, tmp_path, caplog):
    for name in ("templates", "jobs"):
        (tmp_path / "home" / name).write_text("a file where the folder should be")
    (tmp_path / "home/history.sqlite").rename(tmp_path / "moved")
    (tmp_path / "home/history.sqlite").mkdir()
    for response in (
        client.post("/api/templates", files={"file": template.to_bytes()}),
        client.post(PIXEL, files={"image": PICTURE}),
        client.get("/api/runs"),
    ):
        assert response.status_code == 507
        assert tmp_path.name not in response.text
    assert str(tmp_path / "home/jobs") in caplog.text


def test_a_job_whose_files_cannot_be_written_names_none(tmp_path, monkeypatch):
    monkeypatch.setattr(Worker, "call", lambda *_, **__: ({}, {"job.json/after.png": b""}))
    with serving(tmp_path) as client:
        job = wait(client, start(client, PIXEL))
    assert job["error"].startswith("The job's files could not be stored (")
    assert tmp_path.name not in str(job)


def test_image_models_and_their_pictures_name_none(tmp_path, monkeypatch):
    monkeypatch.setattr(Worker, "call", lambda _, task, **keywords: task(**keywords))
    monkeypatch.setattr(images, "train", partial(images.train, epochs=1))
    for name in ("mine", "gone"):
        images.train(read_bundled("digits"), device="cpu").save(tmp_path / f"{name}.safetensors")
    (tmp_path / "pictures").mkdir()
    (tmp_path / "models").write_text("a file where the folder should be")
    given = [str(tmp_path / f"{name}.safetensors") for name in ("mine", "gone")]
    with serving(tmp_path, image_models=given, image_data=tmp_path / "pictures") as client:
        (tmp_path / "gone.safetensors").unlink()
        for model, named in (("digits", "models/digits"), ("gone", "gone"), ("mine", "pictures")):
            error = wait(client, start(client, PATCH, model=model))["error"]
            assert named in error.replace(os.sep, "/")
            assert tmp_path.name not in error
