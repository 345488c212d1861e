"""The history that release 0.1.0 wrote, on the history page."""

import shutil

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def bench(start, released, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copyfile(released / "0.1.0/home/history.sqlite", home / "history.sqlite")
    with start(home, speed=1) as bench:
        yield bench


def test_the_history_of_release_0_1_0_shows_whole(page, bench, check_looks):
    page.goto("/history#1")
    expect(page.locator("#summary")).to_have_text(
        "simulated:mi · 3 swaps · 1,691 decisions · 0 alarms"
    )
    expect(page.locator("#conditions strong")).to_have_text(["Off", "left at 50%"])
    run = bench.read("runs/1/export.json")
    cues = {each["cue"] for each in run["decisions"] if each["kind"] == "trial"}
    expect(page.locator("#conditions tr").first).to_contain_text(f"{len(cues)} trialsin 2 swaps")
    expect(page.locator("#swaps td:nth-child(7)")).to_have_text(
        [f"{len(cues)} trials", "0 windows", "0 windows"]
    )
    expect(page.locator("#delete")).to_be_enabled()
    check_looks()
    page.click("#runs .choice[value='2']")
    expect(page.locator("#swaps td:nth-child(7)")).to_have_text(["2 windows"])
