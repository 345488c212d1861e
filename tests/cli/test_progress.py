"""Progress where there is no terminal."""

import subprocess
import sys
from types import SimpleNamespace

from neurojam.core import progress

SCRIPT = """
from neurojam.cli.output import progress_bar

with progress_bar("Unused"):
    pass
with progress_bar("Working") as report:
    report(0.25, "[on] its way")
    input()
"""


def test_a_pipe_gets_each_line_as_it_happens():
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-P", "-c", SCRIPT], text=True, **pipes) as process:
        assert process.stderr.readline() == "Working: 25%, [on] its way\n"
        _, rest = process.communicate("\n")
    assert rest.startswith("Working: done in ")


def test_lines_come_at_a_modest_rate(monkeypatch):
    clock, lines = SimpleNamespace(), []
    monkeypatch.setattr(progress, "time", clock)
    report = progress.in_lines("Working", lines.append)
    for second in range(25):
        clock.monotonic = lambda now=second: now
        report(second / 25, "")
    assert lines == ["Working: 0%", "Working: 40%", "Working: 80%"]
