"""Every control of the live page, against the real services."""

import json
import re
import shlex
import signal

import pytest
from playwright.sync_api import expect

from neurojam.core import Template
from waiting import until

pytestmark = pytest.mark.timeout(600)

# The height in pixels of the first trace in the difference's panel.
INK = """canvas => {
  const [left, top, width] = [0.8 * canvas.width, 0.1 * canvas.height, 0.15 * canvas.width | 0];
  const { data } = canvas.getContext('2d').getImageData(left, top, width, 0.2 * canvas.height);
  const rows = new Set();
  for (let i = 3; i < data.length; i += 4) if (data[i] > 128) rows.add(i / 4 / width | 0);
  return rows.size;
}"""


@pytest.fixture(scope="module")
def bench(start, tmp_path_factory):
    with start(tmp_path_factory.mktemp("home")) as bench:
        yield bench


@pytest.fixture(autouse=True)
def live(page, bench):
    bench.set("jammer", template=None)
    bench.set("decoder", decoder="plain")
    bench.set("playback", recording="own", speed=5, paused=False)
    page.goto("/")
    expect(page.locator("#headline")).to_be_visible()


def choose(page, group, value):
    button = page.locator(f"#{group} .choice[value='{value}']")
    button.click()
    expect(button).to_have_attribute("aria-pressed", "true")


def command(page):
    """The words of the curl command, as a shell would split them."""
    return shlex.split(page.inner_text("footer .curl"))


def test_an_attack_from_the_first_click_to_the_alarm(page, bench, kit, check_looks):
    expect(page.locator("#simulated")).to_be_visible()
    expect(page.locator("#services li")).to_have_text([re.compile(r"running · [\d.]+ ms")] * 4)
    expect(page.locator("#detector-state")).to_have_text("Quiet")
    page.click("#attack")
    expect(page.locator("#jammed-tile.changed")).to_contain_text(f"{kit.formula} ✗ misread")
    expect(page.locator("#detector-state")).to_contain_text("Alarm")
    assert bench.read("detector")["alarms"] >= 1
    expect(page.locator("#headline")).to_contain_text(f"says “{kit.formula}” in")
    expect(page.locator("#watched")).to_have_value(kit.formula)
    expect(page.locator("#clean-matrix")).to_contain_text(kit.markup)
    expect(page.locator("#recording")).to_contain_text(kit.markup)
    check_looks()
    assert page.evaluate("document.documentElement.scrollHeight") == 720

    page.select_option("#watched", kit.markup)
    expect(page.locator("#jammed-share")).to_have_text("0%")
    choose(page, "templates", "")
    expect(page.locator("#headline")).to_contain_text("Nothing is added")
    expect(page.locator("#detector-state")).to_have_text("Quiet")


def test_the_gain_scales_the_drawn_difference_and_works_by_keys(page, bench):
    def height():
        return page.locator("#traces").evaluate(INK)

    page.focus("#templates .choice[value='']")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#headline")).to_contain_text("trials")
    full = until(lambda: (rows := height()) > 10 and rows)
    bench.set("jammer", template="push", gain=0.3)
    expect(page.locator("#gain")).to_have_value("0.3")
    for _ in range(5):
        page.press("#gain", "ArrowLeft")
    until(lambda: bench.read("jammer")["gain"] == 0.25)
    until(lambda: 2 < height() < 0.5 * full)
    url = f"{bench.base_url.netloc.decode()}/api/jammer"
    body = ["-H", "Content-Type: application/json", "-d", '{"template":"push","gain":0.25}']
    assert command(page) == ["curl", "-X", "PUT", url, *body]
    page.click("footer .copy")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("footer .curl")

    bench.set("jammer", template="noise", gain=0.5)  # Another program's change shows too.
    expect(page.locator("#gain")).to_have_value("0.5")
    expect(page.locator("#templates [aria-pressed=true]")).to_have_attribute("value", "noise")


def test_a_template_from_upload_to_deletion(page, bench, kit, check_looks, download):
    content = (kit.folder / "push.safetensors").read_bytes()
    with page.expect_file_chooser() as chooser:
        page.click("#template-upload")
    chooser.value.set_files({"name": kit.markup, "mimeType": "text/plain", "buffer": content})
    view = page.locator("#templates .view[value^='img-src-x']")
    name = view.get_attribute("value")
    assert command(page)[1:3] == ["-F", f'file=@"{kit.markup}"']
    choose(page, "templates", name)
    bench.stats_after(2)

    view.click()
    expect(page.locator("#facts")).to_contain_text(re.compile(r"\d dB"))
    expect(page.locator("#facts")).to_contain_text(kit.formula)
    expect(page.locator("#scalp-caption")).to_contain_text("No site is known for 62 channels")
    check_looks()
    assert download("#template-download") == content
    page.click("#template-delete")
    expect(page.locator("#analysis .refusal")).to_contain_text("Swap it out first")
    bench.set("jammer", template=None)
    page.click("#template-delete")
    expect(page.locator("#analysis")).to_be_hidden()
    expect(view).to_have_count(0)

    page.set_input_files("#template-file", kit.training)
    expect(page.locator("footer .refusal")).to_contain_text("The upload")
    page.expected = ("409 (Conflict)", "422 (Unprocessable")


def test_crafting_can_be_cancelled_watched_and_used(page, bench, kit, check_looks):
    image = {"image": bench.get("/api/images/samples/digit-3").content}
    ahead = bench.post("/api/images/patch", files=image, data={"steps": 20_000}).json()["job"]
    page.click("#craft-open")
    page.select_option("#craft-method", "deepfool")
    expect(page.locator("#craft-target")).to_be_disabled()
    page.click("#craft-start")
    expect(page.locator("#craft-note")).to_contain_text("Queued: waiting for “")
    page.click("#craft-cancel")
    expect(page.locator("#craft-note")).to_have_text("Cancelled.")
    bench.delete(f"/api/jobs/{ahead}")

    page.select_option("#craft-method", "tlm")
    page.select_option("#craft-target", kit.formula)
    page.select_option("#craft-timing", "locked")
    page.fill("#craft-xi", "0.7")
    page.click("#craft summary")
    page.fill("#craft-settings [name=patience]", "40")
    page.click("#craft-start")
    expect(page.locator("#craft-note")).to_contain_text(f"become “{kit.formula}”")
    assert json.loads(command(page)[-1])["target"] == kit.formula
    assert bench.read("jobs")[0]["rates"][-1] > 0.5
    check_looks()
    page.click("#craft-use")
    expect(page.locator("#crafting")).to_be_hidden()
    made = Template.from_bytes(
        bench.get(f"/api/templates/{bench.read('jammer')['template']}").content
    )
    assert (made.target, made.timing, made.xi) == (kit.formula, "locked", 0.7)
    assert made.origin["settings"]["patience"] == 40

    page.click("#craft-open")
    page.select_option("#craft-method", "auto")
    page.select_option("#craft-timing", "free")
    page.select_option("#craft-unit", "budget_uv")
    page.fill("#craft-xi", "30")
    page.fill("#craft-electrodes", "2")
    page.click("#craft-start")
    expect(page.locator("#craft-note")).to_contain_text("The best attack was")
    found = bench.read("jobs")[0]["result"]
    assert (found["max_uv"], len(found["electrodes"])) == (pytest.approx(30), 2)
    expect(page.locator("#craft-note")).to_contain_text(", ".join(found["electrodes"]))


def test_another_decoder_takes_over_with_the_same_template(page, bench):
    choose(page, "templates", "push")
    choose(page, "decoders", "spare")
    stats = bench.stats_after(2)
    assert (stats["decoder"], stats["template"], stats["samples_lost"]) == ("spare", "push", 0)
    assert command(page)[-1] == '{"decoder":"spare"}'


def test_a_decoder_is_trained_and_run(page, bench, check_looks):
    expect(page.locator("#model")).to_have_text("EEGNet · Motor imagery")
    page.click("#train-open")
    page.select_option("#train-defence", label="Adversarial training")
    page.click("#train summary")
    page.fill("#train-settings [name=xi]", "9999")
    page.click("#train-start")
    expect(page.locator("#training .refusal")).to_be_visible()
    assert json.loads(command(page)[-1]) == {"defence": "adversarial", "settings": {"xi": "9999"}}
    page.select_option("#train-defence", "")
    page.select_option("#train-model", "classical")
    page.click("#train-start")
    expect(page.locator("#train-note")).to_contain_text("Done: classical")
    check_looks()
    page.click("#train-use")
    expect(page.locator("#decoders [aria-pressed=true]")).to_have_attribute("value", "classical")
    assert bench.stats_after(2)["decoder"] == "classical"
    page.expected = ("422 (Unprocessable",)


def test_pause_speed_and_restart(page, bench, check_looks):
    def trials_from(index):
        decisions = bench.read(f"runs/{bench.read('runs')[0]['id']}/export.json")["decisions"]
        return [each for each in decisions if each["kind"] == "trial" and each["sample"] >= index]

    page.select_option("#speed", "2")
    until(lambda: bench.read("playback")["speed"] == 2)
    page.click("#pause")
    expect(page.locator("#status")).to_have_text("The replay is paused.")
    expect(page.locator("main")).to_have_class("idle")
    check_looks()
    statuses = bench.pipeline.statuses
    until(lambda: statuses["streamer"].state == "paused")
    index = statuses["streamer"].next_index
    with page.expect_response("/api/playback"):
        page.click("#restart")
    page.click("text=Resume")
    expect(page.locator("#status")).to_be_hidden()
    first = until(lambda: trials_from(index))[0]
    assert (first["cue"], first["sample"] - index) == (128, 4 * 128 - 1)  # 1 s, and a trial's 3 s


def test_recordings_are_chosen_uploaded_and_deleted(page, bench, kit, check_looks):
    page.select_option("#recording", label=kit.training.name)
    expect(page.locator("#notes")).to_contain_text("used to make the decoder")
    page.click("#library-open")
    expect(page.locator("#recording-file")).to_have_attribute("accept", re.compile("^.edf,"))
    page.set_input_files("#recording-file", kit.other)
    page.select_option("#recording-unit", "V")
    page.click("#recording-upload")
    expect(page.locator("#library")).to_be_hidden()
    uploaded = bench.read("playback")["recording"]
    assert uploaded.startswith("other-raw-")
    expect(page.locator("#recording")).to_have_value(uploaded)
    expect(page.locator("#notes")).to_be_empty()
    assert bench.stats_after(2)["samples_lost"] == 0

    page.select_option("#recording", "own")
    until(lambda: bench.read("playback")["recording"] == "own")
    page.click("#library-open")
    check_looks()
    page.click(f"#recordings button[value='{uploaded}']")
    expect(page.locator("#recordings li")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("#library-open")).to_be_focused()


def test_a_frozen_service_is_named_and_the_page_recovers(page, bench):
    for name, words in (
        ("decoder", re.compile("the decoder has (stopped answering|died)")),
        ("dashboard", "Disconnected"),
    ):
        process = bench.pipeline.supervisor.children[name].process
        process.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#status")).to_contain_text(words)
            expect(page.locator("#headline")).to_be_hidden()
            expect(page.locator("main")).to_have_class("idle")
        finally:
            process.send_signal(signal.SIGCONT)
        expect(page.locator("#headline")).to_be_visible()
    page.expected = ("WebSocket connection",)


def test_the_theme_holds_over_every_page(page, check_looks):
    page.click("#theme")
    page.click("nav >> text=API")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("html")).to_have_class("dark-mode")
    page.click(".opblock-summary:has([data-path='/api/health'])")
    page.click("button.execute")
    expect(page.locator(".live-responses-table")).to_contain_text('"ready": true')
    page.evaluate("localStorage.clear()")
    for name in ("Patch", "One pixel"):
        page.click(f"nav >> text={name}")
        expect(page.locator("#start")).to_be_enabled()
        page.click("summary")
        check_looks()
