"""Fixtures for the whole suite. Those of one folder live in that folder's conftest."""

import gc
import os
import shutil
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from neurojam.core import Event, Recording, liblsl  # noqa: F401 (before any test imports pylsl)
from neurojam.core.workers import spare_collections

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
spare_collections()


# These run whole studies, benches or browsers, or start many processes.
SLOW_PLACES = (
    "audit/defences/",
    "audit/substitutes/",
    "audit/test_black_box.py",
    "audit/test_breaking.py",
    "audit/test_cluster.py",
    "audit/test_engine.py",
    "audit/test_given.py",
    "audit/test_hardened.py",
    "audit/test_inclusion.py",
    "audit/test_report.py",
    "audit/test_results.py",
    "audit/test_same_measures.py",
    "browser/",
    "cli/test_audit.py",
    "cli/test_demo.py",
    "dashboard/test_eeg_jobs.py",
    "dashboard/test_image_jobs.py",
    "dashboard/test_jobs.py",
    "dashboard/test_registry.py",
    "dashboard/test_plugins.py",
    "deploy/",
    "live/",
    "plugins/test_attacks.py",
    "plugins/test_decoders.py",
    "plugins/test_example.py",
    "test_how_to.py",
    "test_released_docs.py",
)
# The longest files, which start first so that no worker is left alone with one at the end.
# Live ones are kept apart, or they would wait for each other's LSL ports.
LONGEST = (
    "browser/test_tour.py",
    "cli/test_demo.py",
    "live/test_bridge.py",
    "browser/test_live_page.py",
    "browser/test_breaking_page.py",
    "browser/test_own_decoder.py",
    "live/test_processes.py",
    "browser/test_image_pages.py",
    "browser/test_api_page.py",
    "live/test_relay.py",
    "plugins/test_example.py",
    "deploy/test_faults.py",
    "browser/test_same_figures.py",
    "live/test_replay.py",
    "browser/test_live_controls.py",
    "browser/test_every_page.py",
    "browser/test_commands.py",
    "live/test_decoder_service.py",
    "browser/test_pooling.py",
    "deploy/test_compose.py",
    "test_how_to.py",
    "deploy/test_installed.py",
    "deploy/test_api.py",
    "browser/test_endurance.py",
)
SLOW_FIXTURES = {"real_eeg", "chromium", "mosquitto"}


def _place(item):
    return item.path.relative_to(Path(__file__).parent).as_posix()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if it says so, or by its place or fixtures unless it says `quick`."""
    for item in items:
        is_slow = _place(item).startswith(SLOW_PLACES) or SLOW_FIXTURES & set(item.fixturenames)
        if is_slow and not item.get_closest_marker("quick"):
            item.add_marker(pytest.mark.slow)
    order = {place: number for number, place in enumerate(LONGEST)}
    items.sort(key=lambda item: order.get(_place(item), len(order)))


def pytest_runtest_setup(item):
    for mark in item.iter_markers("only_on"):
        if sys.platform not in mark.args:
            pytest.skip(mark.kwargs["why"])


def pytest_collection_finish():
    """What is imported by now stays, so the cycle collector need not walk it again and again."""
    gc.freeze()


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
    """The folder of real recordings, laid out as docs/results/index.md describes."""
    root = os.environ.get("NEUROJAM_TEST_DATA")
    if not root or not (Path(root) / "eeg").is_dir():
        _missing("NEUROJAM_TEST_DATA does not name a folder with real recordings")
    return (Path(root) / "eeg").resolve()


@pytest.fixture(scope="session")
def released():
    """The folder of what earlier releases stored, as docs/contributing.md describes."""
    root = os.environ.get("NEUROJAM_TEST_RELEASED")
    if not root or not (Path(root) / "0.1.0").is_dir():
        _missing("NEUROJAM_TEST_RELEASED does not name a folder with the files of release 0.1.0")
    return Path(root).resolve()


@pytest.fixture(scope="session")
def chromium():
    """Its headless shell if there is one, which opens a page for a tenth of the CPU time."""
    return shutil.which("chromium-headless-shell") or _program("chromium")


@pytest.fixture(scope="session")
def mosquitto():
    return _program("mosquitto")


@pytest.fixture
def confinable(monkeypatch):
    """For a test that opens no LSL port: on no system does its command need --network."""
    monkeypatch.setattr("neurojam.core.confine.why_ports_stay_open", lambda: None)


@contextmanager
def _as_it_was():
    """Undoes what the command does to its process."""
    settings = sys.stdout, sys.stderr, sys.unraisablehook, threading.excepthook
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        sys.stdout, sys.stderr, sys.unraisablehook, threading.excepthook = settings
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)


@pytest.fixture
def neurojam(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit code, output and messages."""
    from neurojam.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["neurojam", *map(str, arguments)])
        with _as_it_was(), pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def toy_recording():
    """Makes a simulated recording that is easy to learn: each class has its own loud channel.

    ``shared`` is the microvolts of a noise that all channels share. A decoder cancels it, but xi
    counts it, so the decoder breaks at a smaller xi.
    """

    def make(seed=0, *, n_trials=24, sfreq=128.0, n_channels=4, every=4.5, strength=8.0, shared=0):
        rng = np.random.default_rng(seed)
        cues = np.round((1 + every * np.arange(n_trials)) * sfreq).astype(int)
        data = 10 * rng.standard_normal((n_channels, cues[-1] + round(5 * sfreq)))
        labels = rng.permutation(np.arange(n_trials) % 2)
        time = np.arange(round(4 * sfreq)) / sfreq
        for cue, label in zip(cues, labels, strict=True):
            rhythm = strength * np.sin(2 * np.pi * 12 * time + rng.uniform(0, 7))
            data[label, cue : cue + len(time)] += rhythm
        data += shared * np.random.default_rng(1000 + seed).standard_normal(data.shape[1])
        events = tuple(
            Event(int(cue), "ab"[label]) for cue, label in zip(cues, labels, strict=True)
        )
        names = tuple(f"C{row + 1}" for row in range(n_channels))
        return Recording(f"toy{seed}", data.astype(np.float32), sfreq, names, events, True)

    return make


@pytest.fixture(scope="session")
def toy_decoder(toy_recording):
    """An EEGNet trained on ``toy_recording(0)``. At this seed, templates can force class b."""
    from neurojam.decoder import train

    return train([toy_recording(0)], max_steps=60, seed=3, device="cpu")
