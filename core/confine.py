"""Keeping LSL on this machine. By default it searches the network and serves EEG to any host."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pylsl

from .errors import InputError

CONFIG = Path(__file__).with_name("lsl.cfg")
_PORTS = range(16571, 16572 + 64)  # the shared port, and the range that CONFIG sets


@cache
def confine_discovery() -> None:
    """Make liblsl use our settings, and prove that it does before it has opened a socket.

    It ignores settings that it cannot parse or that come after its first use, and does not say so.
    Ours therefore end with the name of a log file, which exists only if they were taken.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        proof = Path(folder) / "lsl.log"
        pylsl.set_config_content(f"{CONFIG.read_text('utf-8')}file = {proof}\n")
        with _no_stderr():  # It would announce the file.
            pylsl.StreamInfo("settings", source_id="settings")  # The first one loads them.
        if not proof.exists():
            raise InputError(
                f"LSL did not take the settings in {CONFIG}, so it could reach other hosts. "
                "Restore that file, and use LSL in this process only after neurojam has."
            )


@contextmanager
def _no_stderr() -> Iterator[None]:
    saved = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def confine_ports() -> None:
    """Tie this process's LSL sockets to the loopback device. Call it after making an outlet.

    An outlet listens on every address, whatever the settings. Only Linux lets a process mend that.
    """
    if sys.platform != "linux":
        return
    for entry in Path("/proc/self/fd").iterdir():
        try:
            if not str(entry.readlink()).startswith("socket:"):
                continue
            copy = os.dup(int(entry.name))
        except OSError:  # Another thread has closed it.
            continue
        try:
            sock = socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            continue
        with sock:
            if sock.family == socket.AF_INET:
                _confine(sock)


def _confine(sock: socket.socket) -> None:
    host, port = sock.getsockname()
    device = (socket.SOL_SOCKET, socket.SO_BINDTODEVICE)
    if host != "0.0.0.0" or port not in _PORTS or sock.getsockopt(*device, 16):
        return
    try:
        sock.setsockopt(*device, b"lo")
    except OSError as error:
        raise InputError(
            f"Cannot close LSL's port {port} to other hosts: {error.strerror}. "
            "This needs Linux 5.7 or later, or the capability CAP_NET_RAW."
        ) from error
