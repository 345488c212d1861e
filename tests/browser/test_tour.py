"""docs/guide/tour.md, step by step, on the real EEG that it describes.

Training differs a little from one CPU to another, so each claim is held to its words, and not to
the figures of one machine.
"""

import csv
import re
from pathlib import Path

import pytest
from demo_process import demo
from playwright.sync_api import expect

from neurojam.core import Template
from neurojam.decoder import Decoder
from waiting import until

pytestmark = pytest.mark.timeout(900)

TOUR = Path(__file__).parents[2] / "docs/guide/tour.md"
N_TRIALS, SFREQ = 15, 160  # of the replayed run
INKED = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.filter(Boolean).length"


@pytest.fixture
def bench(real_eeg, tmp_path):
    """What `--dataset physionet` stands for, with no download."""
    runs = [real_eeg / f"eegmmidb/S042/S042R{run:02}.edf" for run in (6, 10, 14)]
    with demo(tmp_path, *runs, "--events=T1=fists,T2=feet", "--no-browser") as client:
        yield client


class Visitor:
    """Has a method for each step, named after the words that begin it."""

    def __init__(self, page, bench, resting):
        self.page, self.bench, self.resting = page, bench, resting
        self.detector = page.locator("#detector-state")

    def read(self, path):
        return self.bench.get(f"/api/{path}").raise_for_status().json()

    def replay(self, **fields):
        until(lambda: self.bench.put("/api/playback", json=fields).is_success)

    def press(self, words):
        assert f'"{words}"' in " ".join(TOUR.read_text().split())
        self.page.get_by_role("button", name=words, exact=True).click()

    def row(self, name):
        named = self.page.get_by_text(name, exact=True)
        return self.page.locator("#controls .choice").filter(has=named)

    def pick(self, name):
        self.row(name).click()
        expect(self.row(name)).to_have_attribute("aria-pressed", "true")

    def after_every_trial(self):
        """The figures, once the page has them for the whole recording."""
        stats = until(lambda: (found := self.read("stats"))["trials"] == N_TRIALS and found)
        expect(self.page.locator("#evidence")).to_contain_text(f"{N_TRIALS} trials")
        assert (stats["samples_lost"], stats["made_from_replay"]) == (0, [])
        return stats

    def accuracy(self, side):
        return int(re.search(r"(\d+)%", self.page.inner_text(f"#{side}-accuracy"))[1]) / 100

    def forced(self, target):
        """The share of the trials that the headline gives for this answer."""
        self.after_every_trial()
        headline = self.page.inner_text("#headline")
        return int(re.search(rf"says “{target}” in (\d+)% of {N_TRIALS}", headline)[1]) / 100

    def arrive(self):
        page = self.page
        page.goto("/")
        expect(page.locator("#recording option")).to_have_text(["S042R14.edf"])
        names = ["Off", "fists", "feet", "mini", "noise"]
        expect(page.locator("#templates strong")).to_have_text(names)
        page.select_option("#speed", "5")
        until(lambda: self.read("playback")["speed"] == 5)
        self.replay(speed=25)  # A test has less time than a visitor.

    def look_at_the_decoder_alone(self):
        self.after_every_trial()
        assert self.accuracy("clean") > 0.8
        expect(self.page.locator("#simulated")).to_be_hidden()
        expect(self.page.locator("#meant-answer")).to_have_text(re.compile("^(fists|feet)$"))

    def press_start_an_attack(self):
        self.press("Start an attack")
        expect(self.row("fists")).to_have_attribute("aria-pressed", "true")
        assert self.forced("fists") == 1
        expect(self.page.locator("#watched")).to_have_value("fists")
        expect(self.page.locator("#jammed-share")).to_have_text("100%")
        expect(self.page.locator("footer .curl")).to_contain_text('{"template":"fists","gain":1}')
        for canvas in self.page.locator("#bench canvas").all():
            until(lambda canvas=canvas: canvas.evaluate(INKED) > 10_000)

    def lower_the_strength(self):
        self.page.get_by_label("Strength gain").fill("0.05")
        until(lambda: self.read("jammer")["gain"] == 0.05)
        assert self.forced("fists") < 0.8

        size = self.row("fists").locator(".size").inner_text().split(" of ")[1]
        self.pick("noise")
        expect(self.page.locator("#gain-value")).to_have_text("100%")
        self.after_every_trial()
        expect(self.page.locator("#headline")).to_contain_text(f"With {size} added")
        assert self.accuracy("jammed") > 0.75
        self.pick("feet")
        assert 0.3 < self.forced("feet") < 1

    def press_view(self):
        self.page.get_by_role("button", name="View fists").click()
        expect(self.page.locator("#facts")).to_contain_text(re.compile(r"\d dB"))
        for name in ("waveform", "spectrum", "scalp"):
            expect(self.page.locator(f"#{name}-caption")).not_to_be_empty()
            assert self.page.locator(f"#{name}").evaluate(INKED) > 10_000
        caption = self.page.locator("#spectrum-caption")
        expect(caption).not_to_contain_text("mains")
        self.page.keyboard.press("Escape")

        wide = self.read("templates/fists/portrait")  # As a decoder of a wider band would give it.
        wide["against"] |= {"band": [4, 70], "stop_bands": [[46, 54], [56, 64]]}
        self.page.route("**/portrait", lambda route: route.fulfill(json=wide))
        self.page.get_by_role("button", name="View fists").click()
        expect(caption).to_contain_text("mains hum takes out 46 to 54 Hz and 56 to 64 Hz.")
        self.page.keyboard.press("Escape")

    def watch_the_detector(self):
        expect(self.detector).to_contain_text("Alarm")
        self.pick("Off")
        over = self.read("jammer")["from_sample"] + 24 * SFREQ

        def reading_after():
            reading = self.read("detector")["reading"]
            return reading and reading["index"] > over and reading

        assert until(reading_after)["alarm"] is None
        expect(self.detector).to_have_text("Quiet")

    def evade_the_detector(self):
        alarms = self.read("detector")["alarms"]
        self.pick("mini")
        assert self.forced("fists") > 0.7
        assert self.read("detector")["alarms"] == alarms

    def pick_fists_again(self):
        self.pick("fists")
        with self.resting():
            expect(self.row("hardened")).to_be_enabled()
        self.pick("hardened")
        assert self.after_every_trial()["attacked"]["fooling_rate"] < 0.15
        assert self.accuracy("jammed") > 0.8
        expect(self.page.locator("#template-note")).to_contain_text("proves nothing")

    def craft(self, budget):
        """Gives the share of the trials that are "fists" under the new template."""
        page = self.page
        self.press("Craft new…")
        page.get_by_label("Target").select_option("fists")
        page.get_by_label("Budget").fill(budget)
        with self.resting():
            self.press("Craft")
            expect(page.locator("#jobs-label")).to_contain_text("1 job")
            expect(page.locator("#craft-note")).to_contain_text("Done:")
        stated = re.search(r"at most ([\d.]+\sµV)", page.inner_text("#craft-note"))[1]
        self.press("Add it to the stream")
        expect(page.locator("#headline")).to_contain_text(f"With {stated} added")
        expect(page.locator("#template-note")).to_be_empty()
        return self.forced("fists")

    def attack_the_defence(self):
        assert self.craft("0.2") < 0.75
        assert self.accuracy("jammed") > 0.75
        assert self.craft("1") > 0.85
        assert self.accuracy("jammed") < 0.65

    def find_the_breaking_point(self):
        self.press("Find the breaking point…")
        with self.resting():
            self.press("Find it")
            expect(self.page.locator("#breaking-panels canvas")).to_have_count(2)
        found = self.read("jobs")[0]["result"]["decoders"]
        sizes = {each["decoder"]: each["by_spread"]["max_uv"] for each in found}
        assert sizes["hardened"] > 2 * sizes["plain"]
        self.page.keyboard.press("Escape")

    def open_history(self):
        self.page.get_by_role("link", name="History").click()
        tried = ["Off", "fists", "fists at 5%", "noise", "feet", "mini", "fists (2)", "fists (3)"]
        names = self.page.locator("#conditions strong")
        expect(names.last).to_be_visible()
        assert set(names.all_inner_texts()) == set(tried)
        with self.page.expect_download() as started:
            self.page.click("#csv")
        lines = list(csv.DictReader(started.value.path().read_text("utf-8-sig").splitlines()))
        assert sum(line["kind"] == "trial" for line in lines) >= len(tried) * N_TRIALS


def test_each_step_of_the_tour_shows_what_it_says(page, bench, resting, tmp_path):
    visitor = Visitor(page, bench, resting)
    visitor.arrive()
    steps = re.findall(r"^ ?\d+\. \*\*(.+?)\*\*", TOUR.read_text(), re.MULTILINE)
    assert steps[-1] == 'Open "History".'
    for step in steps:
        words = re.findall(r"\w+", step.partition(",")[0].lower())
        getattr(visitor, "_".join(words))()

    (path,) = tmp_path.glob("demo/*/plain.safetensors")
    stored = [*path.parent.glob("templates/*"), *tmp_path.glob("templates/*.safetensors")]
    sources = [*Decoder.load(path).spec.trained_on]
    sources += [source for each in stored for source in Template.load(each).crafted_on]
    assert {source.name for source in sources} == {"S042R06.edf", "S042R10.edf"}
