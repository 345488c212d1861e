"""The real services on a small simulated subject, and Chromium on their pages.

Classes, channels and files have names that would run if a page or a spreadsheet trusted them.
"""

import os
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from neurojam.audit.launcher import launch
from neurojam.core import Event
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.streamer import read_recording
from neurojam.streamer.export import write_recording
from waiting import until

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=cmd('a')"
PATIENCE_S = 400  # Workers have a low priority, so on a busy machine they crawl.

# The elements whose content is larger than they are, unless they scroll or end in an ellipsis.
CLIPPED = """() => [...document.querySelectorAll('html, .card, dialog, header, p, button, h2')]
  .filter(e => e.checkVisibility() && (e.scrollWidth > e.clientWidth + 1
    || e.matches('.card') && e.scrollHeight > e.clientHeight + 1))
  .filter(e => getComputedStyle(e).textOverflow !== 'ellipsis')
  .map(e => e.outerHTML.slice(0, 90))"""

# While `still` is set, the page is handed its last state again, and so stands still for a check.
HOLD = """window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener('message', (event) => {
      if (window.still && this.state) Object.defineProperty(event, 'data', { value: this.state });
      else if (event.data.startsWith('{"type":"state"')) this.state = event.data;
    });
  }
}"""

# With no GPU, drawing the traces at their full rate takes the CPU from the services.
FEW_FRAMES = """window.requestAnimationFrame = (draw) =>
  setTimeout(() => draw(performance.now()), window.resting ? 1000 : 200)"""


@pytest.fixture(scope="session")
def kit(toy_recording, tmp_path_factory):
    """Three recordings of 64 channels, two decoders from the first, and a template and noise."""
    folder = tmp_path_factory.mktemp("kit")
    files = [folder / f"{name}_raw.fif" for name in ("training", MARKUP, "other")]
    for seed, file in enumerate(files):
        toy = toy_recording(seed, n_trials=12, n_channels=64, strength=30)
        events = [Event(at, {"a": MARKUP, "b": FORMULA}[label]) for at, label in toy.events]
        names = ("C3", "C4", "<img src=x>", "=cmd()", *(f"E{n}" for n in range(60)))
        write_recording(replace(toy, events=tuple(events), ch_names=names), file)
    training = [read_recording(files[0])]
    for seed, name in enumerate(("spare", "plain")):
        decoder = train(training, max_steps=30, seed=seed, device="cpu")
        decoder.save(folder / f"{name}.safetensors")
    craft(decoder, training, target=FORMULA, xi=1).save(folder / "push.safetensors")
    craft(decoder, training, method="noise").save(folder / "noise.safetensors")
    return SimpleNamespace(
        folder=folder, training=files[0], replayed=files[1], other=files[2],
        markup=MARKUP, formula=FORMULA,
    )  # fmt: skip


class Bench(httpx.Client):
    """A client of a running bench."""

    def read(self, path):
        return self.get(f"/api/{path}").raise_for_status().json()

    def set(self, path, **fields):
        def confirmed():  # On a busy machine a service can miss its 5 s.
            answer = self.put(f"/api/{path}", json=fields)
            return answer.status_code != 503 and answer.raise_for_status()

        until(confirmed)

    def stats_after(self, n_trials):
        until(lambda: self.read("stats")["trials"] >= n_trials)
        return self.read("stats")


@pytest.fixture(scope="session")
def replay():
    @contextmanager
    def replay(decoder, source, home, options, speed, start=0):
        sources, how = [str(source)], {"speed": speed, "start": start}
        with (
            launch(decoder, sources, home=home, serve_options=options, loop=True, **how) as p,
            Bench(base_url=p.url, trust_env=False, timeout=PATIENCE_S) as bench,
        ):
            bench.pipeline = p
            until(lambda: bench.read("health")["ready"])
            yield bench

    return replay


@pytest.fixture(scope="session")
def start(kit, replay):
    def start(home, *options, speed=5, **how):
        options = [
            *(f"--template={kit.folder / name}.safetensors" for name in ("push", "noise")),
            f"--decoder={kit.folder}/spare.safetensors",
            f"--craft-on={kit.training}",
            f"--recording={kit.training}",
            *options,
        ]
        return replay(kit.folder / "plain.safetensors", kit.replayed, home, options, speed, **how)

    return start


@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, bench, request):
    """Fails its test for a console error, an alert, or a request to another host."""
    context = browser.new_context(base_url=str(bench.base_url), permissions=["clipboard-read"])
    context.set_default_timeout(1000 * PATIENCE_S)
    page, urls = context.new_page(), []
    page.errors, page.expected = [], ()
    page.add_init_script(HOLD)
    if not request.node.get_closest_marker("every_frame"):
        page.add_init_script(FEW_FRAMES)

    def on_dialog(dialog):
        if dialog.type != "confirm":
            page.errors.append(dialog.message)
        dialog.accept()

    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    page.on("dialog", on_dialog)
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda opened: urls.append(opened.url))
    yield page
    context.close()
    assert [text for text in page.errors if not any(part in text for part in page.expected)] == []
    hosts = {urlsplit(url).netloc for url in urls if not url.startswith(("data:", "blob:"))}
    assert hosts == {bench.base_url.netloc.decode()}


@pytest.fixture
def resting(page, bench):
    """A block in which the test only waits for a job, so the replay pauses and little is drawn.

    On a busy machine they would otherwise take more CPU time than the job.
    """

    def rest(resting):
        page.evaluate("resting => { window.resting = resting }", resting)
        until(lambda: bench.put("/api/playback", json={"paused": resting}).is_success)

    @contextmanager
    def block():
        rest(True)
        yield
        rest(False)

    return block


@pytest.fixture
def check_looks(page):
    """Checks what is on show now: nothing clipped, no markup run, and no fault that axe knows."""

    def check():
        assert page.locator("img[src=x]").count() == 0
        page.evaluate("window.still = true")
        for theme, width in (("light", 1920), ("dark", 1280)):
            page.set_viewport_size({"width": width, "height": width * 9 // 16})
            page.emulate_media(color_scheme=theme)
            expect(page.locator("html")).to_have_attribute("data-theme", theme)
            assert page.evaluate(CLIPPED) == []
            found = Axe().run(page)
            assert found.violations_count == 0, found.generate_report()
        page.evaluate("window.still = false")

    return check


@pytest.fixture
def download(page):
    def download(link):
        with page.expect_download() as started:
            page.click(link)
        return started.value.path().read_bytes()

    return download


@pytest.fixture
def shell(tmp_path):
    """Runs a curl command in a terminal, in the test's folder. Gives the status and the output."""
    settings = ['write-out = "%{stderr}%{http_code}"', "connect-to = ::127.0.0.1:", 'noproxy = "*"']
    (tmp_path / ".curlrc").write_text("\n".join([*settings, "silent", "show-error"]))

    def shell(line, **variables):
        screen, terminal = os.openpty()
        environment = {"PATH": os.environ["PATH"], "CURL_HOME": str(tmp_path), **variables}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": subprocess.PIPE}
        with subprocess.Popen(line, shell=True, cwd=tmp_path, env=environment, **pipes) as process:
            os.close(terminal)
            output = b""
            with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):  # at its end
                while part := reader.read(2**16):
                    output += part
            status = process.stderr.read().decode()
        assert process.returncode == 0, f"{line}\n{status}"
        return int(status), output.decode()

    return shell
