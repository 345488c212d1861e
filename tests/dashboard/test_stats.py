import pickle

import pytest
from scipy.stats import binomtest

from neurojam.core.live.messages import Status, Swap, SwapConfirmed
from neurojam.dashboard import stats


def read(client):
    return client.get("/api/stats").json()


def test_nothing_is_claimed_before_the_first_decision(client):
    found = read(client)
    counts = {name: found.pop(name) for name in ("trials", "n_trials", "windows", "samples_lost")}
    assert set(counts.values()) == {0}
    assert (found.pop("simulated"), found.pop("made_from_replay")) == (False, [])
    assert found.pop("decoder") == "plain"
    assert set(found.values()) == {None}


def test_the_measures_since_the_last_swap(client, others):
    others.decide("feet", "feet")
    client.put("/api/jammer", json={"template": "fists"})
    others.decide("feet", "feet", swap=0)  # late, from before the swap
    others.decide("feet", "feet", swap=None)  # straddles it
    for clean, jammed in [("feet", "fists")] * 2 + [("fists", "fists"), ("feet", "feet")]:
        others.decide(clean, jammed)
    others.decide("feet", "fists", cue=100, label="feet")
    others.decide("fists", "fists", cue=200, label="feet")
    others.decide("fists", "fists", cue=300, label="fists")
    found = read(client)
    clean, attacked = found.pop("clean_trials"), found.pop("attacked_trials")
    assert clean["confusion"] == {"feet": {"feet": 1, "fists": 1}, "fists": {"fists": 1}}
    assert attacked["confusion"] == {"feet": {"fists": 2}, "fists": {"fists": 1}}
    wilson = binomtest(1, 3).proportion_ci(method="wilson")
    assert attacked["intervals"]["rca"] == pytest.approx(list(wilson))
    assert found == {
        "decoder": "plain",
        "made_from_replay": [],
        "template": "fists",
        "target": "fists",
        "trials": 3,
        "windows": 4,
        "samples_lost": 0,
        "class_rates": {"fists": 0.75, "feet": 0.25},
        "clean_class_rates": {"fists": 0.25, "feet": 0.75},
        "fooling_rate": 0.5,
        "target_rate": 0.75,
        "clean_target_rate": 0.25,
        "n_trials": 3,
        "speller": None,
        "clean": {"rca": pytest.approx(2 / 3), "bca": 0.75},
        "attacked": pytest.approx(
            {
                "rca": 1 / 3,
                "bca": 0.5,
                "fooling_rate": 1 / 3,
                "target_rate": 1,
                "target_rate_others": 1,
            }
        ),
        "simulated": False,
    }

    client.put("/api/jammer", json={"template": None})
    others.decide("feet", "feet")
    others.decide("feet", "feet", cue=100, label="feet")
    found = read(client)
    assert (found["windows"], found["trials"], found["clean"]["rca"]) == (1, 1, 1)
    assert (found["target_rate"], found["clean_target_rate"], found["attacked"]) == (None,) * 3


def test_loops_and_repeated_messages_add_no_evidence(client, others):
    client.put("/api/jammer", json={"template": "fists"})
    for segment in range(3):
        others.decide("feet", "fists", cue=100, label="feet", segment=segment)
    others.decide("feet", "fists", cue=100, label="feet", recording=1)
    others.monitor.on_decisions(others.decide("feet", "fists"))
    others.control.on_confirmed(SwapConfirmed(swap=others.swaps[-1], from_sample=0))
    assert (read(client)["trials"], read(client)["windows"]) == (2, 1)


def test_decisions_that_overtake_their_confirmation_count(client, others):
    swap = Swap(sha256=None)
    others.decide("feet", "feet")
    others.decide("fists", "fists", swap=swap.id)
    assert read(client)["class_rates"]["feet"] == 1
    others.control.on_confirmed(SwapConfirmed(swap=swap, from_sample=30))
    assert read(client)["class_rates"]["fists"] == 1


def test_lost_samples_count_from_the_swap_and_over_a_restart(client, others):
    def report(n_lost, state="running"):
        others.monitor.on_status(Status(service="decoder", state=state, samples_lost=n_lost))
        return read(client)["samples_lost"]

    assert report(40) == 40
    client.put("/api/jammer", json={"template": "fists"})
    assert [report(40), report(45), report(0, "lost"), report(45)] == [0, 5, 5, 5]
    assert [report(0, "starting"), report(2)] == [5, 7]


def test_another_recording_starts_the_count_again(client, others, source):
    others.decide("feet", "feet")
    others.monitor.on_source(source)
    assert read(client)["windows"] == 1
    others.monitor.on_source(source.model_copy(update={"recordings": ("b",), "simulated": True}))
    assert (read(client)["windows"], read(client)["simulated"]) == (0, True)


def test_the_curve_shows_recent_shares(others):
    for jammed in ["feet"] * 40 + ["fists"] * 21:  # four windows a second
        others.decide("feet", jammed)
    last = others.monitor.curve.points[-1]
    assert last == {"time_s": 15.25, "clean": [0, 1], "jammed": [0.525, 0.475]}


def test_memory_stays_flat(others, monkeypatch):
    monkeypatch.setattr(stats, "MAX_TRIALS", 100)
    others.index, sizes = 2**20, []
    for _ in range(2):
        for _ in range(4500):
            others.decide("feet", "fists", swap=others.index)
            others.decide("feet", "fists", cue=others.index, label="feet")
        held = {name: part for name, part in vars(others.monitor).items() if name[0] == "_"}
        sizes.append(len(pickle.dumps([others.monitor.curve, held])))
    assert sizes[1] < 1.01 * sizes[0]
