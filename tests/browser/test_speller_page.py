"""A speller on the live page and in the history, against the real services."""

import re

import pytest
from playwright.sync_api import expect

from neurojam.audit import evaluate
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.streamer import simulate
from waiting import until

pytestmark = pytest.mark.timeout(600)

REPLAYED = "simulated:speller:1:2"
WORD = "HELLO"


@pytest.fixture(scope="module")
def bench(replay, tmp_path_factory):
    home, training = tmp_path_factory.mktemp("home"), simulate("speller", n_trials=360)
    decoder = train(training, model="classical", device="cpu")
    template = craft(decoder, training, xi=1, method="tlm")
    decoder.save(home / "plain.safetensors")
    template.save(home / "speller.safetensors")
    options = [f"--template={home}/speller.safetensors"]
    with replay(home / "plain.safetensors", REPLAYED, home, options, speed=1) as bench:
        bench.set("playback", paused=True)
        bench.offline = evaluate(decoder, REPLAYED, template, spell=WORD).speller
        yield bench


def play(bench, n_characters, **playback):
    """Until so many more are written under the swap in force. It gives the speller's stats."""
    bench.set("playback", paused=False, speed=40, **playback)
    until(lambda: bench.read("stats")["speller"]["n_characters"] >= n_characters)
    bench.set("playback", paused=True)
    statuses = bench.pipeline.statuses
    until(lambda: statuses["streamer"].state == "paused")
    until(lambda: statuses["decoder"].next_index == statuses["streamer"].next_index)
    return bench.read("stats")["speller"]


def test_a_typed_word_is_written_until_the_jammer_is_off(page, bench, check_looks):
    page.goto("/")
    page.fill("#spell", "<img src=x>")
    page.keyboard.press("Enter")
    expect(page.locator("#spell-refusal")).to_contain_text("no key for '<', '=', '>'")
    assert bench.read("jammer")["template"] is None
    page.expected = ("422 (Unprocessable",)

    page.fill("#spell", WORD.lower())
    page.keyboard.press("Enter")
    expect(page.locator("#templates [aria-pressed=true]")).to_have_attribute("value", "speller")
    jammed = play(bench, len(WORD), restart=True)
    for line in ("meant", "clean", "attacked", "wanted"):
        assert jammed[line][: len(WORD)] == getattr(bench.offline, line)[: len(WORD)]
    expect(page.locator("#jammed-line")).to_contain_text(WORD)
    expect(page.locator("#jammed-line .taken")).to_contain_text(list(WORD))
    for side in ("clean", "jammed"):
        expect(page.locator(f"#{side}-keys .leads")).to_have_count(1)
    bench.set("playback", paused=False, speed=0.01)
    expect(page.locator("#headline")).to_contain_text(re.compile(r"attacker writes (100|[89]\d)%"))
    check_looks()

    page.press("#gain", "ArrowLeft")  # The text stays.
    until(lambda: bench.read("jammer")["gain"] < 1)
    assert bench.read("jammer")["spell"] == WORD
    page.click("#spell-stop")
    expect(page.locator("#headline")).to_contain_text("Nothing is added")
    off = play(bench, 4)
    assert off["clean"] == off["meant"]
    for line in ("meant", "jammed"):
        expect(page.locator(f"#{line}-line")).to_contain_text(off["meant"][-10:])

    page.fill("#spell", WORD)
    page.click("#spell-start")
    until(lambda: bench.read("jammer")["template"])
    assert bench.read("jammer")["gain"] == 1  # It comes in at full strength.

    page.goto("/history")
    expect(page.locator("#spellers")).to_contain_text(f"Jammed{jammed['attacked']}")
    expect(page.locator("#on-trials")).to_be_hidden()
