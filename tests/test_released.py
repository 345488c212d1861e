"""What release 0.1.0 stored still opens, and decides as it did. Each test works on a copy."""

import csv
import io
import json
import shutil
from contextlib import closing

import pytest
from api_document import Document
from fastapi.testclient import TestClient

from neurojam.audit import evaluate
from neurojam.core import Template
from neurojam.core.eeg.recording import unpack_recording
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.history.recorder import Recorder
from neurojam.dashboard.jobs.queue import KINDS
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store
from neurojam.decoder import Decoder
from neurojam.streamer import read_recording

PATCH_JOB = "3415a84981bd2e6a"
STUDY = """
breaking_point = false
paradigm = "p300"
events = ["target", "nontarget"]
channels = ["Cz", "Pz", "PO7", "PO8"]
decoders = [{ model = "eegnet", max_steps = 40 }]
folds = 3
[subjects]
simulated = "simulated:p300"
[[attacks]]
method = "noise"
"""


@pytest.fixture
def stored(released, tmp_path):
    """A copy that can be written to."""
    copy = shutil.copytree(released / "0.1.0", tmp_path / "0.1.0", copy_function=shutil.copyfile)
    for folder in copy.glob("**/"):
        folder.chmod(0o755)
    return copy


@pytest.fixture
def store(stored):
    return Store({"plain": (stored / "mi-eegnet.safetensors").read_bytes()}, stored / "home")


@pytest.fixture
def client(stored, store):
    """The dashboard on the stored home folder, with the stored audit as `--reports`."""
    home = stored / "home"
    with (
        closing(Recorder(home)) as recorder,
        closing(BackgroundTasks(home, device="cpu")) as workshop,
    ):
        monitor = Monitor(store, recorder=recorder)
        control, feed = Control(monitor, lambda message: None), LiveUpdates(monitor, [])
        app = create_app(monitor, control, feed, workshop, [stored / "audit"])
        with TestClient(app, base_url="http://127.0.0.1:8000") as client:
            yield client


def get(client, address):
    return client.get(address).raise_for_status()


def test_every_decoder_and_template_decides_as_before(stored):
    expected = json.loads((stored / "expected.json").read_text())
    covered = {case[kind] for case in expected for kind in ("decoder", "template")}
    assert covered == {path.name for path in stored.glob("*.safetensors")}
    for case in expected:
        decoder = Decoder.load(stored / case["decoder"], "cpu")
        recording = read_recording(stored / case["recording"])
        trials = evaluate(decoder, [recording], Template.load(stored / case["template"])).trials
        clean = " ".join(trial.clean for trial in trials)
        attacked = " ".join(trial.attacked for trial in trials)
        assert case | {"clean": clean, "attacked": attacked} == case


def test_the_runs_are_listed_with_every_decision(client):
    runs = [run for run in get(client, "/api/runs").json() if not run["current"]]
    assert {run["id"]: run["n_decisions"] for run in runs} == {1: 1691, 2: 2}
    for run in runs:
        address = f"/api/runs/{run['id']}"
        detail = get(client, address).json()
        assert (detail["version"], len(detail["swaps"])) == ("0.1.0", run["n_swaps"])
        assert detail["conditions"]
        rows = list(csv.DictReader(io.StringIO(get(client, f"{address}/decisions.csv").text)))
        records = get(client, f"{address}/export.json").json()["decisions"]
        assert len(rows) == len(records) == run["n_decisions"]
    assert sum(run["n_swaps"] for run in runs) == 4


def test_the_jobs_are_listed_with_their_results_and_files(client, stored):
    folders = {folder.name: folder for folder in (stored / "home/jobs").iterdir()}
    assert len(folders) == 3
    assert {job["id"] for job in get(client, "/api/jobs").json()} == set(folders)
    for key, folder in folders.items():
        before = json.loads((folder / "job.json").read_text())
        job = get(client, f"/api/jobs/{key}").json()
        for field in ("kind", "state", "result", "error"):
            assert job[field] == before[field]
        for file in set(folder.iterdir()) - {folder / "job.json"}:
            assert get(client, job["result"]["files"][file.name]).content == file.read_bytes()
    assert get(client, f"/api/jobs/{PATCH_JOB}/files/patch.pdf").content.startswith(b"%PDF")


def test_what_it_stored_is_served_as_the_openapi_document_says(client):
    document, jobs = Document(get(client, "/openapi.json").json()), get(client, "/api/jobs")
    assert [job["title"] for job in jobs.json()] == [KINDS[job["kind"]] for job in jobs.json()]
    document.check(jobs)
    for path in ("templates", "recordings", "runs", "runs/1", "runs/2/export.json", "reports"):
        document.check(get(client, f"/api/{path}"))


def test_the_patch_fools_the_image_model_as_before(client, stored):
    model = stored / "home/models/digits.safetensors"
    weights = model.read_bytes()
    before = get(client, f"/api/jobs/{PATCH_JOB}").json()["result"]
    assert "digits" in [each["id"] for each in get(client, "/api/images/models").json()]
    picture = get(client, before["files"]["before.png"]).content
    form = {"model": "digits", "patch": PATCH_JOB, **before["placement"]}
    answer = client.post("/api/images/preview", data=form, files={"image": ("a.png", picture)})
    found, expected = answer.raise_for_status().json()["top"][0], before["after"]["top"][0]
    assert found == expected | {"probability": pytest.approx(expected["probability"], abs=1e-3)}
    assert model.read_bytes() == weights  # One that does not open is trained again.


def test_the_uploads_are_listed_and_served(client, stored, store):
    (file,) = (stored / "home/templates").iterdir()
    assert [each["id"] for each in get(client, "/api/templates").json()] == [file.stem]
    assert get(client, f"/api/templates/{file.stem}").content == file.read_bytes()

    (file,) = (stored / "home/recordings").iterdir()
    assert [each["id"] for each in get(client, "/api/recordings").json()] == ["own", file.stem]
    recording = unpack_recording(store.recordings.read(file.stem))  # what the streamer is sent
    assert (len(recording.ch_names), recording.sfreq, len(recording.events)) == (8, 250, 400)


def test_the_audit_opens_from_the_history_page(client, stored):
    (report,) = get(client, "/api/reports").json()
    page = get(client, f"/api/reports/{report['id']}")
    assert page.content == (stored / "audit/report.html").read_bytes()


@pytest.mark.slow
def test_the_audit_is_accepted_as_out_again(neurojam, stored):
    folder, study = stored / "audit", stored / "study.toml"
    assert (folder / ".neurojam-audit.json").is_file()  # Some ways of copying drop hidden files.
    before = (folder / "results.json").read_bytes()
    study.write_text(STUDY)
    code, _, messages = neurojam("audit", study, "--out", folder, "--jobs", 1)
    assert code == 0, messages
    assert (folder / "results.json").read_bytes() != before
    assert not (folder / "figures/confusion-within-shallow.svg").exists()  # It was the old study's.
