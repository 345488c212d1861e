"""docker-compose.yml with no engine: each service runs its own command on a host of its own."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from waiting import until

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()
OWN_FOLDERS = re.search(r"install -d -o neurojam -g neurojam (.*)", DOCKERFILE)[1].split()
SERVICES = ("streamer", "jammer", "decoder", "dashboard")
GPU = ["-f", "docker-compose.yml", "-f", "deploy/gpu.yml"]


@pytest.fixture(scope="module")
def configured():
    if not (program := shutil.which("docker-compose")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("docker-compose is not installed")

    def configure(*options, **variables):
        command = [program, *options, "config", "--format=json"]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=variables))

    return configure


@pytest.mark.parametrize("files", [[], GPU], ids=["cpu", "gpu"])
def test_one_decoder_runs_and_only_the_page_is_published(configured, files):
    project = configured("--profile=*", *files)
    services = project["services"]
    # A plain `down` stops those of docker-compose.yml that have no profile.
    assert set(services) == set(configured()["services"]) == {"token", "broker", *SERVICES}
    assert not any("profiles" in each for each in services.values())
    decoder = services["decoder"]
    assert ("deploy" in decoder) == ("args" in decoder["build"]) == bool(files)
    assert (decoder["build"]["context"], decoder["pull_policy"]) == (str(ROOT), "build")
    published = [(name, port) for name, each in services.items() for port in each.get("ports", ())]
    assert [(name, port["host_ip"]) for name, port in published] == [("dashboard", "127.0.0.1")]
    assert project["networks"]["bench"]["internal"]
    for name, service in services.items():
        assert (service["user"], service["cap_drop"]) == ("1000:1000", ["ALL"])
        assert ("healthcheck" in service) == (name != "token")
        assert set(service.get("networks", ())) <= {"bench"} or name == "dashboard"


class Container:
    """A service's own network, mounts, user, environment and command, on this machine's files."""

    def __init__(self, name, service, host, folders, programs, user):
        self.name, self.service, self.host = name, service, host
        self._log, self.process = folders["hosts"].with_name(f"{name}.log"), None
        ours = "build" in service
        self._entry = json.loads(re.search(r"ENTRYPOINT (.*)", DOCKERFILE)[1]) * ours
        steps = ["mount -t tmpfs none /srv", f"mount --bind {folders['hosts']} /etc/hosts"]
        steps += [f"install -d -o 1000 /srv/home {' '.join(OWN_FOLDERS)}"]
        for target, options in (each.split(":") for each in service.get("tmpfs", ())):
            steps += [f"mount -t tmpfs -o X-mount.mkdir,{options} none {target}"]
        for volume in service["volumes"]:
            source, target = folders.get(volume["source"], volume["source"]), volume["target"]
            mode = "ro" if volume.get("read_only") else "rw"
            steps += [
                f"touch {target}",
                f"mount --bind -o {mode} {shlex.quote(str(source))} {target}",
            ]
        steps += [f"cd {re.search(r'WORKDIR (.*)', DOCKERFILE)[1]}", 'exec "$@"']
        self._inside = ["unshare", "-m", "sh", "-ec", "\n".join(steps), "sh", *user]
        path = f"{programs}:{os.environ['PATH']}:/usr/sbin"
        self._environment = service.get("environment", {}) | {"PATH": path, "HOME": "/srv/home"}
        self._environment["OMP_NUM_THREADS"] = "1"  # Here all containers share a few cores.

    def start(self):
        command = [word.replace("$$", "$") for word in self.service["command"]]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.host.prefix, *self._inside, *self._entry, *command],
                env=self._environment,
                stdout=log,
                stderr=log,
            )

    def run(self, *command):
        command = [*self.host.prefix, *self._inside, *command]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True)

    def healthy(self):
        kind, *test = self.service["healthcheck"]["test"]
        return not self.run(*["sh", "-c"] * (kind == "CMD-SHELL"), *test).returncode

    def log(self):
        return self._log.read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture
def containers(configured, new_host, from_wheel, unprivileged, demo_home, mosquitto, tmp_path):
    project = configured(
        NEUROJAM_RECORDINGS=str(demo_home), NEUROJAM_DEMO="toy_raw.fif --defence=none --speed=4"
    )
    folders = {"data": demo_home, "hosts": tmp_path / "hosts"}
    for volume in ("secret", "datasets"):
        folders[volume] = tmp_path / volume
        folders[volume].mkdir()
        os.chown(folders[volume], 1000, 1000)
    made = {
        name: Container(name, service, new_host(), folders, from_wheel, unprivileged)
        for name, service in project["services"].items()
    }
    names = "".join(f"{each.host.address} {name}\n" for name, each in made.items())
    folders["hosts"].write_text(f"127.0.0.1 localhost\n{names}")
    with ExitStack() as stack:
        for container in made.values():
            stack.callback(lambda each=container: each.process and print(each.name, each.log()))
            stack.callback(container.kill)
        yield made


def test_the_files_own_commands_make_a_bench_that_recovers(containers, new_host):
    token, broker, jammer, dashboard = map(
        containers.get, ("token", "broker", "jammer", "dashboard")
    )
    token.start()
    assert token.process.wait() == 0
    for name in ("jammer", "decoder", "dashboard"):
        containers[name].start()
    until(lambda: "No MQTT broker answers" in jammer.log())
    assert not broker.healthy()
    broker.start()  # It is late.
    until(dashboard.healthy)  # Compose holds the streamer back until then.
    containers["streamer"].start()

    key = until(lambda: re.search(r"http://127.0.0.1:8000/\?token=(\w+)", dashboard.log()))[1]
    visitor, page = new_host(), f"http://{dashboard.host.address}:8000"

    def ask(path, body=None):
        return visitor.json(page + path, body, key)

    def decisions_flow():
        until(lambda: ask("/api/health").get("ready"))
        before = ask("/api/stats")["windows"]
        return until(lambda: (stats := ask("/api/stats"))["windows"] > before and stats)

    until(lambda: ask("/api/health").get("ready"))
    assert visitor.request(f"{page}/api/health")[0] == 401
    assert ask("/api/jammer", {"template": "a"})
    assert decisions_flow()["samples_lost"] == 0
    for name in ("broker", *SERVICES):
        until(containers[name].healthy)
    stranger = jammer.run("env", f"NEUROJAM_TOKEN={'x' * 20}", "neurojam", "jam", "--run=other")
    assert stranger.returncode == 2 and "refused the login" in stranger.stderr

    frozen = [containers[name].process for name in ("broker", "streamer", "jammer", "decoder")]
    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    until(lambda: list(ask("/api/health")["services"].values()).count("stale") == 3)
    for process in frozen:
        process.send_signal(signal.SIGCONT)
    assert decisions_flow()["template"] == "a"

    # A host that loses power closes no connection. Another takes its address.
    streamer = containers["streamer"]
    gone, streamer.host = streamer.host, new_host()
    gone.ip("link set cable down")
    streamer.kill()
    streamer.host.ip("addr flush dev cable", f"addr add {gone.address}/24 dev cable")
    runs = jammer.log().count("jammer: running")
    streamer.start()
    until(lambda: jammer.log().count("jammer: running") > runs)
    assert decisions_flow()["template"] == "a"

    # With the broker goes the retained swap, so only the dashboard still knows the template.
    broker.kill()
    jammer.kill()
    until(lambda: ask("/api/health")["details"].get("dashboard") == "for the broker")
    broker.start()
    until(lambda: ask("/api/health")["services"]["jammer"] == "stale")
    assert not jammer.healthy()
    jammer.start()
    assert decisions_flow()["template"] == "a"
    assert all(json.loads(line)["service"] == "jammer" for line in jammer.log().splitlines())


def test_the_streamer_reads_the_data_set_that_the_dashboard_has_got(containers, real_eeg):
    streamer, dashboard = containers["streamer"], containers["dashboard"]
    assert streamer.service["depends_on"]["dashboard"]["condition"] == "service_healthy"
    getting = ["neurojam", "dataset", "physionet", "--json"]
    assert "Cannot get PhysioNet" in streamer.run(*getting).stderr
    # No host here has a route out, so a copy stands in for the dashboard's download.
    folder = '"$MNE_DATA/MNE-eegbci-data/files/eegmmidb/1.0.0/S042"'
    runs = sorted(real_eeg.rglob("S042R*.edf"))
    dashboard.run("sh", "-c", f'install -D -t {folder} "$@"', "sh", *runs).check_returncode()
    (held_out,) = json.loads(streamer.run(*getting).stdout)["held_out"]
    assert held_out.startswith("/srv/datasets/") and held_out.endswith("S042R14.edf")
