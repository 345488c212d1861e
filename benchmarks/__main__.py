"""Run benchmarks, each in a fresh process with one thread, and write results.json."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from . import ONLY_MODELS, SUITES, Row, Skip

RESULTS = Path(__file__).with_name("results.json")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def missed(row: Row) -> bool:
    return row["goal"] is not None and (row["ratio"] < row["goal"] or not row.get("valid", True))


def describe(row: Row) -> str:
    verdict = "" if row["goal"] is None else f" (goal {row['goal']:g}x{', MISSED' * missed(row)})"
    ratio = "" if row["ratio"] is None else f" {row['ratio']:.2f}x against {row['peer']}"
    return f"{row['name']}:{ratio}{verdict}. {row.get('detail', '')}"


def measure(suite: str, out: Path) -> None:
    rows = []
    try:
        for row in import_module(f".{suite}", __package__).run():
            print(describe(row), flush=True)
            rows.append(row)
    except Skip as reason:
        print(f"Skipped {suite}: {reason}")
    out.write_text(json.dumps(rows))


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--model", action="append", default=[], help="only this EEG network")
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown benchmark {min(unknown)!r}: choose from {', '.join(SUITES)}")
    if arguments.child:
        measure(arguments.suites[0], arguments.child)
        return 0

    rows, failed = [], False
    environment = os.environ | ONE_THREAD | {ONLY_MODELS: " ".join(arguments.model)}
    for suite in arguments.suites or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "rows.json")
            command = [sys.executable, "-m", __package__, suite, "--child", str(out)]
            if subprocess.run(command, env=environment).returncode:
                print(f"The {suite} benchmark failed.", file=sys.stderr)
                failed = True
            else:
                rows += json.loads(out.read_text())
    # A partial run replaces only its own rows.
    partial = (arguments.suites or arguments.model) and RESULTS.exists()
    kept = json.loads(RESULTS.read_text()) if partial else []
    merged = {row["name"]: row for row in [*kept, *rows]}
    RESULTS.write_text(json.dumps(list(merged.values()), indent=2) + "\n")
    return int(failed or any(map(missed, rows)))


if __name__ == "__main__":
    sys.exit(main())
