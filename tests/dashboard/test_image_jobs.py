"""The image attacks and previews, through the endpoints."""

import base64
import io

import numpy as np
import pytest
from job_client import (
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
from PIL import Image

from neurojam.audit.images import least_sure
from neurojam.core import InputError
from neurojam.core.images import CROPS_CAVEAT
from neurojam.core.images.patch import Patch
from neurojam.core.images.pictures import decode_picture, encode_png, fit_picture
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.jobs.image_results import PatchResult, PixelResult
from neurojam.dashboard.state.catalogue import looks_like_digit, sample
from neurojam.decoder.images import ImageClassifier, train
from neurojam.jammer.images import one_pixel
from neurojam.streamer.images import read_bundled, sample_photos

pytestmark = pytest.mark.timeout(900)  # The worker has a low priority.


def test_one_pixel_needs_only_an_image_and_is_judged_on_the_download(api, home):
    digit = api.get("/api/images/samples/digit-8").content
    found = result(api, start(api, PIXEL, digit))
    before, after = decode_picture(digit), decode_picture(download(api, found, "after.png"))
    (change,) = found["changes"]
    assert np.argwhere((before != after).any(2)).tolist() == [[change["y"], change["x"]]]

    old, new = ImageClassifier.load(home / "models/digits.safetensors").classify([before, after])
    assert [entry["index"] for entry in found["after"]["top"]] == np.argsort(-new)[:5].tolist()
    assert found["after"]["top"][0]["probability"] == pytest.approx(new.max(), abs=1e-5)
    assert found["success"] == (old.argmax() != new.argmax())
    assert (found["model"], found["target"]) == ("digits", None)


def test_one_pixel_keeps_its_budget_and_runs_the_control(api):
    found = result(api, start(api, PIXEL, pixels=5, max_queries=50, control=True, stop="label"))
    assert max(found["queries"], found["control"]["queries"]) <= found["budget"] == 50
    assert 1 < len(found["changes"]) <= 5


def test_a_patch_is_trained_and_then_applied_by_id_or_by_file(api):
    digit = api.get("/api/images/samples/digit-3").content
    job = start(api, PATCH, digit, target="7", steps=60, area=0.5, x=0.5, y=0.5, tries=20)
    found = result(api, job)
    assert found["success"]
    assert found["curve"]["patch"][-1] > found["curve"]["random"][-1] + 0.3
    assert Image.open(io.BytesIO(download(api, found, "patch.png"))).mode == "RGBA"
    assert download(api, found, "patch.pdf").startswith(b"%PDF")
    assert api.get(found["files"]["patch.pdf"], params={"size_cm": 0}).status_code == 422

    stored = download(api, found, "patch.safetensors")
    by_id = result(api, start(api, PATCH, digit, patch=job, **found["placement"]))
    by_file = result(api, start(api, PATCH, digit, {"patch": stored}, **found["placement"]))
    for applied in (by_id, by_file):
        assert download(api, applied, "after.png") == download(api, found, "after.png")
        assert applied["curve"] is None


def test_a_patch_takes_a_mask_and_a_disguise(api):
    half = np.zeros((8, 8, 1), np.uint8)
    half[:, :4] = 255
    files = {"mask": encode_png(half), "disguise": encode_png(np.full((9, 9, 3), 200, np.uint8))}
    found = result(
        api, start(api, PATCH, files=files, model="digits", limit=0.1, steps=10, tries=0)
    )
    patch = Patch.from_bytes(download(api, found, "patch.safetensors"))
    assert np.array_equal(patch.mask, half)
    assert 0 < np.abs(patch.pixels.astype(int) - 200).max() <= 25
    assert found["target"] == found["before"]["top"][1]["name"]


def test_a_preview_classifies_a_picture_with_and_without_a_stored_patch(api):
    digit = api.get("/api/images/samples/digit-3").content
    plain = api.post(PREVIEW, files={"image": digit}).json()
    assert (plain["top"][0]["name"], len(plain["classes"])) == ("3", 10)
    job = start(api, PATCH, digit, steps=1, tries=0)
    found = result(api, job)
    patched = api.post(PREVIEW, files={"image": digit}, data={"patch": job, **found["placement"]})
    assert base64.b64decode(patched.json()["png"]) == download(api, found, "after.png")


def named(api, path, **fields):
    """Start a job with no file."""
    return api.post(path, data=fields).raise_for_status().json()["job"]


def test_each_easy_sample_is_held_out_read_rightly_and_falls_to_a_first_try(api):
    test = read_bundled("digits").test
    samples = api.get("/api/images/samples", params={"easy": True}).json()
    assert len(samples) == 12
    for each in samples:
        picture = decode_picture(api.get(f"/api/images/samples/{each['name']}").content)
        (label,) = test.labels[(test.images == picture[..., :1]).all((1, 2, 3))]
        found = result(api, named(api, PIXEL, sample=each["name"]))
        assert found["before"]["top"][0]["index"] == label != found["after"]["top"][0]["index"]
        assert (found["success"], len(found["changes"])) == (True, 1)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_samples_suit_a_digits_model_with_other_weights(seed):
    digits = read_bundled("digits")
    model = train(digits, seed=seed, device="cpu")
    assert all(one_pixel(model, each).success for each in least_sure(model, digits.test, 12).images)
    typical = [decode_picture(sample(f"digit-{digit}")) for digit in range(10)]
    assert model.classify(typical).argmax(1).tolist() == list(range(10))


def test_digits_are_told_from_photos():
    for digit in read_bundled("digits").test.images:
        large = digit.repeat(10, 0).repeat(10, 1)
        assert all(map(looks_like_digit, (digit, large, 255 - large)))
    for photo in sample_photos().values():
        shapes = (photo.shape, (200, 200, 1), (16, 16, 3))
        assert not any(looks_like_digit(fit_picture(photo, shape)) for shape in shapes)


def test_with_no_model_named_a_photo_goes_to_a_model_for_photos(api):
    def model(path, picture, **fields):
        job = start(api, path, sample(picture), **fields)
        return result(api, job)["model"], job

    assert api.post(PREVIEW, files={"image": sample("china")}).json()["model"] == "photos"
    assert model(PIXEL, "china", generations=0)[0] == "photos"
    assert model(PIXEL, "digit-3", generations=0)[0] == "digits"
    # A target or a patch that belongs to the digits still leads there.
    chosen, job = model(PATCH, "china", target="7", steps=1, tries=0)
    assert chosen == model(PATCH, "flower", patch=job)[0] == "digits"


def test_a_job_says_what_was_asked_and_its_picture_can_be_named_again(api):
    files = {"image": ("mine.png", sample("digit-5"))}
    first = api.post(PIXEL, files=files, data={"pixels": 3, "generations": 1}).json()["job"]
    job = wait(api, first)
    assert job["title"] == "3 pixels on mine.png, against digits"
    assert job["request"] == {"image": "mine.png", "model": "digits", "pixels": 3, "generations": 1}
    again = result(api, named(api, PATCH, image_of=first, steps=1, tries=0))
    assert download(api, again, "before.png") == download(api, job["result"], "before.png")

    for fields, status in (
        ({}, 422),
        ({"sample": "china", "image_of": first}, 422),
        ({"sample": "easy-13"}, 404),
        ({"image_of": "../models"}, 404),
    ):
        assert api.post(PIXEL, data=fields).status_code == status


def test_results_are_whole_in_their_models_and_a_curve_says_what_it_was_measured_on(api):
    found = result(api, named(api, PIXEL, sample="digit-1", generations=0, control=True))
    assert PixelResult(**found).model_dump(mode="json") == found
    for picture, measured_on, caveat in (
        ("digit-1", "3 held-out images", None),
        ("china", "3 crops of the sample photos", CROPS_CAVEAT),
    ):
        found = result(api, named(api, PATCH, sample=picture, steps=1, tries=3))
        assert PatchResult(**found).model_dump(mode="json") == found
        assert (found["curve"]["measured_on"], found["curve"]["caveat"]) == (measured_on, caveat)


def test_a_stored_patch_never_aims_at_another_class_than_the_one_asked_for(api):
    job = named(api, PATCH, sample="digit-3", target="1", steps=1, tries=0)
    assert result(api, job)["target"] == "1"
    stored = {"sample": "digit-3", "patch": job}
    assert result(api, named(api, PATCH, **stored, target="1"))["target"] == "1"
    refused = api.post(PATCH, data=stored | {"target": "7"})
    assert refused.status_code == 422
    assert "The stored patch aims at '1'" in refused.json()["detail"]
    for path in (PATCH, PREVIEW):  # The photos model's class number 1 is no digit.
        refused = api.post(path, data=stored | {"model": "photos"})
        assert "no class of this model" in refused.json()["detail"]


def test_what_only_the_worker_can_tell_fails_the_job_with_the_cause(api):
    digit = api.get("/api/images/samples/digit-0").content
    job = wait(api, start(api, PIXEL, digit, target="0"))
    assert (job["state"], job["result"]) == ("failed", None)
    assert "already '0'" in job["error"]


def bomb():
    buffer = io.BytesIO()
    Image.new("1", (9000, 9000)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize("path", [PIXEL, PATCH, PREVIEW])
def test_bad_requests_start_no_job(client, path, tmp_path):
    def refusal(image=PICTURE, **fields):
        response = client.post(path, files={"image": image}, data=fields)
        assert response.status_code == 422
        return response.json()["detail"]

    assert "not a picture" in refusal(b"plain text")
    assert "cut off" in refusal(PICTURE[:2000])
    assert "megapixels" in refusal(bomb())
    for model in ("microsoft/resnet-18", str(tmp_path), "../digits"):
        assert "Unknown model" in refusal(model=model)
    assert "colour" in refusal(colour="red")
    assert client.post(path, files={"image": bytes(41 * 2**20)}).status_code == 413
    assert client.post(path, data={"image": "a.png"}).status_code == 422
    assert client.get("/api/jobs").json() == []


@pytest.mark.parametrize(
    ("fields", "files", "status", "cause"),
    [
        ({"target": "toaster"}, {}, 422, "Unknown class"),
        ({"steps": 20_001}, {}, 422, '"steps" cannot be'),
        ({"steps": 0}, {}, 422, '"steps" cannot be'),
        ({"area": "nan"}, {}, 422, "area"),
        ({"limit": 0.1}, {}, 422, "disguise"),
        ({"min_area": 0.5, "max_area": 0.1}, {}, 422, "min_area"),
        ({"ensemble": ["digits", "a/b"]}, {}, 422, "Unknown model"),
        ({"patch": "../models"}, {}, 404, "No job"),
        ({"patch": "any", "steps": 5}, {}, 422, "not trained"),
        ({}, {"patch": PICTURE}, 422, "not a neurojam patch"),
        ({}, {"mask": b"text"}, 422, "The mask is not a picture"),
    ],
)
def test_bad_patch_options_name_their_cause(client, fields, files, status, cause):
    response = client.post(PATCH, files={"image": PICTURE, **files}, data=fields)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_given_models_are_listed_without_their_paths(api, home, tmp_path):
    result(api, start(api, PIXEL, model="digits", generations=0))
    path = tmp_path / "My Model.safetensors"
    path.write_bytes((home / "models/digits.safetensors").read_bytes())
    with serving(tmp_path, image_models=[str(path), "owner/name"]) as client:
        listed = client.get("/api/images/models")
    assert str(tmp_path) not in listed.text
    assert [model["id"] for model in listed.json()] == [
        "digits",
        "photos",
        "my-model",
        "owner/name",
    ]
    with pytest.raises(InputError, match="not an image classifier"):
        BackgroundTasks(tmp_path, image_models=[str(tmp_path / "absent.safetensors")])
