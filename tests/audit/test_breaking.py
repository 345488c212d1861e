"""The breaking point, and the audit of a decoder's file that leads with it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from neurojam.audit import decoder_study, evaluate, read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.results.breaking import Rung, breaking_point, first_break
from neurojam.audit.results.rows import PooledTrials
from neurojam.cli.app import app
from neurojam.core import InputError
from neurojam.decoder import Decoder, train
from neurojam.jammer import craft
from neurojam.jammer.attacks import LADDER, Ladder
from neurojam.streamer import read_recording

EVENTS = {"a": "left", "b": "right"}
WHO = ("within", "decoder", "ann")


def rung(xi, n_wrong, attack="auto"):
    """Of ten trials of each class, the first ``n_wrong`` of class 0 go to class 1."""
    choices = np.repeat([0, 1], 10)
    choices[:n_wrong] = 1
    return Rung(xi, 10 * xi, attack, choices[None, None])


@pytest.fixture(scope="module")
def trials():
    zeros, labels = np.zeros(20, int), np.repeat([0, 1], 10)
    return PooledTrials(zeros, zeros, zeros, labels, labels[None, None], 0)


def test_it_is_the_first_budget_that_takes_half_of_the_accuracy_above_chance(trials):
    ladder = [rung(0.1, 0), rung(0.2, 4), rung(0.4, 5), rung(0.8, 10), rung(2, 4)]
    point = breaking_point(WHO, trials, ladder, [])
    assert (point.xi, point.least_uv) == (0.4, 4)
    assert point.attacked_bca.value == point.threshold == 0.75
    assert (point.xi_low, point.xi_high) == (0.1, 0.8)

    others = [rung(0.15, 9, "mine"), rung(0.05, 1, "weak")]
    assert breaking_point(WHO, trials, ladder, [], others).attack == "mine"
    unbroken = breaking_point(WHO, trials, [rung(0.1, 0), rung(2, 0)], [])
    assert (unbroken.xi, unbroken.high, unbroken.xi_low) == (None, None, 2)


@pytest.mark.parametrize(("n_trials", "run"), [(15, 1), (60, 1), (400, 5)])
def test_the_interval_covers_the_true_point(n_trials, run):
    """Each trial of class 0 turns at a budget of its own, the same for ``run`` in a row."""
    rng, budgets, covered = np.random.default_rng(0), np.linspace(-4, 4, 41), []
    labels = np.arange(n_trials) * 2 // n_trials
    for _ in range(150):
        turns = np.where(labels, np.inf, rng.standard_normal(n_trials // run).repeat(run))
        right = (budgets[:, None] < turns).astype(float)
        _, low, high = first_break(labels, np.ones(n_trials), right, run - 1, 0.5)
        ends = np.array([-np.inf, *budgets, np.inf])[[low, high + 1]]
        covered.append((ends[0] <= 0.001 and ends[1] >= 0, np.ptp(ends.clip(-4, 4))))
    coverage, width = np.mean(covered, axis=0)
    assert coverage >= 0.93
    assert width < 14 * np.sqrt(run / n_trials)


@pytest.fixture(scope="module")
def given(toy_files, tmp_path_factory):
    """A classical decoder's file with an awkward name, its training run, and another."""
    paths = [toy_files / "data" / f"ann_{number}_raw.fif" for number in (2, 10)]
    file = tmp_path_factory.mktemp("given") / 'my "$lab" [1].safetensors'
    train([read_recording(paths[0])], events=EVENTS, model="classical").save(file)
    return file, *paths


def test_a_decoders_file_is_audited_with_no_study(given, tmp_path):
    file, seen, unseen = given
    words = [
        "audit",
        file,
        unseen,
        seen,
        "--out",
        tmp_path,
        "--jobs",
        1,
        "--budget-uv",
        20,
        "--json",
    ]
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    printed, record = json.loads(done.stdout), json.loads((tmp_path / "results.json").read_text())
    assert (done.exit_code, printed["verdict"]) == (0, "measured")
    (point,) = printed["breaking_points"]
    assert record["breaking_points"] == [point]
    assert 0 < point["low"] < point["max_uv"] <= point["high"]
    assert f"breaks at {point['max_uv']:.1f} \N{MICRO SIGN}V" in printed["headline"]
    assert {(row["xi"], row["budget_uv"], row["n_test_trials"]) for row in record["rows"]} == {
        (None, 20, 18)
    }
    assert [row["max_uv"] for row in record["rows"]] == pytest.approx([20] * 6)
    page = (tmp_path / "report.html").read_text()
    assert page.index("breaks at") < page.index("<main>")
    assert page.rpartition("<h2>")[2].startswith("What to do next")

    # `evaluate` finds the same of templates that were crafted on the training run alone.
    decoder, test = Decoder.load(file), [read_recording(unseen)]
    ladder = craft(decoder, seen, xi=LADDER, method=Ladder())
    clean = evaluate(decoder, test).to_json()["clean"]["bca"]
    left = [evaluate(decoder, test, each).to_json()["attacked"]["bca"] for each in ladder]
    first = next(each for each, bca in zip(ladder, left, strict=True) if bca <= (clean + 0.5) / 2)
    assert tuple(each.xi for each in ladder) == LADDER
    assert (point["xi"], point["max_uv"]) == pytest.approx((first.xi, first.max_uv))


def test_a_noisy_electrode_does_not_make_a_decoder_look_robust(
    toy_recording, save_recording, write_study, run_here, tmp_path
):
    paths = [tmp_path / f"{seed}_raw.fif" for seed in (0, 1)]
    for seed, path in enumerate(paths):
        recording = toy_recording(seed)
        save_recording(replace(recording, data=recording.data * [[1], [1], [1], [10]]), path)
    train([read_recording(paths[0])], events=EVENTS, model="classical").save(
        tmp_path / "d.safetensors"
    )
    (tmp_path / "study.toml").write_text(decoder_study(tmp_path / "d.safetensors", paths).text)
    results, _ = run_here(tmp_path / "study.toml")
    (point,) = results.to_json()["breaking_points"]
    assert point["uniform"]["low"] < point["uniform"]["max_uv"] < point["max_uv"] / 5
    assert f"and at {point['uniform']['max_uv']:.1f} \N{MICRO SIGN}V if" in results.verdict.headline


def test_a_copy_of_a_run_is_not_both_trained_and_tested_on(
    toy_files, save_recording, write_study, tmp_path
):
    whole = read_recording(toy_files / "data" / "ann_2_raw.fif")
    save_recording(whole.crop(0, whole.stop - 200), tmp_path / "copy_raw.fif")
    both = f'["data/ann_*_raw.fif", "{tmp_path}/copy_raw.fif"]'
    with pytest.raises(InputError, match=r"copy_raw\.fif holds the same signal"):
        prepare(read_study(write_study(('"data/ann_*_raw.fif"', both))))
    with pytest.raises(InputError, match="same signal"):
        train([whole, read_recording(tmp_path / "copy_raw.fif")], model="classical")


def test_one_class_alone_is_not_tested(given, save_recording, tmp_path):
    file, seen, unseen = given
    recording = read_recording(unseen)
    events = tuple(each for each in recording.events if each.label == "a")
    save_recording(replace(recording, events=events), tmp_path / "left_raw.fif")
    with pytest.raises(InputError, match="is of the class left"):
        prepare(decoder_study(file, [seen, tmp_path / "left_raw.fif"]))


def test_it_needs_data_to_craft_on_and_data_to_test_on(given):
    file, seen, unseen = given
    for recordings, message in [
        ([], "Name the recordings"),
        ([seen], "^No recording is left to test on"),
        ([unseen], "^No recording is left to craft on.*ann_2_raw.fif"),
    ]:
        with pytest.raises(InputError, match=message):
            prepare(decoder_study(file, recordings))


def test_the_rest_of_a_recording_that_was_partly_trained_on_is_tested(toy_files, tmp_path):
    path = toy_files / "data" / "bob_1_raw.fif"
    whole = read_recording(path)
    split = 2 * whole.stop // 3
    train([whole.crop(0, split)], events=EVENTS, model="classical").save(tmp_path / "d.safetensors")
    (victim,) = prepare(decoder_study(tmp_path / "d.safetensors", [path]))[1].decoder_cells
    segments = [
        [(each.start, each.stop) for each in part] for part in (victim.known, victim.split.test)
    ]
    assert segments == [[(0, split)], [(split, whole.stop)]]


@pytest.mark.parametrize("options", [{"xi": 1.5, "timing": "locked"}, {"budget_uv": 12.0}])
def test_a_study_tests_a_template_of_the_users_own(given, write_study, run_here, options):
    file, seen, unseen = given
    decoder = Decoder.load(file)
    template = craft(decoder, [read_recording(seen)], target="left", method="tlm", **options)
    attack = 'name = "stream"\ntargets = "left"\nxi = [0.01, 3.0]\nmax_steps = 25'
    path = write_study(
        (attack, "template = 'mine.safetensors'"),
        ('[{ model = "eegnet", max_steps = 60 }, "classical"]', "'lab.safetensors'"),
        ("folds = 3", "folds = 1"),
    )
    template.save(path.with_name("mine.safetensors"))
    decoder.save(path.with_name("lab.safetensors"))
    _, row = run_here(path)[0].to_json()["rows"]
    wanted = evaluate(decoder, [read_recording(unseen)], template).to_json()
    assert {name: each["value"] for name, each in row["attacked"].items()} == wanted["attacked"]
    assert wanted["attacked"]["fooling_rate"] > 0.2
    assert (row["attack"], row["target"], row["max_uv"]) == ("mine", "left", template.max_uv)

    craft(decoder, [read_recording(unseen)], method="tlm").save(path.with_name("mine.safetensors"))
    with pytest.raises(InputError, match="No recording is left to test on"):
        prepare(read_study(path))


def test_a_rival_ladder_of_the_same_budgets_leaves_the_interval_below_the_point(trials):
    ladder = [rung(0.1, 0), rung(0.2, 0), rung(0.4, 0)]
    rival = [rung(0.1, 0, "rival"), rung(0.2, 10, "rival"), rung(0.4, 10, "rival")]
    point = breaking_point(WHO, trials, ladder, [], rival)
    assert (point.attack, point.xi_low, point.xi, point.xi_high) == ("rival", 0.1, 0.2, 0.2)
