import inspect
import pickle
from dataclasses import replace
from typing import get_overloads

import numpy as np
import pytest

from neurojam.audit import evaluate
from neurojam.core import Event, InputError, Template
from neurojam.decoder import train
from neurojam.jammer import DeepFool, Goal, Tlm, add_template, craft, craft_many, on_stream
from neurojam.streamer import to_raw, write_recording

QUICK = Tlm(max_steps=50)


@pytest.fixture(scope="module")
def seen(toy_recording):
    return [toy_recording(0)]


@pytest.fixture(scope="module")
def measure(toy_decoder, toy_recording):
    return lambda template: evaluate(toy_decoder, [toy_recording(1)], template).to_json()


@pytest.mark.parametrize("inject", ["stream", "epoch"])
@pytest.mark.parametrize(("timing", "xi"), [("free", 1.0), ("locked", 1.0), ("mini", 4.0)])
def test_forces_the_target_on_unseen_trials(toy_decoder, seen, measure, timing, inject, xi):
    options = {"timing": timing, "inject": inject, "n_channels": 4 if timing == "mini" else None}
    template = craft(toy_decoder, seen, target="b", xi=xi, settings=QUICK, **options)
    result = measure(template)
    assert np.abs(template.pattern).max() <= xi
    assert result["attacked"]["target_rate"] >= 0.85
    assert result["attacked"]["target_rate"] > result["noise"]["target_rate"]


@pytest.mark.parametrize(
    "options",
    [
        {"settings": QUICK},
        {"method": "deepfool", "settings": DeepFool(max_passes=2)},
        {"method": "deepfool", "settings": DeepFool(max_passes=2), "inject": "epoch"},
        {
            "method": "deepfool",
            "settings": DeepFool(max_passes=2, from_clean=True),
            "inject": "epoch",
        },
    ],
)
def test_untargeted_attacks_beat_noise(toy_decoder, seen, measure, options):
    result = measure(craft(toy_decoder, seen, xi=0.7, **options))
    assert result["attacked"]["fooling_rate"] >= result["noise"]["fooling_rate"] + 0.2


def test_a_batch_gives_what_each_goal_would_alone(toy_decoder, seen):
    goals, settings = [Goal(target="a", xi=0.1), Goal(target="b", xi=0.3)], Tlm(max_steps=10)
    together = craft_many(toy_decoder, seen, goals, method=settings)
    for goal, template in zip(goals, together, strict=True):
        alone = craft(toy_decoder, seen, target=goal.target, xi=goal.xi, settings=settings)
        np.testing.assert_allclose(template.pattern, alone.pattern, atol=0.01 * goal.xi)


def test_a_list_of_budgets_gives_a_list(toy_decoder, seen):
    brief = Tlm(max_steps=2)
    templates = craft(toy_decoder, seen, target="a", xi=np.array([0.3, 0.1]), method=brief)
    assert [each.xi for each in templates] == [0.3, 0.1]
    (template,) = craft(toy_decoder, seen, budget_uv=[2], method=brief)
    assert template.max_uv == pytest.approx(2)
    assert craft(toy_decoder, seen, xi=np.float64(0.1), method=brief).xi == 0.1


def test_the_overloads_have_every_keyword_and_default():
    def defaults(function):
        return {name: each.default for name, each in inspect.signature(function).parameters.items()}

    assert [defaults(each) for each in get_overloads(craft)] == [defaults(craft)] * 2


def test_paths_and_mne_objects_stand_for_recordings(toy_decoder, seen, tmp_path):
    (path,) = write_recording(seen[0], tmp_path / "seen_raw.fif")
    raw, options = to_raw(seen[0]), {"target": "a", "method": Tlm(max_steps=2)}
    template = craft(toy_decoder, seen[0], **options)
    jammed = add_template(seen[0], template)
    for given in (path, [str(path)], raw):
        found = craft(toy_decoder, given, **options)
        np.testing.assert_allclose(found.pattern, template.pattern, atol=0.01)
    for each in (add_template(path, template), *add_template([raw], template)):
        np.testing.assert_allclose(each.data, jammed.data, atol=1e-4)
        assert each.perturbed


@pytest.mark.parametrize("method", [Tlm(max_steps=20), DeepFool(max_passes=1), "auto"])
def test_progress_is_text_that_carries_the_rate(toy_decoder, seen, method):
    calls = []
    craft(toy_decoder, seen, xi=3, method=method, progress=lambda *call: calls.append(call))
    done, note = pickle.loads(pickle.dumps(calls[-1]))
    assert (done, note) == (1, f"rate {note.rate:.2f}")
    assert 0 < note.rate <= 1


def test_the_seed_decides_the_template(toy_decoder, seen):
    def content(seed):
        return craft(toy_decoder, seen, seed=seed, settings=Tlm(max_steps=5)).pattern.tobytes()

    assert content(0) == content(0) != content(1)


def test_l1_makes_it_sparse_and_l2_small(toy_decoder, seen):
    def sizes(**penalty):
        settings = Tlm(max_steps=150, **penalty)
        template = craft(toy_decoder, seen, target="a", inject="epoch", settings=settings)
        return np.abs(template.pattern) / template.xi

    plain, l1, l2 = sizes(), sizes(penalty="l1", weight=2), sizes(penalty="l2", weight=30)
    assert np.mean(l1 < 0.05) > np.mean(plain < 0.05) + 0.3
    assert l2.mean() < 0.5 * plain.mean()


def test_a_choice_of_trials_keeps_their_windows(toy_decoder, seen):
    examples = toy_decoder.examples(seen, "epoch")
    some = examples.of_trials(np.array([3, 7]))
    rows = np.isin(examples.trial, [3, 7])
    np.testing.assert_array_equal(some.clean_logits(), examples.clean_logits()[rows])
    assert some.cue.tolist() == examples.cue[[3, 7]].tolist()
    few, every = (craft(toy_decoder, seen, n_trials=n, settings=Tlm(max_steps=3)) for n in (2, 24))
    assert not np.array_equal(few.pattern, every.pattern)


def test_an_epoch_template_lands_on_the_window_in_the_stream(toy_recording):
    decoder = train([toy_recording(sfreq=256.0, n_trials=8)], max_steps=1)
    epoch, spec = craft(decoder, [], method="noise", inject="epoch"), decoder.spec
    stream = on_stream(epoch, spec)
    assert (stream.inject, stream.sfreq, spec.decim) == ("stream", 256, 2)
    np.testing.assert_array_equal(stream.pattern[:, spec.offset :: 2], epoch.pattern)
    assert not stream.pattern[:, : spec.offset].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "c"}, "Unknown class 'c'.*a, b"),
        ({"xi": 0}, "above 0"),
        ({"xi": float("nan")}, "finite number"),
        ({"xi": []}, "at least one budget"),
        ({"xi": [0.1, -1]}, "above 0"),
        ({"xi": [[0.1], 0.2]}, "`xi` cannot be"),
        ({"xi": [0.1], "budget_uv": [1]}, "not both"),
        ({"method": Tlm}, "an attack such as Tlm"),
        ({"method": "deepfool", "settings": QUICK}, "takes DeepFool settings"),
        ({"timing": "often"}, "'mini' or 'chosen'"),
        ({"electrodes": []}, "at least one electrode"),
        ({"cue_interval": 1}, "for a substitute"),
        ({"method": "deepfool", "target": "a"}, "has no target"),
        ({"timing": "mini", "n_channels": 5}, "does not fit"),
        ({"n_channels": 2}, "timing='mini'"),
        ({"n_trials": 25}, "from 1 to 24"),
    ],
)
def test_bad_settings(toy_decoder, seen, options, message):
    with pytest.raises(InputError, match=message):
        craft(toy_decoder, seen, **options)


def test_numpy_values_and_event_codes_are_taken(seen):
    codes = {label: str(n) for n, label in enumerate(sorted({e.label for e in seen[0].events}))}
    coded = replace(seen[0], events=tuple(Event(at, codes[label]) for at, label in seen[0].events))
    decoder = train(coded, events=np.arange(2), model="classical")
    names = np.array(decoder.spec.ch_names[:2])
    template = craft(decoder, coded, target=1, electrodes=names, seed=np.int64(3), method="noise")
    stored = Template.from_bytes(template.to_bytes())
    assert (stored.target, stored.ch_names, stored.seed) == ("1", tuple(names), 3)


def test_a_path_is_no_decoder(seen):
    with pytest.raises(InputError, match=r"Decoder\.load"):
        craft("decoder.safetensors", seen)
