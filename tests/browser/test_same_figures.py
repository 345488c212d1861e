"""On every paradigm the headline, the curve, /api/stats and the history give the same figures."""

import json
import re
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import pytest
from playwright.sync_api import expect

from figures import at_rest, current_run, percent
from neurojam.decoder import train
from neurojam.jammer import Tlm, craft
from neurojam.streamer import simulate
from neurojam.streamer.export import write_recording
from waiting import until

pytestmark = pytest.mark.timeout(600)

PLUGIN = Path(__file__).parents[2] / "examples/plugin/neurojam_example/paradigm.py"
CHANNELS = tuple(f"E{number}" for number in range(8))  # All share them, so one bench runs all.
NONE = "\N{EN DASH}"
# The trials to train on, the target, and the word for several trials.
PARADIGMS = {
    "mi": (24, "left", "trials"),
    "p300": (180, "nontarget", "flashes"),
    "ern": (60, "error", "feedbacks"),
    "ssvep": (16, "12Hz", "trials"),
    "speller": (240, None, "flashes"),
    "workload": (16, "b", "trials"),
}
WRITTEN_ON_BARS = """() => new Promise((resolve) => {
  const [context, texts] = [document.getElementById('steering').getContext('2d'), []];
  context.fillText = (text) => {
    if (texts.push(text) === 1) setTimeout(() => resolve(texts));  // at the end of this frame
  };
})"""


@pytest.fixture(scope="module")
def bench(replay, toy_recording, tmp_path_factory):
    home, options = tmp_path_factory.mktemp("home"), []

    def record(name, run, n_trials):
        if name == "workload":
            return replace(toy_recording(run, n_trials=n_trials, n_channels=8), ch_names=CHANNELS)
        whole = simulate(name, run=run, n_trials=n_trials)
        step = len(whole.ch_names) // len(CHANNELS)
        return replace(whole, data=whole.data[::step][: len(CHANNELS)], ch_names=CHANNELS)

    for name, (n_trials, target, _) in PARADIGMS.items():
        paradigm = run_path(str(PLUGIN))["WORKLOAD"] if name == "workload" else name
        training = record(name, 1, n_trials)
        decoder = train(training, paradigm=paradigm, model="classical", device="cpu")
        decoder.save(home / f"{name}.safetensors")
        template = craft(decoder, training, target=target, xi=0.2, method=Tlm(max_steps=10))
        template.save(home / f"against-{name}.safetensors")
        write_recording(record(name, 2, n_trials), home / f"{name}_raw.fif")
        options += [f"--template={home}/against-{name}.safetensors"]
        options += [f"--recording={home}/{name}_raw.fif"]
        if name != "mi":
            options += [f"--decoder={home}/{name}.safetensors"]
    craft(decoder, training, method="noise").save(home / "noise.safetensors")  # It needs no cue.
    options += [f"--template={home}/noise.safetensors"]
    write_recording(replace(record("mi", 3, 4), events=()), home / "no_cues_raw.fif")
    with replay(home / "mi.safetensors", home / "no_cues_raw.fif", home, options, 20) as bench:
        yield bench


def attack(bench, name, recording, template=None):
    """It leaves the replay running, by default under the paradigm's template."""
    bench.set("jammer", template=None)
    bench.set("playback", paused=False)
    bench.set("decoder", decoder=name)
    bench.set("playback", recording=recording)
    until(lambda: bench.read("stats")["windows"])
    bench.set("jammer", template=template or f"against-{name}")


def open_live(page):
    """The live page of a paused bench, and the curve that it was sent."""
    frames = []
    page.on(
        "websocket", lambda opened: opened.on("framereceived", lambda text: frames.append(text))
    )
    page.goto("/")
    expect(page.locator("#status")).to_have_text("The replay is paused.")
    expect(page.locator("#headline")).to_be_visible()
    return next(state for state in map(json.loads, frames) if state["type"] == "state")["curve"]


def last_decisions(bench, kind):
    """Of the last swap, from the export. A trial that a loop repeats is kept once."""
    run = current_run(bench, "/export.json")
    found = {}
    for each in run["decisions"]:
        if (each["swap"], each["kind"]) == (run["n_swaps"], kind):
            found.setdefault(each["cue"] if kind == "trial" else each["sample"], each)
    return list(found.values())


def rates_of(decisions, target):
    """The target's rate, clean and jammed, and the fooling rate."""
    hits = [sum(each[side] == target for each in decisions) for side in ("clean", "jammed")]
    changed = sum(each["clean"] != each["jammed"] for each in decisions)
    return [count / len(decisions) for count in (*hits, changed)]


def assert_all_show(page, bench, stats, rates, over):
    """In /api/stats and /metrics, on the live page, and in the history's swaps."""
    clean, jammed, changed = rates
    assert [stats[key] for key in ("clean_target_rate", "target_rate", "fooling_rate")] == rates
    assert f"neurojam_target_rate {jammed}\n" in bench.get("/metrics").text

    end, place = open_live(page)["points"][-1], list(stats["class_rates"]).index(stats["target"])
    assert [end["clean"][place], end["jammed"][place]] == pytest.approx(rates[:2], abs=1e-6)
    expect(page.locator("#headline b")).to_have_text([percent(jammed), percent(clean)])
    expect(page.locator("#shares b")).to_have_text([percent(clean), percent(jammed)])
    expect(page.locator("#term")).to_contain_text(f"over {over} since the swap")
    expect(page.locator("#explanation")).to_contain_text(f"changed {percent(changed)} of answers")

    history = page.context.new_page()
    history.goto("/history")
    cells = history.locator("#swaps tr:last-child td.number")
    expect(cells).to_have_text([re.compile(r"\d"), over, *map(percent, rates)])
    return history


@pytest.mark.parametrize("name", [name for name in PARADIGMS if name != "speller"])
def test_the_four_places_agree_on_trials(page, bench, name, check_looks):
    _, target, word = PARADIGMS[name]
    attack(bench, name, f"{name}-raw")
    bench.stats_after(60 if name == "p300" else 7)
    stats, trials = at_rest(bench), last_decisions(bench, "trial")
    rates, over = rates_of(trials, target), f"{len(trials)} {word}"
    assert (stats["over"], stats["attacked"]["target_rate"]) == ("trials", rates[1])
    history = assert_all_show(page, bench, stats, rates, over)
    expect(page.locator("#headline")).to_contain_text(f"of {over}")
    page.bring_to_front()

    condition = history.locator("#conditions tr", has_text=f"against-{name}")
    expect(condition).to_contain_text(over)
    expect(condition.locator(".pair").first.locator("b")).to_have_text([*map(percent, rates[:2])])
    expect(condition.locator("td").last).to_have_text(percent(rates[2]))

    decisions = current_run(bench, "/export.json")["decisions"]
    latest = [each for each in decisions if each["kind"] == "trial"][-1]
    tiles = [latest[key] for key in ("label", "clean", "jammed")]
    expect(page.locator("#tiles strong")).to_have_text(tiles)
    verdict = "✓ recognised" if latest["clean"] == latest["label"] else "✗ misread"
    expect(page.locator("#clean-verdict")).to_have_text(verdict)
    if word != "trials":  # The bars of an evoked response
        both = zip(latest["clean_probabilities"], latest["jammed_probabilities"], strict=True)
        written = [text for text in page.evaluate(WRITTEN_ON_BARS) if "%" in text]
        assert written == [percent(share) for pair in both for share in pair]
        check_looks()


def test_a_rhythm_with_no_cues_is_shown_over_windows_and_says_so(page, bench, check_looks):
    attack(bench, "mi", "own")
    until(lambda: bench.read("stats")["windows"] > 30)
    stats, windows = at_rest(bench), last_decisions(bench, "window")
    assert (stats["over"], stats["trials"]) == ("windows", 0)
    rates = rates_of(windows, "left")
    history = assert_all_show(page, bench, stats, rates, f"{len(windows):,} windows")
    expect(page.locator("#headline")).to_contain_text("of the time")
    expect(page.locator("#explanation")).to_contain_text("no evidence")
    expect(history.locator("#of-windows")).to_be_visible()
    check_looks()


def test_an_evoked_response_with_no_cues_shows_no_figure(page, bench):
    attack(bench, "p300", "own", "noise")
    until(lambda: bench.read("stats")["windows"] > 30)
    stats = at_rest(bench)
    assert [stats[key] for key in ("class_rates", "fooling_rate", "sliding")] == [None] * 3
    assert "neurojam_fooling_rate" not in bench.get("/metrics").text
    open_live(page)
    expect(page.locator("#headline")).to_contain_text("Waiting for the first flash")
    expect(page.locator("#shares b, #tiles strong")).to_have_text([NONE] * 5)
    page.goto("/history")
    cells = page.locator("#swaps tr:last-child td.number")
    expect(cells).to_have_text([re.compile(r"\d"), "0 flashes", NONE, NONE, NONE])


def test_a_spellers_places_agree_on_characters(page, bench):
    attack(bench, "speller", "speller-raw")
    bench.set("jammer", template="against-speller", spell="HI")
    until(lambda: bench.read("stats")["speller"]["n_characters"] >= 2)
    found = at_rest(bench)["speller"]
    over = f"{found['n_characters']} characters"
    clean, jammed = (
        [percent(found["measures"][side][name]["value"]) for name in ("attacker_score", "accuracy")]
        for side in ("clean", "attacked")
    )
    open_live(page)
    expect(page.locator("#headline b")).to_have_text([*jammed, clean[1]])
    expect(page.locator("#headline")).to_contain_text(over)
    expect(page.locator("#jammed-figures b")).to_have_text(jammed[::-1])

    page.goto("/history")
    condition = page.locator("#spellers tr", has_text="“HI”")
    expect(condition.locator(".estimate b")).to_have_text(
        [clean[0], jammed[0], clean[1], jammed[1]]
    )
    cells = page.locator("#swaps tr:last-child td.number")
    expect(cells).to_contain_text([over, clean[0], jammed[0]])
