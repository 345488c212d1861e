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
    assert (found.pop("decoder"), found.pop("over")) == ("plain", "windows")
    assert found.pop("left_out") == {"trials": {}, "windows": {}, "too_many": False}
    assert set(found.pop("sliding").values()) == {None}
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
        "left_out": {"trials": {}, "windows": {}, "too_many": False},
        "samples_lost": 0,
        "over": "trials",
        "class_rates": {"fists": 1, "feet": 0},
        "clean_class_rates": {"fists": 2 / 3, "feet": 1 / 3},
        "fooling_rate": 1 / 3,
        "target_rate": 1,
        "clean_target_rate": 2 / 3,
        "sliding": {
            "class_rates": {"fists": 0.75, "feet": 0.25},
            "clean_class_rates": {"fists": 0.25, "feet": 0.75},
            "fooling_rate": 0.5,
            "target_rate": 0.75,
            "clean_target_rate": 0.25,
        },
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


def test_the_curve_ends_in_the_rates_and_begins_again_at_a_swap(client, others):
    points = others.monitor.curve.points
    for jammed in ["feet"] * 7 + ["fists"]:  # four windows a second
        others.decide("feet", jammed)
    assert [point["time_s"] for point in points] == [0.25, 0.75, 1.25, 1.75, 2]
    assert (points[-1]["over"], points[-1]["jammed"]) == ("windows", [0.125, 0.875])
    others.decide("feet", "fists", cue=100, label="feet")
    others.decide("feet", "feet")
    assert (points[-1]["over"], points[-1]["jammed"]) == ("trials", [1, 0])

    client.put("/api/jammer", json={"template": "fists"})
    others.decide("fists", "feet")
    assert (points[-1]["clean"], points[-1]["jammed"]) == ([1, 0], [0, 1])
    assert points[-1]["part"] != points[-2]["part"]


def test_an_evoked_response_is_never_measured_over_windows(client, others, decoder_info):
    others.monitor.on_decoder(decoder_info.model_copy(update={"evoked": True}))
    client.put("/api/jammer", json={"template": "fists"})
    others.decide("fists", "feet")
    assert (read(client)["class_rates"], len(others.monitor.curve.points)) == (None, 0)
    others.decide("feet", "fists", cue=100, label="feet")
    others.decide("fists", "feet")
    found = read(client)
    assert (found["target_rate"], found["clean_target_rate"], found["sliding"]) == (1, 0, None)
    assert others.monitor.curve.points[-1]["jammed"] == [1, 0]
    assert client.get("/api/runs/1").json()["swaps"][-1]["stats"].items() <= found.items()


def test_a_target_that_the_decoder_lacks_has_no_rate(client, others, decoder_info):
    client.put("/api/jammer", json={"template": "fists"})
    other = {"sha256": "1" * 64, "classes": ("left", "right")}
    others.monitor.on_decoder(decoder_info.model_copy(update=other))
    others.decide("left", "right", cue=100, label="left")
    found = read(client)
    assert (found["target_rate"], found["attacked"]["target_rate"]) == (None, None)
    assert found["fooling_rate"] == 1


def test_the_rates_follow_the_trials_that_are_kept(client, others, monkeypatch):
    monkeypatch.setattr(stats, "MAX_TRIALS", 2)
    client.put("/api/jammer", json={"template": "fists"})
    for cue, jammed in enumerate(["feet", "fists", "fists"]):
        others.decide("feet", jammed, cue=cue, label="feet")
    assert read(client)["target_rate"] == read(client)["attacked"]["target_rate"] == 1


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
