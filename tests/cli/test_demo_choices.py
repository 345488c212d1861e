"""Options of `demo` that contradict each other are refused before anything is read or made."""

import pytest

from neurojam import audit
from neurojam.cli.commands.demo_plans import Demo
from neurojam.core.live.address import free_port
from neurojam.streamer import Source

OWN = ["--decoder=mine.safetensors", "run.edf"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*OWN, "--model=eegnet"], "--model says how to train"),
        ([*OWN, "--paradigm=p300"], "--paradigm says how to train"),
        ([*OWN, "--events=a,b"], "--events says how to train"),
        ([*OWN, "--seed=1"], "--seed says how to train"),
        ([*OWN, "--record=5"], "--record is for another program's stream"),
        ([*OWN, "--network", "--peers=localhost"], "--peers is for another program's stream"),
        ([*OWN, "--source=amp", "--speed=2"], "--speed is for a replay"),
        ([*OWN, "--source=amp", "--unit=furlongs"], "furlongs"),
        ([*OWN, "--source=amp", "--peers=localhost"], "needs --network"),
        (["--decoder=mine.safetensors"], "--decoder needs EEG"),
        (["--source=amp", "--unit=V"], "--source needs a decoder"),
        (["--trust-code"], "--trust-code is for the file of --decoder"),
    ],
)
@pytest.mark.usefixtures("confinable")
def test_they_are_refused_by_name(neurojam, tmp_path, arguments, cause):
    code, _, messages = neurojam("demo", f"--home={tmp_path}", f"--port={free_port()}", *arguments)
    assert (code, cause in messages) == (2, True), messages
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("defence", "is_said"), [("peers", True), (None, False), ("none", False)])
def test_a_defence_that_does_not_suit_the_model_is_not_dropped_in_silence(
    tmp_path, monkeypatch, capsys, defence, is_said
):
    assets = audit.DemoAssets(folder=tmp_path, reused=False, files={}, warnings=[], defences=[])
    monkeypatch.setattr(audit, "prepare_demo", lambda *_: assets)
    asked = Demo([Source("simulated:p300")], None, defence, tmp_path, "cpu")
    assert "--harden" not in " ".join(asked.train(audit.TrainingOptions()).serving)
    assert ("There is no hardened twin: the" in capsys.readouterr().err) == is_said
