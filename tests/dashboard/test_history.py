import csv
import io
import sqlite3
from contextlib import closing

import pytest

from neurojam.core import InputError
from neurojam.core.live.messages import LIFE, Detection, Swap, SwapConfirmed
from neurojam.dashboard.history import database
from neurojam.dashboard.history.recorder import Recorder


def swap(client, template, **fields):
    client.put("/api/jammer", json={"template": template, **fields}).raise_for_status()


def test_a_condition_joins_its_swaps_and_counts_each_trial_once(client, others):
    for template, cues in (("fists", (100, 200)), (None, (300,)), ("fists", (200, 400))):
        swap(client, template)
        others.decide("feet", "feet", swap=None)
        for cue in cues:
            others.decide("feet", template or "feet", cue=cue, label="feet")
    run = client.get("/api/runs/1").json()
    assert [(each["from_sample"], each["stats"]["trials"]) for each in run["swaps"]] == [
        (0, 0),
        (0, 2),
        (75, 1),
        (125, 2),
    ]
    assert [(each["swaps"], each["stats"]["trials"]) for each in run["conditions"]] == [
        ([1, 3], 1),
        ([2, 4], 3),
    ]
    decisions = client.get("/api/runs/1/export.json").json()["decisions"]
    assert [each["swap"] for each in decisions] == [None, 2, 2, None, 3, None, 4, 4]


def play(others, source, names, digests="", first_index=None):
    """Replay another playlist, whose digests are of one letter each, and one trial of each."""
    others.index = first_index or others.index
    facts = {"recordings": names, "digests": tuple(letter * 64 for letter in digests)}
    facts |= {"first_index": others.index, "sha256": f"{others.index:064}"}
    others.monitor.on_source(source.model_copy(update=facts))
    for number in range(len(names)):
        others.decide("feet", "feet", cue=100, label="feet", recording=number)


def conditions(client):
    """Those with a trial."""
    found = client.get("/api/runs/1").json()["conditions"]
    rows = [(each["recording_name"], each["swaps"], each["stats"]["trials"]) for each in found]
    return [row for row in rows if row[2]]


def distinct_trials(client, *columns):
    rows = csv.DictReader(io.StringIO(client.get("/api/runs/1/decisions.csv").text))
    return {tuple(row[name] for name in (*columns, "cue", "label")) for row in rows}


def test_recordings_are_pooled_by_content_and_not_by_name(client, others, source):
    for name, digest in (("a.edf", "a"), ("a.edf", "b"), ("copy.edf", "a")):
        play(others, source, (name,), digest)
    assert conditions(client) == [("a.edf (aaaaaa)", [2, 4], 1), ("a.edf (bbbbbb)", [3], 1)]
    assert len(distinct_trials(client, "condition", "recording_id")) == 2


def test_a_streamer_that_comes_back_with_another_file_of_the_name_is_noticed(
    client, others, source
):
    for digest in "ab":
        others.monitor.on_source(source.model_copy(update={"digests": (digest * 64,)}))
        assert client.get("/api/stats").json()["trials"] == 0
        others.decide("feet", "feet", cue=100, label="feet")
    assert [swaps for _, swaps, _ in conditions(client)] == [[2], [3]]


def test_a_playlist_counts_each_content_once(client, others, source):
    play(others, source, ("x/a.edf", "y/a.edf", "copy.edf"), "aba")
    assert client.get("/api/stats").json()["trials"] == 2
    assert conditions(client) == [("a.edf, a.edf, copy.edf", [2], 2)]
    names = {name for _, name, *_ in distinct_trials(client, "swap", "recording")}
    assert names == {"a.edf (1 of 3)", "a.edf (2 of 3)"}


def test_recordings_with_no_digest_are_pooled_only_within_one_replay(client, others, source):
    """Release 0.1.0 stored none."""
    play(others, source, ("a.edf",))
    swap(client, "fists")
    swap(client, None)
    others.decide("feet", "feet", cue=200, label="feet")
    play(others, source, ("a.edf",))
    others.index = LIFE  # The streamer has restarted, with whatever file.
    swap(client, "fists")
    swap(client, None)
    others.decide("feet", "feet", cue=200, label="feet")
    assert conditions(client) == [
        ("a.edf (replay 2)", [2, 4], 2),
        ("a.edf (replay 3)", [5], 1),
        ("a.edf (replay 4)", [7], 1),
    ]


def test_a_decoder_that_is_trained_again_under_its_name_is_not_pooled(client, others):
    first = others.monitor.changes[0]
    others.monitor.recorder.swap(0, 1, first.model_copy(update={"decoder_sha256": "1" * 64}))
    assert len(client.get("/api/runs/1").json()["conditions"]) == 2


def test_a_swap_from_off_to_off_keeps_the_counts_and_is_not_stored(client, others):
    others.decide("feet", "feet", cue=100, label="feet")
    others.answer = lambda asked: SwapConfirmed(swap=asked, from_sample=25, continues=0)
    swap(client, None, gain=0.4)
    others.decide("feet", "feet", cue=200, label="feet", swap=0)
    assert client.get("/api/jammer").json()["gain"] == 0.4
    assert client.get("/api/stats").json()["trials"] == 2
    assert conditions(client) == [("run.edf", [1], 2)]


def test_stored_swaps_to_off_are_one_condition_at_any_gain(client, others):
    for cue, gain in enumerate((0.5, 0.2)):  # Release 0.1.0 stored each.
        swap(client, None, gain=gain)
        others.decide("feet", "feet", cue=cue, label="feet")
    assert conditions(client) == [("run.edf", [1, 2, 3], 2)]


def test_a_template_has_its_latest_name_in_all_of_the_run(client, others):
    for template in ("fists", "noise", "fists"):
        swap(client, template)
    client.patch("/api/templates/fists", json={"name": 'My "best"'}).raise_for_status()
    swap(client, "fists", gain=0.5)
    names = [each["template_name"] for each in client.get("/api/runs/1").json()["swaps"]]
    assert names == [None, 'My "best"', "noise", 'My "best"', 'My "best"']
    assert [change.template_name for change in others.monitor.changes] == names


def test_a_decision_belongs_to_the_decoder_that_made_it(client, others, decoder_info):
    swap(client, "fists")
    others.decide("feet", "fists")
    other = decoder_info.model_copy(update={"sha256": "1" * 64, "from_sample": 30})
    others.monitor.on_decoder(other)
    others.decide("feet", "feet")
    swaps = client.get("/api/runs/1").json()["swaps"][1:]
    assert [(each["what"], each["decoder"], each["stats"]["target_rate"]) for each in swaps] == [
        ("template", "plain", 1),
        ("decoder", "1" * 64, 0),
    ]


def test_a_decision_that_overtakes_its_swap_is_stored_with_it(client, others):
    early = Swap(sha256=None)
    others.decide("feet", "feet", swap=early.id)
    others.control.on_confirmed(SwapConfirmed(swap=early, from_sample=0))
    assert [each["stats"]["windows"] for each in client.get("/api/runs/1").json()["swaps"]] == [
        0,
        1,
    ]


def test_an_alarm_is_stored_once_and_an_old_reading_is_not_shown(client, others):
    scores = {"segment": 0, "seconds": 8, "repeating": 2, "locked": 0, "period_s": 0.5}
    assert client.get("/api/detector").json()["state"] == "listening"
    for index in (800, 800, 1000):
        reading = Detection(index=index, alarm="repeating", raised=index == 800, **scores)
        others.monitor.on_detection(reading)
    found = client.get("/api/detector").json()
    assert (found["state"], found["alarms"]) == ("alarm", 1)
    assert client.get("/api/runs/1").json()["alarms"] == [{"sample": 800, "kind": "repeating"}]
    others.decide("feet", "feet", index=1100, segment=1)
    assert client.get("/api/detector").json()["state"] == "listening"


def test_an_alarm_that_a_loop_repeats_counts_once(client, others):
    def hear(segment, readings):
        """Each is quiet, ringing, or raised by the detector. It gives the count of alarms."""
        for mark in readings:
            others.index += 200
            scores = {"seconds": 8, "repeating": 2, "locked": 0, "period_s": 0.5}
            alarm = {"alarm": None if mark == "." else "repeating", "raised": mark == "!"}
            others.monitor.on_detection(
                Detection(index=others.index, segment=segment, **scores, **alarm)
            )
        return client.get("/api/detector").json()["alarms"]

    swap(client, "fists")
    assert [hear(0, ".!r..!r"), hear(1, "!r"), hear(2, ".!r..!r")] == [2, 2, 2]
    swap(client, "fists", gain=0.9)
    assert [hear(2, "r"), hear(3, "!r"), hear(4, ".!r")] == [2, 2, 2]
    swap(client, None)
    assert hear(5, "..") == 2
    swap(client, "fists")
    assert [hear(5, "!r"), hear(6, ".!")] == [3, 3]
    assert len(client.get("/api/runs/1").json()["alarms"]) == 3


def test_deleting_a_run_leaves_nothing_of_it_and_spares_the_others(client, others, tmp_path):
    with closing(Recorder(tmp_path / "home")) as other:
        other.swap(0, 0, others.monitor.changes[0])
        other.decision(others.decide("feet", "feet").decisions[0], 0)
    assert [run["n_decisions"] for run in client.get("/api/runs").json()] == [1, 1]
    assert [client.delete(f"/api/runs/{run}").status_code for run in (1, 2, 2)] == [409, 204, 404]
    for path in ("2", "2/decisions.csv", "2/export.json"):
        assert client.get(f"/api/runs/{path}").status_code == 404
    with closing(sqlite3.connect(other.path)) as file:
        assert file.execute("SELECT run FROM decisions UNION SELECT run FROM swaps").fetchall() == [
            (1,)
        ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PRAGMA user_version = 2", "history format 2, and this release reads up to 1"),
        ("PRAGMA application_id = 7", "not a neurojam history"),
        (None, "not a database"),
    ],
)
def test_another_file_is_refused_by_name_and_left_alone(tmp_path, change, cause):
    path = database.prepare(tmp_path)
    if change:
        with closing(sqlite3.connect(path)) as file:
            file.execute(change)
    else:
        path.write_text("My notes. " * 100)
    content = path.read_bytes()
    with pytest.raises(InputError, match=cause) as refusal:
        Recorder(tmp_path)
    assert str(path) in str(refusal.value)
    assert path.read_bytes() == content


def test_only_an_audits_page_is_served_and_without_rights(client, tmp_path):
    for name, marked in (("study", True), ("private", False)):
        (folder := tmp_path / "reports" / name).mkdir(parents=True)
        (folder / "report.html").write_text(name)
        if marked:
            (folder / ".neurojam-audit.json").touch()
    (listed,) = client.get("/api/reports").json()
    page = client.get(f"/api/reports/{listed['id']}")
    assert (listed["name"], page.text) == ("study", "study")
    assert page.headers["content-security-policy"].startswith("sandbox;")
    assert client.get("/api/reports/private").status_code == 404
