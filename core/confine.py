"""Keeping LSL on this machine. By default it searches the network and serves EEG to any host."""

import ctypes
import os
import socket
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from .errors import InputError, option
from .network import NetworkAccess, is_loopback

CONFIG = Path(__file__).with_name("lsl.cfg")
PORTS = range(16572, 16572 + 64)  # as CONFIG sets them
CAN_CONFINE = sys.platform in ("linux", "darwin")
_IP_BOUND_IF = 25  # from macOS's netinet/in.h

_network: NetworkAccess | None = None


def open_to(network: NetworkAccess | None) -> None:
    """Let this process's LSL use the network. liblsl has one set of settings for a process."""
    global _network
    _network = network


def networked() -> bool:
    return _network is not None


@cache
def confine_discovery() -> None:
    """Make liblsl use our settings, and prove that it does before it has opened a socket.

    It ignores settings that it cannot parse or that come after its first use, and does not say so.
    Ours therefore end with the name of a log file, which exists only if they were taken.
    """
    from .liblsl import pylsl

    peers = "".join(f"{peer}, " for peer in (_network.peers if _network else ()))
    settings = CONFIG.read_text("utf-8").replace("KnownPeers = {", "KnownPeers = {" + peers)
    with _log_path() as proof:
        pylsl.lib.lib.lsl_set_config_content(f"{settings}file = ".encode() + _c_path(proof) + b"\n")
        with _no_stderr():  # It would announce the file.
            pylsl.StreamInfo("settings", source_id="settings")  # The first one loads them.
        if not proof.exists():
            raise InputError(
                f"LSL did not take the settings in {CONFIG}, so it could reach other hosts. "
                "Restore that file, and use LSL in this process only after neurojam has."
            )


@contextmanager
def _log_path() -> Iterator[Path]:
    """A new name. liblsl holds the file open, so on Windows only a later process can remove it."""
    if sys.platform != "win32":
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # as on NFS
            yield Path(folder, "lsl.log")
        return
    temporary = Path(tempfile.gettempdir())  # Each user has their own.
    for earlier in temporary.glob("lsl-neurojam-*.log"):
        with suppress(OSError):
            earlier.unlink()
    yield temporary / f"lsl-neurojam-{uuid.uuid4().hex}.log"


def _c_path(path: Path) -> bytes:
    """As C's ``fopen`` takes it. On Windows that is not UTF-8, and the user's name is in it."""
    if sys.platform != "win32":
        return os.fsencode(path)
    short = ctypes.create_unicode_buffer(1024)  # The short name, if the disk keeps one, is ASCII.
    ctypes.windll.kernel32.GetShortPathNameW(str(path.parent), short, len(short))
    return str(Path(short.value or path.parent, path.name)).encode("mbcs", "replace")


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


def why_ports_stay_open() -> str | None:
    """The reason, if this machine cannot close LSL's ports to other hosts."""
    if not CAN_CONFINE:
        return "this system cannot tie an open socket to loopback"
    try:
        with socket.socket() as probe:
            tie_to_loopback(probe)
    except OSError as error:
        need = "Linux before 5.7 needs the capability CAP_NET_RAW for that"
        return f"a socket cannot be tied to loopback ({error.strerror}; {need})"
    return None


def check_confinable(*, network: bool) -> None:
    """Refuse to send EEG where other hosts could read it, unless the ``network`` is allowed."""
    if not network and (reason := why_ports_stay_open()):
        raise InputError(
            f"Other hosts could read the EEG from LSL's ports, since {reason}. Block inbound TCP "
            f"and UDP {PORTS[0]} to {PORTS[-1]} in the firewall, and then add "
            f"{option('network', True)}."
        )


def confine_ports() -> None:
    """Tie this process's LSL sockets to the loopback device. Call it after making an outlet.

    An outlet listens on every address, whatever the settings.
    """
    if _network:
        return
    for sock, host in _lsl_sockets():
        if host == "0.0.0.0":
            tie_to_loopback(sock)
    for sock, _ in _lsl_sockets():  # Cut off any host that got in before that.
        with suppress(OSError):
            if not is_loopback(sock.getpeername()[0]):
                sock.shutdown(socket.SHUT_RDWR)


def cut_off_readers(port: int) -> None:
    """End every connection to this process's outlet on one of LSL's ports."""
    for sock, _ in _lsl_sockets():
        with suppress(OSError):  # One that only listens has no peer.
            if sock.getsockname()[1] == port and sock.getpeername():
                sock.shutdown(socket.SHUT_RDWR)


def _lsl_sockets() -> Iterator[tuple[socket.socket, str]]:
    """Each of this process's sockets on one of LSL's ports, and its own address."""
    for entry in Path("/dev/fd").iterdir():
        try:
            # Closing a copy of a file's descriptor would drop the process's locks on that file.
            if not stat.S_ISSOCK(os.fstat(int(entry.name)).st_mode):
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
            if sock.family == socket.AF_INET and sock.getsockname()[1] in PORTS:
                yield sock, sock.getsockname()[0]


def tie_to_loopback(sock: socket.socket) -> None:
    if sys.platform == "darwin":
        sock.setsockopt(socket.IPPROTO_IP, _IP_BOUND_IF, socket.if_nametoindex("lo0"))
    elif not sock.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
