"""All that there is to check and measure on a GPU: `make gpu`. It writes no page.

It checks the device against the CPU, runs the CUDA tests, times a simulated study of the size of
BCI Competition IV 2a, and measures the live delay. It exits with 1 if a test fails or skips.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from neurojam.audit import read_study, run_study
from neurojam.core import InputError
from neurojam.decoder import choose_device

from .live import run_bench
from .live_delay import MAX_P99_MS, SECONDS
from .release import ROOT

AIM_S = 60
CUDA_TESTS = ("tests/test_cuda.py", "tests/decoder/models/test_fast_forms.py")
NETWORKS = ("eegnet", "shallow", "deep")
TRIALS_A_RUN = 144


def tests_pass(folder: Path, selection: list[str], *, may_skip: bool) -> bool:
    report = folder / "tests.xml"
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={report}", *selection]
    if subprocess.run(command, cwd=ROOT).returncode:
        return False
    if skipped := ElementTree.parse(report).findall(".//skipped"):
        print(f"{len(skipped)} test(s) were skipped, so they say nothing of a GPU.")
    return may_skip or not skipped


def study_text(n_subjects: int, n_runs: int, n_folds: int, max_steps: int | None) -> str:
    """Simulated imagery with 22 channels and 4 classes, and TLM towards each of them."""
    cap = f"max_steps = {max_steps}" if max_steps else ""
    lines = ['paradigm = "mi"', 'events = ["left", "right", "feet", "tongue"]']
    lines += [f"folds = {n_folds}", "breaking_point = false", "[subjects]"]
    for subject in range(1, n_subjects + 1):
        runs = [f"simulated:mi:{subject}:{run}" for run in range(1, n_runs + 1)]
        lines.append(f"{subject} = {json.dumps(runs)}")
    for model in NETWORKS:
        lines += ["[[decoders]]", f'model = "{model}"', cap]
    lines += ["[[attacks]]", 'method = "tlm"', 'targets = ["left", "right", "feet", "tongue"]', cap]
    return "\n".join(lines)


def time_study(folder: Path, device: str, jobs: int | None, *, reduced: bool) -> bool:
    n_subjects, n_runs, n_folds, max_steps = (1, 1, 3, 2) if reduced else (9, 4, 5, None)
    (path := folder / "study.toml").write_text(study_text(n_subjects, n_runs, n_folds, max_steps))
    start = time.monotonic()
    run = run_study(read_study(path), folder / "report", jobs=jobs, device=device).run
    aim = f"only {max_steps} steps" if reduced else f"the aim is {AIM_S} s"
    print(
        f"A study of simulated EEG on {device}: {n_subjects} subject(s) with "
        f"{n_runs * TRIALS_A_RUN} trials, {len(NETWORKS)} networks, {n_folds} folds and each of 4 "
        f"targets. {run.n_computed} cells took {time.monotonic() - start:.0f} s ({aim})."
    )
    for failure in run.failures:
        print(f"Could not {failure.cell}. {failure.error}\n{failure.trace}")
    return not run.failures


def time_decisions(device: str, *, reduced: bool) -> bool:
    session = run_bench(64, 1000.0, 5 if reduced else SECONDS, device)
    median, p99 = np.percentile(session.latency_ms, [50, 99])
    print(
        f"The live delay on {device}, 64 channels at 1 kHz: median {median:.1f} ms, p99 {p99:.1f} "
        f"ms (the limit is {MAX_P99_MS:g}). {session.lost} of {session.sent} samples were lost."
    )
    return not session.lost


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try this out")
    parser.add_argument("--jobs", type=int, help="the study's processes, as for `audit`")
    parser.add_argument("--reduced", action="store_true", help="a little of each")
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device)
    except InputError as error:
        parser.exit(1, f"{error}\n")
    reduced = arguments.reduced
    selection = [CUDA_TESTS[0]] if reduced else list(CUDA_TESTS)
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            tests_pass(Path(folder), selection, may_skip=device.type == "cpu"),
            time_study(Path(folder), str(device), arguments.jobs, reduced=reduced),
            time_decisions(str(device), reduced=reduced),
        ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
