"""Proofs in Python and in an audit, beside the attacks on the same trials."""

import csv
import json

import numpy as np
import pytest

from neurojam.audit import evaluate, prove, read_study
from neurojam.audit.report import OutputFolder, write_outputs
from neurojam.audit.results.proofs import rounded_down
from neurojam.core import InputError
from neurojam.decoder import CertifiedTraining, Prover, train
from neurojam.jammer import craft
from toy_speller import LAYOUT, speller_recording

DECODERS = '[{ model = "eegnet", max_steps = 60 }, "classical"]'
EPOCHS = '[[attacks]]\nmethod = "pgd"\nbudget_uv = 2.0\n'


@pytest.fixture(scope="module")
def classical(toy_recording):
    return train(toy_recording(0, n_trials=12, strength=12), model="classical")


def test_no_template_leaves_less_than_is_proven(classical, toy_recording):
    seen, unseen = toy_recording(0, n_trials=12, strength=12), toy_recording(1, strength=12)
    proof = prove(classical, unseen)
    xi = float(np.median(proof.radii[0]))
    assert proof.valid
    assert proof.measures(xi)["rca"].value == 0.5
    assert proof.to_frame()["proven_uv"].tolist() == proof.model_dump()["proven_uv"]
    result = evaluate(classical, unseen, craft(classical, seen, xi=xi, method="tlm"))
    right = np.array([trial.attacked == trial.label for trial in result.trials])
    assert right[proof.proven(xi)].all()
    assert not prove(classical, seen).valid


def test_prove_names_what_is_missing(classical, toy_recording):
    unseen = toy_recording(1, n_trials=4)
    scaled = train(toy_recording(0, n_trials=8), model="classical", scaling="zscore")
    with pytest.raises(InputError, match="no proof for this decoder: its zscore scaling"):
        prove(scaled, unseen)
    with pytest.raises(InputError, match="Give a budget"):
        prove(classical, unseen, inject="Epoch").proven()


def test_training_for_a_budget_proves_more_there(toy_recording):
    fitted, checked, unseen = (toy_recording(seed, n_trials=10, n_channels=16) for seed in range(3))

    def median_radius(xi):
        options = {"model": "bandpower", "defence": CertifiedTraining(xi=xi), "max_steps": 60}
        return np.median(prove(train(fitted, validation=checked, **options), unseen).radii[0])

    assert median_radius(0.2) > 1.2 * median_radius(0.0)


def test_a_speller_is_proven_by_its_characters():
    decoder = train(
        speller_recording("ABCDEFGHI"), paradigm="speller", layout=LAYOUT, model="linear"
    )
    proof = prove(decoder, speller_recording("BAD", seed=1))
    least, _, most = np.sort(proof.character_radii[0])
    assert proof.measures(least)["character_accuracy"].value == 1
    assert proof.measures(1.01 * most)["character_accuracy"].value == 0


@pytest.mark.slow
def test_an_audit_gives_the_proof_beside_each_attack(write_study, run_here, tmp_path):
    results, _ = run_here(write_study(more=EPOCHS))
    write_outputs(results, OutputFolder(tmp_path))
    network, proven = json.loads((tmp_path / "results.json").read_text())["proofs"]
    assert (proven["form"], proven["contradictions"]) == ("band-power", [])
    budgets = [each for each in proven["budgets"] if each["subject"]]
    cases = [(each["added_to"], each["xi"] or each["budget_uv"]) for each in budgets]
    assert cases == [("stream", 0.01), ("stream", 3.0), ("epoch", 2.0)]
    assert all(each["proven"]["value"] <= each["attacked"]["value"] for each in budgets)
    assert (budgets[0]["proven"]["value"], budgets[1]["proven"]["value"]) == (1, 0)
    assert 0.01 < proven["breaking_points"][0]["xi"] < 3

    assert (network["form"], network["budgets"], network["breaking_points"]) == (None, [], [])
    texts = [finding.text for finding in results.verdict.findings]
    assert "none of the trials is proven to hold. No signal of up to" in texts[1]
    assert "There is no proof for it, since it is a neural network." in texts[0]
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as sheet:
        assert all(bool(r["proven"]) == (r["decoder"] != "eegnet") for r in csv.DictReader(sheet))
    assert "What is proven?" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_an_attack_that_turns_a_proven_trial_makes_the_audit_invalid(
    write_study, run_here, tmp_path, monkeypatch
):
    sound = Prover.trials
    monkeypatch.setattr(Prover, "trials", lambda *arguments: 100 * sound(*arguments))
    results, _ = run_here(write_study((DECODERS, '"classical"')), tmp_path / "cells")
    assert results.verdict.outcome == "invalid"
    assert "contradicts a proof" in results.verdict.headline
    assert all(results.proven(row) is None for row in results.rows)


@pytest.mark.slow
def test_a_pass_says_how_little_is_proven(write_study, run_here):
    gate = '[[gates]]\nmeasure = "bca"\nat_least = 0.6\n'
    results, _ = run_here(
        write_study((DECODERS, '"classical"'), ("[0.01, 3.0]", "0.01"), more=gate)
    )
    assert results.verdict.outcome == "passed"
    assert "Within xi 0.01, classical is proven to keep" in results.verdict.reason


@pytest.mark.slow
def test_a_mean_is_proven_at_the_microvolts_that_it_names(write_study, run_here):
    faint = '\nbob = "data/bob_1_raw.fif::unit=3e5"\n\n[[attacks]]'
    two = '["classical", { model = "classical", name = "other", seed = 1 }]'
    changes = (DECODERS, two), ("[0.01, 3.0]", "[0.03, 0.1]\ntransfer = true")
    results, _ = run_here(write_study(*changes, ("\n\n[[attacks]]", faint)))
    moved = [row for row in results.rows if row.condition.is_transfer]
    ann, bob, mean = (
        np.array([results.proven(row).value for row in moved if row.subject == name])
        for name in ("ann", "bob", None)
    )
    # At the microvolts of ann's template, less is proven of bob than at those of his own.
    shortfall = (ann + bob) / 2 - mean
    assert shortfall.min() > -1e-9
    assert shortfall.max() > 0.1


def test_the_twin_of_certified_training_learns_from_clean_windows(write_study):
    hardened = '{ model = "bandpower", defence = "certified" }'
    twin, defended = read_study(write_study((DECODERS, f"[{hardened}]"))).decoders
    assert (twin.hardening().xi, defended.hardening().xi) == (0, 0.05)
    assert (twin.name, twin.is_defended) == ("bandpower certified, undefended", False)


def test_a_lower_limit_is_never_rounded_up():
    limits = [0.0, 0.01299, 0.999, 1.29, 129.99]
    assert list(map(rounded_down, limits)) == [0.0, 0.012, 0.99, 1.2, 129.9]
