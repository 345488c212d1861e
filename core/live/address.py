"""Where the parts of one bench find each other."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from ..errors import InputError
from ..network import NetworkAccess, check_reach

LOOPBACK = "127.0.0.1"
DEFAULT_BROKER = f"{LOOPBACK}:1883"
DEFAULT_DASHBOARD = f"http://{LOOPBACK}:8000"
DEFAULT_RUN = "default"


@dataclass(frozen=True)
class BenchAddress:
    """A broker, as ``HOST:PORT``, and the run id that is part of every topic and stream name.

    Without a ``network``, all stays on this machine.
    """

    broker: str = DEFAULT_BROKER
    run: str = DEFAULT_RUN
    network: NetworkAccess | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.run):
            raise InputError(
                f"{self.run!r} cannot be a run id. Give --run up to 64 letters, digits, - and _."
            )
        check_reach("--broker", self.host, allowed=self.network is not None)

    @property
    def host(self) -> str:
        """The broker's."""
        with suppress(ValueError):
            parts = urlsplit(f"//{self.broker}")
            if parts.hostname and parts.port and parts.netloc == self.broker:
                return parts.hostname
        raise InputError(f"Cannot read --broker {self.broker!r}. Write it like {DEFAULT_BROKER}.")

    @property
    def port(self) -> int:
        return int(self.broker.rpartition(":")[2])

    def topic(self, subtopic: str) -> str:
        return f"neurojam/{self.run}/{subtopic}"

    def stream(self, role: Literal["raw", "jammed", "markers"]) -> str:
        """The name of an LSL stream."""
        return f"neurojam-{self.run}-{role}"


def listening_address(network: NetworkAccess | None) -> str:
    return "0.0.0.0" if network else LOOPBACK


def free_port(port: int = 0) -> int:
    """``port`` if a server could listen on it at the loopback address; for 0, any that is free."""
    with socket.socket() as probe:
        if os.name == "posix":  # As servers do, so that a port that was just closed counts as free.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise port_error(port, error) from error
        return probe.getsockname()[1]


def listens(port: int) -> bool:
    """Whether a server answers on this port of the loopback address."""
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def port_error(port: int, error: BaseException) -> InputError:
    cause: object = error
    if isinstance(error, OSError) and error.errno:  # os.strerror knows none of Windows's sockets.
        cause = os.strerror(error.errno) if os.name == "posix" else str(error.strerror).rstrip(".")
    return InputError(
        f"Cannot listen on port {port}: {cause}. Stop what uses it, or choose another with --port."
    )
