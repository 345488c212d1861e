"""`neurojam demo` as a user runs it, with its messages in the file `log` of its home."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil

from neurojam.core.live.address import free_port
from waiting import until


def command(home, port, *arguments):
    options = [f"--home={home}", f"--port={port}"]
    return [sys.executable, "-m", "neurojam.cli", "demo", *options, *map(str, arguments)]


@contextmanager
def demo(home, *arguments, **environment):
    """Yields a client of the live bench, then presses Ctrl-C and checks that all has ended."""
    port = free_port()
    has_feed = any(str(each).startswith("--source") for each in arguments)  # It may come later.
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(
            command(home, port, *arguments),
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | environment,
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            assert f"127.0.0.1:{port}" in process.stdout.readline(), (home / "log").read_text()
            if not has_feed:
                until(lambda: client.get("/api/health").json()["ready"])
            mapped = psutil.Process(process.pid).memory_maps()
            assert not [each.path for each in mapped if "libtorch" in each.path]
            yield client
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            assert len(children) >= (4 if has_feed else 5)
            assert not [child for child in children if child.is_running()]
        finally:
            process.kill()
