from dataclasses import replace
from urllib.parse import quote

import pytest

from neurojam.core import InputError
from neurojam.core.storage import file_hash, pack
from neurojam.dashboard.state.store import Store


def upload(client, content, name="mine.safetensors"):
    return client.post("/api/templates", files={"file": (name, content)})


def ids(client):
    return [item["id"] for item in client.get("/api/templates").json()]


def test_the_list_describes_each_template(client):
    fists, noise = client.get("/api/templates").json()
    assert fists == {
        "id": "fists",
        "name": "fists",
        "method": "tlm",
        "target": "fists",
        "timing": "free",
        "uploaded": False,
        "inject": "stream",
        "xi": 0.2,
        "max_uv": pytest.approx(4),
        "misfit": None,
        "made_for": None,
        "for_running": None,
    }
    assert (noise["id"], noise["target"]) == ("noise", None)


def test_an_upload_survives_a_restart_until_it_is_deleted(client, template, tmp_path):
    content = replace(template, target="feet").to_bytes()
    response = upload(client, content)
    name = response.json()["id"]
    assert (response.status_code, ids(client)) == (201, ["fists", "noise", name])
    assert client.get(f"/api/templates/{name}").content == content
    assert client.get(f"/api/files/{file_hash(content)}").content == content
    assert list(Store({}, tmp_path / "home").templates.entries) == [name]

    assert client.delete(f"/api/templates/{name}").status_code == 204
    assert client.get(f"/api/templates/{name}").status_code == 404
    assert client.delete(f"/api/templates/{name}").status_code == 404
    assert client.get(f"/api/files/{file_hash(content)}").status_code == 404
    assert not list((tmp_path / "home/templates").iterdir())


def test_an_upload_never_replaces_another(client, template):
    contents = [replace(template, xi=xi).to_bytes() for xi in (0.1, 0.3)]
    names = [upload(client, content, "fists.safetensors").json()["id"] for content in contents]
    assert upload(client, contents[0], f"{names[0]}.safetensors").json()["id"] == names[0]
    assert ids(client) == ["fists", "noise", *names]
    assert [client.get(f"/api/templates/{name}").content for name in names] == contents


def names(home, given):
    """As after a restart."""
    return {key: each.name for key, each in Store({}, home, given).templates.entries.items()}


def test_names_are_distinct_and_are_kept_while_ids_stay(client, template, given, tmp_path):
    def rename(key, name):
        return client.patch(f"/api/templates/{key}", json={"name": name})

    contents = [replace(template, xi=xi).to_bytes() for xi in (0.1, 0.3)]
    first, second = (upload(client, each, "My try.safetensors").json() for each in contents)
    assert (first["name"], second["name"]) == ("My try", "My try (2)")
    assert rename(first["id"], " <b>../仰卧\n ").json() == first | {"name": "<b>../仰卧"}
    assert rename("fists", "My try").json()["name"] == "My try"
    assert upload(client, contents[0], "My try.safetensors").json()["name"] == "<b>../仰卧"
    refused = [rename("noise", name).status_code for name in ("My try", " ", "x" * 101, None)]
    assert (refused, rename("absent", "x").status_code) == ([409, 422, 422, 422], 404)

    assert client.get(f"/api/templates/{first['id']}").content == contents[0]
    assert names(tmp_path / "home", given) == {
        "fists": "My try",
        "noise": "noise",
        first["id"]: "<b>../仰卧",
        second["id"]: "My try (2)",
    }
    given[0].write_bytes(contents[1])  # Another template does not inherit the name with the id.
    assert names(tmp_path / "home", given)["fists"] == "fists"


def test_a_template_says_which_decoder_it_was_made_for(client, others, template, decoder_info):
    def made_for(sha256):
        found = upload(client, template.made_for(sha256).to_bytes()).json()
        return found["made_for"], found["for_running"]

    others.monitor.store.decoders.add("twin", twin := pack("decoder", 1, {}, {"model": "twin"}))
    assert made_for(decoder_info.sha256) == ("plain", True)
    assert made_for(file_hash(twin)) == ("twin", False)
    assert made_for("0" * 64) == (None, False)
    others.monitor.on_decoder(decoder_info.model_copy(update={"sha256": file_hash(twin)}))
    assert made_for(decoder_info.sha256) == ("plain", False)
    assert made_for(file_hash(twin)) == ("twin", True)


@pytest.mark.parametrize(
    "name", ["../../up", "..\\up", "..", '<img onerror="x">', "a\r\nX-Added: 1", "仰卧", "𠀀" * 300]
)
def test_a_file_name_stays_text(client, template, tmp_path, name):
    added = upload(client, template.to_bytes(), name).json()["id"]
    assert added.replace("-", "").isalnum()
    assert {path.parent.name for path in tmp_path.rglob(f"{added}*")} == {"templates"}
    response = client.get(f"/api/templates/{added}")
    assert response.headers["content-disposition"].endswith(f"''{quote(added)}.safetensors")


def test_what_is_not_a_template_is_refused(client, template):
    causes = {
        b"": "empty",
        template.to_bytes()[:-9]: "cut off",
        pack("decoder", 1, {}, {}): "holds a decoder",
    }
    for content, cause in causes.items():
        response = upload(client, content)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True)
    assert client.post("/api/templates").status_code == 422
    assert ids(client) == ["fists", "noise"]


def test_an_upload_that_cannot_be_written_is_not_listed(client, template, tmp_path):
    (tmp_path / "home/templates").write_text("a file where the folder should be")
    assert upload(client, template.to_bytes()).status_code == 507
    assert ids(client) == ["fists", "noise"]


def test_a_given_file_is_unlisted_but_kept_and_never_while_in_force(client, given):
    client.put("/api/jammer", json={"template": "fists"})
    assert client.delete("/api/templates/fists").status_code == 409
    assert client.delete("/api/templates/noise").status_code == 204
    assert ids(client) == ["fists"]
    assert all(path.exists() for path in given)


def test_a_damaged_upload_is_left_out_but_a_damaged_given_file_is_an_error(tmp_path, given):
    damaged = tmp_path / "templates/old.safetensors"
    damaged.parent.mkdir()
    damaged.write_bytes(b"damaged")
    assert list(Store({}, tmp_path, given).templates.entries) == ["fists", "noise"]
    assert damaged.exists()
    with pytest.raises(InputError, match=r"old\.safetensors"):
        Store({}, tmp_path, [damaged])


def test_files_are_served_by_hash_and_only_as_they_were(client, given):
    decoder = pack("decoder", 1, {}, {"model": "eegnet"})
    assert client.get(f"/api/files/{file_hash(decoder)}").content == decoder
    given[0].write_bytes(given[1].read_bytes())
    assert "changed on disk" in client.get("/api/templates/fists").json()["detail"]
