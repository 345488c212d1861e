from dataclasses import replace

import pytest

from neurojam.core import Speller
from neurojam.core.live.messages import Swap, SwapConfirmed
from neurojam.core.storage import file_hash

SPELLER = Speller(layout="ABC DE_", n_groups=5, repetitions=2)


@pytest.fixture
def decoder_info(decoder_info):
    classes = ("nontarget", "target")
    event_map = {name: name for name in classes}
    changes = {"paradigm": "speller", "classes": classes, "event_map": event_map}
    return decoder_info.model_copy(update=changes | {"speller": SPELLER})


@pytest.fixture
def template(template):
    return replace(template, timing="chosen", target=None, speller=SPELLER)


@pytest.fixture
def given(tmp_path, template):
    templates = {
        "speller": template,
        "bad": template.spelling("bad"),
        "other": replace(template, speller=Speller()),
        "locked": replace(template, timing="locked", speller=None, cue_labels=("target",)),
    }
    for name, each in templates.items():
        each.save(tmp_path / f"{name}.safetensors")
    return [tmp_path / f"{name}.safetensors" for name in templates]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"template": "speller", "spell": "a bed"}, "A_BED"),
        ({"template": "speller"}, None),
        ({"template": "bad"}, "BAD"),
        ({"template": "bad", "spell": "CAB"}, "CAB"),
        ({"template": "locked"}, None),
    ],
)
def test_the_text_goes_to_the_jammer_in_the_spellers_keys(client, others, body, text):
    assert client.put("/api/jammer", json=body).json()["spell"] == text
    assert others.swaps[-1].spell == client.get("/api/jammer").json()["spell"] == text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"template": "speller", "spell": "AB!"}, "no key for '!'"),
        ({"template": "speller", "spell": ""}, "1 to 1000 characters"),
        ({"template": "speller", "spell": "A" * 1001}, "1 to 1000 characters"),
        ({"template": "speller", "spell": 12}, "spell"),
        ({"template": "other"}, "the decoder has ABC DE_"),
    ],
)
def test_a_text_that_cannot_be_spelled_changes_nothing(client, others, body, cause):
    before = client.put("/api/jammer", json={"template": "speller", "spell": "CAB"}).json()
    response = client.put("/api/jammer", json=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert (len(others.swaps), client.get("/api/jammer").json()) == (1, before)


def test_a_text_from_before_the_start_is_shown(client, others, template):
    swap = Swap(sha256=file_hash(template.to_bytes()), spell="CAB")
    others.control.on_confirmed(SwapConfirmed(swap=swap, from_sample=700))
    assert client.get("/api/jammer").json()["spell"] == "CAB"
