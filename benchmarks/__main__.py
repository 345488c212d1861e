"""Run benchmarks, each in a fresh process with one thread, and write their tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from . import ONE_THREAD, ONLY_JOBS, ONLY_MODELS, REDUCED, SUITES, Row, Skip
from .tables import Table, write_table

RESULTS = Path(__file__).with_name("results.json")
UNRIVALLED = ("live_delay", "live_load", "scaling", "memory")  # Their ratios are against a limit.


def missed(row: Row) -> bool:
    return row["goal"] is not None and (row["ratio"] < row["goal"] or not row.get("valid", True))


def describe(row: Row) -> str:
    line = f"{row['name']}: {row['ratio']:.2f}x against {row['rival']}"
    if missed(row):
        line += f" (goal {row['goal']:g}x, MISSED)"
    elif row["goal"] is not None:
        line += f" (goal {row['goal']:g}x)"
    return f"{line}. {row['detail']}"


def times(ratio: float) -> str:
    if ratio < 1:
        return f"{ratio:.2f}x"
    return f"{ratio:.1f}x" if ratio < 10 else f"{ratio:.0f}x"


def speed_table(rows: list[Row]) -> Table:
    table: Table = [["Work", "Rival", "Goal", "Ratio", "neurojam takes"]]
    for row in rows:
        goal = "" if row["goal"] is None else f"{row['goal']:.2g}x"
        if missed(row):
            goal += ", missed"
        table.append([row["name"], row["rival"], goal, times(row["ratio"]), row["ours"]])
    return table


def write_tables(suite: str, rows: list[Row]) -> None:
    """Only these rows change, so that a partial run keeps the other figures."""
    if suite in UNRIVALLED:
        table: Table = [["Work", "Result"], *([row["name"], row["detail"]] for row in rows)]
        write_table("load", f'make bench ARGS="{" ".join(UNRIVALLED)}"', table, update=True)
    elif suite == "jobs":
        write_table("jobs", "make bench ARGS=jobs", speed_table(rows), update=True)
    else:
        write_table("speed", "make bench", speed_table(rows), update=True)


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
    parser.add_argument(
        "--job", action="append", default=[], help="of `jobs`: only this job, or small or large"
    )
    parser.add_argument(
        "--reduced", action="store_true", help="try `jobs` with two steps, and write no table"
    )
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown benchmark {min(unknown)!r}: choose from {', '.join(SUITES)}")
    if arguments.child:
        measure(arguments.suites[0], arguments.child)
        return 0

    rows = []
    failed = False
    environment = os.environ | ONE_THREAD | {ONLY_MODELS: " ".join(arguments.model)}
    environment |= {ONLY_JOBS: " ".join(arguments.job), REDUCED: "1" if arguments.reduced else ""}
    for suite in arguments.suites or SUITES:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "rows.json")
            command = [sys.executable, "-m", __package__, suite, "--child", str(out)]
            if subprocess.run(command, env=environment).returncode:
                print(f"The {suite} benchmark failed.", file=sys.stderr)
                failed = True
            elif not arguments.reduced:
                measured = json.loads(out.read_text())
                write_tables(suite, measured)
                rows += measured
    # A partial run replaces only its own rows.
    partial = arguments.suites or arguments.model or arguments.job or arguments.reduced
    kept = json.loads(RESULTS.read_text()) if partial and RESULTS.exists() else []
    merged = {row["name"]: row for row in [*kept, *rows]}
    RESULTS.write_text(json.dumps(list(merged.values()), indent=2) + "\n")
    return int(failed or any(map(missed, rows)))


if __name__ == "__main__":
    sys.exit(main())
