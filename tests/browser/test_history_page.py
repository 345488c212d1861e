"""The history page, and that every view of the decisions gives the same figures."""

import csv
import io
import json
from collections import Counter

import pytest
from playwright.sync_api import expect

from figures import at_rest, percent
from neurojam.dashboard.history.recorder import Recorder

pytestmark = pytest.mark.timeout(600)

TOO_WIDE = """() => [...document.querySelectorAll('html, main, .card, td')]
  .filter(e => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > innerWidth)
  .map(e => e.outerHTML.slice(0, 90))"""


@pytest.fixture(scope="module")
def bench(start, kit, tmp_path_factory):
    """Paused, after an empty earlier run, and a run with two templates."""
    home, audit = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("audits") / kit.markup
    Recorder(home).close()
    audit.mkdir()
    (audit / ".neurojam-audit.json").write_text("{}")
    (audit / "report.html").write_text('<link rel="icon" href="data:,"><h1>The findings</h1>')
    with start(home, f"--reports={audit.parent}", speed=20) as bench:
        for template, gain in (("noise", 1), ("push", 0.9)):
            bench.set("jammer", template=template, gain=gain)
            bench.stats_after(12)
        bench.set("playback", paused=True)
        yield bench


def test_the_pages_the_stats_and_the_exports_agree(page, bench, kit, download, check_looks):
    stats, classes = at_rest(bench), sorted([kit.markup, kit.formula])
    page.goto("/history")
    expect(page.locator("#csv")).to_have_attribute("download", "neurojam-run-2-decisions.csv")
    exported = json.loads(download("#json"))
    rows = list(csv.DictReader(io.StringIO(download("#csv").decode())))
    assert exported["swaps"][-1]["from_sample"] == bench.read("jammer")["from_sample"]
    assert exported["swaps"][-1]["stats"].items() <= stats.items()

    # No cell of the CSV can start a formula, and otherwise it is the JSON.
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert [(int(row["sample"]), row["jammed"].removeprefix("'")) for row in rows] == [
        (each["sample"], each["jammed"]) for each in exported["decisions"]
    ]

    # Counted again from the decisions alone.
    last = [each for each in exported["decisions"] if each["swap"] == len(exported["swaps"])]
    windows = [each for each in last if each["kind"] == "window"]
    trials = {each["cue"]: each for each in reversed(last) if each["kind"] == "trial"}.values()
    rate = sum(each["jammed"] == kit.formula for each in windows) / len(windows)
    assert (len(windows), len(trials)) == (stats["windows"], 12)
    assert stats["sliding"]["target_rate"] == rate
    pairs = {side: Counter((t["label"], t[side]) for t in trials) for side in ("clean", "jammed")}
    bca = {side: sum(pairs[side][name, name] for name in classes) / 12 for side in pairs}
    hits = {side: sum(t[side] == kit.formula for t in trials) / 12 for side in pairs}
    assert (stats["clean"]["bca"], stats["attacked"]["bca"]) == pytest.approx(list(bca.values()))
    assert stats["attacked"]["target_rate"] == hits["jammed"] > hits["clean"]

    expect(page.locator("#conditions strong")).to_have_text(["Off", "noise", "push at 90%"])
    figures = [percent(share) for share in (*hits.values(), *bca.values())]
    expect(page.locator("#conditions tr:last-child .estimate b")).to_have_text(figures)
    expect(page.locator("#swaps tr:last-child td").nth(8)).to_have_text(figures[1])
    expect(page.locator("#conditions")).to_contain_text(kit.markup)
    check_looks()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate(TOO_WIDE) == []

    page.goto("/")
    for side in pairs:
        expect(page.locator(f"#{side}-accuracy b")).to_have_text(percent(bca[side]))
        order = page.locator(f"#{side}-matrix th[scope=row]").all_text_contents()
        counts = [str(pairs[side][meant, said]) for meant in order for said in order]
        expect(page.locator(f"#{side}-matrix td[data-count]")).to_have_text(counts)
    expect(page.locator("#headline b")).to_have_text(figures[1::-1])


def test_an_earlier_run_is_deleted_and_a_report_opens(page, bench, kit):
    page.goto("/history")
    expect(page.locator("#current")).to_be_visible()
    expect(page.locator("#delete")).to_be_disabled()
    page.click("#runs .choice[value='1']")
    expect(page.locator("#summary")).to_contain_text("0 decisions")
    page.click("#delete")
    expect(page.locator("#empty")).to_contain_text("Run 1 is deleted")
    page.click("#refresh")
    expect(page.locator("#run-name")).to_contain_text("Run 2")
    assert [run["id"] for run in bench.read("runs")] == [2]

    page.get_by_role("link", name=kit.markup).click()
    expect(page.locator("h1")).to_have_text("The findings")
