"""Each fast form against the textbook module, over shapes and with trained batch norms."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from neurojam.decoder.models import MODELS, Fronts

every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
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
    network = model(n_channels, n_times, n_classes)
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


def check_fronts(network, windows, n_templates, n_places, max_bytes=2**29, device="cpu"):
    index = torch.randint(len(windows), (len(windows) - 1,))
    which = torch.randint(n_places or 1, index.shape)
    delta = 0.2 * torch.randn(n_templates, n_places or 1, *windows.shape[1:])
    weights = torch.randn(n_templates, len(index), network.n_classes)

    precise = delta.double().requires_grad_()
    expected = exact(network)((windows[index] + precise[:, which]).flatten(0, 1)).view_as(weights)
    (expected * weights).sum().backward()

    fronts = Fronts(network.to(device).fold(), windows.to(device), max_bytes)
    delta = delta.to(device).requires_grad_()
    arguments = index.to(device), delta, which.to(device) if n_places else None
    logits = fronts.logits(*arguments)
    with torch.no_grad():
        assert_matches(fronts.logits(*arguments), expected)
    (logits * weights.to(device)).sum().backward()
    assert_matches(logits, expected)
    assert_matches(delta.grad, precise.grad)


def check_training_step(network, windows, device="cpu"):
    index = torch.randint(len(windows), (len(windows) - 1,))
    weights = torch.randn(len(index), network.n_classes)
    textbook = exact(network).train()
    torch.manual_seed(0)  # both draw the same dropout masks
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


@every_model
def test_folded_is_a_snapshot(model):
    network, windows = trained(model, 3, 20, 2, 6, 0)
    folded = network.fold()
    before = folded.predict(windows.numpy())
    for tensor in network.state_dict().values():
        tensor.zero_()
    np.testing.assert_array_equal(folded.predict(windows.numpy()), before)
