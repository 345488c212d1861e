"""Fixtures for the whole suite. Those of one folder live in that folder's conftest."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _missing(reason):
    """Skip on a developer's machine, but never in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def _program(name):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or _missing(f"{name} is not installed")


@pytest.fixture(scope="session")
def real_eeg():
    """The folder of real recordings, laid out as docs/development.md describes."""
    root = os.environ.get("NEUROJAM_TEST_DATA")
    if not root or not (Path(root) / "eeg").is_dir():
        _missing("NEUROJAM_TEST_DATA does not name a folder with real recordings")
    return (Path(root) / "eeg").resolve()


@pytest.fixture(scope="session")
def chromium():
    return _program("chromium")


@pytest.fixture(scope="session")
def mosquitto():
    return _program("mosquitto")
