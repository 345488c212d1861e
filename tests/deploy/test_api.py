"""One running bench under a memory cap: Schemathesis, input past each limit, and bad messages."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import aiomqtt
import httpx
import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from neurojam.core import InputError, Template, storage as files
from neurojam.core.eeg import template
from neurojam.core.live import messages
from neurojam.core.live.address import BenchAddress
from neurojam.core.live.messages import MAX_MESSAGE_BYTES
from neurojam.dashboard import guard
from neurojam.decoder import Decoder
from neurojam.streamer.export import write_recording
from waiting import until

pytestmark = pytest.mark.timeout(600)

EXAMPLES = os.environ.get("NEUROJAM_EXAMPLES")  # for each operation, in the long form
LAUNCHER = """
import sys
from pathlib import Path
from neurojam.audit.launcher import launch
home = Path(sys.argv[1])
options = [f"--template={home / 'kept.safetensors'}", f"--craft-on={home / 'toy_raw.fif'}"]
recordings = [str(home / "toy_raw.fif")]
with launch(home / "decoder", recordings, home=home, serve_options=options, loop=True) as bench:
    print(bench.url, bench.address.broker, bench.address.run, flush=True)
    bench.wait()
"""
FORM = {"content-type": "multipart/form-data; boundary=b"}


def stored(pattern, **changes):
    """A template's file, with no check on what it holds."""
    names = [f"C{row + 1}" for row in range(len(pattern))]
    facts = {"ch_names": names, "sfreq": 128, "xi": 0.2, "timing": "free", "inject": "stream"}
    facts |= {"method": "noise", "target": None, "cue_labels": [], "crafted_on": []}
    tensors = {"pattern": pattern, "spread_uv": np.ones(len(pattern), np.float32)}
    return files.pack("template", 1, tensors, facts | changes)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, toy_recording, toy_decoder, capped):
    home = tmp_path_factory.mktemp("api")
    toy_decoder.save(home / "decoder")
    write_recording(toy_recording(1), home / "toy_raw.fif")
    (home / "kept.safetensors").write_bytes(stored(np.full((4, 64), 0.1, np.float32)))
    command = [*capped, sys.executable, "-c", LAUNCHER, home]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=offline) as process:
        try:
            url, broker, run = process.stdout.readline().split()
            parts = psutil.Process(process.pid).children()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                until(lambda: http.get("/api/health").json()["ready"])
                (server,) = (each for each in parts if "serve" in each.cmdline())
                yield SimpleNamespace(
                    http=http,
                    url=url,
                    parts=parts,
                    server=server,
                    mqtt=BenchAddress(broker, run),
                    home=home,
                )
        finally:
            process.terminate()


def metrics(bench):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(bench.http.get("/metrics").text)
        for sample in family.samples
    }


@pytest.fixture(autouse=True)
def _the_run_goes_on(bench):
    yield
    assert bench.http.put("/api/playback", json={"paused": False, "speed": 4}).is_success
    before = metrics(bench)["neurojam_decisions_total",]
    until(lambda: metrics(bench)["neurojam_decisions_total",] > before)
    assert all(each.is_running() for each in bench.parts)


def endless():
    yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.edf"\r\n\r\n'
    for _ in range(50):
        yield bytes(2**20)


def upload(content):
    return "/api/templates", {"files": {"file": content}}


def stream_to(path):
    return path, {"content": endless(), "headers": FORM}


def pattern(n_rows=1, n_times=1, **changes):
    return upload(stored(np.zeros((n_rows, n_times), np.float32), **changes))


# The words of each refusal, its status, and the request.
TOO_MUCH = {
    "40 MiB as": (413, lambda: stream_to("/api/templates")),
    "64 KiB of JSON": (413, lambda: ("/api/templates/craft", {"json": "a" * 2**16})),
    "8388608 values": (422, lambda: pattern(n_times=template.MAX_VALUES + 1)),
    "2048 channels": (422, lambda: pattern(n_rows=5000)),
    "8 MiB of metadata": (422, lambda: pattern(method="a" * files.MAX_HEADER_BYTES)),
    "256 KiB in all": (422, lambda: pattern(method="a" * 2**20)),
    "template format 3": (422, lambda: pattern(version=3)),
}


@pytest.mark.parametrize("words", TOO_MUCH)
def test_input_past_a_limit_is_refused_at_little_cost(bench, words):
    status, make = TOO_MUCH[words]
    path, request = make()
    cpu_s, size = sum(bench.server.cpu_times()[:2]), bench.server.memory_info().rss
    answer = bench.http.post(path, **request)
    assert (answer.status_code, words in answer.text) == (status, True), answer.text
    spent_s = sum(bench.server.cpu_times()[:2]) - cpu_s
    print(f"{words}: {answer.elapsed.total_seconds():.2f} s, {spent_s:.2f} s of CPU")
    # One of no stated length must be read up to its limit, which takes as long as an upload does.
    assert spent_s < 2 or "transfer-encoding" in answer.request.headers
    assert bench.server.memory_info().rss - size < 200 * 2**20


@pytest.mark.parametrize(("path", "mib"), [("/api/templates", 40), ("/api/recordings", 256)])
def test_a_body_past_a_limit_is_refused_unread_if_it_states_its_length(bench, path, mib):
    with closing(HTTPConnection("127.0.0.1", bench.http.base_url.port, timeout=60)) as connection:
        connection.request("POST", path, headers=FORM | {"content-length": str(mib * 2**20 + 1)})
        answer = connection.getresponse()
        assert (answer.status, f"{mib} MiB" in answer.read().decode()) == (413, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ch_names": ["C"] * 1025}, "1024 channels"),
        ({"classes": list(map(str, range(257)))}, "256 classes"),
        ({"ch_names": ["C"] * 999, "preprocessing": {"sfreq": 5e4, "n_times": 10**6}}, "values"),
        ({"preprocessing": {"n_times": 10**9}}, "60 s"),
        ({"preprocessing": {"taps": [0] * 10**5}}, "120 s"),
        ({"version": 4}, "decoder format 4"),
    ],
)
def test_a_decoder_past_a_limit_is_refused(toy_decoder, change, words):
    facts = toy_decoder.spec.to_json()
    change["preprocessing"] = facts["preprocessing"] | change.get("preprocessing", {})
    with pytest.raises(InputError, match=words):
        Decoder.from_bytes(files.pack("decoder", 2, {}, facts | change), "cpu")


@pytest.mark.parametrize("endless_device", [True, False])
def test_a_file_past_the_limit_is_refused(tmp_path, endless_device):
    with (path := tmp_path / "large").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(InputError, match="over 256 MiB"):
        Template.load("/dev/zero" if endless_device else path)


def test_one_viewer_too_many_is_refused_until_another_leaves(bench):
    def enter(stack):
        with suppress(InvalidStatus):
            return stack.enter_context(
                connect(f"ws{bench.url[4:]}/api/live", proxy=None, max_queue=None)
            )

    with ExitStack() as stack:
        viewers = [enter(stack) for _ in range(guard.MAX_AT_ONCE["viewers"] + 1)]
        assert [each is None for each in viewers] == [False] * 32 + [True]
        viewers[0].close()
        assert until(lambda: enter(stack)).recv()


def test_one_upload_too_many_is_refused(bench):
    head = "POST /api/templates HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    head += f"Content-Type: {FORM['content-type']}\r\n\r\n"

    def status():
        return bench.http.post("/api/templates", files={"file": b"?"}).status_code

    with ExitStack() as stack:
        stalled, address = 0, ("127.0.0.1", bench.http.base_url.port)
        while status() != 429:
            stack.enter_context(socket.create_connection(address)).sendall(head.encode())
            assert (stalled := stalled + 1) < 100
        assert stalled >= guard.MAX_AT_ONCE["uploads"]
    until(lambda: status() == 422)


def test_damaged_messages_on_every_topic_change_nothing(bench):
    path, request = pattern(4, 64)
    kept = bench.http.post(path, **request).json()["id"]
    assert bench.http.put("/api/jammer", json={"template": kept}).is_success
    lost = metrics(bench)["neurojam_samples_lost_total", "decoder"]
    kinds = [*messages.Message.__subclasses__(), messages.LateDecisions]
    topics = [bench.mqtt.topic(kind.topic.replace("+", "jammer")) for kind in kinds]
    payloads = [b"\xff", b"null", b"[" * 10**5, b'{"id": -1, "sha256": "../x"}', b'{"id": 1e999}']

    async def send():
        async with aiomqtt.Client(bench.mqtt.host, bench.mqtt.port, timeout=60) as client:
            for topic in topics:
                for payload in payloads:
                    await client.publish(topic, payload, 1)
            nothing = messages.Swap(sha256="0" * 64), messages.WantedDecoder(sha256="0" * 64)
            for message in nothing:
                await client.publish(bench.mqtt.topic(message.topic), message.model_dump_json(), 1)
            await client.publish(topics[0], bytes(MAX_MESSAGE_BYTES + 2**10), timeout=2)
            async for _ in client.messages:  # until the broker cuts us off
                pass

    with pytest.raises(aiomqtt.MqttError):
        asyncio.run(send())
    until(lambda: metrics(bench)["neurojam_messages_refused_total",] >= 10 * len(payloads))
    until(lambda: metrics(bench).get(("neurojam_service_state", "jammer", "running")))
    assert metrics(bench)["neurojam_samples_lost_total", "decoder"] == lost
    assert bench.http.get("/api/stats").json()["template"] == kept


def test_doctor_sees_a_working_machine_and_each_service(bench):
    def doctor(*options):
        found = [f"--broker={bench.mqtt.broker}", f"--home={bench.home}", "--json", *options]
        done = subprocess.run(
            [sys.executable, "-m", "neurojam.cli", "doctor", *found], capture_output=True
        )
        checks = json.loads(done.stdout)["checks"]
        return done.returncode, {name: check["state"] for name, check in checks.items()}, checks

    status, states, checks = doctor(f"--port={bench.http.base_url.port}", "--device=cuda:99")
    assert (status, states["device"], states["ports"]) == (1, "failed", "warning")
    assert {states[name] for name in ("versions", "lsl", "broker")} == {"ok"}
    assert "cuda:99" in checks["device"]["detail"]
    until(lambda: doctor("--service=jammer", f"--run={bench.mqtt.run}")[0] == 0)
    assert doctor("--service=jammer", "--run=another")[:2] == (1, {"jammer": "failed"})


def test_schemathesis_finds_no_server_error(bench, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    options = ["--checks=not_a_server_error", "--seed=0", "--request-timeout=120", "--no-color"]
    if EXAMPLES:
        options += [f"--max-examples={EXAMPLES}"]
    else:  # The short form leaves out what loads models and starts jobs.
        options += ["-n4", "--phases=fuzzing", "--exclude-path-regex=/images/|/models/|/craft"]
    done = subprocess.run(
        [program, "run", f"{bench.url}/openapi.json", *options],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0
