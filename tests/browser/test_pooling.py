"""What the history pools, and what a swap or a loop must leave as it is."""

import csv
import io

import pytest
from playwright.sync_api import expect

from figures import at_rest, current_run
from neurojam.streamer import read_recording
from neurojam.streamer.export import write_recording
from waiting import until

pytestmark = pytest.mark.timeout(600)

N_TRIALS = 12  # in each of the kit's recordings


@pytest.fixture(scope="module")
def bench(start, kit, tmp_path_factory):
    """It starts after its recording's first trial, and offers all of that recording too."""
    home, whole = tmp_path_factory.mktemp("home"), f"--recording={kit.replayed}"
    with start(home, whole, speed=40, start=5 * 128) as bench:
        yield bench


@pytest.fixture(autouse=True)
def running(bench):
    bench.set("jammer", template=None)
    bench.set("playback", recording="own", paused=False)


def decisions(bench):
    return current_run(bench, "/export.json")["decisions"]


def test_two_files_of_one_name_get_a_row_each_named_as_in_the_menu(page, bench, kit, tmp_path):
    ids = []
    for number, source in enumerate((kit.other, kit.training)):
        write_recording(read_recording(source), file := tmp_path / f"{number}.edf")
        answer = bench.post("/api/recordings", files={"file": ("run.edf", file.read_bytes())})
        ids.append(answer.raise_for_status().json()["id"])
    for key in (*ids, ids[0]):
        bench.set("playback", recording=key)
        bench.stats_after(N_TRIALS)
    at_rest(bench)

    page.goto("/")
    names = [page.inner_text(f"#recording option[value='{key}']") for key in ids]
    assert len(set(names)) == 2
    page.goto("/history")
    rows = page.locator("#conditions tr", has_text="run.edf")
    expect(rows.locator("td:nth-child(2) .muted")).to_have_text(names)
    expect(rows).to_contain_text([f"{N_TRIALS} trialsin 2 swaps", f"{N_TRIALS} trialsin swap"])

    table = bench.get(f"/api/runs/{current_run(bench)['id']}/decisions.csv").text
    lines = [each for each in csv.DictReader(io.StringIO(table)) if each["recording"] in names]
    recipe = ("condition", "recording_id", "cue", "label")
    trials = {tuple(map(each.get, recipe)) for each in lines if each["kind"] == "trial"}
    assert len(trials) == 2 * N_TRIALS
    segments = [each["segment"] for each in decisions(bench)]
    assert segments == sorted(segments)


def test_a_replay_that_starts_part_way_is_not_pooled_with_the_whole(page, bench):
    own, _, whole, *_ = bench.read("recordings")
    for recording, n_trials in ((own, N_TRIALS - 1), (whole, N_TRIALS)):
        bench.set("playback", recording=recording["id"])
        bench.set("jammer", template="push", gain=0.5)
        bench.stats_after(n_trials)
    page.goto("/history")
    rows = page.locator("#conditions tr", has_text="push at 50%")
    expect(rows.locator("td:nth-child(2) .muted")).to_have_text([own["name"], whole["name"]])
    expect(rows).to_contain_text([f"{N_TRIALS - 1} trials", f"{N_TRIALS} trials"])


def test_another_gain_while_off_changes_no_figure(page, bench):
    bench.set("jammer", template=None)
    bench.stats_after(3)
    before, run = at_rest(bench), current_run(bench)
    for gain in (0.3, 0.7):
        bench.set("jammer", template=None, gain=gain)
        assert bench.read("jammer")["gain"] == gain
    assert bench.read("stats") == before
    page.goto("/")
    expect(page.locator("#evidence")).to_contain_text(f"{before['trials']} trials since the swap")

    bench.set("playback", paused=False)
    until(lambda: bench.read("stats")["windows"] > before["windows"] + 20)
    page.goto("/history")
    expect(page.locator("#swaps tr")).to_have_count(run["n_swaps"])
    expect(page.locator("#conditions tr")).to_have_count(len(run["conditions"]))


def test_an_alarm_is_not_counted_again_at_each_loop(page, bench):
    until(lambda: bench.read("detector")["state"] == "quiet")
    before = bench.read("detector")["alarms"]
    bench.set("jammer", template="push")
    first = until(lambda: (now := bench.read("detector"))["state"] == "alarm" and now["reading"])

    def rings_two_loops_later():
        reading = bench.read("detector")["reading"]
        return reading and reading["alarm"] and reading["segment"] >= first["segment"] + 2

    until(rings_two_loops_later)
    at_rest(bench)
    assert bench.read("detector")["alarms"] == before + 1
    page.goto("/history")
    expect(page.locator("#summary")).to_contain_text(f"· {before + 1} alarm")
