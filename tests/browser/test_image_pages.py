"""The Patch and One pixel pages, with a mock hub for their pretrained models."""

import json
import re
import shutil
import subprocess

import httpx
import pytest
from mock_hub import FAILS, HANGS, WORKS, mock_hub, tiny_model
from playwright.sync_api import expect

from neurojam.core.images import CROPS_CAVEAT
from neurojam.core.images.pictures import decode_picture
from neurojam.dashboard.state.catalogue import sample
from waiting import until

pytestmark = pytest.mark.timeout(900)

SUCCEEDED, FAILED = "The attack succeeded", "The attack failed"
# All that a user would miss if the page did not come back as it was left.
STATE = """() => ({
  fields: [...document.querySelectorAll('main :is(input, select)')].map(
    e => [e.id || e.name, e.type === 'checkbox' ? e.checked : e.value]),
  texts: ['picked', 'about', 'verdict', 'before-top', 'after-top', 'found'].map(
    id => document.getElementById(id).innerText),
  pictures: ['before', 'after'].map(id => document.getElementById(id).toDataURL()),
  handle: document.getElementById('handle')?.style.cssText,
  job: location.hash,
})"""


@pytest.fixture(scope="module")
def bench(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    with (
        mock_hub(folder / "cache", tiny_model(folder / "model")) as hub,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in (hub.environment | {"HF_HUB_DOWNLOAD_TIMEOUT": "900"}).items():
            patch.setenv(name, value)
        models = [f"--image-model={name}" for name in (WORKS, FAILS, HANGS)]
        with start(folder / "home", *models, speed=1) as bench:
            bench.hub, bench.home = hub, folder / "home"
            bench.set("playback", paused=True)
            yield bench


def restart(page, bench):
    page.expected = (*page.expected, "net::ERR_")
    children = bench.pipeline.supervisor.children
    killed = children["dashboard"]
    killed.process.kill()
    bench.pipeline.wait(lambda: children["dashboard"] is not killed)
    until(lambda: answers(bench))


def answers(bench):
    try:
        return bench.read("health")
    except httpx.TransportError:
        return False


def choose(page, name, content, field="#file"):
    expect(page.locator("#form")).to_have_js_property("inert", False)
    page.set_input_files(field, {"name": name, "mimeType": "image/png", "buffer": content})


def pick(page, name):
    page.click(f"#samples [value={name}]")
    expect(page.locator("#picked")).to_have_text(name)


def job_of(page):
    expect(page).to_have_url(re.compile("#[0-9a-f]+$"))
    return page.url.partition("#")[2]


def settled(page):
    """The page's state, once it has an answer for where the patch lies."""
    expect(page.locator("#verdict")).to_be_visible()
    expect(page.locator("#after")).not_to_have_attribute("aria-busy", "true")
    return page.evaluate(STATE)


def comes_back(page, state):
    page.reload()
    expect(page.locator("#verdict")).to_be_visible()
    until(lambda: page.evaluate(STATE) == state)
    name = page.inner_text("nav [aria-current]")
    page.click("nav >> text=History")
    page.click(f"nav >> text={name}")
    expect(page.locator("#verdict")).to_be_visible()
    until(lambda: page.evaluate(STATE) == state)


def train(page, picture, target, steps=3):
    pick(page, picture)
    page.fill("#target", target)
    page.evaluate("document.getElementById('more').open = true")
    page.fill("[name=steps]", str(steps))
    page.click("#start")
    expect(page.locator("#aim")).to_have_text(f"towards {target}")
    settled(page)
    return job_of(page)


def run_shown_line(page, folder):
    line = page.inner_text("footer .curl")
    ran = subprocess.run(["sh", "-c", line], cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(ran.stdout)["job"]


def result(bench, job):
    return until(lambda: bench.read(f"jobs/{job}")["result"])


def test_a_first_try_succeeds_on_a_sample_that_is_said_to_be_easy(
    page, bench, tmp_path, check_looks
):
    page.goto("/one-pixel")
    page.click("#start")
    expect(page.locator("#verdict")).to_have_text(SUCCEEDED)
    expect(page.locator("#about")).to_contain_text("Picked as easy")
    expect(page.locator("#failure")).to_be_hidden()
    assert page.locator("#samples button").count() == 12
    found = result(bench, job_of(page))
    assert result(bench, run_shown_line(page, tmp_path))["changes"] == found["changes"]
    check_looks()
    comes_back(page, settled(page))


def test_a_failure_looks_like_one_and_its_next_steps_succeed(page, kit, check_looks):
    def fail():
        choose(page, f"{kit.markup}.png", sample("digit-0"))
        expect(page.locator("#about")).to_contain_text("goes to the digits model")
        page.select_option("#pixels", "1")
        page.click("#start")
        expect(page.locator("#verdict")).to_have_text(FAILED)

    def look():
        return page.eval_on_selector("#verdict", "e => getComputedStyle(e).backgroundColor")

    page.goto("/one-pixel")
    expect(page.locator("#start")).to_be_enabled()
    fail()
    expect(page.locator("#why")).to_contain_text("It said “0”")
    expect(page.locator("#failure")).to_contain_text("does not show that the model is safe")
    check_looks()
    comes_back(page, settled(page))
    failed = look()
    page.click("#more-pixels")
    expect(page.locator("#verdict")).to_have_text(SUCCEEDED)
    assert look() != failed
    fail()
    page.click("#try-easy")
    expect(page.locator("#verdict")).to_have_text(SUCCEEDED)
    assert page.inner_text("#picked") == "easy-1"


def test_a_photo_goes_to_a_model_for_photos_and_a_bad_download_has_a_way_out(page, bench):
    page.expected = ("status of 422",)
    page.goto("/one-pixel")
    expect(page.locator("#model")).to_have_value("digits")
    choose(page, "temple.png", sample("china"))
    expect(page.locator("#about")).to_contain_text(f"a photo, so it goes to the model {WORKS}")
    expect(page.locator("#model")).to_have_value(WORKS)

    page.select_option("#model", FAILS)
    expect(page.locator("#before-error")).to_contain_text("choose `digits` or `photos`")
    expect(page.locator("#start")).to_be_disabled()
    page.select_option("#model", HANGS)
    until(lambda: any(HANGS in path for path in bench.hub.asked))
    expect(page.locator("#asking")).to_be_visible()
    page.select_option("#model", "photos")
    expect(page.locator("#before-top li").first).to_contain_text("china")
    expect(page.locator("#before-error")).to_be_hidden()
    bench.hub.released.set()


def test_a_running_job_is_found_again_and_cancelled(page, bench):
    def is_back():
        expect(page.locator("#cancel")).to_be_visible()
        expect(page.locator("#before-top li").first).to_contain_text("8")
        assert (job_of(page), page.inner_text("#picked")) == (job, "mine.png")
        assert [page.input_value(each) for each in ("#target", "[name=steps]")] == ["2", "20000"]

    page.goto("/patch")
    expect(page.locator("#start")).to_be_enabled()
    choose(page, "mine.png", sample("digit-8"))
    page.fill("#target", "2")
    page.click("summary")
    page.fill("[name=steps]", "20000")
    page.click("#start")
    job = job_of(page)
    page.reload()
    is_back()
    page.click("nav >> text=One pixel")
    page.click("nav >> text=Patch")
    is_back()
    pick(page, "digit-5")
    page.click("#cancel")
    expect(page.locator("#note")).to_have_text("Cancelled.")
    assert bench.read(f"jobs/{job}")["state"] == "cancelled"
    expect(page.locator("#start")).to_be_enabled()


def test_a_patch_that_waits_lands_on_the_picture_on_show(page, bench):
    def submit(steps):
        fields = {"target": "6", "steps": steps, "tries": 0}
        files = {"image": ("sent.png", sample("digit-8"))}
        return bench.post("/api/images/patch", files=files, data=fields).json()["job"]

    for second, label, read_as in ((None, "sent.png", "8"), ("digit-4", "digit-4", "4")):
        ahead, job = submit(20_000), submit(2)
        page.goto(f"/patch#{job}")
        expect(page.locator("#note")).to_contain_text("waiting for")
        if second:
            pick(page, second)
        bench.delete(f"/api/jobs/{ahead}")
        expect(page.locator("#aim")).to_have_text("towards 6")
        assert settled(page)["job"] == f"#{job}"
        assert page.inner_text("#picked") == label
        assert page.inner_text("#before-top li span") == read_as


def test_a_patch_keeps_its_place_over_a_second_photo_and_a_restart(page, bench, check_looks):
    page.goto("/patch")
    job = train(page, "china", "flower")
    expect(page.locator("#evidence")).to_contain_text("crops of the sample photos")
    expect(page.locator("#evidence")).to_contain_text(CROPS_CAVEAT)
    expect(page.locator("#evidence")).not_to_contain_text("held-out")
    made = settled(page)
    page.fill("#area", "0.2")
    page.fill("#angle", "40")
    page.press("#handle", "ArrowRight")
    choose(page, "second.png", sample("flower"))
    choose(page, "disguise.png", sample("china"), "[name=disguise]")
    expect(page.locator("#before-top li").first).to_contain_text("flower")
    left = settled(page)
    expect(page.locator("#why")).to_contain_text("without the patch too")
    assert left["job"] == f"#{job}"
    assert left["handle"] != made["handle"]
    check_looks()
    comes_back(page, left)

    endless = {"sample": "digit-1", "target": "4", "steps": 20_000}
    interrupted = bench.post("/api/images/patch", data=endless).json()["job"]
    restart(page, bench)
    comes_back(page, left)
    page.goto(f"/patch#{interrupted}")
    expect(page.locator("#error")).to_contain_text("The dashboard stopped")
    expect(page.locator("#start")).to_be_enabled()
    shown = [page.input_value(each) for each in ("#model", "#target", "[name=steps]")]
    assert (page.inner_text("#picked"), shown) == ("digit-1", ["digits", "4", "20000"])

    page.select_option("#earlier", job)
    expect(page.locator("#picked")).to_have_text("china")
    assert settled(page)["handle"] == left["handle"]


def test_a_stored_patch_shows_its_own_target(page, bench, download, tmp_path):
    page.goto("/patch")
    seven = train(page, "digit-3", "7")
    expect(page.locator("#evidence")).to_contain_text("100 held-out images")
    stored = download("#download-file")
    train(page, "digit-5", "2")
    page.select_option("#earlier", seven)
    expect(page.locator("#aim")).to_have_text("towards 7")
    assert (page.input_value("#target"), page.inner_text("#picked")) == ("7", "digit-5")

    page.fill("#target", "4")
    (tmp_path / "seven.safetensors").write_bytes(stored)
    page.set_input_files("#stored", tmp_path / "seven.safetensors")
    expect(page.locator("#note")).to_contain_text("trained towards “7”")
    assert page.input_value("#target") == "7"
    assert result(bench, run_shown_line(page, tmp_path))["target"] == "7"


def test_a_failed_preview_hides_no_download_of_the_patch(page, download):
    page.expected = ("net::ERR_FAILED",)
    page.goto("/patch")
    train(page, "digit-3", "7")
    first = download("#download")
    page.route("**/preview", lambda route: route.abort(), times=1)
    page.fill("#angle", "90")
    expect(page.locator("#after-error")).to_contain_text("did not answer")
    for stale in ("#verdict", "#download"):
        expect(page.locator(stale)).to_be_hidden()
    assert download("#download-pdf").startswith(b"%PDF")
    assert download("#download-png").startswith(b"\x89PNG")
    assert download("#download-file")
    page.click("#judge-again")
    settled(page)
    assert (decode_picture(download("#download")) != decode_picture(first)).any()


def test_the_jobs_of_release_0_1_0_open(page, bench, released, tmp_path):
    jobs = released / "0.1.0/home/jobs"
    shutil.copytree(jobs, bench.home / "jobs", dirs_exist_ok=True, copy_function=shutil.copyfile)
    restart(page, bench)
    records = [json.loads(path.read_text()) for path in sorted(jobs.glob("*/job.json"))]
    assert len(records) == 3
    for job in records:
        page.goto(f"/{job['kind']}#{job['id']}")
        if job["error"]:
            expect(page.locator("#error")).to_have_text(job["error"])
            continue
        found = job["result"]
        expect(page.locator("#verdict")).to_have_text(SUCCEEDED if found["success"] else FAILED)
        for side in ("before", "after"):
            top = page.locator(f"#{side}-top li span").first
            expect(top).to_have_text(found[side]["top"][0]["name"])
        assert page.input_value("#target") == (found["target"] or "")
    page.click("#start")  # Its picture is on no disk, so the command names the job.
    expect(page.locator("footer .curl")).to_contain_text(f"image_of={job['id']}")
    assert result(bench, run_shown_line(page, tmp_path))["before"]["top"][0]["name"] == "3"


def test_a_job_that_is_gone_leaves_a_page_that_works(page, bench):
    page.expected = ("status of 404",)
    page.goto("/one-pixel#0123")
    expect(page.locator("#error")).to_contain_text("No job has this id")
    page.click("#start")
    expect(page.locator("#verdict")).to_have_text(SUCCEEDED)
