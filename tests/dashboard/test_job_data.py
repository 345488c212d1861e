"""What jobs craft on and test on, and what a bench says that it can do."""

import pytest
from job_client import serving

from neurojam.core import InputError
from neurojam.core.storage import pack
from neurojam.dashboard.jobs.data import JobData
from neurojam.decoder import Decoder
from neurojam.streamer import read_recording

RUN, OTHER = "simulated:mi:1:1", "simulated:mi:1:2"


@pytest.fixture(scope="module")
def victim(toy_decoder):
    """It was made from the seconds 100 to 200 of RUN."""
    seen = read_recording(f"{RUN}::crop=100,200")
    events = dict(zip(("left", "right"), toy_decoder.spec.classes, strict=True))
    spec = toy_decoder.spec.replace(trained_on=(seen.source,), event_map=events)
    return Decoder(spec, toy_decoder.classifier)


def seconds(recordings):
    return [(each.name, each.start / each.sfreq, each.stop / each.sfreq) for each in recordings]


def test_what_is_tested_on_is_neither_trained_nor_crafted_on(victim):
    data = JobData((RUN,), (f"{OTHER}::crop=0,50",), (f"{RUN}::crop=0,300", f"{OTHER}::crop=0,90"))
    assert seconds(data.crafting(victim)) == [(RUN, 100, 200), (OTHER, 0, 50)]
    assert seconds(data.held_out(victim)) == [(RUN, 0, 100), (RUN, 200, 300), (OTHER, 50, 90)]


@pytest.mark.parametrize("test_on", [(), (f"{RUN}::crop=99.5,200",), (OTHER,)])
def test_with_nothing_left_to_test_on_the_refusal_names_the_way_out(victim, test_on):
    with pytest.raises(InputError, match="--test-on"):
        JobData((RUN,), (OTHER,), test_on).held_out(victim)


def test_a_crop_outside_the_recording_is_refused():
    with pytest.raises(InputError, match="no sample from 9000 to 9001 s"):
        read_recording(f"{RUN}::crop=9000,9001")


@pytest.mark.parametrize(
    ("model", "offered", "reasons"),
    [
        ("eegnet", {}, dict.fromkeys(("craft", "train", "breaking_point"), "--craft-on")),
        ("eegnet", {"craft_on": [RUN]}, {"breaking_point": "--test-on"}),
        ("eegnet", {"craft_on": [RUN], "test_on": [OTHER]}, {}),
        ("eegnet", {"spare": [RUN], "test_on": [OTHER]}, {"train": "none of the data"}),
        ("onnx", {"craft_on": [RUN], "test_on": [OTHER]}, {"train": "a model of your own"}),
    ],
)
def test_the_bench_says_what_it_cannot_do_and_why(tmp_path, model, offered, reasons):
    with serving(tmp_path, pack("decoder", 1, {}, {"model": model}), **offered) as client:
        abilities = client.get("/api/abilities").json()
        assert {name for name, each in abilities.items() if not each["possible"]} == set(reasons)
        for name, cause in reasons.items():
            assert cause in abilities[name]["reason"]
        for name, path in {"craft": "templates/craft", "train": "decoders/train"}.items():
            if name in reasons:
                answer = client.post(f"/api/{path}", json={})
                assert answer.status_code == 409
                assert answer.json()["detail"] == abilities[name]["reason"]
