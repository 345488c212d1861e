"""Convolution of many channels into many maps by overlap-save, with every step a matrix product.

A window is cut into blocks of ``hop + taps - 1`` samples. In a block's spectrum the convolution is
one complex product for each frequency: 4 multiplications for two samples, against ``2 * taps``.
The frequencies lie halfway between the DFT's, so that none is purely real and all are handled
alike. That only negates the samples that wrap around, and overlap-save discards those.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


class BlockDFT:
    """The transforms, with the type and device of ``like``. ``hop + taps`` must be odd."""

    def __init__(self, taps: int, hop: int, like: Tensor) -> None:
        self._taps, self._hop, self._size = taps, hop, hop + taps - 1
        time = torch.arange(self._size, dtype=torch.float64)
        angle = torch.outer(time[: self._size // 2] + 0.5, time) * (2 * torch.pi / self._size)
        cos, sin = angle.cos().to(like), angle.sin().to(like)
        self.forward = torch.stack([cos, sin], 1).flatten(0, 1)  # (size, size)
        self.inverse = self.forward.T[:hop] * (2 / self._size)  # (hop, size)
        # Multiplying by the conjugate of a tap's phase, as a real 2 x 2 matrix.
        self._rotations = torch.stack([cos, sin, -sin, cos], 1)[..., :taps].flatten(0, 1)

    def signal(self, x: Tensor) -> Tensor:
        """The spectra (frequencies, 2 * C, B, blocks) of windows (B, C, T)."""
        batch, n_channels, n_times = x.shape
        if spare := -(n_times - self._taps + 1) % self._hop:
            x = F.pad(x, (0, spare))
        blocks = x.transpose(0, 1).unfold(2, self._size, self._hop).reshape(-1, self._size)
        return (self.forward @ blocks.T).view(self._size // 2, 2 * n_channels, batch, -1)

    def kernel(self, kernel: Tensor) -> Tensor:
        """The matrices (frequencies, 2 * maps, 2 * C) of a kernel (maps, C, taps)."""
        maps, n_channels, _ = kernel.shape
        spectra = (self._rotations @ kernel.flatten(0, 1).T).view(-1, 2, 2, maps, n_channels)
        return spectra.transpose(2, 3).reshape(-1, 2 * maps, 2 * n_channels)

    def convolve(self, kernel: Tensor, signal: Tensor) -> Tensor:
        """The output (hop, maps, B, blocks), with time = block * hop + row, from both spectra."""
        product = torch.bmm(kernel, signal.flatten(2)).view(self._size, -1)
        return (self.inverse @ product).view(self._hop, -1, *signal.shape[2:])
