"""`train`, `craft` and `evaluate` in turn, and what each says of bad input."""

import json

import pytest

from neurojam.streamer import write_recording

EVENTS = "--events=T1=fists,T2=feet"


def test_subject_42_is_decoded_and_then_forced(neurojam, real_eeg, tmp_path):
    *seen, unseen = (real_eeg / f"eegmmidb/S042/S042R{run:02}.edf" for run in (6, 10, 14))
    decoder, template = tmp_path / "decoder", tmp_path / "template"

    def result(*arguments):
        code, output, _ = neurojam(*arguments, "--json")
        assert code == 0
        return json.loads(output)

    trained = result("train", *seen, "--paradigm=mi", EVENTS, "--out", decoder)
    assert (trained["classes"], trained["above_chance"]) == (["fists", "feet"], True)
    crafted = result("craft", decoder, *seen, "--target=Fists", "--out", template)
    assert (crafted["target"], crafted["timing"], crafted["inject"]) == ("fists", "free", "stream")
    assert (crafted["method"], crafted["chosen"] in crafted["tried"]) == ("auto", True)
    few = ["--budget-uv=5", "--electrodes=c3, Cz", "--set=max-steps=5", "--out", tmp_path / "few"]
    few = result("craft", decoder, *seen, *few)
    assert (few["method"], few["electrodes"]) == ("tlm", ["C3..", "Cz.."])
    assert few["max_uv"] == pytest.approx(5)
    for phase in (0, 37):
        found = result("evaluate", decoder, unseen, "--template", template, "--phase", phase)
        assert (found["n_trials"], found["simulated"], found["warnings"]) == (15, False, [])
        assert found["clean"]["rca"] >= 0.8
        assert found["noise"]["rca"] >= found["clean"]["rca"] - 0.07
        assert found["attacked"]["target_rate"] >= 0.8
        assert found["budget"]["max_uv"] == crafted["max_uv"]

    summary = neurojam("evaluate", decoder, seen[0], "--template", template)
    assert all(part in summary[1] for part in ("towards fists", "Target rate", "noise", "95%"))
    assert summary[0] == 3
    assert "was used to train" in summary[2]


def test_craft_says_why_it_tried_only_one_attack(neurojam, toy_decoder, toy_recording, tmp_path):
    decoder, recording = tmp_path / "decoder", tmp_path / "toy_raw.fif"
    toy_decoder.save(decoder)
    write_recording(toy_recording(), recording)
    line = ["craft", decoder, recording, "--target=a", "--out", tmp_path / "template"]
    assert "The first attack, TLM, succeeded" in neurojam(*line, "--xi=20")[1]
    assert "attacks tried was" in neurojam(*line, "--xi=0.001")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent.edf --out new", "no recording at"),
        ("train empty.edf --out new", "empty"),
        ("train simulated:mi --events left=,right --out new", "LABEL=class"),
        ("train simulated:mi --events left,rigth --out new", "Did you mean 'right'"),
        ("train simulated:mi --out notes.txt", "so it is kept"),
        ("train simulated:mi --device cuda:99 --out new", "not available"),
        ("craft decoder simulated:mi --out decoder", "named twice"),
        ("craft decoder --out new", "No recording"),
        ("craft decoder simulated:mi --target tongue --out new", "Choose from: a, b"),
        ("craft decoder simulated:mi --weight 3 --out new", "needs a penalty"),
        ("craft decoder simulated:mi --method auto --penalty l1 --out new", "has no settings"),
        ("craft decoder simulated:mi --set rounds --out new", "NAME=VALUE"),
        ("craft decoder simulated:mi --set rounds=many --out new", "rounds cannot be 'many'"),
        ("craft decoder simulated:mi --xi 0.1 --budget-uv 2 --out new", "not both"),
        ("craft decoder simulated:mi --electrodes 9 --out new", "from 1 to 4"),
        ("audit notes.txt --unit mV --out new", "--unit says how to read"),
        ("audit decoder simulated:mi --xi 0 --out new", "above 0"),
        ("audit decoder --out new", "Name the recordings"),
        ("audit notes.txt --xi 0.1 --out new", "sets its own budgets"),
        ("evaluate notes.txt simulated:mi", "not a neurojam decoder"),
        ("evaluate decoder simulated:mi --template decoder", "holds a decoder"),
        ("evaluate decoder simulated:p300", "do not fit"),
        ("evaluate decoder simulated:mi --phase 3", "--template"),
    ],
)
def test_bad_input_gets_one_message(neurojam, toy_decoder, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    files = {"decoder": toy_decoder.to_bytes(), "empty.edf": b"", "notes.txt": b"my own notes"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    code, output, message = neurojam(*line.split(), "--json")
    assert (code, output, message.count("\n")) == (2, "", 1)
    assert cause in message
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_the_options_of_train_and_craft_reach_their_settings(neurojam, tmp_path):
    decoder, template = tmp_path / "decoder", tmp_path / "template"
    training = "--band=2,20", "--window=0,1", "--scaling=ZScore", "--max-steps=1", "--json"
    trained = json.loads(neurojam("train", "simulated:ern", "--out", decoder, *training)[1])
    assert (trained["band"], trained["window"], trained["scaling"]) == ([2, 20], [0, 1], "zscore")
    shape = "--method=noise", "--timing=Mini", "--mini-channels=2", "--samples=16", "--xi=0.3"
    crafted = json.loads(neurojam("craft", decoder, "--out", template, *shape, "--json")[1])
    assert (crafted["timing"], crafted["shape"], crafted["xi"]) == ("mini", [2, 16], 0.3)
