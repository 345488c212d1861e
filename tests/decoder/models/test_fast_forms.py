"""Each fast form against the textbook module, over shapes and with trained batch norms."""

import copy
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from neurojam.decoder import MODELS, classifier
from neurojam.decoder.models.deep import DeepCNN
from neurojam.decoder.models.layers import dropout_mask

NETWORKS = [MODELS[name] for name in ("eegnet", "shallow", "deep")]
every_model = pytest.mark.parametrize("model", NETWORKS, ids=lambda model: model.name)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
few = settings(max_examples=15)
cases = st.fixed_dictionaries(
    {
        "n_channels": st.integers(1, 9),
        "extra_times": st.integers(0, 150),
        "n_classes": st.integers(2, 4),
        "n_windows": st.integers(6, 12),
        "seed": st.integers(0, 1000),
    }
)


def trained(model, n_channels, extra_times, n_classes, n_windows, seed):
    """A network after a few textbook steps, with uneven batch norms, and its windows."""
    torch.manual_seed(seed)
    n_times = model.min_times + extra_times
    noise = torch.randn(n_windows, n_channels, n_times)
    windows = noise + 0.1 * noise.cumsum(2) + 0.3 * torch.randn(n_channels, 1)
    labels = torch.randint(n_classes, (n_windows,))
    network = model(n_channels, n_classes, n_times)
    for norm in norms(network):
        norm.momentum = 0.7
        norm.weight.data.uniform_(0.5, 1.5).mul_(torch.randn_like(norm.weight).sign())
        norm.bias.data.normal_(0, 0.5)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(2):
        nn.functional.cross_entropy(network(windows), labels).backward()
        optimiser.step()
        optimiser.zero_grad()
        network.constrain()
    return network.eval(), windows


def norms(network):
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


def exact(network):
    """The textbook module in double precision, so that only the fast form's error counts."""
    return copy.deepcopy(network).double()


def draw_masks_as_the_trainer_does(network, device):
    dropout = network.dropout

    def forward(x):
        if isinstance(dropout, nn.Dropout2d):
            kept = torch.rand(*x.shape[:2], 1, 1, device=device) >= dropout.p
        elif type(network) is DeepCNN:
            kept = dropout_mask(x[:, :, 0].mT.shape, dropout.p, device).mT > 0
        else:
            batch, maps, _, steps = x.shape
            kept = dropout_mask((maps, steps, batch), dropout.p, device).permute(2, 0, 1) > 0
        return x * kept.cpu().reshape(*x.shape[:2], 1, -1) / (1 - dropout.p)

    dropout.forward = forward


def for_gradients(network, windows):
    """DeepCNN's gradient jumps at a max-pool tie, and rounding picks the side: run it in double."""
    return (exact(network), windows.double()) if type(network) is DeepCNN else (network, windows)


def assert_matches(actual, expected, floor=0.0):
    assert actual.shape == expected.shape
    assert (actual.cpu() - expected).norm() <= 1e-4 * expected.norm() + floor


def check_folded(network, windows, device="cpu"):
    expected = exact(network)(windows.double()).detach()
    folded = network.to(device).fold()
    assert_matches(folded(windows.to(device)), expected)
    assert_matches(folded(windows[:1].to(device)), expected[:1])
    assert_matches(torch.from_numpy(folded.predict(windows.numpy())), expected)
    assert_matches(torch.from_numpy(folded.predict(windows[:1].numpy())), expected[:1])


def cached(folded, windows, max_bytes=2**29):
    with patch.object(classifier, "CACHE_BYTES", max_bytes):
        return folded.perturbed(windows)


def check_fronts(network, windows, n_templates, n_places, max_bytes=2**29, device="cpu"):
    network, windows = for_gradients(network, windows)
    index = torch.randint(len(windows), (len(windows) - 1,))
    which = torch.randint(n_places or 1, index.shape)
    delta = 0.2 * torch.randn(n_templates, n_places or 1, *windows.shape[1:], dtype=windows.dtype)
    weights = torch.randn(n_templates, len(index), network.n_outputs)

    precise = delta.double().clone().requires_grad_()
    expected = exact(network)((windows[index] + precise[:, which]).flatten(0, 1)).view_as(weights)
    (expected * weights).sum().backward()

    fronts = cached(network.to(device).fold(), windows.to(device), max_bytes)
    delta = delta.to(device).requires_grad_()
    arguments = index.to(device), delta, which.to(device) if n_places else None
    logits = fronts(*arguments)
    with torch.no_grad():
        assert_matches(fronts(*arguments), expected)
    (logits * weights.to(device)).sum().backward()
    assert_matches(logits, expected)
    assert_matches(delta.grad, precise.grad)


def check_training_step(network, windows, device="cpu"):
    network, windows = for_gradients(network, windows)
    index = torch.randint(len(windows), (len(windows) - 1,))
    weights = torch.randn(len(index), network.n_outputs)
    textbook = exact(network).train()
    draw_masks_as_the_trainer_does(textbook, device)
    torch.manual_seed(0)
    expected = textbook(windows[index].double())
    (expected * weights).sum().backward()

    trainer = network.to(device).bind(network.prepare(windows.to(device)))
    torch.manual_seed(0)
    logits = trainer(index.to(device))
    (logits * weights.to(device)).sum().backward()
    assert_matches(logits, expected)
    # A batch norm cancels a bias before it, and nearly a scale: such gradients are only rounding.
    floor = 1e-6 * nn.utils.get_total_norm([p.grad for p in textbook.parameters()])
    for fast, slow in zip(network.parameters(), textbook.parameters(), strict=True):
        assert_matches(torch.zeros_like(fast) if fast.grad is None else fast.grad, slow.grad, floor)


def check_calibration(network, windows, device="cpu"):
    index = torch.randperm(len(windows))[1:]
    textbook = exact(network).train()
    textbook.dropout.eval()
    inputs = {}
    for norm in norms(textbook):
        norm.register_forward_pre_hook(lambda layer, x: inputs.update({layer: x[0]}))
    textbook(windows[index].double())

    network.to(device).bind(network.prepare(windows.to(device))).calibrate(index.to(device))
    for fast, slow in zip(norms(network), norms(textbook), strict=True):
        var, mean = torch.var_mean(inputs[slow], (0, 2, 3), correction=0)
        assert_matches(fast.running_var, var)
        assert_matches(fast.running_mean, mean, floor=1e-6 * var.sqrt().norm())


@every_model
@few
@given(cases)
def test_folded_logits(model, case):
    check_folded(*trained(model, **case))


@every_model
@few
@given(cases, st.integers(1, 3), st.none() | st.integers(1, 4), st.sampled_from([2**29, 60_000, 0]))
def test_fronts_give_logits_and_gradients(model, case, n_templates, n_places, max_bytes):
    check_fronts(*trained(model, **case), n_templates, n_places, max_bytes)


@every_model
@few
@given(cases)
def test_training_step_gives_logits_and_gradients(model, case):
    check_training_step(*trained(model, **case))


@every_model
@few
@given(cases)
def test_calibration_gives_the_statistics_of_the_windows(model, case):
    check_calibration(*trained(model, **case))


@pytest.mark.parametrize("p", [0, 0.25, 0.5])
def test_dropout_draws_each_value_apart_and_keeps_the_mean(p):
    torch.manual_seed(0)
    mask = dropout_mask((20_001, 8), p, torch.device("cpu"))  # a column for each byte of a draw
    assert mask.max() == pytest.approx(1 / (1 - p))
    np.testing.assert_allclose(mask.mean(0), 1, atol=0.03)
    np.testing.assert_allclose(np.cov(mask.T), np.eye(8) * p / (1 - p), atol=0.03)


@every_model
def test_the_cache_keeps_to_its_bound_and_takes_what_fits(model):
    network, windows = trained(model, 3, 20, 2, 12, 0)
    folded = network.fold()
    one = folded.front(windows[:1]).nbytes
    for max_bytes, n_cached in ((one - 1, 0), (5 * one + 1, 5), (100 * one, 12)):
        assert cached(folded, windows, max_bytes).cache.nbytes == n_cached * one


@every_model
def test_the_headless_form_gives_the_features_that_the_head_takes(model):
    network, windows = trained(model, 3, 40, 2, 6, 0)
    headless, features = network.fold(headless=True), network.features(windows).detach()
    assert features.shape[1:] == network.readout[1:]
    assert_matches(headless(windows), features.flatten(1))
    assert_matches(headless.logits(windows), features.flatten(1))
    assert_matches(headless.head(headless(windows)), network(windows).detach())


@every_model
def test_folded_is_a_snapshot(model):
    network, windows = trained(model, 3, 20, 2, 6, 0)
    folded = network.fold()
    before = folded.predict(windows.numpy())
    for tensor in network.state_dict().values():
        tensor.zero_()
    np.testing.assert_array_equal(folded.predict(windows.numpy()), before)


@every_model
@pytest.mark.parametrize("shape", [(22, 256), (64, 320), (8, 125)], ids=str)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_usual_shapes(model, shape, device):
    network, windows = trained(model, shape[0], shape[1] - model.min_times, 4, 4, 0)
    check_folded(copy.deepcopy(network), windows, device)
    check_fronts(copy.deepcopy(network), windows, 2, 2, 100_000, device)
    check_training_step(copy.deepcopy(network), windows, device)
    check_calibration(network, windows, device)


@every_model
def test_more_windows_than_are_worked_on_at_once(model):
    network, windows = trained(model, 2, 37, 2, 75, 0)
    check_folded(network, windows)
    check_fronts(network, windows, 2, None)
    check_fronts(network, windows, 2, 20, max_bytes=200_000)
    check_training_step(network, windows)
    check_calibration(network, windows)


@every_model
def test_flat_and_huge_windows(model):
    network, windows = trained(model, 4, 60, 2, 8, 0)
    for scale in (0, 1e3):
        check_folded(network, scale * windows)


@every_model
def test_no_windows_give_no_logits(model):
    network, windows = trained(model, 3, 20, 2, 6, 0)
    folded, nothing = network.fold(), torch.zeros(0, dtype=torch.long)
    assert folded.predict(windows[:0].numpy()).shape == (0, 2)
    assert cached(folded, windows[:0])(nothing, windows[None, :1]).shape == (1, 0, 2)


@every_model
def test_a_wrong_shape_is_refused(model):
    network, windows = trained(model, 3, 20, 2, 6, 0)
    with pytest.raises(ValueError, match="expected windows of shape"):
        network.fold().predict(windows[:1, :, 1:].numpy())
    with pytest.raises(ValueError, match="6 placements"):
        cached(network.fold(), windows)(torch.arange(6), windows[None])


@every_model
def test_inputs_and_the_cache_are_left_as_they_were(model):
    network, windows = trained(model, 3, 49, 2, 6, 0)
    original, index, delta = windows.clone(), torch.arange(6), torch.randn_like(windows[None, :1])
    fronts = cached(network.fold(), windows)
    assert torch.equal(fronts(index, delta), fronts(index, delta))
    network.fold()(windows)
    network.fold().predict(windows.numpy())
    network.bind(model.prepare(windows))(index).sum().backward()
    assert torch.equal(windows, original)


@every_model
@pytest.mark.parametrize("shape", [(4, 128), (8, 100), (64, 320)], ids=str)
def test_prepared_windows_take_at_most_twice_the_memory(model, shape):
    windows = torch.randn(3, *shape)
    assert sum(tensor.nbytes for tensor in model.prepare(windows)) <= 2 * windows.nbytes


class OneDeviceAtATime(TorchDispatchMode):
    """Fails, as CUDA would, on any operation whose operands lie on different devices."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        operands = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        assert len({x.device for x in operands if x.ndim}) <= 1, func
        return func(*args, **(kwargs or {}))


@every_model
def test_nothing_is_left_on_the_cpu(model):
    network, windows = model(3, 2, 101).to("meta"), torch.empty(6, 3, 101, device="meta")
    index = torch.arange(6, device="meta")
    delta = torch.empty(2, 6, 3, 101, device="meta", requires_grad=True)
    with OneDeviceAtATime():
        trainer = network.bind(model.prepare(windows))
        trainer(index).sum().backward()
        network.constrain()
        trainer.calibrate(index)
        assert network.fold()(windows).is_meta
        cached(network.fold(), windows)(index, delta, index).sum().backward()
    assert delta.grad.is_meta
