"""A twin has the same design and the same training data, however each cut its recordings."""

from dataclasses import replace

import pytest

from neurojam.audit import TrainingOptions, retrain, twin_difference
from neurojam.decoder import Decoder, train


@pytest.fixture(scope="module")
def runs(toy_recording):
    return [toy_recording(seed) for seed in (0, 1)]


@pytest.fixture(scope="module")
def plain(runs):
    return train(runs, model="classical")


@pytest.mark.parametrize(
    ("changes", "difference"),
    [({"seed": 1}, None), ({"band": (9, 20)}, "band"), ({"window": (1, 2)}, "window")],
)
def test_a_twin_has_the_same_band_and_window(plain, runs, changes, difference):
    made = retrain(plain, runs, TrainingOptions(**changes))
    assert twin_difference(plain.spec, made.decoder.spec) == difference
    assert "no twin" not in " ".join(made.warnings)


@pytest.mark.parametrize("n_samples", [0, 5000])
def test_one_that_learned_from_less_says_so_and_is_no_twin(plain, runs, n_samples):
    given = [runs[0], runs[1].crop(0, n_samples)] if n_samples else runs[:1]
    made = retrain(plain, given, TrainingOptions())
    spec = Decoder.from_bytes(made.decoder.to_bytes()).spec
    for warnings in (made.warnings, spec.warnings()):
        assert "also had toy1. So it is no twin" in " ".join(warnings)
    assert twin_difference(plain.spec, spec) == twin_difference(spec, plain.spec) == "training data"


def test_a_decoder_whose_sources_have_only_a_digest_and_a_name_has_a_twin(plain, runs):
    """Release 0.1.0 stored them so."""
    sources = [replace(each, identity=None, marks="") for each in plain.spec.trained_on]
    old = Decoder(plain.spec.replace(trained_on=sources), plain.classifier)
    made = retrain(old, runs, TrainingOptions())
    assert twin_difference(old.spec, made.decoder.spec) is None
    assert "no twin" not in " ".join(made.warnings)
