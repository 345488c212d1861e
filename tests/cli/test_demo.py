"""`neurojam demo` as a user runs it, with a real browser on its page."""

import re
import socket
import subprocess
import uuid

import numpy as np
import pytest
from amplifier import amplifier
from demo_process import command, demo
from job_client import result
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from neurojam.core import Template
from neurojam.core.images.pictures import read_picture
from neurojam.core.live.address import free_port
from neurojam.decoder import Decoder
from neurojam.decoder.images import ImageClassifier
from neurojam.streamer import read_recording
from neurojam.streamer.export import write_recording
from waiting import until

PATIENCE_S = 600  # Workers have a low priority, so on a busy machine they crawl.
pytestmark = pytest.mark.timeout(600)


def stats_after(client, n_trials):
    until(lambda: client.get("/api/stats").json()["trials"] >= n_trials)
    return client.get("/api/stats").json()


def made_from(home):
    """The stretches of data that the kept decoder and templates were made from."""
    (path,) = home.glob("demo/*/plain.safetensors")
    templates = [Template.load(each) for each in path.parent.glob("templates/*")]
    return {
        *Decoder.load(path).spec.trained_on,
        *(s for each in templates for s in each.crafted_on),
    }


@pytest.fixture(scope="module")
def simulated_home(tmp_path_factory):
    """Shared, so that the simulated subject's decoder is trained once."""
    return tmp_path_factory.mktemp("simulated")


def test_the_simulated_subject_is_replayed_from_its_last_third_and_kept(simulated_home):
    home = simulated_home
    recording = read_recording("simulated:p300")
    split = 2 * recording.n_times // 3
    with demo(home, "--paradigm=p300", "--defence=none", "--no-browser", "--speed=10") as client:
        assert client.put("/api/jammer", json={"template": "target"}).status_code == 200
        stats = stats_after(client, 200)
        assert stats["simulated"]
        assert stats["attacked"]["target_rate"] > 1 / 6
        content = client.get("/api/templates/mini").content
        upload = client.post("/api/templates", files={"file": ("mine", content)}).json()
    assert max(source.stop for source in made_from(home)) == split
    for stage in ("Training the decoder", "Crafting a mini template", "Starting the services"):
        assert re.search(
            rf"^{stage}: \d+%.*^{stage}: done", (home / "log").read_text(), re.S | re.M
        )
    assert f"{split / 128:.0f} to {recording.n_times / 128:.0f} s" in (home / "log").read_text()

    browser = home / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{home}/part"\nmv "{home}/part" "{home}/opened"\n')
    browser.chmod(0o700)
    with demo(home, "simulated:p300", "--defence=none", BROWSER=str(browser)) as client:
        assert upload in client.get("/api/templates").json()
        until((home / "opened").exists)
        assert (home / "opened").read_text().strip() == str(client.base_url)
    assert "Reusing" in (home / "log").read_text()


def test_a_decoder_is_trained_on_all_recordings_and_tested_on_the_stream(toy_recording, tmp_path):
    path, name = tmp_path / "run_raw.fif", f"amp-{uuid.uuid4().hex[:8]}"
    write_recording(toy_recording(0, strength=30), path)
    feed = [f"--source={name}", f"--markers={name}-cues", "--unit=mV", "--names=C1,C2,C3,C4"]
    options = ["--marker-wait=500", "--record=100", "--model=classical", "--no-browser"]
    with (
        demo(tmp_path, path, *feed, *options) as client,
        amplifier(name, toy_recording(1, n_trials=3000, strength=30)),
    ):
        assert stats_after(client, 10)["clean"]["bca"] > 0.8
        job = client.post("/api/decoders/breaking-point").json()["job"]
        (curve,) = result(client, job)["decoders"]
        assert (curve["crafted_on"], curve["tested_on"]) == ([path.name], [f"the stream {name}"])
    whole = read_recording(path)
    assert whole.used_by(made_from(tmp_path)) == [(0, whole.stop)]


class TestBesideTheStream:
    """The image attacks and background jobs, on one running demo."""

    @pytest.fixture(scope="class")
    @staticmethod
    def bench(simulated_home):
        with demo(simulated_home, "--paradigm=p300", "--defence=none", "--no-browser") as client:
            yield client

    @pytest.fixture
    def page(self, bench, chromium):
        expect.set_options(timeout=1000 * PATIENCE_S)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page, errors = browser.new_page(base_url=str(bench.base_url)), []
            page.set_default_timeout(1000 * PATIENCE_S)
            page.on("console", lambda line: line.type == "error" and errors.append(line.text))
            page.on("pageerror", errors.append)
            yield page
            browser.close()
        assert errors == []

    @staticmethod
    def upload(page, bench, path):
        """A digit at four times the model's size, as a user's own file."""
        path.write_bytes(bench.get("/api/images/samples/digit-8").content)
        Image.open(path).resize((32, 32), Image.Resampling.NEAREST).save(path)
        expect(page.locator("#form")).to_have_js_property("inert", False)
        page.set_input_files("#file", path)
        expect(page.locator("#picked")).to_have_text(path.name)
        expect(page.locator("#before-top li span").first).to_have_text("8")

    @staticmethod
    def download(page, link):
        with page.expect_download() as started:
            page.click(link)
        return started.value.path()

    def test_a_running_job_loses_no_sample_and_holds_up_no_swap(self, bench, request):
        until(lambda: bench.put("/api/playback", json={"speed": 5}).is_success)
        photo = bench.get("/api/images/samples/china").content
        form = {"model": "photos", "steps": 20_000}
        job = bench.post("/api/images/patch", files={"image": photo}, data=form).json()["job"]
        request.addfinalizer(lambda: bench.delete(f"/api/jobs/{job}"))
        first = until(lambda: bench.get(f"/api/jobs/{job}").json()["progress"])
        for template in ("target", "noise", None):
            assert bench.put("/api/jammer", json={"template": template}).status_code == 200
            stats = stats_after(bench, 5)
            assert (stats["template"], stats["samples_lost"]) == (template, 0)
        until(lambda: bench.get(f"/api/jobs/{job}").json()["progress"] > first)
        assert bench.delete(f"/api/jobs/{job}").json()["state"] == "cancelled"

    def test_one_pixel_from_upload_to_download(self, page, bench, simulated_home, tmp_path):
        page.goto("/one-pixel")
        self.upload(page, bench, tmp_path / "mine.png")
        page.select_option("[name=pixels]", "3")
        page.click("#start")
        expect(page.locator("#verdict")).to_have_text("The attack succeeded")
        page.reload()
        expect(page.locator("#lenses figure").first).to_be_visible()

        links = ("#download-before", "#download")
        before, after = (read_picture(self.download(page, link)) for link in links)
        assert 1 <= (before != after).any(2).sum() == page.locator("#lenses figure").count() <= 3
        model = ImageClassifier.load(simulated_home / "models/digits.safetensors")
        old, new = model.classify([before, after]).argmax(1)
        assert old == 8 != new
        expect(page.locator("#after-top li span").first).to_have_text(str(new))

    def test_a_patch_from_upload_to_download(self, page, bench, simulated_home, tmp_path):
        page.goto("/patch")
        self.upload(page, bench, tmp_path / "mine.png")
        page.fill("#target", "7")
        page.click("summary")
        page.fill("[name=steps]", "80")
        page.click("#start")
        expect(page.locator("#curve")).to_be_visible()
        model = ImageClassifier.load(simulated_home / "models/digits.safetensors")

        def shown():
            """The downloaded picture, whose class must be the one on the page."""
            expect(page.locator("#after")).not_to_have_attribute("aria-busy", "true")
            picture = read_picture(self.download(page, "#download"))
            decided = str(model.classify([picture]).argmax())
            assert page.locator("#after-top li span").first.inner_text() == decided
            return picture, decided

        def drag(handle, x, y):
            page.hover(handle)
            box = page.locator("#after").bounding_box()
            page.mouse.down()
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
            page.mouse.up()

        first, _ = shown()
        drag("#handle", 0.5, 0.5)
        assert not np.array_equal(shown()[0], first)
        drag("#knob", 0.5, 0.08)
        assert shown()[1] == "7"
        drag("#knob", 0.56, 0.5)
        assert shown()[1] == "8"
        assert float(page.input_value("#angle")) == pytest.approx(90, abs=10)
        with Image.open(self.download(page, "#download-png")) as picture:
            assert picture.mode == "RGBA"
        assert self.download(page, "#download-pdf").read_bytes().startswith(b"%PDF")

    def test_a_template_crafted_in_the_page_has_not_seen_the_replay(self, page, bench):
        page.goto("/")
        page.click("#craft-open")
        page.select_option("#craft-target", "target")
        page.click("#craft-start")
        page.click("#craft-use")
        crafted = until(lambda: bench.get("/api/jammer").json()["template"])
        template = Template.from_bytes(bench.get(f"/api/templates/{crafted}").content)
        split = 2 * read_recording("simulated:p300").n_times // 3
        assert max(source.stop for source in template.crafted_on) == split


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.edf"], "no recording at"),
        (["simulated:mi", "simulated:mi:1:1"], "same signal"),
        (["--events=left,rihgt"], "Did you mean 'right'"),
        (["simulated:p300", "simulated:ern", "simulated:ern:1:2"], "mix the paradigms"),
        (["--speed=0"], "speed"),
        (["--image-model=absent.safetensors"], "not an image classifier"),
        (["--port={taken}"], "--port"),
        (["--decoder=absent.safetensors", "simulated:mi"], "absent.safetensors"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [each.format(taken=taken.getsockname()[1]) for each in arguments]
        line = command(tmp_path, free_port(), *arguments)
        ended = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert cause in ended.stderr.splitlines()[-1]
    assert "Training" not in ended.stderr
    assert "Traceback" not in ended.stderr
