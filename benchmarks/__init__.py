"""The measurements of docs/results/. `make bench` times neurojam against its rivals.

A speed benchmark is any module here that defines ``run()``, which gives rows of ``name``,
``rival``, ``ratio`` (above 1 when neurojam is ahead), ``goal`` (the least ratio wanted, or None),
``ours`` (what neurojam takes) and ``detail`` (all the figures behind it). A row may add ``valid``,
false if a condition of the goal fails. A benchmark that cannot run raises ``Skip``.

The other scripts measure rates. Each page of docs/results/ gives their commands.
"""

from pathlib import Path
from typing import Any

# Found by their text, since importing each would load every rival.
SUITES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if b"\ndef run(" in path.read_bytes()
)
ONLY_MODELS = "NEUROJAM_BENCH_MODELS"  # how --model reaches a benchmark's process
ONLY_JOBS = "NEUROJAM_BENCH_JOBS"  # likewise --job
REDUCED = "NEUROJAM_BENCH_REDUCED"  # likewise --reduced
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

Row = dict[str, Any]


class Skip(Exception):
    """The benchmark cannot run here. The message says why."""
