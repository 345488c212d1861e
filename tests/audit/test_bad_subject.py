"""An audit counts the trials that a bad signal leaves out, and never passes on too many."""

import pytest
from bad_signals import BAD_SIGNALS

STUDY = """
events = { a = "left", b = "right" }
paradigm = "mi"
protocol = "run"
breaking_point = false
decoders = "classical"
attacks = [{ name = "weak", method = "fgsm", xi = 0.01 }]
subjects = { ann = "ann_*.fif" }
gates = [{ attacks = "weak", measure = "fooling_rate", at_most = 0.9 }]
"""


@pytest.mark.parametrize(
    ("seconds", "n_left_out", "outcome"), [(4, 2, "passed"), (22, 10, "invalid")]
)
def test_they_are_counted_and_too_many_void_the_verdict(
    toy_recording, save_recording, run_here, tmp_path, seconds, n_left_out, outcome
):
    for run in range(2):
        recording = toy_recording(run, n_trials=20, strength=12)
        spoiled = BAD_SIGNALS["zeros"].of(recording, 10.5, 9.5 + seconds)
        save_recording(spoiled, tmp_path / f"ann_{run}_raw.fif")
    (tmp_path / "study.toml").write_text(STUDY)
    results, _ = run_here(tmp_path / "study.toml")
    mean = results.baselines[0]
    assert (mean.left_out, mean.n_trials) == ({"flat": n_left_out}, 40 - n_left_out)
    assert (results.verdict.outcome, mean.valid) == (outcome, outcome == "passed")
    assert f"{n_left_out} for flat channels" in results.verdict.findings[0].text
    assert mean.bad_signal == (() if mean.valid else ("ann",))
