"""A temporal convolution and the spatial one after it, as a single convolution."""

from torch import Tensor, nn


def merge(temporal: nn.Conv2d, spatial: nn.Conv2d) -> tuple[Tensor, Tensor]:
    """The joint kernel (maps, C, taps) and bias (maps,)."""
    assert temporal.bias is not None
    mixing = spatial.weight[..., 0]  # (maps, filters, C)
    bias = mixing.sum(2) @ temporal.bias
    if spatial.bias is not None:
        bias = bias + spatial.bias
    return mixing.mT @ temporal.weight[:, 0, 0], bias
