"""The job that finds breaking points, through the endpoints."""

import json
from types import SimpleNamespace

import psutil
import pytest
from job_client import download, result, serving, wait
from mne.decoding import Vectorizer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from neurojam.core import Template
from neurojam.core.storage import file_hash
from neurojam.core.workers import Worker
from neurojam.dashboard import Feed
from neurojam.decoder import DEFENCES, train
from neurojam.streamer.export import write_recording
from toy_speller import speller_recording

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # The worker has a low priority.

PATH = "/api/decoders/breaking-point"


@pytest.fixture(scope="module")
def lab(toy_recording, tmp_path_factory):
    """A decoder that has learned from the first part of a recording."""
    folder = tmp_path_factory.mktemp("lab")
    run = str(folder / "run_raw.fif")
    write_recording(toy_recording(n_trials=36, n_channels=3, shared=120), run)
    decoder = train(f"{run}::crop=0,100", model="classical", window=(0.5, 3.5))
    decoder.save(folder / "plain.safetensors")
    data = {"craft_on": [run], "test_on": [run]}
    return SimpleNamespace(folder=folder, run=run, content=decoder.to_bytes(), data=data)


def test_its_figures_are_the_audits_and_are_kept_for_this_decoder_alone(lab, tmp_path, neurojam):
    with serving(tmp_path, lab.content, **lab.data) as client:
        job_id = client.post(PATH).json()["job"]
        assert client.get(PATH).json()["job"] == job_id
        found = result(client, job_id)
        (own,) = found["decoders"]
        template = Template.from_bytes(download(client, found, own["template"]["file"]))

    file, out = lab.folder / "plain.safetensors", tmp_path / "audit"
    _, printed, _ = neurojam("audit", file, lab.run, "--out", out, "--jobs", 1, "--json")
    (point,) = json.loads(printed)["breaking_points"]
    for ours, theirs in ((own["by_spread"], point), (own["uniform"], point["uniform"])):
        for key in ("xi", "max_uv", "low", "high", "attack", "largest_uv"):
            assert ours[key] == theirs[key]
        assert ours["attacked"] == theirs["attacked_bca"]
    assert (own["clean"], own["n_trials"]) == (point["clean_bca"], point["n_trials"])
    assert point["xi_high"] < 0.2  # So the job could leave out the audit's own attacks.
    assert own["template"]["max_uv"] == template.max_uv == point["uniform"]["max_uv"]
    assert (own["sha256"], own["tested_on"]) == (file_hash(lab.content), ["run_raw.fif"])

    with serving(tmp_path, lab.content, **lab.data) as client:
        assert client.get(PATH).json()["job"] == job_id
        job = client.get(f"/api/jobs/{job_id}").json()
        assert (job["title"], job["result"]) == ("Breaking point of plain", found)
    namesake = train(lab.run, model="classical").to_bytes()
    with serving(tmp_path, namesake, **lab.data) as client:
        assert client.get(PATH).json()["job"] is None


def test_a_result_is_offered_only_for_the_same_eeg(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(Worker, "call", lambda *_, **__: ({"decoders": [], "left_out": []}, {}))

    def offered(**data):
        with serving(tmp_path / "home", lab.content, craft_on=[lab.run], **data) as client:
            return client.get(PATH).json()["job"]

    def found(**data):
        with serving(tmp_path / "home", lab.content, craft_on=[lab.run], **data) as client:
            job_id = wait(client, client.post(PATH).json()["job"])["id"]
            assert client.get(PATH).json()["job"] == job_id
            return job_id

    header, samples = tmp_path / "test.vhdr", tmp_path / "test.eeg"
    header.write_text("a header")
    samples.write_text("yesterday")
    job_id = found(test_on=[str(header)])
    assert offered(test_on=[str(header)]) == job_id
    assert offered(test_on=[f"{header}::crop=0,50"]) is None
    assert offered(feed=Feed(None, 120)) is None
    samples.write_text("today")
    assert offered(test_on=[str(header)]) is None
    found(feed=Feed(None, 120))
    assert offered(feed=Feed(None, 120)) is None


def test_a_users_own_p300_pipeline_with_no_gradient_needs_trust(tmp_path):
    seen, unseen = (str(tmp_path / f"{name}_raw.fif") for name in ("seen", "unseen"))
    for seed, file in enumerate((seen, unseen), 1):
        write_recording(speller_recording("ABC", seed=seed), file)
    bayes = make_pipeline(Vectorizer(), GaussianNB())
    decoder = train(seen, paradigm="p300", events="nontarget,target", model=bayes, trust_code=True)
    data = {"craft_on": [seen], "test_on": [unseen]}
    with serving(tmp_path, decoder.to_bytes(), **data) as client:
        assert "trust" in wait(client, client.post(PATH).json()["job"])["error"]
    with serving(tmp_path, decoder.to_bytes(), **data, trust_code=True) as client:
        (own,) = result(client, client.post(PATH).json()["job"])["decoders"]
    assert own["by_spread"]["attacked"]["value"] <= own["threshold"]
    for caution in ("It has no gradient", "These figures are about single flashes"):
        assert caution in " ".join(own["notes"])


def test_cancelling_it_ends_its_process(lab, tmp_path):
    before = set(psutil.Process().children(recursive=True))
    with serving(tmp_path, lab.content, **lab.data) as client:
        job_id = client.post(PATH).json()["job"]
        wait(client, job_id, lambda job: job["note"] not in ("", "starting"))
        (worker,) = set(psutil.Process().children(recursive=True)) - before
        assert client.delete(f"/api/jobs/{job_id}").json()["state"] == "cancelled"
        assert not worker.is_running()
        assert client.get(PATH).json()["job"] is None


def test_it_says_what_is_missing(lab, tmp_path):
    with serving(tmp_path, lab.content, craft_on=[lab.run]) as client:
        offer, refused = client.get(PATH).json(), client.post(PATH)
        assert (refused.status_code, refused.json()["detail"]) == (409, offer["refusal"])
        assert "no held-out data" in offer["refusal"]
        assert offer["note"] == "The decoder plain has no hardened twin to compare it with."
    with serving(tmp_path, lab.content, **lab.data, harden="adversarial") as client:
        offer = client.get(PATH).json()
        assert (list(offer["decoders"]), offer["refusal"]) == (["plain"], None)
        assert "hardened is still being trained" in offer["note"]
        for names, status in ((["hardened"], 409), (["nobody"], 404), ([], 422)):
            assert client.post(PATH, json={"decoders": names}).status_code == status


def test_a_twin_has_the_same_model_task_and_band(others, client, toy_recording):
    def make(**options):
        return train(toy_recording(n_trials=12), max_steps=1, device="cpu", **options).to_bytes()

    decoders, defence = others.monitor.store.decoders, DEFENCES["adversarial"](xi=0.1)
    decoders.add("plain", make())
    decoders.add("other-task", make(defence=defence, events={"a": "up", "b": "down"}))
    decoders.add("other-band", make(defence=defence, band=(9, 20)))
    decoders.running = decoders.get("plain").sha256
    assert "other-band differs in its band" in client.get(PATH).json()["note"]
    decoders.add("twin", make(defence=defence))
    for running, pair in (("plain", ["plain", "twin"]), ("twin", ["twin", "plain"])):
        decoders.running = decoders.get(running).sha256
        assert list(client.get(PATH).json()["decoders"]) == pair
    decoders.running = file_hash(b"one that the decoder service has of its own")
    assert client.get(PATH).json()["decoders"] == {}
    assert client.post(PATH).status_code == 409
