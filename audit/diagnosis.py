"""Whether this machine can run a bench, and what is in the way.

The checks of torch, LSL and MQTT import those themselves, so a broken one fails only its own.
"""

import asyncio
import os
import platform
import secrets
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np

from ..core import Chunk, InputError, confine
from ..core.device import device_name
from ..core.live.address import DEFAULT_BROKER, BenchAddress, free_port, listens
from ..core.live.frames import Layout
from ..core.live.messages import Status
from ..core.network import is_loopback, mqtt_login

Finding = tuple[Literal["ok", "warning", "failed"], str]
PACKAGES = ("neurojam", "torch", "numpy", "scipy", "mne", "pylsl", "aiomqtt", "amqtt", "fastapi")
LOW_DISK_BYTES = 2**30
HEAR_S = 3.0


def _versions() -> Finding:
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return "ok", f"Python {platform.python_version()} on {platform.platform()}; {packages}"


def _device(name: str) -> Finding:
    import torch

    from ..decoder import choose_device, why_not_the_gpu

    device = choose_device(name)
    if device.type == "cuda":
        return "ok", f"{device} ({torch.cuda.get_device_name(device)}) agrees with the CPU."
    found = f"{device} ({os.cpu_count()} cores)"
    if device_name(name) == "auto" and (reason := why_not_the_gpu()):
        return "warning", f"{found}, since the GPU is not usable: {reason}."
    return "ok", found


def _lsl(bench: BenchAddress) -> Finding:
    """One sample through a stream of its own."""
    from ..core.liblsl import describe_library
    from ..core.live import lsl

    others = lsl.stream_names()
    name = f"neurojam-doctor-{secrets.token_hex(4)}"
    layout = Layout(ch_names=("Cz",), sfreq=100)
    frames = layout.pack(Chunk(np.ones((1, 1), np.float32), 0, (), 0), 0)
    with lsl.Outlet(name, layout) as outlet:
        inlet = None
        for _ in range(20):
            inlet = inlet or lsl.Inlet.open(name)
            outlet.push(frames, np.array([lsl.clock()]))
            if inlet and len(inlet.pull(0.2)[0]):
                break
        else:
            return "failed", "A test stream did not get through. Let the firewall pass 127.0.0.1."
    works = f"{describe_library()} carried a test stream"
    found = f"Streams found: {', '.join(others) or 'none'}."
    if bench.network:
        return "warning", f"{works}. With --network any host can read its ports. {found}"
    return "ok", f"{works}, with its ports tied to loopback. {found}"


def _broker(bench: BenchAddress) -> Finding:
    import aiomqtt

    from ..core.live.mqtt import MqttClient

    async def takes_strangers() -> bool:
        try:
            async with aiomqtt.Client(host, port, timeout=HEAR_S):
                return True
        except aiomqtt.MqttError:
            return False

    host, port = bench.host, bench.port
    if bench.broker == DEFAULT_BROKER and not listens(port):
        return "ok", f"None at {bench.broker}. `demo` starts its own, as does `neurojam broker`."
    with MqttClient(replace(bench, run=secrets.token_hex(4)), None, {}):
        pass
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        if not is_loopback(host) and runner.run(takes_strangers()):
            return "failed", f"{bench.broker} lets anyone in. Turn its anonymous access off."
    user = mqtt_login(bench.network)[0]
    return "ok", f"{bench.broker} carried a test message" + (f" for {user}." if user else ".")


def _ports(port: int) -> Finding:
    n_free = 0
    for each in confine.PORTS:
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", each))
            n_free += 1
    counted = f"{n_free} of LSL's {len(confine.PORTS)} ports are free."
    if n_free < 6:
        return "failed", f"{counted} A bench needs six. Close other streams."
    try:
        return "ok", f"Port {free_port(port)} is free. {counted}"
    except InputError as error:
        return "warning", f"{error} {counted}"


def _home(home: Path) -> Finding:
    folder = next(each for each in (home, *home.parents) if each.exists())
    with tempfile.TemporaryFile(dir=folder):
        free = shutil.disk_usage(folder).free
    return "ok" if free > LOW_DISK_BYTES else "warning", f"{home} has {free / 2**30:.1f} GiB free."


def _service(bench: BenchAddress, name: str) -> Finding:
    """The first status may be one that the broker has kept, so only a second shows life."""
    from ..core.live.mqtt import MqttClient

    heard: list[Status] = []
    alive = threading.Event()

    def note(status: Status) -> None:
        if status.service == name:
            heard.append(status)
            if len(heard) > 1:
                alive.set()

    with MqttClient(bench, None, {Status: note}):
        if not alive.wait(HEAR_S):
            return "failed", f"No heartbeat in the run {bench.run} for {HEAR_S:g} s."
    return "ok" if heard[-1].state in ("running", "paused") else "failed", heard[-1].describe()


def diagnose(
    bench: BenchAddress, device: str, port: int, home: Path, service: str | None = None
) -> Iterator[tuple[str, Finding]]:
    """Each check's name, with its state and a sentence, as soon as it is done.

    Args:
        bench: Its broker and LSL are tried.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        port: The page's.
        home: Where files are kept.
        service: Check only that this service of the running bench is at work.
    """
    checks: dict[str, Callable[[], Finding]] = {
        "versions": _versions,
        "device": lambda: _device(device),
        "ports": lambda: _ports(port),
        "lsl": lambda: _lsl(bench),
        "broker": lambda: _broker(bench),
        "home": lambda: _home(home.expanduser().absolute()),
    }
    if service:
        checks = {service: lambda: _service(bench, service)}
    for name, check in checks.items():
        try:
            yield name, check()
        except Exception as error:  # Whatever is broken, the other checks still tell something.
            yield name, ("failed", str(error) or repr(error))
