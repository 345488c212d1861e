"""The scripts of benchmarks/, which are no part of the installed package."""

from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def script(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        return import_module(f"benchmarks.{name}")
