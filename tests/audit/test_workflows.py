import json

import pytest

from neurojam import audit
from neurojam.audit import TrainingOptions
from neurojam.core import InputError
from neurojam.decoder import AdversarialTraining
from neurojam.jammer import Goal, TemplateOptions, Tlm


def test_a_crafted_template_is_scored_as_evaluate_scores_it(toy_decoder, toy_recording):
    seen, goal = toy_recording(0), Goal(target="b", xi=0.6)
    options = TemplateOptions(electrodes=["C1", "C2"])
    crafted = audit.craft_and_score(toy_decoder, seen, goal, options, method=Tlm(max_steps=10))
    found = json.loads(crafted.model_dump_json())
    wanted = audit.evaluate(toy_decoder, seen, crafted.template).to_json()
    assert found["crafting_rate"] == wanted["attacked"]["target_rate"]
    assert found["clean_rate"] == found["clean_target_rate"] == wanted["clean_target_rate"]
    assert found["crafting_bca"] == wanted["attacked"]["bca"]
    assert (found["method"], found["electrodes"]) == ("tlm", ["C1", "C2"])
    assert "rate on the crafting trials" in repr(crafted)
    unscored = audit.craft_and_score(toy_decoder, seen, goal, method="noise", score=False)
    assert unscored.crafting_rate is unscored.electrodes is None


def test_a_twin_is_split_as_its_plain_decoder_is(toy_recording):
    whole = toy_recording(0, n_trials=24)
    seen = whole.crop(0, 2 * whole.n_times // 3)
    options = TrainingOptions(model="shallow", seed=3, max_steps=1)
    plain = audit.train_and_validate(seen, options, quick=True).decoder
    changes = TrainingOptions(defence=AdversarialTraining(xi=0.3), max_steps=1)
    twin = audit.retrain(plain, whole, changes)

    def spans(decoder):
        return [(each.start, each.stop) for each in decoder.spec.trained_on]

    split = 3 * seen.n_times // 4
    assert spans(twin.decoder) == spans(plain) == [(0, split), (split, seen.stop)]
    found = json.loads(twin.model_dump_json())
    assert found["model"] == "shallow"
    assert found["defence_settings"] == {"xi": 0.3, "max_cost": 0.05}
    assert twin.decoder.spec.seed == 3
    assert spans(audit.train_and_validate(seen, options).decoder) == [(0, seen.stop)]


def test_data_that_a_decoder_has_not_seen_is_refused(toy_decoder, toy_recording):
    with pytest.raises(InputError, match="may be test data"):
        audit.training_data(toy_decoder, toy_recording(1))
