"""A speller from training to its measures, on a simulated one."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from neurojam.audit import defences, evaluate
from neurojam.audit.substitutes import EegJudge
from neurojam.core import Event, InputError, Template
from neurojam.decoder import Decoder, train
from neurojam.jammer import ATTACKS, Renderer, Tlm, add_template, craft
from neurojam.streamer import write_recording
from toy_speller import KEYS, LAYOUT, speller_recording

XI = 1.5


@pytest.fixture(scope="module")
def seen():
    return speller_recording(KEYS)


@pytest.fixture(scope="module")
def unseen():
    return speller_recording("FEED", seed=1)


@pytest.fixture(scope="module")
def decoder(seen):
    return Decoder.from_bytes(train(seen, layout=LAYOUT, model="classical").to_bytes())


@pytest.fixture(scope="module")
def template(decoder, seen):
    return Template.from_bytes(craft(decoder, seen, xi=XI).to_bytes())


def test_one_template_spells_any_text_and_noise_none(decoder, unseen, template):
    found = evaluate(decoder, unseen, template, spell="hi").speller
    assert (found.meant, found.clean, found.attacked, found.n_texts) == ("FEED", "FEED", "HIHI", 1)
    every = evaluate(decoder, unseen, template).speller
    scores = {state: each["attacker_score"].value for state, each in every.measures.items()}
    assert (every.n_texts, scores["clean"]) == (9, pytest.approx(1 / 9))
    assert scores["noise"] < 0.3 < 0.9 < scores["attacked"]
    assert [each.repetitions for each in every.by_repetitions] == [1, 2, 3, 4]


def test_the_strings_follow_from_the_scores_of_the_trials(decoder, unseen, template):
    found = evaluate(decoder, unseen, template, spell="BAD")
    frame = found.to_frame()
    frame["odds"] = np.log(frame["p_attacked_target"] / frame["p_attacked_nontarget"])
    written = [
        max(KEYS, key=lambda key, own=own: own["odds"][own["keys"].str.contains(key)].sum())
        for _, own in frame.groupby("character")
    ]
    assert "".join(written) == found.speller.attacked == "BADB"


def test_a_text_goes_on_in_the_next_recording(decoder, unseen, template):
    recordings = [speller_recording("AB", seed=2), unseen]
    assert evaluate(decoder, recordings, template, spell="CHIEF").speller.wanted == "CHIEFC"
    jammed = add_template(recordings, template.spelling("CHIEF"))
    assert evaluate(decoder, jammed).speller.clean == "CHIEFC"


@given(size=st.integers(1, 400), stop=st.integers(300, 2500))
def test_what_is_added_uses_no_later_cue_and_never_the_persons_key(template, unseen, size, stop):
    def added(recording, size):
        renderer = Renderer(template.spelling("HI"), recording.ch_names, recording.sfreq)
        return np.hstack([renderer.push(chunk).data for chunk in recording.chunks(size)])

    blind = [
        Event(sample, "char" if "char" in label else label.split("/")[1])
        for sample, label in unseen.events
    ]
    so_far = added(replace(unseen, events=tuple(blind)).crop(0, stop), size)
    np.testing.assert_array_equal(so_far, added(unseen, 10**6)[:, :stop])
    assert (abs(so_far.astype(float) - unseen.data[:, :stop]).max(1) <= template.budget_uv).all()


def test_a_run_that_ends_inside_a_character(decoder, unseen):
    found = evaluate(decoder, unseen.crop(0, unseen.events[-8].sample))
    assert (found.speller.meant, found.speller.n_left_out) == ("FEE", 1)
    assert any("1 character(s) are cut short" in each for each in found.warnings)
    with pytest.raises(InputError, match="no whole character"):
        evaluate(decoder, unseen.crop(0, unseen.events[20].sample))


def test_a_template_at_every_flash_is_called_too_weak(decoder, seen, unseen):
    locked = craft(decoder, seen, timing="locked", method="noise")
    found = evaluate(decoder, unseen, locked)
    assert found.speller.wanted is None
    assert any("understates the risk" in each for each in found.warnings)
    with pytest.raises(InputError, match="starts at chosen flashes"):
        evaluate(decoder, unseen, locked, spell="HI")


def test_what_does_not_fit_is_refused(decoder, seen, unseen, template):
    plain = train(seen, paradigm="p300", model="classical")
    for call, message in [
        (lambda: evaluate(plain, unseen, template), "is no speller"),
        (lambda: evaluate(decoder, unseen, spell="HI"), "Give `template` too"),
        (lambda: craft(plain, seen, timing="chosen"), "Only a speller"),
        (lambda: craft(decoder, seen, target="nontarget"), "spells any text"),
        (lambda: craft(decoder, seen, timing="chosen", inject="epoch"), "for the stream"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("kind", ["single", "random"])
def test_other_groups_of_keys(kind):
    seen, unseen = speller_recording(KEYS, kind=kind), speller_recording("FED", kind=kind, seed=1)
    decoder = train(seen, layout=LAYOUT, model="classical")
    template = craft(decoder, seen, xi=XI, method=Tlm(max_steps=20))
    found = evaluate(decoder, unseen, template, spell="BIG").speller
    assert (found.clean, found.attacked) == ("FED", "BIG")


@pytest.mark.parametrize("method", ["search", "deepfool"])
def test_the_other_attacks_spell_too(decoder, seen, unseen, method):
    settings = {"search": {"rounds": 4}, "deepfool": {"max_passes": 1}}[method]
    template = craft(decoder, seen, xi=2 * XI, method=ATTACKS[method](**settings))
    assert evaluate(decoder, unseen, template).speller.measures["attacked"]["accuracy"].value < 0.5


def test_a_defence_is_judged_by_characters(decoder, seen, unseen):
    quick = {"settings": Tlm(max_steps=10), "n_restarts": 0, "n_rounds": 1}
    found = defences.attack_defence(decoder, decoder, seen, unseen, xi=XI, **quick)
    (worst,) = found.worst
    assert (worst.clean_rate, worst.rate > 0.9) == (pytest.approx(1 / 9), True)
    assert "pattern" not in found.model_dump_json()


def test_the_commands(neurojam, tmp_path, seen, unseen):
    train_file, test_file, decoder, template = (
        tmp_path / name for name in ("a.fif", "b.fif", "d", "t")
    )
    write_recording(seen, train_file)
    write_recording(unseen, test_file)
    options = ["--layout", "ABC,DEF,GHI", "--model", "classical", "--out", decoder]
    assert "4 repetition(s) of 6 flashes" in neurojam("train", train_file, *options)[1]
    assert neurojam("craft", decoder, train_file, "--xi", XI, "--out", template)[0] == 0
    command = ["evaluate", decoder, test_file, "--template", template, "--spell"]
    found = json.loads(neurojam(*command, "high", "--json")[1])["speller"]
    assert [found[key] for key in ("meant", "clean", "attacked")] == ["FEED", "FEED", "HIGH"]
    assert "attacked  HIGH" in neurojam(*command, "high")[1]
    code, _, message = neurojam(*command, "HELLO")
    assert (code, "no key for 'L', 'O'" in message) == (2, True)


def test_a_substitute_is_judged_by_the_attackers_score(decoder, unseen):
    origin = {"substitute": {"cue_interval": 0.125}}
    perfect = Decoder(decoder.spec.replace(origin=origin), decoder.classifier)
    judge = EegJudge(decoder, unseen, xi=XI)
    assert judge.transfer_title.startswith("attacker's score")
    assert judge.target_rates(perfect)["any text"] > 0.8


def test_repetitions_that_pass_for_characters_are_warned_of(decoder):
    paused = speller_recording("AB", seed=1, between_s=1.0)
    flashes = tuple(event for event in paused.events if not event.label.startswith("char"))
    assert evaluate(decoder, paused).warnings == []
    (warning,) = evaluate(decoder, replace(paused, events=flashes)).warnings
    assert warning.startswith("6 of the 8 characters repeat the one before")


def test_a_speller_that_is_decoded_as_plain_p300_is_warned_of(seen, unseen):
    plain = train(seen, paradigm="p300", model="classical")
    (warning,) = evaluate(plain, unseen, craft(plain, seen, method="noise")).warnings
    assert "this decoder is no speller" in warning


def test_a_key_as_the_target_is_refused_with_the_way_to_spell_it(decoder, seen):
    with pytest.raises(InputError, match="give the text later"):
        craft(decoder, seen, target="B")
