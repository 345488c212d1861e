import json

import numpy as np
import pytest
from typer.testing import CliRunner

from neurojam.audit import defences
from neurojam.cli.app import app
from neurojam.core import InputError
from neurojam.decoder import train
from neurojam.jammer import craft, jittered
from neurojam.streamer import simulate


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def test_train_a_hardened_decoder_and_watch_a_recording(tmp_path):
    from neurojam.decoder import Decoder

    decoder, template = tmp_path / "decoder", tmp_path / "template"
    options = "--paradigm=ern", "--defence=Adversarial", "--max-steps=2", "--json"
    trained = json.loads(run("train", "simulated:ern", "--out", decoder, *options))
    assert trained["defence"] == "adversarial"
    craft(Decoder.load(decoder), [], method="noise").save(template)

    clean = json.loads(run("detect", decoder, "simulated:ern:1:2", "--json"))
    assert (clean["n_alarms"], clean["simulated"], clean["warnings"]) == (0, True, [])
    assert clean["thresholds"] == trained["detector"]
    table = run("detect", decoder, "simulated:ern:1:2", "--template", template).splitlines()
    assert table[2].split()[3] == "1"
    assert "on simulated EEG" in table[3]


def test_a_jittered_template_keeps_its_budget_and_loses_its_period(toy_decoder, toy_recording):
    template = craft(toy_decoder, [], method="noise", xi=1.0)
    varied = jittered(template, 0.25)
    assert np.isin(varied.pattern, template.pattern).all()
    steady, hidden = (
        defences.watch(toy_decoder, [toy_recording(1, n_trials=8)], each).recordings[0]
        for each in (template, varied)
    )
    assert steady.alarms_s == (8.0,)
    assert hidden.readings[-1].repeating < steady.readings[-1].repeating / 2


def test_a_spellers_text_goes_on_from_one_recording_to_the_next():
    own, first, second = (simulate("speller", run=run, n_trials=180) for run in (1, 2, 3))
    decoder = train(own, model="classical")
    template = craft(decoder, own, method="noise", xi=1.0)
    both = defences.watch(decoder, [first, second], template.spelling("HELLO_"))
    alone = defences.watch(decoder, second, template.spelling("LO_"))
    assert both.recordings[1].readings == alone.recordings[0].readings
    assert alone.n_alarms == 1


def test_a_result_shows_its_warnings(toy_decoder, toy_recording):
    assert "used to calibrate the detector" in repr(defences.watch(toy_decoder, toy_recording(0)))


def test_bad_requests(toy_decoder, toy_recording):
    locked = craft(toy_decoder, [], method="noise", timing="locked")
    with pytest.raises(InputError, match="Only a free template"):
        jittered(locked, 0.1)
    with pytest.raises(InputError, match="needs 8 s"):
        defences.watch(toy_decoder, [toy_recording(1).crop(0, 900)])
