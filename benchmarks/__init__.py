"""neurojam against its peers. `make bench` runs all, and docs/performance.md gives the method.

A benchmark is any module here that defines ``run()``, which gives rows of ``name``, ``peer``,
``ratio`` (above 1 when neurojam is ahead) and ``goal`` (the least ratio wanted, or None). A row
may add ``detail``, a line with the figures behind it, and ``valid``, false if a condition of the
goal fails. A benchmark that cannot run raises ``Skip``.
"""

from pathlib import Path
from typing import Any

# Found by their text, since importing each would load every peer.
SUITES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if b"\ndef run(" in path.read_bytes()
)
ONLY_MODELS = "NEUROJAM_BENCH_MODELS"  # how --model reaches a benchmark's process

Row = dict[str, Any]


class Skip(Exception):
    """The benchmark cannot run here. The message says why."""
