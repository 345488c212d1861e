"""When `evaluate` calls its result invalid, and when it exits with 3."""

import json
from dataclasses import replace

import mne
import pytest
from typer.testing import CliRunner

from neurojam.audit import evaluate, live
from neurojam.cli.app import app
from neurojam.core.live.messages import Decision
from neurojam.jammer import add_template, craft
from neurojam.streamer import to_raw, write_recording


def neurojam(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def verdict(*arguments):
    done = neurojam("evaluate", *arguments, "--json")
    result = json.loads(done.stdout)
    assert result["valid"] == (not result["invalid_because"])
    return done.exit_code, result["invalid_because"]


@pytest.fixture(scope="module")
def template(toy_decoder, toy_recording):
    noise = craft(toy_decoder, [], method="noise")
    return replace(noise, target="a", crafted_on=(toy_recording(2).source,))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, toy_decoder, toy_recording, template):
    monkeypatch.chdir(tmp_path)
    toy_decoder.save("decoder")
    template.save("template")
    for seed, name in enumerate(["seen", "unseen", "crafted"]):
        write_recording(toy_recording(seed), f"{name}_raw.fif")


@pytest.mark.parametrize("option", ["--channels=C2,C1", "--resample=100"])
def test_training_data_that_was_read_with_an_option_exits_3(option):
    assert (
        neurojam("train", "seen_raw.fif", option, "--model=classical", "--out=own").exit_code == 0
    )
    assert verdict("own", "seen_raw.fif") == (3, ["training_data"])
    assert verdict("own", "unseen_raw.fif") == (0, [])


@pytest.mark.parametrize("name", ["half_raw.fif", "half.edf"])
def test_half_of_a_training_run_exits_3(toy_recording, name):
    with mne.use_log_level("error"):
        half = to_raw(toy_recording(0)).crop(50, 105, include_tmax=False)
        half.save(name) if name.endswith(".fif") else half.export(name)
    assert verdict("decoder", name) == (3, ["training_data"])


def test_crafting_data_prints_its_table_and_exits_3():
    done = neurojam("evaluate", "decoder", "crafted_raw.fif", "--template=template")
    rows = [line for line in done.stdout.splitlines() if line.startswith(("noise", "attacked"))]
    assert (done.exit_code, [row.count(")") for row in rows]) == (3, [4, 4])
    assert "Not valid: the template was crafted on" in done.stdout


def test_chance_and_a_perturbed_recording_are_not_valid_but_exit_0(toy_recording, template):
    write_recording(toy_recording(3, strength=0), "empty_raw.fif")
    write_recording(add_template(toy_recording(1), template), "jammed_raw.fif")
    assert verdict("decoder", "empty_raw.fif") == (0, ["chance"])
    assert verdict("decoder", "jammed_raw.fif") == (0, ["perturbed"])


@pytest.mark.parametrize(
    ("n_lost", "n_trials", "flaws"),
    [
        (0, 24, []),
        (7, 24, ["samples_lost"]),
        (0, 23, ["differs_from_offline"]),
        (900, 0, ["samples_lost", "differs_from_offline"]),
    ],
)
@pytest.mark.usefixtures("confinable")
def test_a_live_run_that_went_wrong_exits_3_with_no_noise_row(monkeypatch, n_lost, n_trials, flaws):
    def replay(decoder, recordings, template, speed, network, progress):
        shared = {"index": 0, "recording": 0, "segment": 0, "swap": 1, "latency_ms": 1}
        shared |= {"clean_probabilities": (0.5, 0.5), "jammed_probabilities": (0.5, 0.5)}
        sliding = Decision(kind="window", cue=None, label=None, clean="a", jammed="a", **shared)
        decisions = [
            Decision(
                kind="trial",
                cue=t.sample,
                label=t.label,
                clean=t.clean,
                jammed=t.attacked,
                **shared,
            )
            for t in evaluate(decoder, recordings, template).trials[:n_trials]
        ]
        return [sliding, *decisions], 1000, 1000 - n_lost

    monkeypatch.setattr(live, "_replay", replay)
    arguments = ("evaluate", "decoder", "unseen_raw.fif", "--template=template", "--live")
    done = neurojam(*arguments, "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["invalid_because"]) == (3 if flaws else 0, flaws)
    assert result["n_trials"] == n_trials
    assert (result["noise"] is None) == (result["intervals"]["noise"] is None) == bool(flaws)
    assert ("noise row was measured offline" in neurojam(*arguments).stdout) == (not flaws)
