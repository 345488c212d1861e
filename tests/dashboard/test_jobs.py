"""The queue and its worker process, through the endpoints."""

import json
import subprocess
import sys
import threading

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

from neurojam.core.storage import write_atomically
from neurojam.core.workers import Worker, WorkerBusy, WorkerError, WorkerLost
from neurojam.dashboard.api import jobs as job_endpoints
from neurojam.dashboard.jobs import queue
from neurojam.dashboard.jobs.queue import Work

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.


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


class Held:
    """Stands in for the workers' calls. Each lasts until ``release`` is set."""

    def __init__(self):
        self.release = threading.Event()

    def call(self, *arguments, **keywords):
        self.release.wait()
        return {}, {"made.txt": b"made"}


@pytest.fixture
def held(monkeypatch):
    held = Held()
    monkeypatch.setattr(Worker, "call", held.call)
    yield held
    held.release.set()


def submit(client, title, kind="patch"):
    work = Work(print, lambda result, files: result, title=title, request={"steps": 5})
    return client.tasks.jobs.submit(kind, work)


def test_a_queued_job_names_the_one_that_holds_it_up(tmp_path, held):
    def waits():
        return [job["waits_for"] for job in client.get("/api/queue").json()["jobs"]]

    with serving(tmp_path) as client:
        first, second, third = (submit(client, title) for title in ("First", "Second", "Third"))
        training = submit(client, "Apart", "train")
        assert waits() == [None, first, first, None]
        assert client.get(f"/api/jobs/{third}").json()["note"] == "waiting for “First”"
        client.delete(f"/api/jobs/{first}")
        assert client.get(f"/api/jobs/{third}").json()["waits_for"] == second
        assert client.delete(f"/api/jobs/{third}").json()["waits_for"] is None
        (listed,) = client.get("/api/jobs?kind=train").json()
        assert (listed["id"], listed["title"]) == (training, "Apart")
        assert listed["request"] == {"steps": 5}
        assert "Did you mean 'train'" in client.get("/api/jobs?kind=trian").json()["detail"]


def test_an_ended_job_is_removed_for_good_and_the_queue_tells_of_each_change(tmp_path, held):
    with serving(tmp_path) as client:
        states = [client.get("/api/queue").json()]
        job = submit(client, "First")
        states.append(client.get("/api/queue").json())
        assert client.delete(f"/api/jobs/{job}/record").status_code == 409
        held.release.set()
        assert download(client, result(client, job), "made.txt") == b"made"
        states.append(client.get("/api/queue").json())
        assert client.delete(f"/api/jobs/{job}/record").status_code == 204
        states.append(client.get("/api/queue").json())
        assert client.get(f"/api/jobs/{job}").status_code == 404
    assert [len(state["jobs"]) for state in states] == [0, 1, 0, 0]
    assert len({state["revision"] for state in states}) == 4
    assert list((tmp_path / "jobs").iterdir()) == []


def test_jobs_beyond_the_latest_hundred_can_be_reached(tmp_path, held, monkeypatch):
    monkeypatch.setattr(job_endpoints, "MAX_LISTED", 2)
    with serving(tmp_path) as client:
        for title in "abc":
            submit(client, title)
        pages = [client.get(f"/api/jobs?offset={offset}").json() for offset in (0, 2)]
    assert [[job["title"] for job in page] for page in pages] == [["c", "b"], ["a"]]


def test_a_cancel_that_comes_while_the_files_are_written_loses_none(tmp_path, held, monkeypatch):
    def write(path, content):
        if path.name == "made.txt":
            cancelling.start()
            cancelling.join(0.2)  # It would be through at once, if nothing kept it waiting.
        write_atomically(path, content)

    with serving(tmp_path) as client:
        job = submit(client, "First")
        cancelling = threading.Thread(target=client.tasks.jobs.cancel, args=[job])
        monkeypatch.setattr(queue, "write_atomically", write)
        held.release.set()
        assert download(client, result(client, job), "made.txt") == b"made"
        cancelling.join()


def test_the_job_of_another_dashboard_is_left_to_it_and_listed_once_it_ends(tmp_path, held):
    with serving(tmp_path) as first:
        job = submit(first, "Theirs")
        address = f"/api/jobs/{job}"
        with serving(tmp_path) as second:
            assert second.get("/api/jobs").json() == []
            answers = second.get(address), *map(second.delete, (address, f"{address}/record"))
            assert [answer.status_code for answer in answers] == [409] * 3
            held.release.set()
            found = result(first, job)
            assert [each["result"] for each in second.get("/api/jobs").json()] == [found]
            assert second.delete(f"{address}/record").status_code == 204
        assert first.get("/api/jobs").json() == []
