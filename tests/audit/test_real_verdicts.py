"""On real EEG: short forms of the tables in docs/results/attacks.md."""

import pytest
from benchmark_scripts import script

from neurojam.audit import evaluate
from neurojam.decoder import train
from neurojam.jammer import Goal, craft_many
from neurojam.streamer import read_recording


@pytest.fixture(scope="module")
def subject(real_eeg):
    return script("pipelines").Subject(1)


@pytest.mark.parametrize(
    ("kind", "xi"),
    [("CSP + LDA", 0.05), ("tangent space", 0.2), ("ONNX", 0.2), ("unknown step", 0.05)],
)
def test_auto_does_as_much_as_its_best_rival(subject, kind, xi):
    decoder, copy = subject.decoders(kind, max_steps=100)
    assert decoder.has_gradient == (kind != "unknown step")
    (hits,) = subject.hits(decoder, copy, [Goal(target="feet", xi=xi)])
    assert hits["auto"] >= max(hits.values()) - 1
    assert hits["auto"] >= hits["noise"] + 5


def test_with_no_target_it_lowers_the_balanced_accuracy_of_a_speller(real_eeg):
    paths = (real_eeg / f"p300_gtec/S1_{part}_raw.fif" for part in ("train", "test"))
    seen, unseen = map(read_recording, paths)
    decoder = train([seen], paradigm="p300", model="classical")
    goals = [Goal(target=target) for target in (None, *decoder.spec.classes)]
    results = [
        evaluate(decoder, [unseen], each).to_json() for each in craft_many(decoder, [seen], goals)
    ]
    untargeted, *targeted = (each["attacked"]["bca"] for each in results)
    assert untargeted <= min(targeted) + 0.03 < results[0]["noise"]["bca"] - 0.1
