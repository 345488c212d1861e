"""Gradients of imported ONNX graphs and torch modules."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from extras import needs_onnxruntime
from neurojam.decoder import from_onnx, from_torch
from neurojam.decoder.external.classifier import NoGradient
from neurojam.decoder.external.copies.onnx_graph import Graph
from neurojam.decoder.external.copies.onnx_operators import OPERATORS
from neurojam.decoder.models import MODELS

# These come from torch's ONNX exporter, which only the tests use.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::torch.jit.TracerWarning"
)

DESCRIPTION = {
    "channels": ["c1", "c2", "c3", "c4"],
    "sfreq": 128,
    "band": [8, 30],
    "window": [0, 1],
    "classes": ["a", "b"],
    "unit": "uV",
    "std": 5,
}


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def recurrent(x, conv, lstm, gru, dense):
    sequence = conv(nn.functional.pad(x, (3, 1), "reflect")).relu().transpose(1, 2)
    return dense(gru(lstm(sequence)[0])[0][:, -1])


def attentive(x, conv, norm, encoder, dense):
    tokens = nn.functional.max_pool1d(norm(conv(x)), 3, 2, 1).permute(0, 2, 1)
    return dense(encoder(tokens).flip(1)[:, ::2].mean(1).view(x.size(0), -1)).log_softmax(1)


NETWORKS = {
    "eegnet": lambda: nn.Sequential(MODELS["eegnet"](4, 2, 128), nn.Softmax(1)),
    "shallow": lambda: MODELS["shallow"](4, 2, 128),
    "recurrent": lambda: Net(
        recurrent,
        nn.Conv1d(4, 3, 16, 16),
        nn.LSTM(3, 4, batch_first=True, bidirectional=True),
        nn.GRU(8, 3, batch_first=True),
        nn.Linear(3, 2),
    ),
    "attentive": lambda: Net(
        attentive,
        nn.Conv1d(4, 8, 8, 4, dilation=2),
        nn.GroupNorm(2, 8),
        nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True),
        nn.Linear(8, 2),
    ),
}


@pytest.fixture(scope="module")
def recording(toy_recording):
    return toy_recording(n_trials=4)


def exported(module, path, batch=None, opset=17):
    axes = {} if batch else {"x": {0: "batch"}}
    options = {"input_names": ["x"], "dynamic_axes": axes, "opset_version": opset}
    torch.onnx.export(module, (torch.randn(batch or 1, 4, 128),), path, dynamo=False, **options)
    return path


def logits_and_gradient(decoder, recording, size=0.3):
    delta = size * torch.randn(2, 2, 4, 128, generator=torch.Generator().manual_seed(0))
    logits = decoder.examples([recording], "stream").logits(
        torch.arange(5), delta.requires_grad_(), torch.arange(5) % 2
    )
    margins = logits[..., 0] - logits[..., 1]
    if not margins.requires_grad:
        return margins, None
    return margins.detach(), torch.autograd.grad(margins.sum(), delta)[0]


@pytest.mark.parametrize(
    ("name", "batch", "opset"),
    [
        *((name, None, 17) for name in NETWORKS),
        *(("eegnet", 1, 11), ("shallow", 3, 13), ("recurrent", 1, 13), ("attentive", 1, 20)),
    ],
)
@needs_onnxruntime
def test_a_graph_has_the_gradient_of_the_module_that_it_came_from(
    name, batch, opset, recording, tmp_path
):
    torch.manual_seed(0)
    module = NETWORKS[name]().eval()
    graph = from_onnx(exported(module, tmp_path / "m.onnx", batch, opset), DESCRIPTION, [recording])
    assert graph.has_gradient, graph.gradient_note
    expected = logits_and_gradient(from_torch(module, DESCRIPTION, [recording]), recording)
    torch.testing.assert_close(
        logits_and_gradient(graph, recording), expected, atol=1e-4, rtol=1e-3
    )


def test_the_linear_front_of_eegnet_is_cached(tmp_path):
    content = exported(NETWORKS["eegnet"]().eval(), tmp_path / "m.onnx").read_bytes()
    output = onnx.load_model_from_string(content).graph.output[0].name
    inputs = torch.randn(3, 4, 128)
    quick, whole = Graph(content, "x", output).copies(inputs, None)
    assert quick.front(inputs).shape == (3, 16, 1, 128)
    torch.testing.assert_close(quick.tail(quick.front(inputs)), whole.tail(whole.front(inputs)))


@pytest.mark.parametrize(
    "squash", [lambda s: s.softmax(1), lambda s: (s[:, 1:] - s[:, :1]).sigmoid()]
)
@needs_onnxruntime
def test_attacks_look_through_a_final_softmax_or_sigmoid(squash, recording, tmp_path):
    def powers(x):
        return 1e3 * x.cumsum(2)[:, :2].square().mean(2)

    module = Net(lambda x: squash(powers(x)))
    expected, _ = logits_and_gradient(from_torch(Net(powers), DESCRIPTION, [recording]), recording)
    assert expected.abs().max() > 200
    graph = from_onnx(exported(module, tmp_path / "m.onnx"), DESCRIPTION, [recording])
    assert "the operator CumSum has no torch copy" in graph.gradient_note
    for decoder in (graph, from_torch(module, DESCRIPTION, [recording])):
        found, grad = logits_and_gradient(decoder, recording)
        torch.testing.assert_close(found, expected, atol=0.1, rtol=1e-3)
        assert (grad is None) == (decoder is graph)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.detach().std(2)[:, :2], "detached"),
        (lambda x: torch.from_numpy(x.numpy().std(2)[:, :2]), "a pass with autograd fails"),
        (lambda x: (x - x).sqrt().sum(2)[:, :2] + x.std(2)[:, :2], "not finite"),
    ],
)
def test_a_module_with_no_gradient_still_gives_scores(function, cause, recording):
    decoder = from_torch(Net(function), DESCRIPTION, [recording])
    assert not decoder.has_gradient
    assert cause in decoder.gradient_note
    plain = from_torch(Net(lambda x: x.std(2)[:, :2]), DESCRIPTION, [recording])
    margins, grad = logits_and_gradient(decoder, recording)
    assert grad is None
    torch.testing.assert_close(margins, logits_and_gradient(plain, recording)[0], atol=0.01, rtol=0)


def test_a_masked_gradient_is_named_even_to_a_caller_in_inference_mode(recording):
    decoder = from_torch(Net(lambda x: x.round().std(2)[:, :2]), DESCRIPTION, [recording])
    with torch.inference_mode():
        assert decoder.has_gradient
    assert "masked" in decoder.gradient_note


def test_copying_a_graph_reads_no_other_file(tmp_path, monkeypatch):
    graph = helper.make_graph(
        [helper.make_node("Mul", ["x", "weight"], ["y"])],
        "gain",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 2])],
        [numpy_helper.from_array(np.ones(2, np.float32), "weight")],
    )
    monkeypatch.chdir(tmp_path)
    options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    onnx.save(helper.make_model(graph), "m.onnx", **options)
    with pytest.raises(NoGradient, match="lie in another file"):
        Graph((tmp_path / "m.onnx").read_bytes(), "x", "y")


@pytest.mark.parametrize(
    ("mode", "in_torch"), [("edge", "replicate"), ("reflect", "reflect"), ("wrap", "circular")]
)
@pytest.mark.parametrize("amounts", [(3, 1), (-2, 2)])
def test_padding_copies_or_cuts_samples(mode, in_torch, amounts):
    x = torch.randn(2, 3, 7)
    padded = OPERATORS["Pad"](x, amounts, axes=[-1], mode=mode)
    whole = nn.functional.pad(x, (3, 3), in_torch)
    assert torch.equal(padded, whole[..., 3 - amounts[0] : 10 + amounts[1]])
