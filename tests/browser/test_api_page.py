"""The API page and its document, against the real services and behind the token."""

import io
import json
import os
import re
import socket
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from api_document import FORM, Document
from playwright.sync_api import expect

from neurojam.core.storage import file_hash
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.jobs.queue import KINDS
from neurojam.dashboard.state.catalogue import sample
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store
from waiting import until

pytestmark = pytest.mark.timeout(900)

TOKEN = "a-token-of-the-bench"


@pytest.fixture(scope="module")
def bench(start, kit, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (report := home / "reports" / "first").mkdir(parents=True)
    for name in (".neurojam-audit.json", "report.html"):
        (report / name).write_text("{}")
    with start(home, f"--test-on={kit.other}") as bench:
        yield bench


@pytest.fixture
def url(tmp_path):
    """On loopback, but under a host name that needs the token."""
    monitor = Monitor(Store({}, tmp_path))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        closing(BackgroundTasks(tmp_path)) as tasks,
    ):
        app = create_app(monitor, Control(monitor, print), LiveUpdates(monitor), tasks, token=TOKEN)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        serving = threading.Thread(target=server.run, args=[[listener]])
        serving.start()
        yield f"http://bench.localhost:{listener.getsockname()[1]}"
        server.should_exit = True
        serving.join()


def open_call(page, method, path):
    call = page.locator(f".opblock-{method.lower()}:has([data-path='{path}'])")
    call.locator(".opblock-summary-control").click()
    return call


def execute(page, call, path):
    with page.expect_response(f"**{path}") as sent:
        call.locator("button.execute").click()
    assert sent.value.ok, sent.value.text()
    return sent.value


def shown_command(call):
    return call.locator(".curl-command code").inner_text()


def test_each_example_works_and_every_answer_is_as_documented(page, bench, kit):
    document = Document(bench.get("/openapi.json").json())

    def ask(method, path, **request):
        answer = bench.request(method, path, **request)
        document.check(answer)
        assert answer.is_success, answer.text
        return answer

    def upload(path, field, name, content):
        return ask("POST", path, files={field: (name, content)}).json()

    template = upload("/api/templates", "file", "a", (kit.folder / "push.safetensors").read_bytes())
    recording = upload("/api/recordings", "file", kit.other.name, kit.other.read_bytes())
    shape = ask("GET", "/api/models/decoder").json()["shape"]
    np.save(windows := io.BytesIO(), np.zeros((1, *shape)))
    upload("/api/models/decoder/predict", "inputs", "a.npy", windows.getvalue())
    ask("PUT", "/api/jammer", json={"template": "push"})
    bench.stats_after(3)
    ask("GET", "/api/stats")
    bench.set("playback", paused=True)  # The jobs need the CPU.

    page.goto("/docs")
    for method, path, media_type, body in document.bodies():
        address = path.replace("{id}", template["id"])
        if media_type == FORM:
            for example in body.get("examples", ()):
                ask(
                    method, address, files={key: (None, str(each)) for key, each in example.items()}
                )
            continue
        call = open_call(page, method, path)
        if "{id}" in path:
            call.locator("[data-param-name=id] input").fill(template["id"])
        assert execute(page, call, address).request.post_data_json == body["examples"][0]
        document.checked.add((method, path))
    until(lambda: not ask("GET", "/api/queue").json()["jobs"], 800)
    jobs = {job["kind"]: job for job in ask("GET", "/api/jobs").json()}
    assert {kind: job["error"] for kind, job in jobs.items()} == dict.fromkeys(KINDS)
    for job in jobs.values():
        for address in job["result"]["files"].values():
            ask("GET", address)

    values = {
        "/api/jobs/{id}": jobs["patch"]["id"],
        "/api/templates/{id}": template["id"],
        "/api/recordings/{id}": recording["id"],
        "/api/decoders/{id}": jobs["train"]["result"]["decoder"],
        "/api/runs/{id}": "1",
        "/api/reports/{id}": bench.read("reports")[0]["id"],
        "/api/models/{id}": "digits",
        "/api/registry/{kind}": "attacks",
        "/api/images/samples/{name}": "china",
        "/api/files/{sha256}": file_hash((kit.folder / "plain.safetensors").read_bytes()),
    }
    left = [call for call in document.calls if call not in document.checked]
    for method, path in [
        *sorted(left, key=lambda call: call[0] == "DELETE"),
        ("GET", "/api/models/{id}"),
    ]:
        address = re.sub(r"^(.*/){\w+}", lambda at: at[1] + values[at[0]], path)
        if (method, path) == ("DELETE", "/api/runs/{id}"):  # The only run is still being written.
            document.check(bench.delete(address))
        else:
            ask(method, address)
    for method, path in document.calls:
        document.check(bench.request(method, re.sub(r"{\w+}", "none", path), json={"no": 1}))


def test_the_page_shows_defaults_limits_and_file_choosers(page):
    page.goto("/docs")
    call = open_call(page, "POST", "/api/images/patch")
    for name in ("image", "patch", "mask", "disguise", "control"):
        field = call.locator(f"[data-property-name={name}]")
        expect(field.locator("input[type=file]")).to_be_visible()
        assert field.locator(".parameter__type").inner_text() == "file"
    expect(call).to_contain_text("For example sample=digit-3")
    expect(call.locator("[data-property-name=steps]")).to_contain_text("up to 20000. Default: 500")
    expect(open_call(page, "PUT", "/api/jammer")).to_contain_text("number from 0 up to 1")


@pytest.mark.parametrize("attack", ["one-pixel", "patch"])
def test_a_form_needs_only_its_file_and_its_command_runs_behind_the_token(
    browser, url, attack, shell, tmp_path
):
    (picture := tmp_path / "it's 3, ü; [a].png").write_bytes(sample("digit-3"))
    path = f"/api/images/{attack}"
    with browser.new_page(base_url=url) as page:
        assert page.goto("/docs").status == 401
        page.goto(f"/?token={TOKEN}")
        page.goto("/docs")
        call = open_call(page, "POST", path)
        page.set_input_files("[data-property-name=image] input", picture)
        assert execute(page, call, path).status == 202
        expect(page.locator(".live-responses-table")).to_contain_text('"job"')
        line = shown_command(call)
        assert TOKEN not in page.content()
    status, output = shell(line, NEUROJAM_TOKEN=TOKEN)
    assert (status, list(json.loads(output))) == (202, ["job"])


def test_a_download_goes_into_a_file_with_the_token_of_this_machine(browser, url, shell, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    with browser.new_page(base_url=url) as page:
        page.goto(f"/?token={TOKEN}")
        page.goto("/docs")
        call = open_call(page, "GET", "/api/images/samples/{name}")
        call.locator("[data-param-name=name] input").fill("digit-3")
        execute(page, call, "/digit-3")
        line = shown_command(call)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"PATH": path, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    assert shell(line, NEUROJAM_TOKEN_FILE="token", **variables) == (200, "")
    assert (tmp_path / "digit-3").read_bytes() == sample("digit-3")
