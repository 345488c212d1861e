"""The examples of the guide run as they are printed: each `sh`, `python` and file block."""

import re
import shlex
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import mne
import numpy as np
import pytest
from typer.testing import CliRunner

from neurojam.audit import evaluate
from neurojam.cli.app import app
from neurojam.core import Template
from neurojam.core.confine import CONFIG, confine_ports
from neurojam.core.live.address import free_port
from neurojam.decoder import Decoder, train
from neurojam.jammer import craft
from neurojam.streamer import read_recording

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs/guide"


@pytest.fixture
def run_page(real_eeg, tmp_path, monkeypatch):
    """Runs a page in a folder with subject 42's runs. Gives its variables and what it printed."""
    for path in (real_eeg / "eegmmidb/S042").iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LSLAPICFG", str(CONFIG))  # Even if a page were to leave that out.
    bench = uuid.uuid4().hex[:8]

    def shell(line, printed):
        if line.startswith("export LSLAPICFG="):
            code = shlex.split(line.partition("$(")[2].removesuffix(")"))[-1]
            assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(
                CONFIG
            )
            return
        program, *words = shlex.split(line)
        assert program == "neurojam"
        if words[-1] == "&":
            own = [f"--run={bench}", f"--broker=127.0.0.1:{free_port()}"]
            command = [sys.executable, "-m", "neurojam.cli", *words[:-1], *own]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        else:
            result = CliRunner().invoke(app, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed.append(result.stdout)

    def run(page):
        text = (GUIDE / page).read_text("utf-8").replace("-default-", f"-{bench}-")
        text = re.sub(r'(?<=["e ])amplifier(?=["-]| --)', f"amplifier{bench}", text)
        variables, printed = {"__name__": "guide"}, []
        for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
            if named := re.match(r"# (\w+\.\w+)\n", block):
                Path(named[1]).write_text(block)
            elif kind == "python":
                exec(block, variables)
                confine_ports()
            elif kind == "sh":
                for line in block.replace("\\\n", "").splitlines():
                    shell(line, printed)
        return variables, printed

    with ExitStack() as stack, mne.use_log_level("error"):
        yield run
    for path in tmp_path.glob("*.py"):  # Another test may have a module of that name.
        sys.modules.pop(path.stem, None)


def accuracy(summary):
    return float(re.search(r"^clean\s+([\d.]+)", summary, re.M)[1])


def test_python(run_page):
    variables, _ = run_page("python.md")
    result = variables["result"]
    assert result["attacked"]["target_rate"] > result["noise"]["target_rate"]
    assert Path("evaluation.png").stat().st_size and Path("template.png").stat().st_size
    assert "neurojam: perturbed" in variables["jammed"].annotations.description
    assert len(variables["trials"]) == result["n_trials"] == 15
    assert list(variables["curve"]) == [0.05, 0.1, 0.2]
    on_epochs, on_array = (variables[name].to_json() for name in ("on_epochs", "on_array"))
    assert on_array["n_trials"] == on_epochs["n_trials"] > 10
    assert on_array["clean"] == on_epochs["clean"]
    assert variables["live"].live.same_as_offline


def test_my_recording(run_page):
    for name, run in (("run1", "10"), ("run2", "14")):
        recording = read_recording(f"S042R{run}.edf", channels="C3,C1,Cz,C2,C4,CP3,CP4")
        header = ",".join(recording.ch_names)
        np.savetxt(f"{name}.csv", recording.data.T * 1e-6, "%.6g", ",", header=header, comments="")
        rows = [f"{sample / 160},{label}" for sample, label in recording.events]
        Path(f"{name}_events.csv").write_text("\n".join(["onset,label", *rows]))
    _, printed = run_page("my-recording.md")
    assert printed[3].startswith("15 trials")
    assert accuracy(printed[3]) == accuracy(printed[4])
    assert read_recording("jammed_raw.fif").perturbed


def test_spellers(run_page):
    _, printed = run_page("spellers.md")
    assert re.search(r"^attacked +HELLOHELLO", printed[2], re.M)
    assert float(re.search(r"^attacked .* ([\d.]+) \(\S+\) *$", printed[5], re.M)[1]) > 0.95


def test_my_model(run_page):
    variables, printed = run_page("my-model.md")
    assert accuracy(printed[1]) > 0.8 and accuracy(printed[3]) > 0.8
    assert variables["weights"]["spatial.weight"].shape == (16, 64, 1)
    decided = variables["net"].eval()(variables["X"]).argmax(1)
    assert (decided == variables["y"]).float().mean() > 0.8


def test_importing(run_page):
    variables, printed = run_page("importing.md")
    assert "0 of 30 decisions differ from its own on the Epochs" in printed[0]
    assert "0 of 30 decisions differ from your predictions" in printed[5]
    raw = mne.io.read_raw("S042R14.edf", preload=True).pick(variables["raw"].ch_names).filter(8, 30)
    epochs = mne.Epochs(raw, event_id=["T1", "T2"], tmin=0.5, tmax=2.5, baseline=None)
    own = variables["pipeline"].score(
        epochs.get_data(), epochs.events[:, 2] == epochs.event_id["T2"]
    )
    assert accuracy(printed[1]) == round(own, 2)
    for table in (printed[4], printed[7]):  # Each example of an attack shows an effect.
        rates = dict(re.findall(r"^(noise|attacked) .* ([\d.]+) \(\S+\) *$", table, re.M))
        assert float(rates["attacked"]) > float(rates["noise"])


def test_exporting(run_page):
    variables, printed = run_page("exporting.md")
    assert "S042R14.edf, ONNX Runtime gives the decoder's decision on 15 of 15" in printed[1]
    trials = evaluate(Decoder.load("decoder.safetensors"), "S042R14.edf").trials
    assert variables["decisions"] == [trial.clean for trial in trials]


def test_my_amplifier(run_page):
    """mne-lsl's player feeds the jammer in volts, and its StreamLSL reads the template back."""
    recording = read_recording("S042R14.edf")
    decoder = train(
        [recording.pick(["C4", "Cz", "C3"])], events={"T1": "a", "T2": "b"}, max_steps=1
    )
    craft(decoder, [], method="noise").save("template.safetensors")
    variables, _ = run_page("my-amplifier.md")
    info, found = variables["stream"].info.copy(), variables["microvolts"]
    variables["stream"].disconnect()
    variables["player"].stop()

    eeg = mne.pick_info(info, mne.pick_types(info, eeg=True))
    assert (tuple(eeg.ch_names), eeg["sfreq"]) == (recording.ch_names, 160)
    assert {channel["unit_mul"] for channel in eeg["chs"]} == {-6}
    stretches = np.lib.stride_tricks.sliding_window_view(np.tile(recording.data[0], 2), 320)
    start = abs(stretches - found[0]).max(axis=1).argmin()
    added = found - np.tile(recording.data, 2)[:, start : start + 320]
    template = Template.load("template.safetensors")
    rows, period = template.fit(recording.ch_names, 160, source=""), template.values()[0]
    np.testing.assert_allclose(np.delete(added, rows, axis=0), 0, atol=1e-4)
    errors = [abs(added[rows] - np.tile(np.roll(period, n, 1), 4)).max() for n in range(80)]
    assert min(errors) < 1e-4 < 1 < abs(period).max()
