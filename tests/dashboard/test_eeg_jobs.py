"""Crafting and training, through the endpoints."""

from contextlib import closing
from functools import partial

import pytest
from job_client import ENDLESS, PATCH, download, result, serving, start, wait
from louder import Louder

from neurojam.audit import training_data
from neurojam.core import InputError, Template
from neurojam.core.storage import pack
from neurojam.core.workers import Worker
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.jobs import background
from neurojam.dashboard.jobs.eeg_results import CraftResult, TrainResult
from neurojam.dashboard.jobs.predictions import describe_model
from neurojam.dashboard.state.store import Store
from neurojam.decoder import PARADIGMS, Decoder, Preprocessing, from_sklearn, train
from neurojam.streamer import read_recording

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.

CRAFT, TRAIN = "/api/templates/craft", "/api/decoders/train"
EEG = "simulated:p300"


@pytest.fixture(scope="module")
def decoder():
    recording = read_recording(EEG)
    first, second = (recording.crop(start, start + 6000) for start in (0, 6000))
    return train([first], validation=[second], paradigm="p300", max_steps=20, device="cpu")


@pytest.fixture(scope="module")
def api(home, decoder):
    with serving(home, decoder.to_bytes(), craft_on=[EEG]) as client:
        yield client


def test_a_template_is_crafted_on_the_decoders_training_stretches_alone(api, decoder):
    response = api.post("/api/templates/craft", json={"target": "Target", "xi": 0.3})
    assert response.status_code == 202
    found = result(api, response.json()["job"])
    template = Template.from_bytes(api.get(f"/api/templates/{found['template']}").content)
    assert (template.target, template.xi) == ("target", pytest.approx(0.3))
    assert (template.method, found["chosen"] in found["tried"]) == ("auto", True)
    rates = api.get(f"/api/jobs/{response.json()['job']}").json()["rates"]
    assert rates[-1] == found["tried"][found["chosen"]]
    assert CraftResult(**found).model_fields_set == set(found)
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


def test_the_first_templates_are_crafted_once_and_kept(tmp_path, decoder):
    offered = {"craft_on": [EEG], "first_templates": tmp_path / "first"}
    for n_jobs in (2, 3):
        with serving(tmp_path, decoder.to_bytes(), **offered) as client:
            client.on_ready()
            client.on_ready()
            jobs = client.get("/api/jobs").json()
            assert len(jobs) == n_jobs
            for job in jobs:
                result(client, job["id"])
            listed = client.get("/api/templates").json()
            assert sorted((each["id"], each["target"], each["made_for"]) for each in listed) == [
                (name, name, "plain") for name in ("nontarget", "target")
            ]
        (tmp_path / "first/target.safetensors").write_bytes(b"damaged")


def test_only_the_first_decoders_code_is_trusted(tmp_path, toy_recording):
    described = {"channels": ["C1", "C2"], "sfreq": 128, "band": [8, 30], "unit": "uV"}
    first, other = (
        from_sklearn(Louder(), described | {"classes": "a b", "window": [0, end]}, toy_recording())
        for end in (1, 2)
    )
    store = Store({"first": first.to_bytes(), "other": other.to_bytes()}, tmp_path)
    with closing(BackgroundTasks(tmp_path, trust_code=True)) as tasks:
        tasks.restore(store)
        ask = partial(tasks.predictions.call, describe_model, device="cpu")
        assert ask(store.decoders.get("first").content)["classes"] == ("a", "b")
        with pytest.raises(InputError, match="holds a pickle"):
            ask(store.decoders.get("other").content)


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
        assert TrainResult(**found).model_dump(mode="json") == found
        asked = client.get(f"/api/jobs/{job}").json()
        assert (asked["title"], asked["request"]["band"]) == (
            "Train the decoder shallow-peers",
            [1, 20],
        )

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


def test_training_stretches_are_found_in_a_file_at_another_rate(toy_decoder):
    source = "simulated:p300"
    stretch = read_recording(source, resample=100).crop(1000, 5000)
    preprocessing = Preprocessing.of(PARADIGMS["p300"], 100.0)
    spec = toy_decoder.spec.replace(trained_on=(stretch.source,), preprocessing=preprocessing)
    (found,) = training_data(Decoder(spec, toy_decoder.classifier), [source])
    assert (found.sfreq, found.start, found.stop) == (100, 1000, 5000)
    assert [each.label for each in found.events] == [each.label for each in stretch.events]
