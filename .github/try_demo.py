"""Starts the installed `neurojam demo` outside the checkout, attacks its decoder, and stops it.

The arguments go to `demo`. It needs only what neurojam itself needs, and fails with a traceback.
"""

import subprocess
import sys
import tempfile
import time

import httpx
import psutil

from neurojam.core.live.address import free_port

PATIENCE_S = 600


def wait_for(client: httpx.Client, path: str, key: str) -> dict:
    deadline = time.monotonic() + PATIENCE_S
    while not (answer := client.get(path).json())[key]:
        assert time.monotonic() < deadline, answer
        time.sleep(0.5)
    return answer


def attack(client: httpx.Client) -> None:
    wait_for(client, "/api/health", "ready")
    assert "javascript" in client.get("/static/api.js").headers["content-type"]
    client.put("/api/jammer", json={"template": "left"}).raise_for_status()
    stats = wait_for(client, "/api/stats", "trials")
    assert (stats["template"], stats["samples_lost"]) == ("left", 0), stats
    print(f"Decided {stats['trials']} trials under the template, and lost no sample.")


def main() -> None:
    port = free_port()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command = ["neurojam", "demo", "--no-browser", f"--port={port}", f"--home={home}"]
        demo = subprocess.Popen([*command, *sys.argv[1:]], cwd=home, stdout=subprocess.PIPE)
        try:
            assert b"The bench is live" in demo.stdout.readline()
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client:
                attack(client)
            services = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.terminate()
            demo.wait()
        assert not psutil.wait_procs(services, timeout=30)[1], "A service outlived the demo."


if __name__ == "__main__":
    main()
