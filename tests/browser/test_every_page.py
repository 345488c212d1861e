"""What all pages share: the list of jobs, the banner for a refusal, and how shares are written."""

import re

import pytest
from playwright.sync_api import expect

from neurojam.dashboard.app import PAGES
from neurojam.dashboard.state.catalogue import sample
from waiting import until

pytestmark = pytest.mark.timeout(900)

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 800}
# The controls in the window that lie under the footer or a banner.
COVERED = """() => [...document.querySelectorAll('main :is(button, select, input, a)')]
  .filter(e => e.checkVisibility())
  .filter(e => {
    const { left, right, bottom } = e.getBoundingClientRect();
    return document.elementFromPoint((left + right) / 2, bottom - 1)?.closest('footer, .banner');
  })
  .map(e => e.outerHTML.slice(0, 90))"""
OUTSIDE = """() => [...document.querySelectorAll('body > header *, dialog[open] *')]
  .filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth)
  .map(e => e.outerHTML.slice(0, 90))"""


@pytest.fixture(scope="module")
def bench(start, tmp_path_factory):
    with start(tmp_path_factory.mktemp("home"), speed=1) as bench:
        yield bench


def attack(bench, kind, name="3.png", **fields):
    files = {"image": (name, sample("digit-3"))}
    answer = bench.post(f"/api/images/{kind}", files=files, data={"model": "digits", **fields})
    return answer.raise_for_status().json()["job"]


def row(page, job):
    return page.locator(f"#jobs-list [data-job='{job}']")


def test_every_page_shows_what_runs_and_lists_it_over_a_restart(page, bench, kit, check_looks):
    failing = attack(bench, "one-pixel", target="3")
    endless = attack(bench, "patch", steps=20_000)
    waiting = attack(bench, "one-pixel", f"{kit.markup}.png", generations=1)
    until(lambda: bench.read(f"jobs/{endless}")["progress"] > 0)
    title = bench.read(f"jobs/{endless}")["title"]

    for path, _, _ in PAGES:
        page.goto(path)
        expect(page.locator("#jobs-open")).to_have_text(re.compile(r"2 jobs · <?\d+%"))
        for size in (PHONE, LAPTOP):
            page.set_viewport_size(size)
            page.press("#jobs-open", "Enter")
            expect(row(page, waiting)).to_contain_text(f"Waiting for “{title}”")
            assert page.evaluate(OUTSIDE) == []
            page.keyboard.press("Escape")
    page.goto("/history")
    page.click("#jobs-open")
    expect(row(page, failing)).to_contain_text("already '3'")
    check_looks()
    row(page, endless).get_by_role("button", name="Cancel").press("Enter")
    expect(row(page, endless).get_by_role("link", name="Open")).to_be_focused()
    expect(row(page, endless)).to_contain_text("Cancelled")
    expect(row(page, waiting)).to_contain_text(re.compile("The attack (succeeded|failed)"))
    expect(page.locator("#jobs-open")).to_have_text("Jobs")

    interrupted = attack(bench, "patch", steps=20_000)
    expect(row(page, interrupted)).to_contain_text("Running")
    page.expected = ("net::ERR_",)
    children = bench.pipeline.supervisor.children
    killed = children["dashboard"]
    killed.process.kill()
    bench.pipeline.wait(lambda: children["dashboard"] is not killed)
    expect(row(page, interrupted)).to_contain_text("The dashboard stopped")
    row(page, failing).get_by_role("button", name="Remove").click()
    expect(row(page, failing)).to_have_count(0)
    assert [job["id"] for job in bench.read("jobs")] == [interrupted, waiting, endless]
    row(page, waiting).get_by_role("link", name="Open").click()
    expect(page).to_have_url(re.compile(f"/one-pixel#{waiting}$"))
    expect(page.locator("#verdict")).to_be_visible()


def test_a_job_is_followed_through_lost_answers(page, bench):
    page.goto("/history")
    job = attack(bench, "one-pixel", generations=1)
    page.route(f"**/api/jobs/{job}", lambda route: route.abort(), times=2)
    found = page.evaluate("id => import('/static/api.js').then(m => m.follow(id, () => {}))", job)
    assert found == bench.read(f"jobs/{job}")["result"]
    assert len(page.errors) == 2
    page.expected = ("net::ERR_FAILED",)


def test_results_are_not_fetched_again_while_nothing_changes(page):
    paths = []
    page.on("request", lambda request: paths.append(request.url.partition("/api/")[2]))
    page.goto("/history")
    page.click("#jobs-open")
    for _ in range(4):
        page.wait_for_event("response", lambda response: response.url.endswith("/api/queue"))
    assert [path for path in paths if path.startswith("jobs")] == ["jobs?offset=0"]


def test_a_refusal_covers_no_control_and_can_be_closed(page, bench):
    until(lambda: bench.read("health")["ready"])
    page.set_viewport_size(LAPTOP)
    page.goto("/")
    expect(page.locator("#headline")).to_be_visible()
    banner = page.locator("footer .refusal")
    wrong = {"name": f"{'long ' * 20}.safetensors", "mimeType": "text/plain", "buffer": b"text"}
    page.set_input_files("#template-file", wrong)
    expect(banner).to_contain_text("not a neurojam template")
    assert page.evaluate(COVERED) == []
    assert page.evaluate("document.documentElement.scrollHeight") == LAPTOP["height"]
    banner.get_by_role("button", name="Close").press("Enter")
    expect(banner).to_be_hidden()

    # On a page that scrolls, the control that was refused stays in sight.
    page.set_viewport_size(PHONE)
    page.route("**/api/playback", lambda route: route.continue_(post_data='{"speed": 0}'))
    page.evaluate("""() => scrollBy(0, pause.getBoundingClientRect().bottom + 5
        - document.querySelector('footer').getBoundingClientRect().top)""")
    page.dispatch_event("#pause", "click")
    expect(banner).to_contain_text("speed")
    pause, footer = (page.locator(each).bounding_box() for each in ("#pause", "footer"))
    assert 0 < pause["y"] + pause["height"] <= footer["y"]
    page.expected = ("422 (Unprocessable",)


def test_only_none_reads_as_0_percent_and_only_all_as_100(page):
    page.goto("/history")
    written = page.evaluate("""() => import('/static/dom.js').then(({ percent, range }) => [
        ...[null, 0, 0.004, 0.005, 0.33, 0.994, 0.996, 1].map(share => percent(share)),
        ...[0.0004, 0.123, 0.9996].map(share => percent(share, 1)),
        range([0.997, 0.999]), range([0, 0.003]),
    ].join(' '))""")
    assert written == "– 0% <1% 1% 33% 99% >99% 100% <0.1% 12.3% >99.9% 99–100% 0–1%"  # noqa: RUF001
