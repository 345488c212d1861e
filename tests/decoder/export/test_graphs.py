"""Exported decoders, run as their users run them: by ONNX Runtime alone, on raw samples."""

import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from torch import nn

from extras import needs_onnxruntime
from neurojam import decoder as decoders
from neurojam.core import InputError
from neurojam.decoder import Decoder, Network, Windower, train
from neurojam.decoder.defences import peers
from neurojam.decoder.defences.inputs import Transformed
from neurojam.decoder.export import export_onnx, filters
from neurojam.decoder.export.checking import Checker, judge

pytestmark = needs_onnxruntime
DESCRIPTION = {
    "channels": ["C1", "C2", "C3", "C4"],
    "sfreq": 128,
    "band": [8, 30],
    "window": [-0.25, 0.75],
    "classes": ["a", "b"],
    "unit": "uV",
}


@pytest.fixture(scope="module")
def amplified(toy_recording):
    """With an amplifier's offsets and a bad span. Its first cue has less than a lead-in."""
    recording = toy_recording(1, n_trials=8, every=3.5)
    offsets = np.float32([[40_000], [-25_000], [300], [0]])
    recording = replace(recording, data=recording.data + offsets, bad_spans=((1000, 1010),))
    return recording.crop(90, recording.stop)


def assert_decides_alike(path, decoder, recording):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    facts = session.get_modelmeta().custom_metadata_map
    offset, n_times = json.loads(facts["offset"]), json.loads(facts["n_times"])
    windower = Windower(decoder.spec, recording.ch_names, recording.sfreq, sliding=False)
    windows = [window for chunk in recording.chunks(64) for window in windower.push(chunk)]
    padded = np.pad(recording.blanked().data, ((0, 0), (n_times, 0)), constant_values=np.nan)
    starts = [n_times + window.cue - recording.start + offset for window in windows]
    raw = np.stack([padded[:, start : start + n_times] for start in starts])
    (logits,) = session.run(["logits"], {"microvolts": raw})
    assert len(logits) > 5
    np.testing.assert_allclose(softmax(logits, 1), decoder.decide(windows), atol=1e-4)
    assert np.array_equal(session.run(None, {"microvolts": raw[2:3]})[0], logits[2:3])


def test_the_command_writes_one_plain_file(neurojam, toy_decoder, amplified, tmp_path):
    stored, path = tmp_path / "decoder.safetensors", tmp_path / "decoder.onnx"
    toy_decoder.save(stored)
    code, printed, messages = neurojam("export", stored, "--out", path, "--json")
    assert (code, messages) == (0, "")
    assert set(tmp_path.iterdir()) == {stored, path}
    result, model = json.loads(printed), onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert [each.domain for each in model.opset_import] == [""]
    assert b".py" not in path.read_bytes()
    facts = {each.key: json.loads(each.value) for each in model.metadata_props}
    assert {"ch_names", "sfreq", "classes", "n_times", "offset"} <= facts.keys()
    assert facts.items() <= result.items()
    assert result["offset"] + result["n_times"] == 3 * 128
    assert result["checks"][0]["n_equal"] == result["checks"][0]["n_trials"] == 32
    assert_decides_alike(path, toy_decoder, amplified)


def test_the_command_refuses_what_would_go_wrong(neurojam, toy_decoder, tmp_path):
    stored, theirs = tmp_path / "decoder.safetensors", tmp_path / "theirs.onnx"
    toy_decoder.save(stored)
    theirs.write_bytes(linear_graph().SerializeToString())
    for arguments, cause in [
        ([stored, "--out", theirs], "so it is kept"),
        ([stored, "--out", tmp_path / "x.fif"], "in .onnx"),
        (["--out", tmp_path / "x.onnx"], "holds a decoder"),
        ([stored, "--unit", "mV", "--out", tmp_path / "x.onnx"], "none is named"),
        ([stored, "absent.edf", "--out", tmp_path / "x.onnx"], "absent.edf"),
        (["simulated:mi", "simulated:p300", "--out", tmp_path / "x.fif"], "one recording"),
    ]:
        code, _, message = neurojam("export", *arguments)
        assert code == 2 and cause in message, message
    assert set(tmp_path.iterdir()) == {stored, theirs}


class Counting(Network):
    """It counts its batch, limits its weights as it runs, and adds a tiny constant."""

    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs, n_times)
        self.mix, self.out = nn.Conv1d(n_chans, 3, 1), nn.Linear(6, n_outputs)

    def forward(self, x):
        self.mix.weight.data = torch.renorm(self.mix.weight.data, 2, 0, 0.1)
        self.out.weight.data.clamp_(-0.2, 0.2)
        power = (1e-3 * self.mix(x)).square().view(len(x), 6, -1).mean(2)
        return self.out((power + 1e-9).log() + 18)


def behind(transform, decoder, **changes):
    """As an input defence leaves it."""
    spec = decoder.spec.replace(**changes)
    return Decoder(spec, Transformed(decoder.classifier, spec, transform, transform))


def smoothed(windows, spec):
    return nn.functional.avg_pool1d(windows, 3, 1, 1)


def clipped(windows, spec):
    return torch.from_numpy(windows.numpy().clip(-3, 3))


def linear_graph():
    """For an old opset and a fixed batch, with one probability for two classes."""
    weights = np.random.default_rng(0).standard_normal((512, 1), np.float32) / 100
    nodes = [
        helper.make_node("Flatten", ["microvolts"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["share"]),
    ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("microvolts", TensorProto.FLOAT, [3, 4, 128])],
        [helper.make_tensor_value_info("share", TensorProto.FLOAT, [3, 1])],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 11)])


def from_graph(recording, tmp_path):
    onnx.save(linear_graph(), tmp_path / "linear.onnx")
    description = DESCRIPTION | {"filter": "fir", "baseline": [-0.25, 0]}
    return decoders.from_onnx(tmp_path / "linear.onnx", description, recording)


def from_pipeline(recording, last):
    trials = np.stack([recording.data[:, cue : cue + 128] for cue, _ in recording.events])
    steps = [Covariances("oas"), *last]
    pipeline = make_pipeline(*steps).fit(trials / 2.0, np.array(recording.events)[:, 1])
    return decoders.from_sklearn(pipeline, DESCRIPTION, recording)


@pytest.mark.parametrize("kind", ["peers", "input defence", "cca", "graph", "pipeline"])
def test_other_kinds_of_decoder(kind, toy_decoder, toy_recording, amplified, tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "N_GRAPHS", 2)
    seen, path = toy_recording(0, n_trials=12), tmp_path / "x.onnx"
    decoder = {
        "peers": lambda: train(seen, model=Counting, defence="peers", max_steps=2),
        "input defence": lambda: behind(smoothed, toy_decoder, scaling="moving"),
        "cca": lambda: train(seen, model="classical", paradigm="ssvep", frequencies=[12, 17]),
        "graph": lambda: from_graph(seen, tmp_path),
        "pipeline": lambda: from_pipeline(seen, [MDM()]),
    }[kind]()
    made_up, recorded = export_onnx(decoder, path, amplified).checks
    assert (made_up.n_equal, recorded.n_equal) == (32, recorded.n_trials)
    assert_decides_alike(path, decoder, amplified)


class Spectral(Counting):
    def forward(self, x):
        return self.out(torch.linalg.eigvalsh(x @ x.mT).repeat(1, 2)[:, :6])


def test_a_refusal_names_the_step(toy_recording, toy_decoder, tmp_path, capfd):
    recording = toy_recording(0, n_trials=12)
    neighbours = [MDM(), KNeighborsClassifier()]
    for decoder, cause in [
        (behind(clipped, toy_decoder), "`clipped` in test_graphs.py"),
        (Decoder(toy_decoder.spec, Spectral(4, 2, 256).fold()), "linalg_eig"),
        (from_pipeline(recording, neighbours), "the step KNeighborsClassifier"),
    ]:
        capfd.readouterr()
        with pytest.raises(InputError, match=f"cannot be exported: .*{cause}"):
            export_onnx(decoder, tmp_path / "x.onnx")
        assert capfd.readouterr() == ("", "")
    assert not any(tmp_path.iterdir())


def test_a_graph_that_differs_is_not_written(toy_decoder, tmp_path, monkeypatch):
    monkeypatch.setattr(filters, "_memory", lambda *_: 16)
    path = tmp_path / "x.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(InputError, match="does not give the decoder's answers"):
        export_onnx(toy_decoder, path, overwrite=True)
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("trials", "change", "n_equal"),
    [
        (slice(None), 1e-4, 3),  # a tie
        (slice(None), -0.01, None),  # a small error everywhere
        (slice(0, 1), -0.01, 4),  # as from one rounded sample
        (slice(0, 1), -0.5, None),
        (slice(1, 2), 0.02, None),  # another decision
        (slice(0, 1), np.nan, None),
    ],
)
def test_what_counts_as_the_same(trials, change, n_equal):
    expected = np.float32([[2, 0], [0.01, 0], [1e-5, 0], [0, 2]])
    found = expected.copy()
    found[trials, 1] += change
    if n_equal:
        agreement = judge("noise", found, expected, expected.argmax(1))
        assert (agreement.n_equal, len(agreement.warnings())) == (n_equal, 4 - n_equal)
    else:
        with pytest.raises(InputError, match="nothing was written"):
            judge("noise", found, expected, expected.argmax(1))


def test_a_missing_runtime_is_not_blamed_on_the_decoder(toy_decoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"^An ONNX model needs .* pip install .*onnxruntime"):
        Checker(toy_decoder, toy_decoder.classifier.predict, b"", 0, 128)
