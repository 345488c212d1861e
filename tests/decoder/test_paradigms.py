import json

import numpy as np
import pytest

from neurojam.audit import decoder_study, evaluate
from neurojam.core import InputError
from neurojam.decoder import PARADIGMS, Decoder, Paradigm, Preprocessing, Schedule, Windower, train
from neurojam.decoder.training.task import choose_task
from neurojam.jammer import craft

OWN = Paradigm(
    name="own",
    title="Our own",
    summary="bursts of alpha",
    band=(8, 16),
    window=(0, 1.5),
    hop=0.5,
    timing="locked",
    schedule=Schedule(max_steps=7),
)


def test_a_paradigm_decides_all_and_travels_in_the_file(toy_recording, tmp_path):
    train(toy_recording(n_trials=12), paradigm=OWN).save(tmp_path / "own.safetensors")
    decoder = Decoder.load(tmp_path / "own.safetensors")
    spec, unseen = decoder.spec, toy_recording(1, n_trials=4)
    assert OWN.name not in PARADIGMS
    assert (spec.paradigm, spec.validation.steps) == (OWN, 7)
    assert (spec.preprocessing.band, spec.preprocessing.window) == ((8, 16), (0, 1.5))
    windows = Windower(spec, unseen.ch_names, unseen.sfreq).push(next(unseen.chunks(1000)))
    assert set(np.diff([each.start for each in windows if each.kind == "window"])) == {64}
    assert len(decoder.examples([unseen], "stream").trial) == 4  # It has no shifted copies.
    assert craft(decoder, [], method="noise").timing == "locked"
    assert decoder_study(tmp_path / "own.safetensors", ["run.fif"]).paradigm == OWN


@pytest.mark.parametrize("evoked", [False, True])
def test_the_classical_decoder_asks_whether_it_is_evoked(toy_recording, evoked):
    decoder = train(toy_recording(), paradigm=OWN.replace(evoked=evoked), model="classical")
    assert bool(len(decoder.classifier.prototypes)) == evoked


def test_the_band_decides_what_the_decoder_hears(toy_recording):
    """The classes differ at 12 Hz."""
    seen, unseen = toy_recording(0), toy_recording(1)
    decoders = [train(seen, band=band, model="classical") for band in [(8, 16), (30, 50)]]
    within, beside = (evaluate(each, [unseen]).to_json()["clean"]["bca"] for each in decoders)
    assert within > 0.9 > 0.75 > beside


def test_decimation_leaves_room_for_a_high_band():
    assert Preprocessing.of(PARADIGMS["mi"], 1000).decim == 8
    assert Preprocessing.of(PARADIGMS["mi"].replace(band=(60, 100)), 1000).decim == 3


@pytest.mark.parametrize(
    ("window", "every", "shifts"),
    [
        ((1, 3), 4.5, (0.5, 1)),
        ((0.5, 2.5), 4.5, (0, 1)),
        ((2, 5), 6, (0.5, 0)),
        ((0, 2), 2, (0, 0)),
    ],
)
def test_a_windows_copies_stay_within_the_trial(toy_recording, window, every, shifts):
    paradigm, _ = choose_task([toy_recording(every=every)], None, None, window=window)
    assert (paradigm.shift_earlier, paradigm.shift_later) == pytest.approx(shifts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band": (8, 70)}, "needs a sampling rate above 140 Hz"),
        ({"band": (30, 8)}, "`band` cannot be .* the smaller first"),
        ({"band": 8}, "`band` cannot be 8. Give two numbers"),
        ({"band": (0, 30)}, "`band` cannot be 0.0"),
        ({"window": (2, 1)}, "`window` cannot be .* the smaller first"),
        ({"window": (0, float("inf"))}, "`window` cannot be inf"),
        ({"window": (-2, -1)}, "must end after its cue"),
        ({"window": (1, 1.001)}, "from one sample"),
        ({"window": (1, 1.1)}, "EEGNet needs windows of at least 32 samples.*longer `window`"),
        ({"window": (1, 59), "paradigm": "mi"}, "no whole trial"),
    ],
)
def test_a_bad_band_or_window(toy_recording, options, message):
    with pytest.raises(InputError, match=message):
        train(toy_recording(n_trials=8), **options)


def test_the_command_takes_a_band_a_window_and_settings(neurojam, tmp_path):
    line = "train", "simulated:mi::channels=C3,C4", "--max-steps=1", "--out", tmp_path / "new"
    options = "--band 8,30 --window -0.5,2 --defence Adversarial --set xi=0.3 --json"
    result = json.loads(neurojam(*line, *options.split())[1])
    assert (result["paradigm"], result["band"], result["window"]) == ("mi", [8, 30], [-0.5, 2])
    assert Decoder.load(tmp_path / "new").defence.xi == result["defence_settings"]["xi"] == 0.3
    for options, message in [
        ("--band 30,8", "--band cannot be '30,8'"),
        ("--window 1", "--window cannot be '1'"),
        ("--paradigm p30", "Did you mean 'p300'"),
        ("--set xi=0.3", "Add --defence adversarial"),
        ("--defence peers --defence-xi 0.3", "Add --defence adversarial"),
        ("--model bandpower --defence-xi 0.3", "Add --defence certified"),
        ("--defence adversarial --set xi=0.3 --defence-xi 0.3", "given twice"),
        ("--defence adversarial --set x=1", "Did you mean 'xi'"),
    ]:
        code, _, messages = neurojam(*line, *options.split())
        assert code == 2
        assert message in " ".join(messages.split())
