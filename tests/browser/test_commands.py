"""Each curl line that a page shows runs as shown, in a shell, in the folder of the user's files.

No request for a change leaves the browser. The line that is shown for it is run in its place, and
the page gets curl's answer, so the page goes on only if the line did what the control does.
"""

import json
import re
import shlex
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from neurojam.dashboard.history.recorder import Recorder
from neurojam.dashboard.state.catalogue import sample
from waiting import until

pytestmark = pytest.mark.timeout(900)

AWKWARD = """-it's "ü", 脑; [1] {a,b} $HOME `x` \\ !"""
WATCH = """addEventListener('DOMContentLoaded', () => {
  const node = document.querySelector('.curl');
  if (node.textContent) shown(node.textContent);
  new MutationObserver((changes) => changes.forEach(({ addedNodes }) => shown(addedNodes[0].data)))
    .observe(node, { childList: true });
})"""


@pytest.fixture(scope="module")
def bench(start, kit, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    Recorder(home).close()  # a run to delete
    with start(home, f"--test-on={kit.replayed}") as bench:
        yield bench


class Commands:
    """Runs the lines of a page. ``changes`` are the requests that they have stood in for."""

    def __init__(self, page, bench, shell):
        self.page, self.bench, self.shell = page, bench, shell
        self.waiting, self.changes, self.answers = [], [], []
        page.expose_function("shown", lambda line: self.waiting.append(line))
        page.add_init_script(WATCH)
        page.route("**/api/**", self._stand_in)

    def _stand_in(self, route):
        method, path = route.request.method, urlsplit(route.request.url).path
        if method == "GET" or path.endswith("/preview"):
            route.continue_()
            return
        line = self.page.locator(".curl").first.text_content()
        self.waiting = [each for each in self.waiting if each != line]
        status, output = self.shell(line)
        self.changes.append(f"{method} {path}")
        self.answers.append((line, status, output))
        route.fulfill(status=status, body=output, content_type="application/json")

    def changed(self, pattern):
        """Wait for the next change, which must be this one. Gives its answer."""
        until(lambda: self.page.wait_for_timeout(10) or self.changes)
        line, status, output = self.answers.pop(0)
        assert re.fullmatch(pattern, change := self.changes.pop(0)), change
        assert change.split()[1] in line
        assert status < 300, (line, output)
        return json.loads(output or "null")

    def run_shown(self):
        """Run the other lines so far: those that read, download, or wait for a button."""
        until(lambda: self.page.wait_for_timeout(10) or self.waiting)
        while self.waiting:
            status, output = self.shell(line := self.waiting.pop(0))
            assert status < 300, (line, output)
            if status == 202:
                self.bench.delete(f"/api/jobs/{json.loads(output)['job']}")


@pytest.fixture
def commands(page, bench, shell):
    commands = Commands(page, bench, shell)
    yield commands
    assert (commands.waiting, commands.changes) == ([], [])


@pytest.fixture
def saves_the_same(page, commands, tmp_path):
    def check(link):
        with page.expect_download() as started:
            page.click(link)
        commands.run_shown()
        words = shlex.split(page.inner_text("footer .curl"))
        saved = tmp_path / words[words.index("-o") + 1]
        assert saved.read_bytes() == started.value.path().read_bytes()
        saved.unlink()

    return check


@pytest.fixture
def live(page, commands):
    page.goto("/")
    expect(page.locator("#headline")).to_be_visible()
    commands.run_shown()


@pytest.mark.usefixtures("live")
def test_the_controls_of_the_live_page(page, commands, bench, kit, tmp_path, saves_the_same):
    for control, change in (
        ("#attack", "PUT /api/jammer"),
        ("#decoders .choice[value=spare]", "PUT /api/decoder"),
        ("#restart", "PUT /api/playback"),
    ):
        page.click(control)
        commands.changed(change)
    page.fill("#gain", "0.33")
    assert commands.changed("PUT /api/jammer")["gain"] == 0.33
    page.select_option("#speed", "2")
    assert commands.changed("PUT /api/playback")["speed"] == 2

    mine = shutil.copy(kit.folder / "noise.safetensors", tmp_path / f"{AWKWARD}.safetensors")
    page.set_input_files("#template-file", mine)
    template = commands.changed("POST /api/templates")["id"]
    page.click(f"#templates .view[value='{template}']")
    commands.run_shown()
    page.fill("#template-name", AWKWARD)
    page.click("#template-rename")
    assert commands.changed("PATCH /api/templates/.+")["name"] == AWKWARD
    saves_the_same("#template-download")
    page.click("#template-delete")
    commands.changed("DELETE /api/templates/.+")

    page.click("#library-open")
    commands.run_shown()
    page.set_input_files("#recording-file", shutil.copy(kit.other, tmp_path / f"{AWKWARD}_raw.fif"))
    page.click("#recording-upload")
    recording = commands.changed("POST /api/recordings")["id"]
    assert commands.changed("PUT /api/playback")["recording"] == recording
    expect(page.locator("#library")).to_be_hidden()
    page.select_option("#recording", "own")
    commands.changed("PUT /api/playback")
    page.click("#library-open")
    commands.run_shown()
    page.locator("#recordings button").last.click()
    commands.changed("DELETE /api/recordings/.+")


@pytest.mark.usefixtures("live")
def test_the_dialogs_that_start_jobs_and_their_list(page, commands, bench):
    page.click("#craft-open")
    commands.run_shown()
    page.fill("#craft-xi", "")  # No line is shown for what the form would not send.
    page.select_option("#craft-method", "noise")
    page.fill("#craft-xi", "0.1")
    page.fill("#craft-name", AWKWARD)
    page.focus("#craft-start")
    commands.run_shown()
    page.click("#craft-start")
    crafting = commands.changed("POST /api/templates/craft")["job"]
    page.click("#craft-use")
    commands.changed("PUT /api/jammer")
    assert bench.read(f"jobs/{crafting}")["request"]["name"] == AWKWARD

    page.click("#train-open")
    commands.run_shown()
    page.click("#train-start")
    commands.changed("POST /api/decoders/train")
    page.click("#train-cancel")
    assert commands.changed(r"DELETE /api/jobs/\w+")["state"] == "cancelled"
    page.keyboard.press("Escape")

    page.click("#breaking-open")
    commands.run_shown()
    page.click("#breaking-start")
    job = commands.changed("POST /api/decoders/breaking-point")["job"]
    page.keyboard.press("Escape")
    page.click("#jobs-open")
    commands.run_shown()
    row = page.locator(f"#jobs-list [data-job='{job}']")
    following = page.locator("#breaking-cancel:not([hidden])")
    expect(following).to_have_count(1)
    row.get_by_role("button", name="Cancel").click()
    commands.changed(f"DELETE /api/jobs/{job}")
    expect(following).to_have_count(0)  # Its dialog has seen the end, and asks no more.
    row.get_by_role("button", name="Remove").click()
    commands.changed(f"DELETE /api/jobs/{job}/record")


def test_the_history_page(page, commands, saves_the_same):
    page.goto("/history#1")
    expect(page.locator("#delete")).to_be_visible()
    commands.run_shown()
    saves_the_same("#csv")
    saves_the_same("#json")
    page.click("#delete")
    commands.changed("DELETE /api/runs/1")


def attack(page, commands, kind):
    page.click("#start")
    job = commands.changed(f"POST /api/images/{kind}")["job"]
    expect(page).to_have_url(re.compile(job))
    expect(page.locator("#verdict")).to_be_visible()
    expect(page.locator("#start")).to_be_enabled()


def test_the_one_pixel_page(page, commands, tmp_path, saves_the_same):
    page.goto("/one-pixel")
    expect(page.locator("#start")).to_be_enabled()
    commands.run_shown()
    attack(page, commands, "one-pixel")  # on a sample, which is on no disk
    saves_the_same("#download")
    saves_the_same("#download-before")
    page.reload()
    expect(page.locator("#verdict")).to_be_visible()
    commands.run_shown()
    attack(page, commands, "one-pixel")  # on the picture of the last job


def test_the_patch_page(page, commands, tmp_path, saves_the_same):
    (picture := tmp_path / f"{AWKWARD}.png").write_bytes(sample("digit-3"))
    (shape := tmp_path / "-").write_bytes(sample("digit-0"))
    page.goto("/patch")
    expect(page.locator("#start")).to_be_enabled()
    commands.run_shown()
    page.set_input_files("#file", picture)
    page.click("#more summary")
    page.fill("[name=steps]", "5")
    page.set_input_files("input[name=mask]", shape)
    attack(page, commands, "patch")
    for link in ("#download-png", "#download-pdf", "#download-file"):
        saves_the_same(link)
