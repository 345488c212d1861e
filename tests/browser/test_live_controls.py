"""The live page's controls add what they say, obey the last choice, and survive a reload."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from neurojam.core import Template
from neurojam.streamer import read_recording
from neurojam.streamer.export import write_recording
from waiting import until

pytestmark = pytest.mark.timeout(600)

QUICK = {"method": "tlm", "xi": 1, "settings": {"max_steps": 20}}


@pytest.fixture(scope="module")
def bench(start, tmp_path_factory):
    with start(tmp_path_factory.mktemp("home"), speed=2) as bench:
        yield bench


@pytest.fixture(autouse=True)
def live(page, bench):
    bench.set("jammer", template=None)
    bench.set("decoder", decoder="plain")
    page.goto("/")
    expect(page.locator("#headline")).to_be_visible()


def row(page, template):
    return page.locator(f"#templates .choice[value='{template}']")


def added(bench):
    jammer = bench.read("jammer")
    return jammer["template"], jammer["gain"]


def microvolts(locator):
    return re.search(r"[\d.]+\sµV", locator.inner_text())[0]


def weaken(page, bench):
    bench.set("jammer", template="noise", gain=0.05)
    expect(page.locator("#gain-value")).to_have_text("5%")


def heard(page, condition):
    """Playwright hands out its events only while it is being called."""
    return until(lambda: page.evaluate("true") and condition())


def finished(bench, job):
    until(lambda: bench.read(f"jobs/{job}")["state"] not in ("queued", "running"))
    return bench.read(f"jobs/{job}")["result"]


def test_a_recording_that_is_abandoned_while_it_loads_is_not_played(page, bench, kit):
    answers = []
    page.on("response", lambda each: "/api/playback" in each.url and answers.append(each.status))
    page.select_option("#recording", label=kit.training.name)
    expect(page.locator("#loading")).to_have_text(f"Loading {kit.training.name}…")
    until(lambda: bench.read("recordings")[1]["loading"])
    with page.expect_response(lambda each: each.status == 409):
        page.select_option("#recording", label=kit.replayed.name)
    heard(page, lambda: sorted(answers) == [200, 409])
    assert bench.read("playback")["recording"] == "own"
    swaps = bench.read(f"runs/{bench.read('runs')[0]['id']}")["swaps"]
    assert all(swap["recordings"] == [kit.replayed.name] for swap in swaps)
    expect(page.locator("#recording")).to_have_value("own")
    expect(page.locator("#loading")).to_be_empty()
    expect(page.locator("footer .refusal")).to_be_hidden()
    page.expected = ("409 (Conflict)",)


@pytest.mark.parametrize(
    ("group", "path", "field", "first", "last"),
    [
        ("templates", "jammer", "template", "push", "noise"),
        ("decoders", "decoder", "decoder", "spare", "plain"),
    ],
)
def test_a_request_that_is_held_up_does_not_undo_a_later_one(
    page, bench, group, path, field, first, last
):
    held = []
    page.route(f"**/api/{path}", lambda route: held.append(route), times=1)
    for value in (first, last):
        page.click(f"#{group} .choice[value='{value}']")
    heard(page, lambda: held)
    with page.expect_response(lambda each: last in (each.request.post_data or "")):
        held[0].continue_()
    assert bench.read(path)[field] == last


def test_a_dialog_that_is_slow_to_open_says_so_and_gives_way_to_another(page):
    held = []
    page.route("**/api/registry/models", lambda route: held.append(route), times=1)
    page.click("#train-open")
    expect(page.locator("#train-open")).to_have_text("Opening…")
    page.click("#library-open")
    heard(page, lambda: held)[0].continue_()
    expect(page.locator("#train-open")).to_have_text("Train…")
    expect(page.locator("dialog[open]")).to_have_id("library")


def test_the_strength_is_shown_as_it_is_and_belongs_to_one_template(page, bench):
    expect(page.locator("#gain")).to_be_disabled()  # Off has no strength.
    for gain, shown in ((0.004, "0.4%"), (0.335, "33.5%"), (0.33, "33%")):
        bench.set("jammer", template="push", gain=gain)
        expect(page.locator("#gain-value")).to_have_text(shown)
    full = bench.read("templates")[0]["max_uv"]
    now, whole = re.findall(r"[\d.]+", row(page, "push").locator(".size").inner_text())
    assert (float(now), float(whole)) == pytest.approx((0.33 * full, full), rel=0.05)

    # The slider is still settling when another template is chosen, and the other way round.
    move = "gain.value = 0.5; gain.dispatchEvent(new Event('change'))"
    click = """document.querySelector("#templates .choice[value='{}']").click()""".format
    page.evaluate(f"{move}; {click('noise')}")
    expect(row(page, "noise")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#gain-value")).to_have_text("100%")
    assert added(bench) == ("noise", 1)
    page.evaluate(f"{click('push')}; {move}")
    until(lambda: added(bench)[1] == 0.5)
    assert added(bench) == ("push", 0.5)


def test_a_row_and_the_first_attack_add_the_size_that_is_stated(page, bench):
    weaken(page, bench)
    stated = microvolts(row(page, "push"))
    row(page, "push").click()
    expect(page.locator("#headline")).to_contain_text(f"With {stated} added")
    assert added(bench) == ("push", 1)

    weaken(page, bench)
    row(page, "").click()
    page.click("#attack")
    expect(page.locator("#headline")).to_contain_text(f"With {stated} added")
    assert added(bench) == ("push", 1)


def test_a_crafted_template_is_found_again_added_whole_and_told_apart(
    page, bench, kit, check_looks
):
    weaken(page, bench)
    page.click("#craft-open")
    page.fill("#craft-name", kit.markup)
    page.select_option("#craft-method", "tlm")
    page.select_option("#craft-target", kit.formula)
    page.select_option("#craft-timing", "locked")
    page.fill("#craft-xi", "0.9")
    page.click("#craft summary")
    page.fill("#craft-settings [name=max_steps]", "20")
    page.click("#craft-start")
    expect(page.locator("#craft-cancel")).to_be_visible()
    page.reload()
    expect(page.locator("#craft-note")).to_contain_text(f"Done: “{kit.markup}”")
    fields = {"name": kit.markup, "target": kit.formula, "timing": "locked", "xi": "0.9"}
    assert {name: page.input_value(f"#craft-{name}") for name in fields} == fields
    assert page.input_value("#craft-settings [name=max_steps]") == "20"
    check_looks()

    stated = microvolts(page.locator("#craft-note"))
    page.click("#craft-use")
    expect(page.locator("#headline")).to_contain_text(f"With {stated} added")
    key, gain = added(bench)
    assert (key, gain) == (bench.read("jobs")[0]["result"]["template"], 1)
    for words in (kit.markup, "at each cue", "for plain"):
        expect(row(page, key)).to_contain_text(words)
    expect(page.locator("#template-note")).to_be_empty()
    page.click("#decoders .choice[value=spare]")
    expect(page.locator("#template-note")).to_contain_text("made for plain. If it fails on spare")
    check_looks()
    assert page.evaluate("document.documentElement.scrollHeight") == 720
    page.set_input_files("#template-file", kit.folder / "push.safetensors")
    expect(page.locator("#template-note")).to_contain_text(re.compile("Uploaded.*fails on spare"))

    page.click(f"#templates .view[value='{key}']")
    expect(page.locator("#facts")).to_contain_text("not the one that is running")
    page.fill("#template-name", "noise")
    page.click("#template-rename")
    expect(page.locator("#analysis .refusal")).to_contain_text("Another template is called")
    page.fill("#template-name", kit.formula)
    page.keyboard.press("Enter")
    expect(row(page, key).locator("strong")).to_have_text(kit.formula)
    page.expected = ("409 (Conflict)",)


def test_jobs_that_a_program_started_are_picked_up_and_opened(page, bench, kit):
    def craft(**fields):
        return bench.post("/api/templates/craft", json=QUICK | fields).json()["job"]

    quick = craft(name="quick", target=kit.markup, electrodes=["C3", "C4"])
    endless = craft(xi=0.001, settings={"max_steps": 10**5, "patience": 10**5})
    template = finished(bench, quick)["template"]
    page.reload()
    expect(page.locator("#craft-open")).to_have_text(re.compile(r"Crafting .*%"))
    page.click("#craft-open")
    expect(page.locator("#craft-note")).to_contain_text("Best so far")
    page.click("#craft-cancel")
    expect(page.locator("#craft-note")).to_have_text("Cancelled.")
    assert bench.read(f"jobs/{endless}")["state"] == "cancelled"

    trained = bench.post("/api/decoders/train", json={"model": "classical"}).json()["job"]
    page.goto(f"/#{trained}")
    expect(page.locator("#crafting")).to_be_hidden()
    expect(page.locator("#train-model")).to_have_value("classical")
    page.goto("/history")
    page.go_back()
    page.click("#train-use")
    expect(page.locator("#decoders [aria-pressed=true]")).to_have_attribute("value", "classical")

    page.goto(f"/#{quick}")
    expect(page.locator("#craft-note")).to_contain_text("If it fails on classical")
    expect(page.locator("#craft-target")).to_have_value(kit.markup)
    expect(page.locator("#craft-electrodes")).to_have_value("C3, C4")
    page.click("#craft-use")
    until(lambda: added(bench) == (template, 1))


def test_an_upload_gives_a_sign_and_a_refused_one_is_not_in_the_menu(
    page, kit, tmp_path, check_looks
):
    template = replace(Template.load(kit.folder / "push.safetensors"), xi=0.5)
    template.save(tmp_path / "Half as much.safetensors")
    held = []
    page.route("**/api/templates", lambda route: held.append(route), times=1)
    page.set_input_files("#template-file", tmp_path / "Half as much.safetensors")
    expect(page.locator("#template-note")).to_have_text("Uploading Half as much.safetensors…")
    heard(page, lambda: held)[0].continue_()
    expect(page.locator("#template-note")).to_contain_text("Uploaded “Half as much”")
    expect(page.locator("#templates .choice", has_text="Half as much")).to_be_in_viewport()

    write_recording(read_recording(kit.other).pick(["C3", "C4"]), tmp_path / "two_raw.fif")
    page.click("#library-open")
    page.set_input_files("#recording-file", tmp_path / "two_raw.fif")
    page.click("#recording-upload")
    expect(page.locator("#loading")).to_have_text("Uploading two_raw.fif…")
    expect(page.locator("#library .refusal")).to_contain_text("the decoder needs", ignore_case=True)
    expect(page.locator("#recordings")).to_contain_text("Not in the menu")
    expect(page.locator("#recording option")).to_have_text([kit.replayed.name, kit.training.name])
    expect(page.locator("#recording")).to_have_value("own")
    check_looks()


def test_the_page_comes_back_as_it_was_left_after_a_restart(page, bench, kit):
    bench.set("jammer", template="push")
    expect(page.locator("#watched")).to_have_value(kit.formula)
    page.select_option("#watched", kit.markup)
    page.select_option("#rows", "16")
    bench.patch("/api/templates/push", json={"name": "Mine"}).raise_for_status()
    page.click("#craft-open")
    page.select_option("#craft-method", "tlm")
    page.fill("#craft-xi", "0.001")
    page.click("#craft summary")
    for setting in ("max_steps", "patience"):  # So that the job cannot end before the dashboard.
        page.fill(f"#craft-settings [name={setting}]", "100000")
    page.click("#craft-start")
    expect(page.locator("#craft-cancel")).to_be_visible()

    children = bench.pipeline.supervisor.children
    old = children["dashboard"].process
    old.terminate()
    bench.pipeline.wait(lambda: children["dashboard"].process is not old)
    expect(page.locator("#craft-note")).to_contain_text("The dashboard stopped")
    page.reload()
    expect(page.locator("#craft-note")).to_contain_text("The dashboard stopped")
    expect(page.locator("#craft-start")).to_be_enabled()
    for field, value in (("craft-xi", "0.001"), ("watched", kit.markup), ("rows", "16")):
        expect(page.locator(f"#{field}")).to_have_value(value)
    expect(row(page, "push").locator("strong")).to_have_text("Mine")
    page.expected = ("WebSocket connection", "net::ERR_")
