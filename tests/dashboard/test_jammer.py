from dataclasses import replace

import pytest

from neurojam.core import Speller
from neurojam.core.live.messages import STALE_S, Status, Swap, SwapConfirmed, SwapRefused
from neurojam.core.storage import file_hash
from neurojam.dashboard.state import control

FISTS = {"template": "fists", "gain": 0.5, "spell": None, "from_sample": 700}


@pytest.fixture
def jamming(client, others):
    others.index = 700
    assert client.put("/api/jammer", json={"template": "fists", "gain": 0.5}).json() == FISTS


def test_a_swap_names_the_file_and_returns_the_confirmation(client, others, template, jamming):
    assert (others.swaps[0].sha256, others.swaps[0].gain) == (file_hash(template.to_bytes()), 0.5)
    assert client.get("/api/jammer").json() == FISTS
    assert client.put("/api/jammer", json={"template": None}).json()["template"] is None
    assert others.swaps[1].sha256 is None


def test_the_jammer_starts_off(client):
    assert client.get("/api/jammer").json() == {
        "template": None,
        "gain": 1,
        "spell": None,
        "from_sample": None,
    }


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"template": "fist"}', 404, "Did you mean 'fists'"),
        ('{"template": "noise", "gain": 1.5}', 422, "gain"),
        ('{"template": "noise", "gain": NaN}', 422, "gain"),
        ('{"template": "noise", "gian": 0}', 422, "gian"),
        ('{"template": "noise", "spell": "HI"}', 422, '"timing": "chosen"'),
        ('{"template": null, "spell": "HI"}', 422, 'Give "template" too'),
        ('{"gain": 0}', 422, "template"),
        ('{"template": ', 422, "JSON"),
        ('{"template": "\\ud800"}', 404, "Unknown template"),
    ],
)
def test_a_bad_request_changes_nothing(client, others, jamming, body, status, cause):
    response = client.put("/api/jammer", content=body, headers={"content-type": "application/json"})
    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert (len(others.swaps), client.get("/api/jammer").json()) == (1, FISTS)


def test_a_missing_content_type_is_named(client):
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = client.put("/api/jammer", content='{"template": null}', headers=form)
    assert "Content-Type: application/json" in response.json()["detail"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ch_names": ("C3", "Oz")}, "needs Oz"),
        ({"sfreq": 250.0}, "250 Hz"),
        ({"inject": "epoch"}, "preprocessed epochs"),
        ({"target": "tongue"}, "'tongue'"),
        ({"timing": "locked", "cue_labels": ("flash",)}, "flash"),
        ({"timing": "chosen", "target": None, "speller": Speller()}, "no speller"),
    ],
)
def test_a_template_that_does_not_fit_changes_nothing(client, template, jamming, change, cause):
    content = replace(template, **change).to_bytes()
    added = client.post("/api/templates", files={"file": content}).json()
    response = client.put("/api/jammer", json={"template": added["id"]})
    assert (response.status_code, response.json()["detail"]) == (422, added["misfit"])
    assert cause in added["misfit"]
    assert client.get("/api/jammer").json() == FISTS


@pytest.mark.parametrize(("cause", "status"), [("unfit", 422), ("unavailable", 503)])
def test_the_jammers_refusal_is_passed_on(client, others, jamming, cause, status):
    others.answer = lambda swap: SwapRefused(id=swap.id, cause=cause, reason="Because.")
    response = client.put("/api/jammer", json={"template": "noise"})
    assert (response.status_code, response.json()) == (status, {"detail": "Because."})
    assert client.get("/api/jammer").json() == FISTS


def test_silence_is_503_and_a_late_confirmation_is_believed(client, others, jamming, monkeypatch):
    monkeypatch.setattr(control, "ANSWER_S", 0.05)
    others.answer = lambda swap: None
    assert client.put("/api/jammer", json={"template": "noise"}).status_code == 503
    assert client.get("/api/jammer").json() == FISTS
    others.control.on_confirmed(SwapConfirmed(swap=others.swaps[-1], from_sample=900))
    assert client.get("/api/jammer").json() == FISTS | {
        "template": "noise",
        "gain": 1,
        "from_sample": 900,
    }


def test_a_swap_from_before_the_start_is_known_by_its_hash(client, others, template):
    swap = Swap(sha256=file_hash(template.to_bytes()), gain=0.5)
    others.control.on_confirmed(SwapConfirmed(swap=swap, from_sample=700))
    assert client.get("/api/jammer").json() == FISTS


def test_health_follows_states_and_silence(client, others):
    assert client.get("/api/health").json()["ready"]
    others.monitor.on_status(Status(service="jammer", state="waiting", detail="for the stream"))
    health = client.get("/api/health").json()
    assert (health["ready"], health["details"]) == (False, {"jammer": "for the stream"})

    others.monitor.on_status(Status(service="jammer", state="lost"))
    others.now += STALE_S + 1
    others.monitor.on_status(Status(service="dashboard", state="running"))
    assert client.get("/api/health").json()["services"] == {
        "streamer": "stale",
        "jammer": "lost",
        "decoder": "stale",
        "dashboard": "running",
    }
