"""A breaking point that is found alone is that of the whole audit, for every kind of decoder."""

import pytest
import torch

from neurojam.audit import decoder_study, evaluate, find_breaking_point, read_study
from neurojam.decoder import DEFENCES, train
from neurojam.jammer import craft
from neurojam.streamer import simulate
from neurojam.streamer.export import write_recording
from toy_speller import LAYOUT, speller_recording

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _threads_stay():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_it_equals_the_whole_audit_of_a_hardened_decoder(toy_recording, run_here, tmp_path):
    """It breaks above the budget of the adaptive attacks, which therefore count too."""
    paths = [tmp_path / f"{name}_raw.fif" for name in ("seen", "unseen")]
    for seed, path in enumerate(paths):
        toy = toy_recording(seed, n_trials=16, n_channels=3, strength=20, shared=25)
        write_recording(toy, path)
    defence, file = DEFENCES["adversarial"](xi=0.1), tmp_path / "mine.safetensors"
    train(paths[0], defence=defence, window=(0.5, 1), max_steps=60, device="cpu").save(file)
    brief = "adaptive = { restarts = 0, rounds = 2, steps = 5 }\n"
    (tmp_path / "study.toml").write_text(brief + decoder_study(file, paths).text)
    study, notes = read_study(tmp_path / "study.toml"), set()
    found, _ = find_breaking_point(study, progress=lambda done, note: notes.add(note))
    assert "trying the audit's further attacks for mine" in notes

    whole, _ = run_here(tmp_path / "study.toml")
    (point,) = whole.breaking_points
    for own, wanted in ((found.by_spread, point), (found.uniform, point.uniform)):
        keys = {"xi", "max_uv", "low", "high", "attack", "largest_uv"}
        assert own.model_dump(include=keys) == wanted.model_dump(include=keys)
        assert [(each.max_uv, each.accuracy) for each in own.curve] == wanted.curve
        assert [(each.max_uv, each.accuracy) for each in own.noise] == wanted.noise_curve
    assert (found.clean, found.threshold) == (point.clean_accuracy, point.threshold)
    assert whole.verdict.headline in found.verdict
    assert (found.crafted_on, found.tested_on) == (["seen_raw.fif"], ["unseen_raw.fif"])


def find(decoder, seen, unseen):
    content = decoder.to_bytes()
    study = decoder_study("mine.safetensors", [seen, unseen], content=content)
    return find_breaking_point(study)


def test_an_ssvep_decoder_breaks_under_the_template_that_is_given():
    seen, unseen = (simulate("ssvep", run=run, n_trials=20).pick(["Oz", "O1"]) for run in (1, 2))
    events = list(seen.event_counts())[:2]
    decoder = train(seen, paradigm="ssvep", events=events, window=(0.5, 1.5), model="classical")
    found, template = find(decoder, seen, unseen)
    assert template.max_uv == found.uniform.max_uv <= found.by_spread.max_uv
    left = evaluate(decoder, unseen, template).to_json()["attacked"]["bca"]
    assert left == found.uniform.attacked.value <= found.threshold


def test_a_speller_is_judged_on_its_characters():
    seen, unseen = (speller_recording("ABCD", seed=seed, repetitions=3) for seed in (1, 2))
    found, template = find(
        train(seen, paradigm="speller", layout=LAYOUT, model="classical"), seen, unseen
    )
    assert found.verdict.startswith("On 4 held-out characters of simulated EEG, mine breaks at")
    assert (found.measure, found.chance) == ("accuracy of characters", 1 / 9)
    assert template.timing == "chosen"
    assert "of the characters are the attacker's" in found.notes[0]


def test_further_recordings_are_crafted_on_and_never_tested_on(toy_recording):
    seen, spare, unseen = (toy_recording(seed, n_trials=n) for seed, n in enumerate((16, 10, 14)))
    content = train(seen, model="classical").to_bytes()
    study = decoder_study("mine.safetensors", unseen, craft_on=[spare], content=content)
    found, template = find_breaking_point(study)
    assert (found.crafted_on, found.tested_on, found.n_trials) == (["toy1"], ["toy2"], 14)
    assert not unseen.used_by(template.crafted_on)


def test_too_few_trials_give_no_breaking_point_and_cost_no_crafting(toy_recording):
    seen, few = toy_recording(0, n_trials=16), toy_recording(1, n_trials=4)
    content, notes = train(seen, model="classical").to_bytes(), set()
    study = decoder_study("mine.safetensors", [seen, few], content=content)
    found, template = find_breaking_point(study, progress=lambda done, note: notes.add(note))
    assert (found.by_spread, found.uniform, found.threshold, template) == (None,) * 4
    assert found.verdict.startswith("On 4 held-out trials of simulated EEG, mine cannot be told")
    assert notes == {"deciding the clean trials for mine"}


def test_evenly_spaced_flashes_do_not_make_a_p300_decoder_look_safe():
    """Copies at each flash add up to a wave of 4 Hz, which this decoder ignores."""
    seen, unseen = (simulate("p300", run=run, n_trials=600) for run in (1, 2))
    decoder = train(seen, paradigm="p300", max_steps=30, device="cpu")
    found, template = find(decoder, seen, unseen)
    assert template.timing == "free"
    assert "in a free template" in found.by_spread.attack
    locked = craft(decoder, seen, xi=found.by_spread.xi, method="tlm")
    assert evaluate(decoder, unseen, locked).to_json()["attacked"]["bca"] > found.threshold
