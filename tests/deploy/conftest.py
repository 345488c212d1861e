"""Hosts made of network namespaces, and neurojam as an installed package."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from neurojam.streamer.export import write_recording

ROOT = Path(__file__).parents[2]
# Not root, and with no capability but to read: Python itself may lie in root's own folder.
UNPRIVILEGED = [
    "setpriv",
    "--reuid=1000",
    "--regid=1000",
    "--clear-groups",
    "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search",
]

REQUEST = """
import json, sys, urllib.request as lib, urllib.error
method, url, body, token = json.loads(sys.argv[1])
headers = {"Content-Type": "application/json"}
headers |= {"Authorization": "Bearer " + token} if token else {}
request = lib.Request(url, body and json.dumps(body).encode(), headers, method=method)
try:
    answer = lib.build_opener(lib.ProxyHandler({})).open(request, timeout=20)
except urllib.error.HTTPError as error:
    answer = error
print(json.dumps([answer.status, answer.read().decode()]))
"""


def need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Host:
    """A network namespace. ``prefix`` runs a program in it."""

    def __init__(self, stack):
        command = ["unshare", "-n", "sh", "-c", "ip link set lo up; echo; exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(holder).stdout.readline()
        self.pid, self.prefix = holder.pid, ["nsenter", "-n", "-t", str(holder.pid)]
        self.address = None

    def ip(self, *steps):
        command = [*self.prefix, "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(steps), text=True, check=True)

    def python(self, script, *arguments):
        """What a script prints as JSON, or None if it fails."""
        command = [*self.prefix, sys.executable, "-S", "-c", script, *arguments]
        done = subprocess.run(command, capture_output=True)
        return None if done.returncode else json.loads(done.stdout)

    def request(self, url, body=None, token=None):
        """The status and text of a GET, or of a PUT of ``body``. Zero if nothing answers."""
        method = "GET" if body is None else "PUT"
        return self.python(REQUEST, json.dumps([method, url, body, token])) or [0, ""]

    def json(self, url, body=None, token=None):
        status, text = self.request(url, body, token)
        return json.loads(text) if status == 200 else {}


@pytest.fixture
def new_host():
    """Makes hosts that share a switch, which leads nowhere else. Each one's default route is it."""
    tried = subprocess.run("unshare -n -m ip link set lo up", shell=True, capture_output=True)
    need(not tried.returncode, "cannot make a network namespace")
    with ExitStack() as stack:
        switch, hosts = Host(stack), []
        switch.ip(
            "link add switch type bridge mcast_snooping 0",
            "link set switch addrgenmode none",
            "link set switch up",
        )

        def make():
            hosts.append(host := Host(stack))
            host.address, port = f"10.99.0.{len(hosts)}", f"port{len(hosts)}"
            switch.ip(
                f"link add {port} type veth peer name cable netns {host.pid}",
                f"link set {port} addrgenmode none",
                f"link set {port} master switch up",
            )
            host.ip(
                "link set cable addrgenmode none",
                f"addr add {host.address}/24 dev cable",
                "link set cable up",
                "route add default dev cable",
            )
            return host

        yield make


@pytest.fixture(scope="session")
def unprivileged():
    return UNPRIVILEGED


@pytest.fixture(scope="session")
def context(tmp_path_factory):
    """A git repository of what .dockerignore lets into the image."""
    folder = tmp_path_factory.mktemp("context")
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        for path in ROOT.glob(line[1:]) if line.startswith("!") else ():
            copy = folder / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, copy, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(path, copy)
    shutil.copy(ROOT / ".gitignore", folder)
    git = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm t"
    subprocess.run(git, shell=True, cwd=folder, check=True)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert all(
        (folder / each).is_dir() for each in project["tool"]["setuptools"]["package-dir"].values()
    )
    return folder


def install(folder, requirement):
    """A new environment with this one's libraries, and neurojam from ``requirement``."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin/python"
    options = ["-q", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([python, "-m", "pip", "install", *options, requirement], check=True)
    script = "import neurojam; print(*neurojam.__path__)"
    found = subprocess.check_output([python, "-I", "-c", script], text=True)
    assert found.split() == [str(site / "neurojam")]
    return folder / "bin"


@pytest.fixture(scope="session")
def from_wheel(context, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = f"-q --no-deps --no-index --no-build-isolation --wheel-dir={folder}".split()
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, context], check=True)
    return install(folder / "venv", next(folder.glob("*.whl")))


@pytest.fixture(scope="session")
def from_git(context, tmp_path_factory):
    return install(tmp_path_factory.mktemp("git"), f"git+{context.as_uri()}")


@pytest.fixture(scope="session")
def demo_home(toy_recording):
    """The unprivileged user's, with a short recording. Shared, so that the demo trains once."""
    need(os.geteuid() == 0, "only root can act as another user")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 1000, 1000)
        write_recording(toy_recording(n_trials=18, n_channels=2), Path(folder, "toy_raw.fif"))
        yield Path(folder)


@pytest.fixture(scope="session")
def benchmark():
    """Runs one of the scripts in benchmarks/, and gives what it has measured."""

    def run(name, *arguments):
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        return json.loads(subprocess.check_output(command, cwd=ROOT))

    return run


@pytest.fixture(scope="session")
def capped():
    """Runs a program with 2 GiB of memory at most."""
    need(shutil.which("prlimit"), "prlimit is not installed")
    return ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "prlimit", f"--data={2**31}"]
