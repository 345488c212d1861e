"""What a bad signal leaves out, in health, the figures, the metrics and the history."""

from types import SimpleNamespace

import pytest

from neurojam.core.eeg.quality import Fault
from neurojam.core.live.messages import BadWindow, BadWindows, Status
from neurojam.dashboard.api.live import metrics_routes
from neurojam.dashboard.stats import DecisionCounts


def leave_out(others, cause, cue=None, swap=0):
    others.index += 25
    kind = "window" if cue is None else "trial"
    bad = BadWindow(kind=kind, index=others.index, recording=0, cue=cue, swap=swap, cause=cause)
    for _ in range(2):  # The broker may deliver it twice.
        others.monitor.on_bad_windows(BadWindows(windows=(bad,)))


def test_it_is_counted_by_cause_and_enters_no_figure(client, others):
    others.decide("feet", "fists")
    others.decide("feet", "fists", cue=100, label="feet")
    before = client.get("/api/stats").json()
    for cause, cue in [("flat", None)] * 3 + [("flat", 200), ("flat", 200), ("late", 300)]:
        leave_out(others, cause, cue)
    leave_out(others, "missing", swap=7)
    others.decide("feet", "feet", cue=300, label="feet", swap=None, late=True)

    after = client.get("/api/stats").json()
    left_out = {"trials": {"flat": 1, "late": 1}, "windows": {"flat": 3}, "too_many": True}
    assert after == before | {"left_out": left_out}
    assert len(others.monitor.trials) == 1
    run = client.get("/api/runs/1").json()
    assert run["n_decisions"] == 2
    assert run["swaps"][0]["stats"]["left_out"] == left_out
    assert run["conditions"][0]["stats"]["left_out"] == left_out
    stretches = [tuple(each.values()) for each in run["bad_stretches"]]
    assert (stretches, run["last_sample"]) == ([(75, 175, "flat"), (200, 200, "late")], 200)

    for cue in range(400, 1100, 100):
        others.decide("feet", "feet", cue=cue, label="feet")
    assert not client.get("/api/stats").json()["left_out"]["too_many"]


@pytest.mark.parametrize(("n_whole", "too_many"), [(3, True), (4, False)])
def test_a_spellers_characters_count_towards_too_many(n_whole, too_many):
    counts = DecisionCounts()
    for cue in range(100):
        counts.add_trial(0, cue, "target", "target", "target")
    written = SimpleNamespace(n_left_out=1, n_characters=n_whole)
    assert not counts._left_out("trials", written).too_many
    counts.leave_out_trial(0, 100, "flat")
    assert counts._left_out("trials", written).too_many == too_many


def test_health_and_the_metrics_say_why_while_the_bench_stays_ready(client, others):
    receiver = SimpleNamespace(taken=0, late=0, missing=0)
    mqtt = SimpleNamespace(refused=0, connected=True)
    client.app.include_router(metrics_routes(others.monitor, receiver, mqtt))
    fault = Fault("flat", ("C3",), "flat channels: C3")
    others.monitor.on_status(Status(service="decoder", state="running", bad_signal=fault))
    leave_out(others, "flat")
    health, metrics = client.get("/api/health").json(), client.get("/metrics").text
    assert health["ready"]
    assert health["bad_signal"] == {"cause": "flat", "channels": ["C3"], "text": fault.text}
    assert 'neurojam_bad_signal{cause="flat"} 1.0' in metrics
    assert 'neurojam_left_out_total{cause="flat",kind="window"} 1.0' in metrics
    assert "neurojam_fooling_rate" not in metrics

    others.monitor.on_status(Status(service="decoder", state="running"))
    assert client.get("/api/health").json()["bad_signal"] is None
    assert 'neurojam_bad_signal{cause="flat"} 0.0' in client.get("/metrics").text
