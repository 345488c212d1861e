"""Finding the breaking point on the live page, against the real services."""

import re

import pytest
from playwright.sync_api import expect

from neurojam.decoder import DEFENCES, train
from neurojam.jammer import craft
from neurojam.streamer.export import write_recording
from waiting import until

REPLAYED = "<img src=x onerror=alert(1)>_raw.fif"


@pytest.fixture(scope="module")
def bench(replay, toy_recording, tmp_path_factory):
    """Its decoders have short windows and break at a small xi, so that a search is short."""
    home = tmp_path_factory.mktemp("home")
    seen, unseen = home / "seen_raw.fif", home / REPLAYED
    for seed, file in enumerate((seen, unseen)):
        toy = toy_recording(seed, n_trials=32, n_channels=3, strength=20, shared=200)
        write_recording(toy, file)
    how = {"window": (0.5, 1), "max_steps": 100, "device": "cpu"}
    plain = train(seen, **how)
    plain.save(home / "plain.safetensors")
    train(seen, defence=DEFENCES["adversarial"](xi=0.04), **how).save(home / "twin.safetensors")
    train(seen, model="classical").save(home / "other.safetensors")
    craft(plain, seen, method="noise", budget_uv=8).save(home / "noise.safetensors")
    options = [f"--decoder={home}/{name}.safetensors" for name in ("twin", "other")]
    options += [f"--template={home}/noise.safetensors", f"--craft-on={seen}", f"--test-on={unseen}"]
    with replay(home / "plain.safetensors", unseen, home, options, speed=1) as bench:
        yield bench


def start(page):
    page.click("#breaking-start")
    page.wait_for_url(re.compile(r"#\w+$"))
    return page.url.partition("#")[2]


def test_a_search_is_picked_up_after_a_reload_and_can_be_cancelled(page, bench):
    page.goto("/")
    page.get_by_role("button", name="Find the breaking point").click()
    expect(page.locator("#breaking-note")).to_contain_text("not been sought yet for plain and twin")
    job_id = start(page)
    page.reload()
    page.click("#breaking-cancel")
    expect(page.locator("#breaking-note")).to_have_text("Cancelled.")
    assert bench.read(f"jobs/{job_id}")["state"] == "cancelled"


def test_the_curves_of_the_running_decoder_and_its_twin(page, bench, resting, check_looks):
    page.goto("/")
    page.click("#breaking-open")
    job_id = start(page)
    panels, present = page.locator("#breaking-panels section"), page.locator("#breaking-present")
    with resting():
        expect(page.locator("#breaking-start")).to_have_text("Find it again")
    plain, twin = found = bench.read(f"jobs/{job_id}")["result"]["decoders"]
    assert panels.locator("canvas").count() == 2
    expect(panels.locator("h3")).to_have_text(["plain runningSimulated EEG", "twinSimulated EEG"])
    for panel, own in zip(panels.all(), found, strict=True):
        words = [own["verdict"], own["by_spread"]["in_words"], own["uniform"]["in_words"]]
        for text in (*words, f"Crafted on seen_raw.fif, and tested on {REPLAYED}."):
            expect(panel).to_contain_text(text)
    assert plain["by_spread"]["curve"] != twin["by_spread"]["curve"]

    def picture():
        return panels.locator("canvas").first.evaluate("canvas => canvas.toDataURL()")

    expect(present).to_contain_text("The jammer is off")
    unmarked = picture()
    bench.set("jammer", template="noise", gain=0.125)
    expect(present).to_contain_text("12.5% of “noise”")
    bench.set("jammer", template="noise", gain=1)
    expect(present).to_contain_text("100% of “noise” adds at most 8\u00a0µV")
    at_full = picture()
    page.fill("#breaking-gain", "0.25")
    expect(present).to_contain_text("25% of “noise” adds at most 2\u00a0µV")
    until(lambda: bench.read("jammer")["gain"] == 0.25)
    assert len({unmarked, at_full, picture()}) == 3
    check_looks()
    assert page.evaluate("(({ scrollHeight: s, clientHeight: c }) => s <= c)(breaking)")

    # The twin's template goes on the stream at the size that the button says, and the twin runs.
    panels.last.get_by_role("button", name="Run it, and add").click()
    expect(page.locator("#breaking")).to_be_hidden()
    jammer, sizes = bench.read("jammer"), {t["id"]: t["max_uv"] for t in bench.read("templates")}
    assert sizes[jammer["template"]] * jammer["gain"] == twin["template"]["max_uv"]
    assert bench.read("decoder")["decoder"] == "twin"
    page.goto("/")
    page.click("#breaking-open")
    expect(panels.locator("h3").last).to_contain_text("twin running")

    # Another decoder is not given this result, though its address still opens it.
    bench.set("decoder", decoder="other")
    expect(page.locator("#breaking-caveat")).to_contain_text("no hardened twin")
    expect(panels).to_have_count(0)
    page.goto(f"/#{job_id}")
    expect(panels).to_have_count(2)
    expect(page.locator("#breaking-caveat")).to_contain_text(
        "not about the decoder that is running"
    )
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("(({ scrollWidth: s, clientWidth: c }) => s <= c)(breaking)")
