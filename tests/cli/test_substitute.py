"""`substitute`, and `craft` on what it makes."""

import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from neurojam.cli.app import app
from neurojam.core import InputError, Template
from neurojam.decoder.images import train
from neurojam.streamer.images import read_images


def neurojam(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def result(*arguments):
    return json.loads(neurojam(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    path = tmp_path_factory.mktemp("victim") / "digits.safetensors"
    train(read_images("digits"), epochs=1, device="cpu").save(path)
    return path


def test_real_images_score_a_substitute_and_do_not_change_it(classifier, tmp_path):
    blind, scored = tmp_path / "blind.safetensors", tmp_path / "scored.safetensors"
    first = result("substitute", classifier, "--queries=90", "--out", blind)
    assert (first["test"], first["resumed"], sum(first["decided"])) == (None, 0, 90)
    testing = "substitute", classifier, "--queries=90", "--out", scored, "--test=digits"
    second = result(*testing, "--images=6")
    assert blind.read_bytes() == scored.read_bytes()
    assert [point["queries"] for point in second["curve"]] == [0, 90]
    assert all(0 <= second["curve"][1][key] <= 1 for key in ("accuracy", "agreement", "transfer"))
    assert list(second["test"]["attacks"]["target"]) == ["fgsm", "bim", "pgd", "cw"]
    with Image.open(second["figure"]) as figure:
        assert figure.format == "PNG"

    more = neurojam("substitute", classifier, "--queries=100", "--out", blind)
    assert "90 queries are paid for" in more.stderr
    assert "with 100 queries" in more.stdout


def test_an_eeg_substitute_is_crafted_on_with_no_recording(toy_decoder, tmp_path, monkeypatch):
    # The softest of this noise counts as a dead signal, which is nothing to warn a user of.
    monkeypatch.setattr("neurojam.jammer.substitute.synthetic._LEVELS", (0.001, 1.2))
    victim, copy, template = (tmp_path / name for name in ("victim", "copy", "template"))
    toy_decoder.save(victim)
    made = result("substitute", victim, "--queries=100", "--labels-only", "--out", copy)
    assert (made["kind"], made["labels_only"], made["simulated"]) == ("decoder", True, True)
    crafted = result("craft", copy, "--target=a", "--xi=2", "--out", template)
    assert (crafted["synthetic"], crafted["simulated"]) == (True, True)
    assert Template.load(template).origin["substitute"]["queries"] == 100
    assert not [warning for warning in crafted["warnings"] if "left out" in warning]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method=dsat"], "Did you mean 'dast'"),
        (["--model=eegnet"], "Unknown model"),
        (["--test=missing.npz"], "not there"),
        (["--test=digits", "--limit=2"], "from 1/255 to 1"),
        (["--limit=0.1"], "sizes the attacks of a test"),
        (["--out={victim}"], "named twice"),
        (["--out={folder}/mine.png"], "cannot hold a model"),
        (["--out={folder}/mine.safetensors"], "mine.png exists"),
        (["--out={folder}/notes.txt"], "is kept"),
    ],
)
def test_bad_input_is_found_before_a_query_is_paid(classifier, tmp_path, arguments, cause):
    for name in ("mine.png", "notes.txt"):
        (tmp_path / name).write_text("mine")
    given = [each.format(victim=classifier, folder=tmp_path) for each in arguments]
    with pytest.raises(InputError, match=cause):
        neurojam("substitute", classifier, "--queries=10", "--out", tmp_path / "copy", *given)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]
