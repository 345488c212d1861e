"""The fast form of a user's first layers gives that module's own numbers."""

import copy

import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch import nn

from neurojam.decoder.own.fusing import fuse, unfused


def front(n_taps=8, padding=0, bias=True, norm=True, groups=4, between=None):
    return nn.Sequential(
        nn.Unflatten(1, (1, -1)),
        nn.Conv2d(1, 4, (1, n_taps), padding=(0, padding), bias=bias),
        nn.BatchNorm2d(4) if norm else nn.Identity(),
        between or nn.Identity(),
        nn.Conv2d(4, 8, (5, 1), groups=groups, bias=bias),
    ).double()


def filters_every_channel(module, windows):
    outputs = []
    with module[1].register_forward_hook(lambda *call: outputs.append(call[2])):
        module(windows)
    return torch.is_tensor(outputs[0])


@settings(max_examples=15)
@given(
    n_times=st.integers(20, 300),
    layers=st.tuples(
        st.integers(2, 20),
        st.integers(0, 10),
        st.booleans(),
        st.booleans(),
        st.sampled_from([1, 4]),
    ),
)
def test_outputs_gradients_and_statistics_are_those_of_the_module(n_times, layers):
    torch.manual_seed(n_times)
    plain, windows = front(*layers), torch.randn(3, 5, n_times).double() + 0.5
    fuse(fast := copy.deepcopy(plain), windows)
    assert not filters_every_channel(copy.deepcopy(fast), windows)
    assert filters_every_channel(unfused(fast), windows)
    for training in True, False:
        found = []
        for module in plain, fast:
            output = module.train(training)(inputs := windows.clone().requires_grad_())
            slopes = torch.autograd.grad(output.sin().sum(), [inputs, *module.parameters()])
            found.append([output, *slopes, *module.buffers()])
        torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    "layers", [{"between": nn.ELU()}, {"between": nn.Dropout()}, {"groups": 2}]
)
def test_other_layers_are_left_as_they_are(layers):
    module, windows = front(**layers), torch.randn(3, 5, 40).double()
    fuse(module, windows)
    assert filters_every_channel(module, windows)
