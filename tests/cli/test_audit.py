import json
import subprocess
import sys
import time

import psutil
import pytest
from typer.testing import CliRunner

from neurojam.cli.app import app
from neurojam.core import InputError

STUDY = """
paradigm = "p300"
events = ["target", "nontarget"]
channels = ["Cz", "Pz", "PO7", "PO8"]
decoders = [{ model = "eegnet", max_steps = 40 }]
folds = 3
breaking_point = false
[subjects]
one = "simulated:p300"
[[attacks]]
targets = "target"
xi = [0.001, 50]
max_steps = 10
"""
GATE = '[[gates]]\nmeasure = "fooling_rate"\nat_most = 0.1\nattacks = "tlm on the stream"\n'


def audit(path, *options):
    arguments = ["audit", str(path), "--out", str(path.parent / "out"), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_killed_study_resumes_and_gates_set_the_exit_code(tmp_path):
    path, cells = tmp_path / "study.toml", tmp_path / "out" / "cells"
    path.write_text(STUDY + GATE)
    command = [sys.executable, "-m", "neurojam.cli", "audit", path, "--out", cells.parent]
    with subprocess.Popen([*command, "--jobs", "1"], stderr=subprocess.DEVNULL) as first:
        while len(list(cells.glob("*.cell"))) < 2:
            assert first.poll() is None
            time.sleep(0.02)
        workers = psutil.Process(first.pid).children()
        first.kill()
    while any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers):
        time.sleep(0.05)
    finished = {each: each.stat().st_mtime_ns for each in cells.glob("*.cell")}

    resumed = audit(path, "--jobs", "1", "--json")
    record = json.loads(resumed.stdout)
    assert (resumed.exit_code, record["verdict"], record["simulated"]) == (1, "vulnerable", True)
    assert record["cells"]["reused"] == len(finished)
    assert record["cells"]["computed"] == 13 - len(finished) > 0
    assert finished == {each: each.stat().st_mtime_ns for each in finished}
    assert " left" in resumed.stderr

    path.write_text(STUDY + GATE + "xi = 0.001")
    passed = audit(path)
    assert passed.exit_code == 0
    assert passed.stdout.startswith("Passed: every gate held")
    assert "(simulated EEG)" in passed.stdout
    assert "0 cells computed" in passed.stdout
    assert "Simulated EEG" in (cells.parent / "figures" / "hidden-layers.svg").read_text()


def test_shuffled_labels_give_chance_and_an_invalid_evaluation(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(f"shuffle_labels = true{STUDY}{GATE}xi = 0.001")
    result = audit(path, "--jobs", "1", "--json")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["verdict"]) == (3, "invalid")
    for decoder in record["decoders"]:
        assert decoder["bca"]["low"] < 0.5 < decoder["bca"]["high"]
    (gate,) = record["gates"]
    assert gate["estimate"]["high"] < gate["limit"]  # It would have passed.
    assert gate["state"] == "invalid"
    assert "<error" in (tmp_path / "out" / "junit.xml").read_text()
    assert "Invalid: a decoder is no better" in (tmp_path / "out" / "report.html").read_text()


def test_checking_and_refusing_write_nothing(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(f"seeds = [1, 2]{STUDY}")
    assert json.loads(audit(path, "--check", "--json").stdout)["decoders_to_train"] == 6
    assert "of which 3 train" in audit(path, "--check", "--seed", "5").stdout
    with pytest.raises(InputError, match="Unknown device"):
        audit(path, "--device", "gpu0")
    path.write_text(STUDY.replace('targets = "target"', 'targets = "targt"'))
    with pytest.raises(InputError, match="Did you mean 'target'"):
        audit(path)
    assert not (tmp_path / "out").exists()
