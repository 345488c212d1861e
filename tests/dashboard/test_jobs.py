"""The queue and its worker process, through the endpoints."""

import base64
import io
import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from neurojam.audit import training_data
from neurojam.core import InputError, Template
from neurojam.core.images.patch import Patch
from neurojam.core.images.pictures import decode_picture, encode_png
from neurojam.core.storage import pack
from neurojam.core.workers import Worker, WorkerBusy, WorkerError, WorkerLost
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.jobs import background, queue
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store
from neurojam.decoder import DEFENCES, MODELS, PARADIGMS, Decoder, Preprocessing, train
from neurojam.decoder.images import ImageClassifier
from neurojam.jammer import ATTACKS
from neurojam.streamer import READERS, read_recording

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.

PIXEL, PATCH, PREVIEW = (f"/api/images/{name}" for name in ("one-pixel", "patch", "preview"))
PICTURE = encode_png(np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8))
ENDLESS = {"steps": 20_000}
CRAFT, TRAIN = "/api/templates/craft", "/api/decoders/train"
EEG = "simulated:p300"


@contextmanager
def serving(home, decoder=None, **offered):
    store = Store({"plain": decoder} if decoder else {}, home)
    monitor, tasks = Monitor(store), BackgroundTasks(home, **offered)
    app = create_app(monitor, Control(monitor, print), LiveUpdates(monitor, []), tasks)
    with closing(tasks), TestClient(app, base_url="http://127.0.0.1:8000") as client:
        if decoder:
            tasks.restore(store.decoders)
        client.on_ready = lambda: tasks.on_ready(store.decoders)
        yield client


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def decoder():
    recording = read_recording(EEG)
    first, second = (recording.crop(start, start + 6000) for start in (0, 6000))
    return train([first], validation=[second], paradigm="p300", max_steps=20, device="cpu")


@pytest.fixture(scope="module")
def api(home, decoder):
    with serving(home, decoder.to_bytes(), craft_on=[EEG]) as client:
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


def test_one_pixel_needs_only_an_image_and_is_judged_on_the_download(api, home):
    digit = api.get("/api/images/samples/digit-8").content
    found = result(api, start(api, PIXEL, digit))
    before, after = decode_picture(digit), decode_picture(download(api, found, "after.png"))
    (change,) = found["changes"]
    assert np.argwhere((before != after).any(2)).tolist() == [[change["y"], change["x"]]]

    old, new = ImageClassifier.load(home / "models/digits.safetensors").classify([before, after])
    assert [entry["index"] for entry in found["after"]["top"]] == np.argsort(-new)[:5].tolist()
    assert found["after"]["top"][0]["probability"] == pytest.approx(new.max(), abs=1e-5)
    assert found["success"] == (old.argmax() != new.argmax())
    assert (found["model"], found["target"]) == ("digits", None)


def test_one_pixel_keeps_its_budget_and_runs_the_control(api):
    found = result(api, start(api, PIXEL, pixels=5, max_queries=50, control=True, stop="label"))
    assert max(found["queries"], found["control"]["queries"]) <= found["budget"] == 50
    assert 1 < len(found["changes"]) <= 5


def test_a_patch_is_trained_and_then_applied_by_id_or_by_file(api):
    digit = api.get("/api/images/samples/digit-3").content
    job = start(api, PATCH, digit, target="7", steps=60, area=0.5, x=0.5, y=0.5, tries=20)
    found = result(api, job)
    assert found["success"]
    assert found["curve"]["patch"][-1] > found["curve"]["random"][-1] + 0.3
    assert Image.open(io.BytesIO(download(api, found, "patch.png"))).mode == "RGBA"
    assert download(api, found, "patch.pdf").startswith(b"%PDF")
    assert api.get(found["files"]["patch.pdf"], params={"size_cm": 0}).status_code == 422

    stored = download(api, found, "patch.safetensors")
    by_id = result(api, start(api, PATCH, digit, patch=job, **found["placement"]))
    by_file = result(api, start(api, PATCH, digit, {"patch": stored}, **found["placement"]))
    for applied in (by_id, by_file):
        assert download(api, applied, "after.png") == download(api, found, "after.png")
        assert applied["curve"] is None


def test_a_patch_takes_a_mask_and_a_disguise(api):
    half = np.zeros((8, 8, 1), np.uint8)
    half[:, :4] = 255
    files = {"mask": encode_png(half), "disguise": encode_png(np.full((9, 9, 3), 200, np.uint8))}
    found = result(api, start(api, PATCH, files=files, limit=0.1, steps=10, tries=0))
    patch = Patch.from_bytes(download(api, found, "patch.safetensors"))
    assert np.array_equal(patch.mask, half)
    assert 0 < np.abs(patch.pixels.astype(int) - 200).max() <= 25
    assert found["target"] == found["before"]["top"][1]["name"]


def test_a_preview_classifies_a_picture_with_and_without_a_stored_patch(api):
    digit = api.get("/api/images/samples/digit-3").content
    plain = api.post(PREVIEW, files={"image": digit}).json()
    assert (plain["top"][0]["name"], len(plain["classes"])) == ("3", 10)
    job = start(api, PATCH, digit, steps=1, tries=0)
    found = result(api, job)
    patched = api.post(PREVIEW, files={"image": digit}, data={"patch": job, **found["placement"]})
    assert base64.b64decode(patched.json()["png"]) == download(api, found, "after.png")


def test_what_only_the_worker_can_tell_fails_the_job_with_the_cause(api):
    digit = api.get("/api/images/samples/digit-0").content
    job = wait(api, start(api, PIXEL, digit, target="0"))
    assert (job["state"], job["result"]) == ("failed", None)
    assert "already '0'" in job["error"]


def test_a_template_is_crafted_on_the_decoders_training_stretches_alone(api, decoder):
    response = api.post("/api/templates/craft", json={"target": "Target", "xi": 0.3})
    assert response.status_code == 202
    found = result(api, response.json()["job"])
    template = Template.from_bytes(api.get(f"/api/templates/{found['template']}").content)
    assert (template.target, template.xi) == ("target", pytest.approx(0.3))
    assert (template.method, found["chosen"] in found["tried"]) == ("auto", True)
    rates = api.get(f"/api/jobs/{response.json()['job']}").json()["rates"]
    assert rates[-1] == found["tried"][found["chosen"]]
    assert template.crafted_on == decoder.spec.trained_on
    assert max(source.stop for source in template.crafted_on) == 12_000


def test_crafting_takes_the_options_of_the_command_and_spells_them_as_json(api):
    wanted = {"method": "noise", "timing": "mini", "n_channels": 2, "n_samples": 20}
    found = result(api, api.post(CRAFT, json=wanted).json()["job"])
    template = Template.from_bytes(api.get(f"/api/templates/{found['template']}").content)
    assert (template.timing, template.pattern.shape) == ("mini", (2, 20))
    assert 'Add "timing": "mini"' in api.post(CRAFT, json={"n_channels": 2}).json()["detail"]
    late = api.post(CRAFT, json={"cue_interval": 1}).json()["job"]  # Only the worker can tell.
    assert wait(api, late)["error"].startswith('"cue_interval" is for')


def states(client):
    return {each["id"]: each["state"] for each in client.get("/api/decoders").json()}


def test_another_decoder_is_trained_on_the_same_data_and_kept(tmp_path, decoder, monkeypatch):
    with serving(tmp_path, decoder.to_bytes(), craft_on=[EEG]) as client:
        wanted = {"model": "Shallow", "defence": "peers", "band": [1, 20], "max_steps": 2}
        job = client.post(TRAIN, json=wanted).json()["job"]
        cancelled = client.post(TRAIN, json=wanted).json()["job"]
        assert list(states(client)) == ["plain", "shallow-peers", "shallow-peers-2"]
        assert client.put("/api/decoder", json={"decoder": "shallow-peers"}).status_code == 409
        client.delete(f"/api/jobs/{cancelled}")
        found = result(client, job)
        assert states(client) == {"plain": "ready", found["decoder"]: "ready"}
        spec = Decoder.from_bytes(download(client, found, "decoder.safetensors")).spec
        assert (spec.model, spec.defence, spec.paradigm.name) == ("shallow", "peers", "p300")
        assert (spec.preprocessing.band, spec.trained_on[-1].stop) == ((1, 20), 12_000)
        # So the page can tell when this decoder is scored on its own data.
        assert read_recording(EEG).used_by(spec.trained_on) == [(0, 12_000)]
        assert found["validation"]["bca"] == spec.validation.bca

        # Two ids for one file would be one decoder to the services.
        assert (
            result(client, client.post(TRAIN, json=wanted).json()["job"])["decoder"]
            == "shallow-peers"
        )
        job = client.post(TRAIN, json={"model": "classical", "defence": "peers"}).json()["job"]
        assert 'Change "model"' in wait(client, job)["error"]
        assert list(states(client).values()) == ["ready", "ready", "failed"]
        monkeypatch.setattr(background, "MAX_TRAINED", 2)
        full = client.post(TRAIN, json={})
        assert (full.status_code, "Delete one" in full.json()["detail"]) == (409, True)
    with serving(tmp_path, decoder.to_bytes()) as restarted:
        assert states(restarted) == {"plain": "ready", "shallow-peers": "ready"}
        assert restarted.delete("/api/decoders/shallow-peers").status_code == 204
    assert not list(tmp_path.glob("decoders/*/*"))


def test_hardening_that_repeats_a_trained_decoder_is_not_done_at_each_start(
    tmp_path, decoder, monkeypatch
):
    twin = pack("decoder", 1, {}, {"model": "eegnet", "defence": "peers"})
    monkeypatch.setattr(Worker, "call", lambda *_, **__: ({}, {"decoder.safetensors": twin}))
    offered = {"craft_on": [EEG], "harden": "peers"}
    with serving(tmp_path, decoder.to_bytes(), **offered) as client:
        result(client, client.post(TRAIN, json={"defence": "peers"}).json()["job"])
        client.on_ready()
        assert result(client, client.get("/api/jobs").json()[0]["id"])["decoder"] == "eegnet-peers"
    with serving(tmp_path, decoder.to_bytes(), **offered) as restarted:
        assert states(restarted) == {"plain": "ready", "hardened": "ready"}


def test_hardening_is_such_a_job_which_holds_up_no_attack_and_is_done_once(tmp_path, decoder):
    offered = {"craft_on": [EEG], "harden": "peers"}
    with serving(tmp_path, decoder.to_bytes(), **offered) as client:
        assert states(client) == {"plain": "ready", "hardened": "preparing"}
        endless = start(client, PATCH, **ENDLESS)
        client.on_ready()
        client.on_ready()
        hardening, _ = client.get("/api/jobs").json()
        assert result(client, hardening["id"])["decoder"] == "hardened"
        assert client.get(f"/api/jobs/{endless}").json()["state"] == "running"
    assert [path.name[16:] for path in tmp_path.glob("decoders/*")] == ["-peers.safetensors"]
    with serving(tmp_path, decoder.to_bytes(), **offered) as restarted:
        restarted.on_ready()
        assert states(restarted) == {"plain": "ready", "hardened": "ready"}
        assert len(restarted.get("/api/jobs").json()) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"model": "eegnt"}, "Did you mean 'eegnet'"),
        ({"model": "os:system"}, "Unknown model"),
        ({"paradigm": "ssvp"}, "Unknown paradigm"),
        ({"defence": "adversarial", "settings": {"x": 1}}, "Did you mean 'xi'"),
        ({"settings": {"xi": 1}}, 'Add "defence"'),
        ({"max_steps": 0}, '"max_steps" cannot be 0'),
        ({"max_steps": 20_001}, '"max_steps" cannot be 20001'),
    ],
)
def test_a_bad_training_request_starts_no_job(api, body, cause):
    response = api.post(TRAIN, json=body)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert list(states(api)) == ["plain"]


def test_all_that_is_registered_is_listed(client):
    listed = client.get("/api/registry").json()
    assert {kind: [each["name"] for each in found] for kind, found in listed.items()} == {
        f"{each.kind}s": list(each) for each in (ATTACKS, MODELS, PARADIGMS, DEFENCES, READERS)
    }
    defaults = {key: each["default"] for key, each in listed["defences"][0]["settings"].items()}
    assert defaults == {"xi": None, "max_cost": 0.05}
    uploads = [suffix for reader in listed["readers"] for suffix in reader["uploads"]]
    assert ",".join(uploads) == ".edf,.bdf,.gdf,.fif,.xdf,.csv,.tsv,.txt"
    assert client.get("/api/registry/models").json() == listed["models"]
    assert client.get("/api/registry/model").status_code == 404


def test_a_worker_loads_no_web_server():
    modules = ["jobs.eeg", "jobs.images", "jobs.predictions", "state.store"]
    imports = ", ".join(f"neurojam.dashboard.{name}" for name in modules)
    script = f"import sys, {imports}; assert 'starlette' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def test_the_attacks_and_their_settings_are_listed(client):
    listed = {each["name"]: each for each in client.get("/api/attacks").json()}
    assert list(listed) == ["auto", "tlm", "search", "deepfool", "noise"]
    assert (listed["auto"]["settings"], listed["deepfool"]["can_target"]) == ({}, False)
    assert listed["tlm"]["settings"]["max_steps"]["default"] == 600


def test_crafting_refuses_data_that_the_decoder_was_not_trained_on(tmp_path, decoder, client):
    assert client.post(CRAFT).status_code == client.post(TRAIN, json={}).status_code == 409
    with serving(tmp_path, decoder.to_bytes(), craft_on=["simulated:p300:2"]) as other:
        for body in (
            {"xi": -1},
            {"xi": 1, "budget_uv": 1},
            {"method": "deepfool", "target": "target"},
            {"method": "pgd"},
            {"method": "auto", "settings": {"max_steps": 5}},
            {"settings": {"max_steps": 0}},
            {"electrodes": 0},
            {"speed": 1},
        ):
            assert other.post("/api/templates/craft", json=body).status_code == 422
        job = wait(other, other.post("/api/templates/craft").json()["job"])
        assert "not trained on" in job["error"]
        assert other.get("/api/templates").json() == []


def test_the_queue_is_bounded_and_outlives_cancels_and_a_dead_worker(api, home, monkeypatch):
    monkeypatch.setattr(queue, "MAX_WAITING", 2)
    others = set(psutil.Process().children())  # The cancel below replaces our worker.
    first = start(api, PATCH, **ENDLESS)
    wait(api, first, lambda job: job["progress"] > 0)
    waiting = [start(api, PATCH, **ENDLESS) for _ in range(2)]
    assert api.post(PIXEL, files={"image": PICTURE}).status_code == 429

    assert api.delete(f"/api/jobs/{waiting[1]}").json()["state"] == "cancelled"
    last = start(api, PIXEL, generations=1)
    assert api.delete(f"/api/jobs/{first}").json()["state"] == "cancelled"
    wait(api, waiting[0], lambda job: job["progress"] > 0)
    (worker,) = set(psutil.Process().children()) - others
    assert worker.nice() > psutil.Process().nice() or worker.nice() == 19
    worker.kill()
    assert "worker process ended" in wait(api, waiting[0])["error"]

    found = result(api, last)
    assert api.delete(f"/api/jobs/{last}").json()["result"] == found
    assert [job["id"] for job in api.get("/api/jobs").json()[:4]] == [last, *waiting[::-1], first]
    assert not list(home.glob("jobs/*/inputs"))


def test_results_survive_a_restart_and_interrupted_jobs_say_so(api, home):
    done = start(api, PIXEL, generations=1)
    found = result(api, done)
    record = json.loads((home / "jobs" / done / "job.json").read_text())
    for name, text in {
        "cut": json.dumps(record | {"id": "cut", "state": "running"}),
        "bad": "{",
    }.items():
        (home / "jobs" / name).mkdir()
        (home / "jobs" / name / "job.json").write_text(text)
    with serving(home) as restarted:
        assert result(restarted, done) == found
        assert download(restarted, found, "after.png") == download(api, found, "after.png")
        assert "dashboard stopped" in wait(restarted, "cut")["error"]
        for path in ("bad", f"{done}/files/inputs", f"{done}/files/%2e%2e", "cut/files/job.json"):
            assert restarted.get(f"/api/jobs/{path}").status_code == 404


def bomb():
    buffer = io.BytesIO()
    Image.new("1", (9000, 9000)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("path", [PIXEL, PATCH, PREVIEW])
def test_bad_requests_start_no_job(client, path, tmp_path):
    def refusal(image=PICTURE, **fields):
        response = client.post(path, files={"image": image}, data=fields)
        assert response.status_code == 422
        return response.json()["detail"]

    assert "not a picture" in refusal(b"plain text")
    assert "cut off" in refusal(PICTURE[:2000])
    assert "megapixels" in refusal(bomb())
    for model in ("microsoft/resnet-18", str(tmp_path), "../digits"):
        assert "Unknown model" in refusal(model=model)
    assert "colour" in refusal(colour="red")
    assert client.post(path, files={"image": bytes(41 * 2**20)}).status_code == 413
    assert client.post(path, data={"image": "a.png"}).status_code == 422
    assert client.get("/api/jobs").json() == []


@pytest.mark.parametrize(
    ("fields", "files", "status", "cause"),
    [
        ({"target": "toaster"}, {}, 422, "Unknown class"),
        ({"steps": 20_001}, {}, 422, '"steps" cannot be'),
        ({"steps": 0}, {}, 422, '"steps" cannot be'),
        ({"area": "nan"}, {}, 422, "area"),
        ({"limit": 0.1}, {}, 422, "disguise"),
        ({"min_area": 0.5, "max_area": 0.1}, {}, 422, "min_area"),
        ({"ensemble": ["digits", "a/b"]}, {}, 422, "Unknown model"),
        ({"patch": "../models"}, {}, 404, "No job"),
        ({"patch": "any", "steps": 5}, {}, 422, "not trained"),
        ({}, {"patch": PICTURE}, 422, "not a neurojam patch"),
        ({}, {"mask": b"text"}, 422, "The mask is not a picture"),
    ],
)
def test_bad_patch_options_name_their_cause(client, fields, files, status, cause):
    response = client.post(PATCH, files={"image": PICTURE, **files}, data=fields)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("error", "status"), [(WorkerBusy, 429), (WorkerLost, 503), (WorkerError, 500)]
)
def test_a_workers_trouble_has_its_own_status(client, monkeypatch, error, status):
    def call(*arguments, **keywords):
        raise error("The cause.")

    monkeypatch.setattr(Worker, "call", call)
    response = client.post(PREVIEW, files={"image": PICTURE})
    assert (response.status_code, response.json()) == (status, {"detail": "The cause."})
    assert ("Retry-After" in response.headers) == (status == 429)


def test_given_models_are_listed_without_their_paths(api, home, tmp_path):
    result(api, start(api, PIXEL, generations=0))
    path = tmp_path / "My Model.safetensors"
    path.write_bytes((home / "models/digits.safetensors").read_bytes())
    with serving(tmp_path, image_models=[str(path), "owner/name"]) as client:
        listed = client.get("/api/images/models")
    assert str(tmp_path) not in listed.text
    assert [model["id"] for model in listed.json()] == [
        "digits",
        "photos",
        "my-model",
        "owner/name",
    ]
    with pytest.raises(InputError, match="not an image classifier"):
        BackgroundTasks(tmp_path, image_models=[str(tmp_path / "absent.safetensors")])


def test_training_stretches_are_found_in_a_file_at_another_rate(toy_decoder):
    source = "simulated:p300"
    stretch = read_recording(source, resample=100).crop(1000, 5000)
    preprocessing = Preprocessing.of(PARADIGMS["p300"], 100.0)
    spec = toy_decoder.spec.replace(trained_on=(stretch.source,), preprocessing=preprocessing)
    (found,) = training_data(Decoder(spec, toy_decoder.classifier), [source])
    assert (found.sfreq, found.start, found.stop) == (100, 1000, 5000)
    assert [each.label for each in found.events] == [each.label for each in stretch.events]
