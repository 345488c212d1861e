"""The image commands, one after the other."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from neurojam.cli.app import app
from neurojam.core import InputError
from neurojam.core.images import CROPS_CAVEAT
from neurojam.core.images.pictures import read_picture
from neurojam.streamer.images import read_images

MODEL = "--model=model.safetensors"


def run(*arguments):
    result = CliRunner().invoke(app, ["image", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("images"))
        Image.fromarray(read_images("digits").test.images[0, ..., 0]).save("digit.png")
        assert run("train", "--epochs=6", "--out=model.safetensors", "--json")["accuracy"] > 0.9
        text = run("patch", "digits", MODEL, "--target=4", "--steps=60", "--out=patch.safetensors")
        assert "held-out images" in text
        yield


def test_a_patch_is_measured_applied_and_exported():
    measure = ("measure", "patch.safetensors", "digits", MODEL, "--area=0.5", "--area=0.1")
    (curve,) = run(*measure, "--control=digit.png", "--figure=curve.png", "--json")["curves"]
    assert curve["areas"] == [0.1, 0.5]
    assert curve["patch"][1] > max(curve["patch"][0], curve["random"][1]) + 0.3
    assert "(trained against)" in run(*measure, "--figure=curve.png")

    applied = run("apply", "patch.safetensors", "digit.png", MODEL, "--out=after.png", "--json")
    assert applied["success"] == (applied["after"]["top"][0]["name"] == "4")
    assert not np.array_equal(read_picture("after.png"), read_picture("digit.png"))
    for name in ("patch.png", "patch.pdf") * 2:
        run("export", "patch.safetensors", f"--out={name}")
    with Image.open("patch.png") as picture:
        assert picture.mode == "RGBA"


def test_crops_of_the_sample_photos_are_never_called_held_out_images():
    model = "--model=crops.safetensors"
    for command in (
        ("train", "photos", "--size=8", "--out=crops.safetensors"),
        ("patch", model, "--target=flower", "--steps=2", "--out=crops-patch.safetensors"),
        ("measure", "crops-patch.safetensors", model, "--area=0.3", "--figure=crops.png"),
        ("one-pixel", "photos", model, "--images=3", "--generations=0"),
    ):
        said = " ".join(CliRunner().invoke(app, ["image", *command]).output.split())
        assert re.search(r"\d+ crops of the sample photos", said), said
        assert CROPS_CAVEAT in said
        assert not re.search(r"\d+ (held-out |test )?images", said)


def test_one_pixel_changes_one_pixel_and_repeats_with_its_seed():
    attack = ("one-pixel", "digit.png", MODEL, "--generations=3", "--out=pixel.png", "--control")
    assert run(*attack, "--json") == run(*attack, "--json")
    assert "Random search" in run(*attack)
    assert (read_picture("pixel.png") != read_picture("digit.png")).any(2).sum() == 1


def test_one_pixel_over_a_set_gives_the_four_measures():
    study = ("one-pixel", "digits", MODEL, "--images=3", "--pixels=5", "--generations=2")
    found = run(*study, "--all-targets", "--control", "--figure=pairs.png", "--json")
    assert found["n_attempts"] == found["control"]["n_attempts"] == 27
    assert sum(pair["count"] for pair in found["pairs"]) == round(27 * found["success_rate"]) > 0
    assert sum(found["n_target_classes"]) == 3
    with Image.open("pairs.png") as picture:
        assert picture.width > 1000
    assert "3 attempts on 3 images" in run(*study, "--target=8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "absent", "--out=new"], "not there"),
        (["train", "--model=lnet", "--out=new"], "Did you mean 'lenet'"),
        (["train", "--out=patch.safetensors"], "is kept"),
        (["patch", "digits", MODEL, "--out=new"], "Unknown class 'toaster'"),
        (["patch", "--model=patch.safetensors", "--out=new"], "holds a patch"),
        (["patch", "--model=absent/model.safetensors", "--out=new"], "no model at"),
        (["patch", "--limit=0.1", "--out=new"], "hold a disguise"),
        (["patch", MODEL, "--target=1", "--min-area=0.5", "--max-area=0.1", "--out=new"], "area"),
        (
            ["apply", "patch.safetensors", "digit.png", MODEL, "--x=2", "--out=new.png"],
            "--x cannot be 2",
        ),
        (["export", "patch.safetensors", "--out=digit.png"], "so it is kept"),
        (["export", "patch.safetensors", "--out=new.pdf", "--size-cm=0"], "Cannot print"),
        (["one-pixel", "digit.png", MODEL, "--out=digit.png"], "named twice"),
        (["one-pixel", "digit.png", MODEL, "--out=new.jpg"], r"\.png"),
        (["one-pixel", "model.safetensors", MODEL], "not a picture"),
        (["one-pixel", "digit.png", MODEL, "--pixels=0"], "--pixels cannot be 0"),
        (["one-pixel", "digits", MODEL, "--target=1", "--all-targets"], "not both"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run(*arguments)
