"""Our Adam against torch's."""

import copy

import pytest
import torch
from torch import nn

from neurojam.core.adam import Adam


def network():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Flatten(), nn.Linear(16, 2))
    return layers.to(memory_format=torch.channels_last)


def descend(net, optimiser, step):
    inputs = torch.randn(5, 3, 3, 3, generator=torch.Generator().manual_seed(step))
    optimiser.zero_grad()
    net(inputs).square().mean().backward()
    if step % 3 == 0:
        net[0].bias.grad = None
    optimiser.step()


def assert_same(ours, theirs):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert not torch.equal(ours[0].weight, network()[0].weight)


@pytest.mark.parametrize(
    ("reference", "settings"),
    [
        (torch.optim.Adam, {}),
        (torch.optim.Adam, {"betas": (0.5, 0.99)}),
        (torch.optim.AdamW, {"weight_decay": 0.1}),
    ],
)
def test_it_gives_torchs_numbers_under_a_changing_rate(reference, settings):
    ours, theirs = network(), network()
    adam = Adam(ours[0].parameters(), **settings)
    adam.add(ours[2].parameters(), 0.5)
    groups = [{"params": theirs[layer].parameters()} for layer in (0, 2)]
    torchs = reference(groups, fused=True, **settings)
    for step in range(10):
        adam.lr = rate = 0.1 / (1 + step)
        torchs.param_groups[0]["lr"], torchs.param_groups[1]["lr"] = rate, rate * 0.5
        descend(ours, adam, step)
        descend(theirs, torchs, step)
    assert_same(ours, theirs)


def test_it_resumes_from_moments_that_torch_stored():
    theirs = network()
    torchs = torch.optim.Adam(theirs.parameters(), 0.1, fused=True)
    for step in range(3):
        descend(theirs, torchs, step)
    ours = copy.deepcopy(theirs)
    adam = Adam(ours.parameters(), 0.1)
    for index, moments in torchs.state_dict()["state"].items():
        adam.restore(index, {name: each.contiguous() for name, each in moments.items()})
    descend(ours, adam, 4)
    descend(theirs, torchs, 4)
    assert_same(ours, theirs)
