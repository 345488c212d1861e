"""Pretrained models from a mock hub that works, refuses, hangs or stops halfway."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from job_client import PICTURE, PIXEL, PREVIEW, result, serving, start, wait
from mock_hub import FAILS, HANGS, STOPS, WORKS, mock_hub, tiny_model

from waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]  # The workers have a low priority.


@pytest.fixture
def with_hub(tmp_path, monkeypatch):
    @contextmanager
    def with_hub(models, limit_s, **files):
        with mock_hub(tmp_path / "cache", **files) as hub:
            for name, value in (hub.environment | {"HF_HUB_DOWNLOAD_TIMEOUT": limit_s}).items():
                monkeypatch.setenv(name, str(value))
            with serving(tmp_path, image_models=models) as client:
                try:
                    yield hub, client
                finally:
                    hub.released.set()  # Or the client would wait for a hanging request.

    return with_hub


def preview(client, **fields):
    return client.post(PREVIEW, files={"image": PICTURE}, data=fields)


def test_a_download_that_stalls_ends_its_job_with_the_way_out_and_frees_the_queue(with_hub):
    with with_hub([HANGS, STOPS], limit_s=2) as (hub, client):
        stalled = [start(client, PIXEL, model=model) for model in (HANGS, STOPS)]
        behind = start(client, PIXEL, model="digits", generations=0)
        for job in stalled:
            error = wait(client, job)["error"]
            assert "the hub has sent nothing for 2 s" in error
            assert "choose `digits` or `photos`" in error
        assert any(STOPS in path for path in hub.asked)
        assert result(client, behind)["model"] == "digits"


def test_a_download_that_hangs_or_fails_holds_up_no_other_model(with_hub, tmp_path):
    files = tiny_model(tmp_path / "model")
    with (
        ThreadPoolExecutor() as pool,
        with_hub([WORKS, FAILS, HANGS], limit_s=900, files=files) as (hub, client),
    ):
        hanging = pool.submit(preview, client, model=HANGS)
        until(lambda: any(HANGS in path for path in hub.asked))
        for _ in range(2):  # Each request tries again.
            hub.asked.clear()
            refused = preview(client, model=FAILS)
            assert refused.status_code == 422
            assert f"Cannot download the model {FAILS}: 403" in refused.json()["detail"]
            assert any(FAILS in path for path in hub.asked)

        seen = preview(client).raise_for_status().json()  # A photo goes to the first pretrained.
        assert (seen["model"], len(seen["classes"])) == (WORKS, 6)
        assert not hanging.done()
        hub.released.set()
        assert "Cannot download" in hanging.result().json()["detail"]
