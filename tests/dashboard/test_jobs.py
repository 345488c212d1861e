"""The queue and its worker process, through the endpoints."""

import json
import subprocess
import sys

import psutil
import pytest
from job_client import (
    ENDLESS,
    PATCH,
    PICTURE,
    PIXEL,
    PREVIEW,
    download,
    result,
    serving,
    start,
    wait,
)

from neurojam.core.workers import Worker, WorkerBusy, WorkerError, WorkerLost
from neurojam.dashboard.jobs import queue

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def api(home):
    with serving(home) as client:
        yield client


def test_the_queue_is_bounded_and_outlives_cancels_and_a_dead_worker(api, home, monkeypatch):
    monkeypatch.setattr(queue, "MAX_WAITING", 2)
    others = set(psutil.Process().children())  # The cancel below replaces our worker.
    first = start(api, PATCH, **ENDLESS)
    wait(api, first, lambda job: job["progress"] > 0)
    waiting = [start(api, PATCH, **ENDLESS) for _ in range(2)]
    assert api.post(PIXEL, files={"image": PICTURE}).status_code == 429

    assert api.delete(f"/api/jobs/{waiting[1]}").json()["state"] == "cancelled"
    last = start(api, PIXEL, generations=1)
    assert api.delete(f"/api/jobs/{first}").json()["state"] == "cancelled"
    wait(api, waiting[0], lambda job: job["progress"] > 0)
    (worker,) = set(psutil.Process().children()) - others
    assert worker.nice() > psutil.Process().nice() or worker.nice() == 19
    worker.kill()
    assert "worker process ended" in wait(api, waiting[0])["error"]

    found = result(api, last)
    assert api.delete(f"/api/jobs/{last}").json()["result"] == found
    assert [job["id"] for job in api.get("/api/jobs").json()[:4]] == [last, *waiting[::-1], first]
    assert not list(home.glob("jobs/*/inputs"))


def test_results_survive_a_restart_and_interrupted_jobs_say_so(api, home):
    done = start(api, PIXEL, generations=1)
    found = result(api, done)
    record = json.loads((home / "jobs" / done / "job.json").read_text())
    for name, text in {
        "cut": json.dumps(record | {"id": "cut", "state": "running"}),
        "bad": "{",
    }.items():
        (home / "jobs" / name).mkdir()
        (home / "jobs" / name / "job.json").write_text(text)
    with serving(home) as restarted:
        assert result(restarted, done) == found
        assert download(restarted, found, "after.png") == download(api, found, "after.png")
        assert "dashboard stopped" in wait(restarted, "cut")["error"]
        for path in ("bad", f"{done}/files/inputs", f"{done}/files/%2e%2e", "cut/files/job.json"):
            assert restarted.get(f"/api/jobs/{path}").status_code == 404


@pytest.mark.parametrize(
    ("error", "status"), [(WorkerBusy, 429), (WorkerLost, 503), (WorkerError, 500)]
)
def test_a_workers_trouble_has_its_own_status(client, monkeypatch, error, status):
    def call(*arguments, **keywords):
        raise error("The cause.")

    monkeypatch.setattr(Worker, "call", call)
    response = client.post(PREVIEW, files={"image": PICTURE})
    assert (response.status_code, response.json()) == (status, {"detail": "The cause."})
    assert ("Retry-After" in response.headers) == (status == 429)


def test_a_worker_loads_no_web_server():
    modules = ["jobs.eeg", "jobs.images", "jobs.predictions", "state.store"]
    imports = ", ".join(f"neurojam.dashboard.{name}" for name in modules)
    script = f"import sys, {imports}; assert 'starlette' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
