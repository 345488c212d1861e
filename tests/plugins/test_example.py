"""examples/plugin is installed with pip, and all five of its parts work in every interface.

This process never loads its entry points. Each check starts others, which do.
"""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from neurojam.core.live.address import free_port
from waiting import until

ROOT = Path(__file__).parents[2]
NAMES = {
    "attacks": "square",
    "models": "logpower",
    "paradigms": "workload",
    "defences": "squeezing",
    "readers": "amp",
}
PATIENCE_S = 200  # Workers have a low priority, so on a busy machine they crawl.
STUDY = """
paradigm = "workload"
events = ["a", "b"]
folds = 3
breaking_point = false
decoders = [{ model = "logpower", defence = "squeezing", step = 0.25, max_steps = 40 }]
subjects = { ann = ["first.amp", "second.amp"] }
attacks = [{ method = "square", hertz = [12, 50], targets = "a", xi = 1 }]
adaptive = { restarts = 0, rounds = 1, steps = 10 }
"""
# One fault for each part of the contract that neurojam cannot check while it runs.
FAULTY_ENTRY_POINTS = """
[neurojam.attacks]
faulty = faulty:Unseeded
[neurojam.models]
faulty = faulty:Forgetful
[neurojam.readers]
faulty = faulty:CREDULOUS
"""
FAULTY = """
import numpy as np
import torch

from neurojam.decoder import Network
from neurojam.jammer import Solution, TemplateAttack
from neurojam.streamer import Reader, Signal


class Unseeded(TemplateAttack):
    name, title, summary = "faulty", "Unseeded", "It ignores the seed."

    def run(self, problem, aims, progress):
        return [Solution(np.random.default_rng().random(problem.shape)) for _ in aims]


class Forgetful(Network):
    name, summary = "faulty", "Its file lacks a tensor."

    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs, n_times)
        self.dense, self.mix = torch.nn.Linear(9, n_outputs), torch.randn(n_chans, 9)

    def forward(self, x):
        return self.dense(x.std(2) @ self.mix)


def read(path, options):
    return Signal(np.random.default_rng(0).normal(0, 10, (2, 999)), ["C3", "C4"], 100)


CREDULOUS = Reader(name="faulty", title="It takes anything", suffixes=[".any"], read=read)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, python, toy_recording):
    """With the package installed, and three recordings in its format."""
    folder = tmp_path_factory.mktemp("example")
    copy = shutil.copytree(ROOT / "examples/plugin", tmp_path_factory.mktemp("source") / "plugin")
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    python(folder, "-m", "pip", "install", *offline, "--target", folder, copy)
    write = run_path(folder / "neurojam_example/reader.py")["write"]
    for seed, (name, n_trials) in enumerate({"first": 24, "second": 24, "long": 50}.items()):
        write(toy_recording(seed, n_trials=n_trials, strength=6), folder / f"{name}.amp")
    return folder


def test_it_imports_only_from_the_packages_themselves():
    code = "".join(file.read_text() for file in ROOT.glob("examples/plugin/neurojam_example/*.py"))
    modules = set(re.findall(r"(?:from|import) neurojam\.([\w.]+)", code))
    assert modules == {"core", "decoder", "jammer", "streamer"}


def test_it_keeps_the_contract_which_a_faulty_plugin_breaks(
    folder, python, write_package, tmp_path
):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    write_package(tmp_path, "faulty", FAULTY, FAULTY_ENTRY_POINTS)
    chosen = f"({' or '.join(NAMES.values())} or faulty) and not (defence_does and faulty)"
    contract = Path(__file__).with_name("test_contract.py")
    options = "-k", chosen, "-rA", "--tb=no", "-p", "no:cacheprovider", "--basetemp=scratch"
    report = python(tmp_path, "-m", "pytest", contract, *options, status=1).stdout
    passed, failed = (
        re.findall(rf"^{word} \S+::(\S+)", report, re.M) for word in ("PASSED", "FAILED")
    )
    for name in NAMES.values():
        assert sum(bool(re.search(rf"[\[-]{name}\b", test)) for test in passed) >= 2, name
    assert all("faulty" in test for test in failed), report
    assert {test.split("_")[2] for test in failed} == {"attack", "model", "reader"}


def test_the_commands(folder, command):
    def run(line):
        return json.loads(command(folder, f"{line} --json").stdout)

    added = {
        kind: each["name"]
        for kind, entries in run("list").items()
        for each in entries
        if each["package"] == "neurojam-example" and not each["error"]
    }
    assert added == NAMES
    assert run("inspect first.amp")["events"] == {"a": 12, "b": 12}
    parts = "--paradigm workload --model logpower --defence squeezing --set step=0.25"
    run(f"train first.amp {parts} --max-steps 40 --out decoder")
    run("craft decoder first.amp --method square --set hertz=12 --target a --xi 0.7 --out template")
    found = run("evaluate decoder second.amp --template template")
    assert found["clean"]["bca"] >= 0.9
    assert found["attacked"]["target_rate"] > found["noise"]["target_rate"] + 0.2


def test_a_study_with_worker_processes_and_its_report(folder, command):
    (folder / "study.toml").write_text(STUDY)
    summary = json.loads(command(folder, "audit study.toml --out out --jobs 2 --json").stdout)
    assert [each["defence"] for each in summary["defences"]] == [None, "squeezing"]
    with (folder / "out/summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "squeezing" in row["decoder"]]
    rates = {row["hertz"]: float(row["attacked_target_rate"]) for row in rows}
    assert rates["12.0"] > 0.9 > rates["50.0"]
    report = (folder / "out/report.html").read_text()
    for words in "one square wave", "the log power", "spells of mental work", "a coarse grid":
        assert words in report
    assert (folder / "out/figures/hidden-layers.svg").exists()


@pytest.fixture(scope="module")
def bench(folder):
    """A client of `demo`, which replays a file of the plugin's format to a decoder of ours."""
    port = free_port()
    line = "demo long.amp first.amp --paradigm mi --model classical --defence none"
    line += f" --speed 10 --home home --port {port} --no-browser"
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    with (
        subprocess.Popen(
            [sys.executable, "-P", "-m", "neurojam.cli", *line.split()],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": paths},
            stdout=subprocess.PIPE,
        ) as demo,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            assert str(port).encode() in demo.stdout.readline()
            yield client
        finally:
            demo.send_signal(signal.SIGINT)


def get(bench, path):
    return bench.get(f"/api/{path}").raise_for_status().json()


def test_http(bench, folder):
    def result(path, **wanted):
        job = bench.post(f"/api/{path}", json=wanted).raise_for_status().json()["job"]
        until(lambda: get(bench, f"jobs/{job}")["state"] not in ("queued", "running"))
        ended = get(bench, f"jobs/{job}")
        assert ended["state"] == "done", ended
        return ended["result"]

    assert {kind: each[-1]["name"] for kind, each in get(bench, "registry").items()} == NAMES
    parts = {"model": "logpower", "paradigm": "workload", "defence": "squeezing"}
    assert result("decoders/train", **parts, settings={"step": 1}, max_steps=40)["above_chance"]
    attack = {"method": "square", "settings": {"hertz": 12}, "target": "a", "xi": 1}
    assert result("templates/craft", **attack)["crafting_rate"] >= 0.9
    cut_off = {"file": ("cut.amp", (folder / "second.amp").read_bytes()[:-8])}
    refused = bench.post("/api/recordings", files=cut_off)
    assert (refused.status_code, "cut off" in refused.text) == (422, True)


@pytest.fixture
def page(bench, chromium):
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", errors.append)
        page.goto(str(bench.base_url))
        yield page
    assert errors == []


def test_the_page(page, bench, folder):
    page.click("#train-open")
    page.select_option("#train-model", label="Log power")
    page.select_option("#train-paradigm", label="Mental workload")
    page.select_option("#train-defence", label="Feature squeezing")
    page.click("#train summary")
    page.fill("#train-settings [name=step]", "0.25")
    page.click("#train-start")
    page.click("#train-use")
    expect(page.locator("#model")).to_contain_text(re.compile("Log power.*Mental workload"))

    page.click("#library-open")
    expect(page.locator("#recording-file")).to_have_attribute("accept", re.compile(r"\.amp$"))
    page.set_input_files("#recording-file", folder / "second.amp")
    page.click("#recording-upload")
    expect(page.locator("#recording")).to_have_value(re.compile("^second-"))

    page.click("#craft-open")
    page.select_option("#craft-method", label="A square wave")
    page.select_option("#craft-target", "a")
    page.fill("#craft-xi", "2")
    page.click("#craft summary")
    page.fill("#craft-settings [name=hertz]", "12")
    page.click("#craft-start")
    expect(page.locator("#craft-note")).to_contain_text("become “a”")
    assert get(bench, "jobs")[0]["rates"][-1] >= 0.9
    page.click("#craft-use")
    expect(page.locator("#crafting")).to_be_hidden()

    until(lambda: get(bench, "stats")["trials"] >= 8)
    stats = get(bench, "stats")
    assert stats["decoder"].startswith("logpower-workload-squeezing")
    assert stats["attacked"]["fooling_rate"] > 0
    assert stats["attacked"]["target_rate"] > 0.8
