"""A signal that the kernel hands to another thread still reaches a main thread that waits."""

import signal
import socket
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest

from neurojam.audit.launcher import run_with_helpers
from neurojam.core.live.address import BenchAddress
from neurojam.core.live.mqtt import MqttClient
from neurojam.core.live.service import stop_signal
from neurojam.core.waiting import interruptibly
from neurojam.core.workers import Worker

SIGNALS = (signal.SIGINT, signal.SIGTERM)
PATIENCE_S = 30


@pytest.fixture(autouse=True)
def handlers():
    before = [signal.getsignal(number) for number in SIGNALS]
    yield
    for number, handler in zip(SIGNALS, before, strict=True):
        signal.signal(number, handler)


@pytest.fixture
def port():
    """One of our own, which takes no connection until it listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


@contextmanager
def signalled(number, ready):
    """Signal another thread once the main one stands still. The block must end without more."""
    main, ended, missed = threading.main_thread().ident, threading.Event(), []

    def place():
        frame = sys._current_frames()[main]
        return frame.f_code, frame.f_lasti

    def send():
        assert ready.wait(PATIENCE_S)
        before = None
        while before != (before := place()):
            time.sleep(0.02)
        signal.raise_signal(number)  # It goes to the thread that raises it.
        if not ended.wait(PATIENCE_S):
            missed.append(number)
            signal.pthread_kill(main, number)

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        ended.set()
        sender.join()
    assert not missed


@pytest.mark.parametrize("number", SIGNALS)
def test_the_services_of_a_feed_stop(port, number):
    port.listen()
    address = BenchAddress(f"127.0.0.1:{port.getsockname()[1]}", "waiting")
    stop, started = stop_signal(), threading.Event()
    with signalled(number, started):
        run_with_helpers(address, [stop.wait, lambda: (started.set(), stop.wait())], stop)
    assert stop.is_set()


@pytest.mark.parametrize("number", SIGNALS)
def test_a_service_that_waits_for_its_broker_stops(port, number, monkeypatch):
    address = BenchAddress(f"127.0.0.1:{port.getsockname()[1]}", "waiting")
    stop, refused = stop_signal(), threading.Event()
    monkeypatch.setattr("neurojam.core.live.mqtt.log.warning", lambda *_, **__: refused.set())
    with signalled(number, refused), MqttClient(address, "jammer", {}, stop):
        assert stop.is_set()


def test_a_command_that_waits_for_its_worker_is_interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    started = threading.Event()
    with closing(Worker()) as worker:
        assert worker.call("builtins:abs", -1) == 1
        with signalled(signal.SIGINT, started), pytest.raises(KeyboardInterrupt):
            started.set()
            worker.call("time:sleep", 3600)


def test_the_outcome_of_the_call_comes_through():
    assert interruptibly(divmod, 7, 2) == (3, 1)
    with pytest.raises(TimeoutError, match="its own"):
        interruptibly(exec, "raise TimeoutError('its own')", {})
