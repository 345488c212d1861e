from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from neurojam.audit import TrainingOptions, hold_out, prepare_demo
from neurojam.audit.demo import assets, training
from neurojam.audit.demo.goals import template_names
from neurojam.core import InputError
from neurojam.streamer import simulate
from toy_speller import speller_recording

SETTINGS = TrainingOptions(paradigm="mi")


@pytest.fixture(scope="module")
def runs():
    return [simulate("mi", run=run, n_trials=12) for run in (1, 2, 3)]


def test_the_last_recording_is_held_out(runs):
    assert hold_out(runs) == (runs[:2], runs[2])


def test_the_last_third_of_a_single_recording_is_held_out(runs):
    (seen,), held_out = hold_out(runs[:1])
    assert (seen.start, seen.stop, held_out.stop) == (0, held_out.start, runs[0].stop)
    assert held_out.n_times == pytest.approx(runs[0].n_times / 3, abs=1)


@pytest.mark.parametrize("markers", [True, False])
def test_a_speller_is_split_between_characters(markers):
    recording = speller_recording("ABCDE")
    events = tuple(each for each in recording.events if markers or "char" not in each.label)
    (seen,), held_out = hold_out([replace(recording, events=events)])
    counts = [sum("target" in label for _, label in each.events) for each in (seen, held_out)]
    assert counts == [3 * 24, 2 * 24]


def test_a_copy_of_the_held_out_recording_is_refused(runs):
    last = runs[2]
    exported = replace(
        last,
        data=np.round(last.data[::-1], 1) + 50,
        ch_names=tuple(name.lower() for name in last.ch_names[::-1]),
        events=(),
    )
    for copy in (last, exported, last.crop(0, 4000)):
        with pytest.raises(InputError, match="same signal"):
            hold_out([runs[0], copy, last])


def test_a_held_out_recording_that_does_not_fit_is_refused_before_training(runs):
    with pytest.raises(InputError, match="rates do not fit"):
        hold_out([runs[0], replace(runs[1], sfreq=250.0)])
    with pytest.raises(InputError, match="channels do not fit"):
        hold_out([runs[0], runs[1].pick(["C3", "C4"])])


def test_the_assets_are_reused_only_for_the_same_data_and_settings(runs, tmp_path, monkeypatch):
    files = {"plain.safetensors": b"decoder", "templates/left.safetensors": b"left"}
    facts = {"warnings": ["doubtful"], "defences": []}
    monkeypatch.setattr(assets, "_make_apart", lambda *_: (files.copy(), facts))
    upload = tmp_path / "templates/mine.safetensors"
    upload.parent.mkdir()
    upload.write_bytes(b"mine")

    first = prepare_demo(runs[:1], runs[2], SETTINGS, tmp_path)
    renamed = [replace(runs[0], name="moved.edf")]
    assert not first.reused
    assert prepare_demo(renamed, runs[2], SETTINGS, tmp_path) == first.model_copy(
        update={"reused": True}
    )
    assert first.warnings == ["doubtful"]

    same_name = [replace(runs[1], name=runs[0].name)]
    assert not prepare_demo(same_name, runs[2], SETTINGS, tmp_path).reused
    for change in ({"seed": 1}, {"model": "shallow"}, {"paradigm": "ern"}, {"events": {"a": "b"}}):
        assert not prepare_demo(runs[:1], runs[2], SETTINGS.replace(**change), tmp_path).reused

    first.templates[0].write_bytes(b"damaged")
    assert not prepare_demo(runs[:1], runs[2], SETTINGS, tmp_path).reused
    assert (first.templates[0].read_bytes(), upload.read_bytes()) == (b"left", b"mine")


def test_they_are_made_in_another_process_whose_stages_show_here(
    toy_recording, tmp_path, monkeypatch
):
    monkeypatch.delattr(training, "train_and_validate")
    shown = {}

    @contextmanager
    def stage(title):
        shown[title] = []
        yield lambda done, note: shown[title].append(done)

    options = TrainingOptions(model="linear")
    made = prepare_demo([toy_recording(0)], toy_recording(1), options, tmp_path, "cpu", stage)
    assert [path.stem for path in made.templates] == ["a", "b", "mini", "noise"]
    assert [title.split()[0] for title in shown] == ["Training", "Crafting", "Crafting"]
    assert [shares[-1] for shares in shown.values()] == [1, 1, 1]
    assert "adversarial" not in made.defences


def test_templates_are_named_after_their_classes():
    classes = ["Left hand", "left/hand", "noise", "../..", "仰卧"]
    names = template_names(classes, ["noise"])
    assert names == ["left-hand", "left-hand-2", "noise-2", "template", "仰卧"]
