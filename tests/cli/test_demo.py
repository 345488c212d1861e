"""`neurojam demo` as a user runs it, with a real browser on its page."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from neurojam.core import Template
from neurojam.core.bench import free_port
from neurojam.decoder import Decoder
from neurojam.streamer import read_recording

pytestmark = pytest.mark.timeout(900)


def command(home, port, *arguments):
    options = [f"--home={home}", f"--port={port}"]
    return [sys.executable, "-m", "neurojam.cli", "demo", *options, *map(str, arguments)]


@contextmanager
def demo(home, *arguments, **environment):
    """Yields a client of the live bench, then presses Ctrl-C and checks that all has ended."""
    port = free_port()
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(
            command(home, port, *arguments),
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | environment,
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            assert f"127.0.0.1:{port}" in process.stdout.readline(), (home / "log").read_text()
            until(lambda: client.get("/api/health").json()["ready"])
            yield client
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert len(children) >= 5
            assert not [child for child in children if child.is_running()]
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def stats_after(client, n_trials):
    until(lambda: client.get("/api/stats").json()["trials"] >= n_trials)
    return client.get("/api/stats").json()


def made_from(home):
    """The stretches of data that the kept decoder and templates were made from."""
    (path,) = home.glob("demo/*/decoder.safetensors")
    templates = [Template.load(each) for each in path.parent.glob("templates/*")]
    return {
        *Decoder.load(path).spec.trained_on,
        *(s for each in templates for s in each.crafted_on),
    }


def test_a_swap_in_the_page_raises_the_share_and_off_lowers_it(real_eeg, chromium, tmp_path):
    runs = [real_eeg / f"eegmmidb/S042/S042R{run:02}.edf" for run in (6, 10, 14)]
    arguments = [*runs, "--events=T1=fists,T2=feet", "--speed=15", "--no-browser"]
    expect.set_options(timeout=60_000)
    with demo(tmp_path, *arguments) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, errors, urls = browser.new_page(), [], []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda request: urls.append(request.url))
        page.on("websocket", lambda opened: urls.append(opened.url))
        page.goto(str(client.base_url))
        expect(page.locator("#status")).to_be_hidden()
        expect(page.locator("#simulated")).to_be_hidden()
        expect(page.locator("#source")).to_contain_text("S042R14.edf")
        expect(page.locator("#templates strong")).to_have_text(
            ["Off", "fists", "feet", "mini", "noise"]
        )

        def choose(value):
            """Click a template, and give the stats once every trial has been replayed under it."""
            page.click(f"button[value='{value}']")
            expect(page.locator(f"button[value='{value}']")).to_have_attribute(
                "aria-pressed", "true"
            )
            return stats_after(client, 15)

        def shown(selector):
            """The clean and the jammed share in one part of the page, read at one moment."""
            return [int(n) / 100 for n in re.findall(r"(\d+)%", page.inner_text(selector))[:2]]

        on = choose("fists")
        assert on["target_rate"] > on["clean_target_rate"] + 0.05
        until(lambda: (rates := shown("#totals"))[1] > rates[0] + 0.05)
        expect(page.locator("#watched")).to_have_value("fists")
        until(lambda: (shares := shown(".legend"))[1] > shares[0] + 0.1)

        off = choose("")
        assert off["class_rates"] == off["clean_class_rates"]
        assert off["class_rates"]["fists"] < on["class_rates"]["fists"] - 0.05
        until(lambda: (shares := shown(".legend"))[1] == shares[0] < on["target_rate"] - 0.1)
        assert (on["samples_lost"], off["samples_lost"], off["trials"]) == (0, 0, 15)

        pixels = "c.getContext('2d').getImageData(0, 0, c.width, c.height).data"
        inked = f"c => {pixels}.filter(Boolean).length"
        for canvas in page.locator("canvas").all():
            until(lambda canvas=canvas: canvas.evaluate(inked) > 10_000)
        page.click("text=API")
        expect(page.locator("#reference")).to_contain_text("PUT /api/jammer")
        browser.close()

    assert errors == []
    assert {urlsplit(url).netloc for url in urls} == {client.base_url.netloc.decode()}
    assert {source.name for source in made_from(tmp_path)} == {"S042R06.edf", "S042R10.edf"}


def test_the_simulated_subject_is_replayed_from_its_last_third_and_kept(tmp_path):
    recording = read_recording("simulated:p300")
    split = 2 * recording.n_times // 3
    with demo(tmp_path, "--paradigm=p300", "--no-browser", "--speed=10") as client:
        assert client.put("/api/jammer", json={"template": "target"}).status_code == 200
        stats = stats_after(client, 200)
        assert stats["simulated"]
        assert stats["attacked"]["target_rate"] > 1 / 6
        content = client.get("/api/templates/mini").content
        upload = client.post("/api/templates", files={"file": ("mine", content)}).json()
    assert max(source.stop for source in made_from(tmp_path)) == split
    assert f"{split / 128:.0f} to {recording.n_times / 128:.0f} s" in (tmp_path / "log").read_text()

    browser = tmp_path / "browser"
    browser.write_text(
        f'#!/bin/sh\necho "$1" > "{tmp_path}/part"\nmv "{tmp_path}/part" "{tmp_path}/opened"\n'
    )
    browser.chmod(0o700)
    with demo(tmp_path, "simulated:p300", BROWSER=str(browser)) as client:
        assert upload in client.get("/api/templates").json()
        until((tmp_path / "opened").exists)
        assert (tmp_path / "opened").read_text().strip() == str(client.base_url)
    assert "Reusing" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.edf"], "no recording at"),
        (["simulated:mi", "simulated:mi:1:1"], "same signal"),
        (["--events=left,rihgt"], "Did you mean 'right'"),
        (["--speed=0"], "speed"),
        (["--port={taken}"], "--port"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [each.format(taken=taken.getsockname()[1]) for each in arguments]
        line = command(tmp_path, free_port(), *arguments)
        result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert "Training" not in result.stderr
    assert "Traceback" not in result.stderr
