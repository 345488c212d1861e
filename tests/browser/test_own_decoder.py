"""The real `neurojam demo`, for the user's own decoder and amplifier."""

import os
import re
import subprocess
import sys
import uuid

import pytest
from amplifier import amplifier
from demo_process import command, demo
from louder import Louder
from playwright.sync_api import expect

from neurojam.core import Template
from neurojam.core.live.address import free_port
from neurojam.decoder import from_sklearn, train
from neurojam.streamer import read_recording
from neurojam.streamer.export import write_recording
from waiting import until

pytestmark = pytest.mark.timeout(900)  # Workers have a low priority.


@pytest.fixture(scope="module")
def runs(toy_recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    paths = [folder / f"run{seed}_raw.fif" for seed in range(2)]
    for seed, path in enumerate(paths):
        write_recording(toy_recording(seed, strength=30), path)
    return paths


@pytest.fixture(scope="module")
def mine(runs):
    """A decoder that was trained on the later part of the first run."""
    path = runs[0].with_name("mine.safetensors")
    train(f"{runs[0]}::crop=40,200", max_steps=30, device="cpu").save(path)
    return path


@pytest.fixture(scope="class")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


def ids(bench, kind):
    return [each["id"] for each in bench.get(f"/api/{kind}").json()]


def stats_after(bench, n_trials):
    until(lambda: bench.get("/api/stats").json()["trials"] >= n_trials)
    return bench.get("/api/stats").json()


def craft_and_add(page, bench):
    """Craft towards b on the page, and add it. Gives the template, and the stats under it."""
    page.click("#craft-open")
    page.select_option("#craft-target", "b")
    page.fill("#craft-xi", "3")
    page.click("#craft-start")
    page.click("#craft-use")
    added = until(lambda: bench.get("/api/jammer").json()["template"])
    expect(page.locator(f".choice[value='{added}']")).to_have_attribute("aria-pressed", "true")
    stats = stats_after(bench, 12)
    assert (stats["template"], stats["made_from_replay"]) == (added, [])
    assert stats["attacked_trials"]["target_rate"] > stats["clean_trials"]["target_rate"]
    return Template.from_bytes(bench.get(f"/api/templates/{added}").content)


class TestAnOwnDecoderOnAReplay:
    @pytest.fixture(scope="class")
    @staticmethod
    def bench(home, mine, runs):
        options = ["--defence=peers", "--speed=20", "--no-browser"]
        with demo(home, f"--decoder={mine}", *runs[::-1], *options) as client:
            yield client

    def test_it_is_attacked_on_what_it_has_not_seen(self, page, bench, runs, check_looks):
        page.goto("/")
        expect(page.locator("#decoders strong")).to_have_text(["mine", "hardened"])
        expect(page.locator("#templates strong")).to_have_text(["Off", "noise", "a", "b"])
        template = craft_and_add(page, bench)
        first, second = map(read_recording, runs)
        assert first.used_by(template.crafted_on) == [(40 * 128, first.stop)]
        assert second.used_by(template.crafted_on) == []
        assert (
            stats_after(bench, 24 + 8)["clean"]["bca"] > 0.9
        )  # All of one, and 40 s of the other.
        check_looks()

    def test_its_log_tells_of_the_start_the_crafting_and_the_hardening(self, bench, home):
        until(lambda: "Train the decoder hardened: done" in (home / "log").read_text())
        log = (home / "log").read_text()
        stages = ("Checking", "Starting the services", "Craft the template a", "Train the decoder")
        for stage in stages:
            assert re.search(rf"^{stage}.*: \d+%", log, re.M), log
        assert "Training" not in log


class TestAnImportedPickleOnOtherData:
    @pytest.fixture(scope="class")
    @staticmethod
    def imported(runs):
        path = runs[0].with_name("louder.safetensors")
        described = {"channels": ["C1", "C2"], "sfreq": 128, "band": [8, 30], "window": [0.5, 2.5]}
        from_sklearn(Louder(), described | {"classes": "a b", "unit": "uV"}, [runs[0]]).save(path)
        return path

    @pytest.fixture(scope="class")
    @staticmethod
    def bench(home, imported, toy_recording):
        """One file that it has not seen, at twice its rate."""
        write_recording(
            toy_recording(5, n_trials=48, sfreq=256.0, strength=30), home / "new_raw.fif"
        )
        options = [f"--decoder={imported}", "--trust-code", "--speed=20", "--no-browser"]
        found = os.pathsep.join(sys.path)  # The pickle names its class.
        with demo(home, home / "new_raw.fif", *options, PYTHONPATH=found) as client:
            yield client

    def test_it_is_crafted_against_on_the_page_and_is_not_trained_again(self, page, bench, home):
        page.goto("/")
        expect(page.locator("#decoders strong")).to_have_text(["louder"])
        template = craft_and_add(page, bench)
        new = read_recording(home / "new_raw.fif")
        assert new.used_by(template.crafted_on) == [(0, pytest.approx(2 * new.stop / 3, abs=2))]
        page.click("#train-open")
        expect(page.locator("#train-note")).to_contain_text("louder is a model of your own")
        expect(page.locator("#train-start")).to_be_disabled()

    def test_its_code_is_not_run_untrusted(self, imported, runs, tmp_path):
        line = command(tmp_path, free_port(), f"--decoder={imported}", *runs)
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stdout) == (2, "")
        assert re.search("holds a pickle.* with --trust-code", result.stderr)


class TestAnAmplifier:
    name = f"amp-{uuid.uuid4().hex[:8]}"

    @pytest.fixture(scope="class")
    @classmethod
    def bench(cls, home, mine):
        feed = [f"--source={cls.name}", f"--markers={cls.name}-cues", "--marker-wait=500"]
        reading = ["--unit=mV", "--names=C1,C2,C3,C4", "--record=60"]
        with demo(home, f"--decoder={mine}", *feed, *reading, "--no-browser") as client:
            yield client

    def test_the_page_waits_for_it_crafts_on_it_and_follows_its_restart(
        self, page, bench, home, toy_recording, check_looks
    ):
        signal = toy_recording(7, n_trials=4000, strength=30)
        page.goto("/")
        status = page.locator("#status")
        expect(status).to_contain_text(f"waiting for the stream {self.name}")
        expect(status).not_to_contain_text("the jammer")  # It only waits behind the streamer.
        check_looks()
        with amplifier(self.name, signal, sfreq=250):
            expect(status).to_contain_text(f"128 Hz, but the stream {self.name} has 250 Hz")
            check_looks()
        with amplifier(self.name, signal):
            expect(status).to_be_hidden()
            expect(page.locator("#no-replay")).to_be_visible()
            template = craft_and_add(page, bench)
        (recorded,) = template.crafted_on
        assert (recorded.stop - recorded.start) / 128 == pytest.approx(60, abs=8)
        assert recorded.stop < bench.get("/api/jammer").json()["from_sample"]
        assert f"streamer: waiting for the stream {self.name}" in (home / "log").read_text()

        expect(status).to_contain_text(f"waiting for the stream {self.name}")
        before = bench.get("/api/stats").json()
        with amplifier(self.name, signal):
            expect(status).to_be_hidden()
            assert stats_after(bench, before["trials"] + 4)["template"] == before["template"]
