import subprocess
import sys
from contextlib import closing

import pytest

from neurojam.core.storage import pack
from neurojam.dashboard.claims import Claims
from neurojam.dashboard.errors import Refusal
from neurojam.dashboard.history.recorder import Recorder
from neurojam.dashboard.state.store import Store

CLAIMER = """
import sys
from pathlib import Path
from neurojam.dashboard.claims import Claims
claims = Claims(Path(sys.argv[1]))
claims.add("run 1")
print(flush=True)
input()
"""


def test_a_claim_ends_with_its_process(tmp_path):
    claims, pipes = Claims(tmp_path), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CLAIMER, tmp_path], **pipes) as other:
        other.stdout.readline()
        assert (claims.is_others("run 1"), claims.is_others("run 2")) == (True, False)
        other.kill()
    assert not claims.is_others("run 1")
    assert {path.name for path in (tmp_path / "claims").iterdir()} <= {"turn.lock"}


def test_a_thing_is_free_when_its_last_owner_drops_it(tmp_path):
    first, second, third = (Claims(tmp_path) for _ in range(3))
    first.add("it")
    assert not first.is_others("it")
    second.add("it")
    first.drop("it")
    with pytest.raises(Refusal, match="is using the thing"), third.deleting("it", "the thing"):
        pass
    assert not third.add_alone("it")
    second.close()
    assert third.add_alone("it")
    assert first.is_others("it")


def test_another_dashboards_run_is_kept_until_it_ends(client, tmp_path):
    with closing(Recorder(tmp_path / "home")) as other:
        assert client.delete(f"/api/runs/{other.run}").status_code == 409
    assert client.delete(f"/api/runs/{other.run}").status_code == 204


def test_a_template_is_kept_from_the_request_until_it_is_swapped_out(
    client, others, template, tmp_path
):
    file = {"file": ("mine.safetensors", template.to_bytes())}
    key = client.post("/api/templates", files=file).json()["id"]
    theirs, confirm = Store({}, tmp_path / "home").templates, others.answer

    def assert_kept():
        with pytest.raises(Refusal, match="Another dashboard") as refusal:
            theirs.remove(key)
        assert refusal.value.status == 409

    others.answer = lambda swap: assert_kept() or confirm(swap)
    for wanted in (key, key, None):
        client.put("/api/jammer", json={"template": wanted}).raise_for_status()
        if wanted:
            assert_kept()
    theirs.remove(key)
    assert list(theirs.folder.glob("*.safetensors")) == []


def test_two_dashboards_never_train_into_one_file(tmp_path):
    given = {"plain": pack("decoder", 1, {}, {"model": "eegnet"})}
    first, second = (Store(given, tmp_path).decoders for _ in range(2))
    first.write(first.trained_folder / "eegnet.safetensors", b"of a dashboard that has ended")
    assert [each.reserve("eegnet") for each in (first, second)] == ["eegnet-2", "eegnet-3"]
