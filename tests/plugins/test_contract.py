"""What every attack, model, paradigm, defence and reader must do: ours, and any that is installed.

To check a plugin, install it and run this file. `-k NAME` chooses the tests of one item.
"""

import json
import pickle
from itertools import chain

import numpy as np
import pytest

from neurojam.audit import REGISTRIES, list_registered
from neurojam.audit.evaluation import trial_windows
from neurojam.audit.per_trial import attack_trials
from neurojam.core import InputError, Template
from neurojam.decoder import DEFENCES, MODELS, PARADIGMS, Decoder, Paradigm, train
from neurojam.jammer import ATTACKS, Goal, TemplateAttack, Tlm, add_template, craft
from neurojam.streamer import READERS, read_recording, simulate

BUDGET_UV = 20


def each_of(*kinds):
    cases = [(kind, name) for kind in kinds for name in REGISTRIES[kind]]
    return pytest.mark.parametrize(("kind", "name"), cases)


@pytest.fixture(scope="module")
def victim(trained):
    return trained(model="classical")


@each_of(*REGISTRIES)
def test_it_says_what_it_is(kind, name):
    assert REGISTRIES[kind][name].name == name
    (listed,) = (each for each in list_registered(kind) if each.name == name)
    assert listed.title and listed.summary
    # A paradigm's summary completes a sentence, and any other is one.
    assert listed.summary.endswith(".") == (kind != "paradigms")
    assert all(setting.get("description") for setting in listed.settings.values())
    json.dumps(listed.model_dump(mode="json"), allow_nan=False)


@each_of("attacks", "defences")
def test_its_settings_survive_a_file_the_command_line_and_a_worker(kind, name):
    cls = REGISTRIES[kind][name]
    stored = json.loads(cls().model_dump_json())
    typed = {key: str(value) for key, value in stored.items()}
    assert cls(**stored) == cls(**typed) == pickle.loads(pickle.dumps(cls())) == cls()


def added_to_the_stream(attack, goal, victim, recording):
    """In microvolts, by a template that has been through its file."""
    template = craft(victim, recording, method=attack.name, seed=3, **goal)
    template = Template.from_bytes(template.to_bytes())
    assert (template.method, bool(template.crafted_on)) == (attack.name, not attack.is_control)
    return add_template(recording, template).data.astype(float) - recording.data


def added_to_each_trial(attack, goal, victim, recording):
    """In microvolts too, but after the filter."""
    clean = list(chain(*trial_windows(victim, recording)))
    attacked = attack_trials(victim, [clean], Goal(**goal), attack, victim, seed=3)
    added = [after.data - before.data for before, after in zip(clean, attacked, strict=True)]
    return np.multiply(added, victim.spec.spread_uv[:, None])


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_keeps_its_budget_and_repeats_with_its_seed(victim, data, name):
    attack = ATTACKS[name]()
    goal = {"target": "a" if attack.can_target else None, "budget_uv": BUDGET_UV}
    added = added_to_the_stream if isinstance(attack, TemplateAttack) else added_to_each_trial
    first, again = (added(attack, goal, victim, data[0]) for _ in range(2))
    assert 0 < abs(first).max() <= BUDGET_UV + 1e-4
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains_loads_and_decides_the_same(trained, check_decoder, name):
    decoder = trained(model=name, max_steps=3)
    check_decoder(decoder)
    assert trained(model=name, max_steps=3).to_bytes() == decoder.to_bytes()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", DEFENCES)
def test_a_defence_does_so_too_and_can_be_attacked(trained, check_decoder, data, name, model):
    if not DEFENCES[name].suits(MODELS[model]):
        with pytest.raises(InputError, match=f"is for {DEFENCES[name].is_for}"):
            trained(model=model, defence=name)
        return
    decoder = trained(model=model, defence=name, max_steps=3)
    check_decoder(decoder)
    if decoder.has_gradient:
        assert craft(decoder, data[0], method=Tlm(max_steps=2), n_trials=4).crafted_on


@pytest.mark.parametrize("name", PARADIGMS)
def test_a_paradigm_goes_into_a_decoders_file_by_value(toy_recording, name):
    paradigm = PARADIGMS[name]
    assert Paradigm(**json.loads(paradigm.model_dump_json())) == paradigm
    sfreq = max(128.0, 4 * paradigm.band[1])
    recording = toy_recording(n_trials=12, sfreq=sfreq, every=max(4.5, paradigm.window[1] + 1.5))
    if paradigm.speller or paradigm.flicker:  # Their labels must say more.
        recording = simulate(
            "speller" if paradigm.speller else "ssvep", n_trials=120 if paradigm.speller else 16
        )
    # Under a name that is not installed, only the file can give the values.
    renamed = paradigm.replace(name=f"{name} from elsewhere")
    decoder = train(recording, paradigm=renamed, max_steps=1, device="cpu")
    assert Decoder.from_bytes(decoder.to_bytes(), "cpu").spec.paradigm == decoder.spec.paradigm
    assert decoder.spec.paradigm.name == renamed.name


@pytest.mark.parametrize(
    "content", [b"", b"no EEG " * 100, np.random.default_rng(0).bytes(4096)], ids=len
)
@pytest.mark.parametrize("name", READERS)
def test_a_reader_refuses_an_empty_or_damaged_file(tmp_path, capfd, name, content):
    reader = READERS[name]
    assert set(reader.uploads) <= set(reader.suffixes)
    for suffix in reader.suffixes:
        path = tmp_path / f"nonsense{suffix}"
        path.write_bytes(content)
        with pytest.raises(InputError, match="nonsense") as caught:
            read_recording(path)
        assert not isinstance(caught.value.__cause__, AttributeError | ImportError | NameError)
    assert capfd.readouterr().out == ""
