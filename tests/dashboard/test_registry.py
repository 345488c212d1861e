"""The lists of what a request can name."""

import pytest

from neurojam.decoder import DEFENCES, MODELS, PARADIGMS
from neurojam.jammer import ATTACKS
from neurojam.streamer import READERS

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.


def test_all_that_is_registered_is_listed(client):
    listed = client.get("/api/registry").json()
    assert {kind: [each["name"] for each in found] for kind, found in listed.items()} == {
        f"{each.kind}s": list(each) for each in (ATTACKS, MODELS, PARADIGMS, DEFENCES, READERS)
    }
    defaults = {key: each["default"] for key, each in listed["defences"][0]["settings"].items()}
    assert defaults == {"xi": None, "max_cost": 0.05}
    uploads = [suffix for reader in listed["readers"] for suffix in reader["uploads"]]
    assert ",".join(uploads) == ".edf,.bdf,.gdf,.fif,.xdf,.csv,.tsv,.txt"
    assert client.get("/api/registry/models").json() == listed["models"]
    assert client.get("/api/registry/model").status_code == 404


def test_the_attacks_and_their_settings_are_listed(client):
    listed = {each["name"]: each for each in client.get("/api/attacks").json()}
    assert list(listed) == ["auto", "tlm", "search", "deepfool", "noise"]
    assert (listed["auto"]["settings"], listed["deepfool"]["can_target"]) == ({}, False)
    assert listed["tlm"]["settings"]["max_steps"]["default"] == 600
