"""Models that were trained with MNE, SciPy and torch alone, as a user's are."""

import pickle
import sys
from dataclasses import replace

import mne
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from scipy import signal
from sklearn.pipeline import make_pipeline

from extras import needs_onnxruntime
from neurojam.audit import decoder_study, evaluate, run_study
from neurojam.audit.evaluation import trial_windows
from neurojam.core import InputError
from neurojam.core.storage import pack
from neurojam.decoder import PARADIGMS, Decoder, Description, from_onnx, from_sklearn, from_torch
from neurojam.jammer import craft
from neurojam.streamer import to_raw

DESCRIPTION = {
    "channels": ["c2", "c1"],
    "sfreq": 128,
    "band": [8, 30],
    "window": [-0.5, 3],
    "classes": ["b", "a"],
    "unit": "V",
}
CODE = """
import torch

class Power(torch.nn.Module):
    def __init__(self, n_channels):
        super().__init__()
        self.dense = torch.nn.Linear(n_channels, 2)

    def forward(self, volts):
        return self.dense((1e6 * volts).square().mean(-1)).softmax(1)
"""


class Spy(torch.nn.Module):
    seen = None

    def forward(self, inputs):
        Spy.seen = inputs
        return inputs.flatten(1)[:, :2]


def given_to_model(recording, **changes):
    decoder = from_torch(Spy(), DESCRIPTION | changes, [recording], device="cpu")
    decoder.decide([window for batch in trial_windows(decoder, recording) for window in batch])
    return Spy.seen.numpy()


def cut(data, recording, first=-64, length=448):
    return np.stack([data[[1, 0], cue + first :][:, :length] for cue, _ in recording.events])


@pytest.fixture
def recording(toy_recording):
    return toy_recording(n_trials=4)


def test_a_perturbed_recording_is_refused(recording):
    with pytest.raises(InputError, match="template was added to toy0"):
        from_torch(Spy(), DESCRIPTION, [replace(recording, perturbed=True)], device="cpu")


def test_recordings_may_be_mne_objects_and_a_description_may_hold_arrays(recording):
    raw = to_raw(replace(recording, simulated=False))
    described = DESCRIPTION | {"std": np.array([2.0, 3.0]), "classes": np.array(["b", "a"])}
    spreads = [from_torch(Spy(), described, each).spec.spread_uv for each in (raw, [recording])]
    np.testing.assert_allclose(*spreads, rtol=1e-4)


def test_the_model_gets_what_mne_would_give_it(recording):
    raw = to_raw(replace(recording, simulated=False, data=recording.data + np.float32(500)))
    with mne.use_log_level("error"):
        raw.pick(["C2", "C1"]).notch_filter(50).filter(8, 60).set_eeg_reference("average")
        events, _ = mne.events_from_annotations(raw)
        expected = mne.Epochs(raw, events, tmin=-0.5, tmax=1, baseline=(-0.5, 0)).get_data()
    steps = {"band": [8, 60], "filter": "fir", "notch": 50, "reference": "average"}
    steps |= {"window": [-0.5, 1], "n_times": 193, "baseline": [-0.5, 0]}
    found = given_to_model(replace(recording, data=recording.data + np.float32(500)), **steps)
    np.testing.assert_allclose(found[1:], expected[1:-1], atol=1e-9)


@pytest.mark.parametrize(
    ("band", "kind", "edges"),
    [([8, 30], "bandpass", [8, 30]), ([0, 30], "lowpass", 30), ([8, 0], "highpass", 8)],
)
def test_the_model_gets_what_scipy_would_give_it(recording, band, kind, edges):
    sections = signal.butter(3, edges, kind, fs=128, output="sos")
    for name, run in [("butterworth", signal.sosfilt), ("filtfilt", signal.sosfiltfilt)]:
        found = given_to_model(recording, band=band, order=3, filter=name, unit="uV")
        expected = cut(run(sections, recording.data), recording)
        np.testing.assert_allclose(found[1:], expected[1:], atol=0.1)


def test_scalings_decimation_and_axes(recording):
    windows = cut(recording.data, recording)
    found = given_to_model(recording, band=[], unit="mV", mean=[1, 2], std=4, decimate=2)
    np.testing.assert_allclose(found, (windows[..., ::2] / 1e3 - [[1], [2]]) / 4, atol=1e-6)
    found = given_to_model(
        recording, band=[], unit=None, scaling="zscore", axes="batch times channels 1"
    )
    scored = (windows - windows.mean(-1, keepdims=True)) / windows.std(-1, keepdims=True)
    np.testing.assert_allclose(found, scored.transpose(0, 2, 1)[..., None], atol=1e-5)


@pytest.fixture
def torch_files(tmp_path):
    (tmp_path / "model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{CODE}")
    weights = {"module.dense.weight": 0.1 * torch.eye(2), "module.dense.bias": torch.zeros(2)}
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "weights.pt")
    return f"{tmp_path / 'model.py'}:Power", tmp_path / "weights.pt"


def test_a_torch_model_is_attacked_and_its_code_runs_only_when_trusted(
    tmp_path, torch_files, toy_recording
):
    factory, weights = torch_files
    described = DESCRIPTION | {"arguments": {"n_channels": 2}}
    from_torch(factory, described, [toy_recording(0)], weights=weights).save(tmp_path / "decoder")
    for name in ("ran", "model.py", "weights.pt"):
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match=r"holds Python code.*trust_code=True"):
        Decoder.load(tmp_path / "decoder")
    assert not (tmp_path / "ran").exists()

    decoder = Decoder.load(tmp_path / "decoder", trust_code=True)
    template = craft(decoder, [toy_recording(0)], target="a", xi=1.5)
    result = evaluate(decoder, [toy_recording(1)], template).to_json()
    assert (result["clean"]["rca"], result["attacked"]["target_rate"]) == (1, 1)
    assert result["noise"]["target_rate"] < 0.8


def write_onnx(path, batch):
    """The same model as ``Power``, with logits, and with its weights in a second file."""
    nodes = [
        helper.make_node("ReduceSumSquare", ["x"], ["power"], axes=[2], keepdims=0),
        helper.make_node("MatMul", ["power", "weight"], ["logits"]),
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 2, 448])]
    outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [batch, 2])]
    weight = numpy_helper.from_array(np.eye(2, dtype=np.float32) * 1e11 / 448, "weight")
    graph = helper.make_graph(nodes, "power", inputs, outputs, [weight])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, path, save_as_external_data=True, location="weights.data", size_threshold=0)
    return path


@pytest.mark.parametrize("batch", ["any", 1, 5])
@needs_onnxruntime
def test_an_onnx_graph_needs_no_trust(tmp_path, toy_recording, batch):
    made = from_onnx(write_onnx(tmp_path / "m.onnx", batch), DESCRIPTION, [toy_recording(0)])
    decoder = Decoder.from_bytes(made.to_bytes())
    assert evaluate(decoder, [toy_recording(1)]).to_json()["clean"]["rca"] == 1
    examples = decoder.examples([toy_recording(0)], "stream")
    logits = examples.logits(torch.arange(7), torch.zeros(1, 1, 2, 448, requires_grad=True))
    torch.testing.assert_close(logits[0], examples.clean_logits()[:7])


@needs_onnxruntime
def test_an_imported_decoder_keeps_a_paradigm_that_is_not_installed(tmp_path, toy_recording):
    own = PARADIGMS["p300"].replace(name="own")
    path = write_onnx(tmp_path / "m.onnx", "any")
    made = from_onnx(path, DESCRIPTION | {"paradigm": own}, toy_recording(0))
    assert Decoder.from_bytes(made.to_bytes()).spec.paradigm == own


@needs_onnxruntime
def test_a_graph_in_a_decoders_file_cannot_read_other_files(tmp_path, toy_recording, monkeypatch):
    path = write_onnx(tmp_path / "m.onnx", "any")
    spec = from_onnx(path, DESCRIPTION, [toy_recording(0)]).spec
    content = pack("decoder", 2, {"graph": np.fromfile(path, np.uint8)}, spec.to_json())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot run the graph"):
        Decoder.from_bytes(content)


def test_a_pyriemann_pipeline_decides_as_it_does_by_itself(tmp_path, toy_recording):
    def epochs(recording):
        return cut(
            mne.filter.filter_data(1e-6 * recording.data.astype(float), 128, 8, 30, verbose=0),
            recording,
        )

    seen, unseen = toy_recording(0, strength=3), toy_recording(1, strength=2)
    pipeline = make_pipeline(Covariances(), MDM()).fit(
        epochs(seen), np.array([y for _, y in seen.events])
    )
    (tmp_path / "p.pkl").write_bytes(pickle.dumps(pipeline))
    content = from_sklearn(tmp_path / "p.pkl", DESCRIPTION | {"filter": "fir"}, [seen]).to_bytes()
    with pytest.raises(InputError, match="holds a pickle"):
        Decoder.from_bytes(content)
    trials = evaluate(Decoder.from_bytes(content, trust_code=True), [unseen]).trials
    assert [trial.clean for trial in trials] == pipeline.predict(epochs(unseen)).tolist()


def test_a_wrong_description_is_caught_when_the_model_is_imported(torch_files, toy_recording):
    factory, weights = torch_files

    def imported(**changes):
        described = DESCRIPTION | {"arguments": {"n_channels": 2}} | changes
        return from_torch(factory, described, [toy_recording(0)], weights=weights)

    assert "no better than chance" in imported(channels=["c1", "c2"]).spec.warnings()[0]
    for changes, cause in [
        ({"unit": 1e12}, 'Write unit = "V"'),
        ({"channels": ["c1", "c2", "c3"]}, r"fails on an input of shape \(24, 3, 448\)"),
        ({"classes": ["a", "b", "c"]}, "has 3 classes"),
        ({"arguments": {"n_channels": 3}}, "weights do not fit"),
        ({"arguments": {}}, "factory Power fails"),
    ]:
        with pytest.raises(InputError, match=cause):
            imported(**changes)
    torch.save(Spy(), weights)
    with pytest.raises(InputError, match="more than weights"):
        imported()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("unit = 'V'\nbnad = 1", "Did you mean 'band'"),
        ("", "Say how large"),
        ("unit = 'V'\nevents = { T1 = 'a' }", "no label for b"),
        ("unit = 'V'\nstd = [1, 2, 3]", "1 or 2 number"),
        ("unit = 'V'\naxes = ['channels', 'times']", "starts with batch"),
        ("unit = 'V'\naxes = 'batch chanels times'", "Did you mean 'channels'"),
        ("unit = 'V'\norder = true", "`order` cannot be True"),
        ("unit = 'V'\nnotch = nan", "`notch` cannot be nan"),
        ("unit = 'V'\nfilter = 'iir'", "`filter` cannot be 'iir'"),
        ("unit = 'V'\nparadigm = 'p30'", "Did you mean 'p300'"),
        ("unit = ['V']", "Cannot read the unit"),
        ("unit = V", "not TOML"),
    ],
)
def test_a_bad_description_names_its_cause(tmp_path, line, cause):
    text = "\ufeffChannels = 'C3, C4'\r\nsfreq = 128\nband = []\nwindow = [0, 1]\nclasses = 'a b'\n"
    (tmp_path / "d.toml").write_bytes((text + line).encode())
    with pytest.raises(InputError, match=cause):
        Description.of(tmp_path / "d.toml")


def test_a_study_says_to_move_a_class_out_of_the_script(toy_recording, tmp_path, monkeypatch):
    own = type("OwnCovariances", (Covariances,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], own.__name__, own, raising=False)
    seen = toy_recording(0, strength=3)
    labels = np.array([label for _, label in seen.events])
    pipeline = make_pipeline(own(), MDM()).fit(cut(1e-6 * seen.data.astype(float), seen), labels)
    from_sklearn(pipeline, DESCRIPTION, seen).save(tmp_path / "own.safetensors")
    study = decoder_study(tmp_path / "own.safetensors", [seen, toy_recording(1)], trust_code=True)
    results = run_study(study, tmp_path / "out", jobs=1)
    assert results.verdict.outcome == "invalid"
    assert "OwnCovariances" in repr(results) and "to a module" in repr(results)
