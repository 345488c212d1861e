"""Uploading and choosing recordings and decoders, with the test playing the services."""

from io import BytesIO

import pytest

from neurojam.core.eeg.recording import unpack_recording
from neurojam.core.live.messages import DecoderRefused, Playback, PlaybackAnswer
from neurojam.core.storage import file_hash, pack
from neurojam.dashboard.state.recordings import RecordingFiles
from neurojam.streamer.export import write_recording


def test_an_upload_is_kept_and_is_replayed_only_if_it_fits(
    client, others, source, decoder_info, toy_recording, tmp_path
):
    recording = toy_recording(n_trials=4)
    write_recording(recording, tmp_path / "a.edf")
    files = {"file": ("../../My run.EDF", (tmp_path / "a.edf").read_bytes())}
    name = client.post("/api/recordings", files=files).json()["id"]
    assert name.startswith("my-run-")
    kept = unpack_recording(RecordingFiles(tmp_path / "home").read(name), source=name)
    assert (kept.events[:4], kept.simulated) == (recording.events, True)
    assert kept.data[:, : recording.n_times] == pytest.approx(recording.data, abs=0.01)

    def choose(**decoder):
        sha256 = file_hash(repr(decoder).encode())
        others.monitor.on_decoder(decoder_info.model_copy(update=decoder | {"sha256": sha256}))
        return client.put("/api/playback", json={"recording": name})

    assert choose().status_code == 409  # The stream is no replay.
    others.monitor.on_source(source.model_copy(update={"replay": True}))
    assert "cues are T1, T2" in choose().json()["detail"]
    assert "needs Oz" in choose(ch_names=("Oz",)).json()["detail"]
    assert not others.swaps
    assert "needs Oz" in client.get("/api/recordings").json()[1]["misfit"]

    others.answer = lambda order: PlaybackAnswer(id=order.id)
    assert choose(event_map={"a": "fists", "b": "feet"}).status_code == 200
    (order,) = others.swaps
    assert isinstance(order, Playback)
    assert client.get(f"/api/files/{order.recording}").status_code == 404  # lent only meanwhile
    others.monitor.on_source(source.model_copy(update={"replay": True, "sha256": order.recording}))
    assert client.delete(f"/api/recordings/{name}").status_code == 409


@pytest.fixture
def files(tmp_path, monkeypatch):
    """It reads in this process, which is quicker."""
    monkeypatch.setattr(RecordingFiles, "_in_worker", lambda _, read, *a, **kw: read(*a, **kw))
    return RecordingFiles(tmp_path / "home", ["a/run.edf", "b/run.edf"])


def test_each_content_has_one_entry_and_its_own_name(files, toy_recording, decoder_info, tmp_path):
    def add(seed, name):
        write_recording(toy_recording(seed, n_trials=2), tmp_path / "a.edf", overwrite=True)
        return files.add(name, BytesIO((tmp_path / "a.edf").read_bytes()))

    first, second = add(1, "My run.edf"), add(2, "My run.edf")
    assert add(1, "copy.edf") == first == add(1, "My run.edf")
    names = ["As at the start", "run.edf", "run.edf (2)", "My run.edf", "My run.edf (2)"]
    assert [each.name for each in files.listed(None)] == names

    files.remove(first.id)
    third = add(3, "My run.edf")  # The history must tell it from the deleted one.
    restarted = RecordingFiles(tmp_path / "home").listed(decoder_info)[1:]
    assert {each.id: each.name for each in restarted} == {
        second.id: "My run.edf (2)",
        third.id: "My run.edf (3)",
    }
    assert all("cues are T1, T2" in each.misfit for each in restarted)


@pytest.mark.parametrize(
    ("paths", "start_s", "name"),
    [
        (["/data/first.edf", "/data/run.edf"], 0, "first.edf, run.edf"),
        (["/data/run.edf"], 80.2, "run.edf, from 80 s"),
        (["/data/run.edf"], 0, "run.edf, as at the start"),
    ],
)
def test_the_streamers_own_recording_has_its_real_name(files, source, paths, start_s, name):
    own = source.model_copy(update={"own_recordings": paths, "own_start_s": start_s})
    files.on_source(own.model_copy(update={"recordings": ("upload.edf",), "sha256": "0" * 64}))
    assert files.get("own").name == files.name_of(own) == name


@pytest.mark.parametrize(("name", "cause"), [("a.vhdr", "single file"), ("a.edf", "a.edf")])
def test_what_is_no_recording_is_refused_and_not_kept(client, name, cause):
    response = client.post("/api/recordings", files={"file": (name, b"nonsense")})
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert "upload_raw" not in response.json()["detail"]
    assert [each["id"] for each in client.get("/api/recordings").json()] == ["own"]


def test_a_decoder_that_is_unknown_unready_or_refused_changes_nothing(client, others):
    def choose(name):
        return client.put("/api/decoder", json={"decoder": name}).status_code

    decoders = others.monitor.store.decoders
    decoders.announce("later", None, "peers")
    decoders.put(decoders.first.model_copy(update={"id": "unfit", "sha256": "1" * 64}))
    refusal = DecoderRefused(sha256="1" * 64, cause="unfit", reason="It needs Oz.")
    others.answer = lambda wanted: wanted.sha256 == refusal.sha256 and refusal
    assert [choose(name) for name in ("plian", "later", "unfit", "plain")] == [404, 409, 422, 200]
    assert client.get("/api/decoder").json()["decoder"] == "plain"


def test_a_decoder_is_deleted_unless_it_is_needed(client, others, decoder_info, tmp_path):
    def delete(name):
        return client.delete(f"/api/decoders/{name}").status_code

    decoders = others.monitor.store.decoders
    for name in ("running", "spare"):
        (path := tmp_path / "home" / name).write_bytes(pack("decoder", 1, {}, {"model": name}))
        decoders.add(name, path.read_bytes(), path)
    decoders.announce("later", None, "peers")
    decoders.announce("failed", None, "peers", error="No.")
    running = decoder_info.model_copy(update={"sha256": decoders.get("running").sha256})
    others.monitor.on_decoder(running)

    assert [delete(name) for name in ("plain", "running", "later", "x")] == [409, 409, 409, 404]
    assert [delete(name) for name in ("spare", "failed")] == [204, 204]
    assert [(tmp_path / "home" / name).exists() for name in ("running", "spare")] == [True, False]
    listed = client.get("/api/decoders").json()
    trained = {each["id"]: each["trained"] for each in listed}
    assert trained == {"plain": False, "running": True, "later": True}
    assert not {"content", "sha256", "kept"} & listed[1].keys()
