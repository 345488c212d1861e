"""A recording is decided alike in every form, and never on what is not EEG."""

import json
from dataclasses import replace

import mne
import numpy as np
import pytest
from typer.testing import CliRunner

from neurojam.audit import evaluate
from neurojam.cli.app import app
from neurojam.core import InputError
from neurojam.decoder import train
from neurojam.jammer import craft
from neurojam.streamer import read_recording


def decisions(decoder, source, template=None):
    trials = evaluate(decoder, [read_recording(source)], template).trials
    return [(trial.label, trial.clean, trial.attacked) for trial in trials]


def test_one_real_run_in_many_forms(real_eeg, tmp_path):
    runs = [real_eeg / f"eegmmidb/S042/S042R{run:02}.edf" for run in (6, 10, 14)]
    events = {"T1": "fists", "T2": "feet"}
    decoder = train(list(map(read_recording, runs[:2])), events=events, max_steps=40, device="cpu")
    template = craft(decoder, [], method="noise", timing="locked", xi=1.0)
    expected = decisions(decoder, runs[2], template)
    assert len({clean for _, clean, _ in expected}) == 2

    with mne.use_log_level("error"):
        raw = mne.io.read_raw(runs[2], preload=True)
        raw.save(tmp_path / "a_raw.fif")
        raw.export(tmp_path / "a.vhdr")
        raw.to_data_frame().to_csv(tmp_path / "a.csv", index=False, float_format="%.6g")
        raw.annotations.save(tmp_path / "a_events.txt")
        shuffled = raw.copy().reorder_channels(np.random.default_rng(0).permutation(raw.ch_names))
        shuffled.rename_channels(lambda name: name.lower().rstrip("."))
        faster = raw.copy().resample(250)
    table = f"{tmp_path / 'a.csv'}::event_table={{stem}}_events.txt"
    for source in (tmp_path / "a_raw.fif", tmp_path / "a.vhdr", table, shuffled):
        assert decisions(decoder, source, template) == expected
    pairs = zip(decisions(decoder, faster, template), expected, strict=True)
    assert sum(found != wanted for found, wanted in pairs) <= 1


def test_another_rate_is_resampled_and_cues_keep_their_own_positions(toy_decoder, toy_recording):
    recording = toy_recording(1)
    faster = recording.resampled(500.0)
    before, after = (evaluate(toy_decoder, [each]).trials for each in (recording, faster))
    assert [trial.clean for trial in after] == [trial.clean for trial in before]
    assert [trial.sample for trial in after] == [event.sample for event in faster.events]
    with pytest.raises(InputError, match="64 Hz, too little"):
        evaluate(toy_decoder, [recording.resampled(64.0)])


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e3, 1e6])
def test_amplitudes_that_cannot_be_eeg_are_refused(toy_decoder, toy_recording, scale):
    recordings = [replace(each, data=each.data * np.float32(scale)) for each in [toy_recording(1)]]
    for use in (train, lambda x: craft(toy_decoder, x), lambda x: evaluate(toy_decoder, x)):
        with pytest.raises(InputError, match=r"cannot be EEG.*`unit`"):
            use(recordings)


def test_holes_bad_spans_and_dropouts_are_never_decided_silently(toy_decoder, toy_recording):
    recording = toy_recording(1)
    cues = [event.sample for event in recording.events]
    recording.data[2, cues[3] + 201] = np.nan
    recording.data[1, cues[8] + 150 : cues[9]] = 7.0
    recording = replace(recording, bad_spans=((cues[5] + 300, cues[5] + 301),))
    result = evaluate(toy_decoder, [recording], craft(toy_decoder, [], method="noise"))
    assert set(cues) - {trial.sample for trial in result.trials} == {cues[3], cues[5], cues[8]}
    assert result.left_out == {"missing": 2, "flat": 1}
    assert result.warnings[1] == "1 trial(s) of toy1 are left out for flat channels: C2."
    assert np.isfinite(result.spr_db)

    decoder = train([recording], scaling="moving", max_steps=5, device="cpu")
    assert decoder.spec.notes == (
        "3 trial(s) were left out of training: 2 for missing samples, 1 for flat channels.",
    )
    recording.data[2, 500:] = np.nan
    with pytest.raises(InputError, match="most samples of C3 are missing"):
        evaluate(toy_decoder, [recording])


def test_what_is_flat_for_a_while_does_not_shrink_the_budget(toy_recording):
    clean = train([toy_recording(0)], model="classical").spec.spread_uv
    padded, railed = toy_recording(0), toy_recording(1)
    padded.data[:, padded.n_times * 6 // 10 :] = 0
    np.testing.assert_allclose(train([padded], model="classical").spec.spread_uv, clean, rtol=0.1)
    railed.data[2, : railed.n_times // 3] = 187_500
    assert train([toy_recording(0), railed], model="classical").spec.ch_names == ("C1", "C2", "C4")
    railed.data[:] = 0
    with pytest.raises(InputError, match="Every channel of toy1 is flat"):
        train([toy_recording(0), railed], model="classical")


def test_a_class_with_no_trial_is_named(toy_decoder, toy_recording):
    recording = toy_recording(1)
    events = tuple(cue._replace(label=cue.label.replace("b", "bee")) for cue in recording.events)
    warnings = evaluate(toy_decoder, [replace(recording, events=events)]).warnings
    assert any("No trial is of the class b," in text for text in warnings)


def test_the_commands_take_the_reading_options(tmp_path, toy_decoder, toy_recording):
    recording = toy_recording(1)
    np.savetxt(tmp_path / "run.csv", recording.data.T * 1e-6, "%.8g", ",")
    rows = [f"{sample},{label}" for sample, label in recording.events]
    (tmp_path / "run.tsv").write_text("\n".join(["sample,label", *rows]))
    toy_decoder.save(tmp_path / "decoder")
    command = ["evaluate", str(tmp_path / "decoder"), str(tmp_path / "run.csv"), "--json"]
    command += ["--sfreq=128", "--names=c1,c2,c3,c4", "--event-table={stem}.tsv"]
    assert "--unit" in str(CliRunner().invoke(app, command).exception)
    trials = json.loads(CliRunner().invoke(app, [*command, "--unit=V"]).stdout)["trials"]
    expected = evaluate(toy_decoder, [recording]).trials
    assert [trial["clean"] for trial in trials] == [trial.clean for trial in expected]
    assert trials[0]["recording"] == str(tmp_path / "run.csv")
