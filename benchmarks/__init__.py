"""neurojam against its peers. `make bench` runs all, and docs/performance.md gives the method.

A benchmark is a module named in ``SUITES`` whose ``run()`` gives rows of ``name``, ``peer``,
``ratio`` (above 1 when neurojam is ahead) and ``goal`` (the least ratio wanted, or None). A row
may add ``detail``, a line with the figures behind it. One that cannot run raises ``Skip``.
"""

from typing import Any

SUITES = ("crafting", "template", "training", "decoding", "scaling", "live")

Row = dict[str, Any]


class Skip(Exception):
    """The benchmark cannot run here. The message says why."""
