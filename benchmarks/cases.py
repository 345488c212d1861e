"""The networks and shapes that the timings cover."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from neurojam.decoder import MODELS, Network, choose_device

from . import ONLY_MODELS

SHAPES = ((22, 256), (64, 320))  # channels, samples: 2 s at 128 and 160 Hz
LAYOUTS = {"default layout": torch.contiguous_format, "channels last": torch.channels_last}
N_CLASSES = 4
NETWORKS = ("eegnet", "shallow", "deep")  # those with fast forms, and a rival to race


@dataclass(frozen=True)
class Case:
    model: str
    n_channels: int
    n_times: int

    def __str__(self) -> str:
        return f"{MODELS[self.model].__name__}, {self.n_channels} x {self.n_times}"

    def goal(self, ratio: float, deep: float | None = None) -> float | None:
        """DeepCNN spends most of its time after the linear front, so its goals are its own."""
        return deep if self.model == "deep" else ratio

    def windows(self, n_windows: int) -> Tensor:
        return torch.randn(n_windows, self.n_channels, self.n_times)

    def network(self) -> Network:
        """An untrained network, in inference mode. Its weights do not change its cost."""
        network: Any = MODELS[self.model](self.n_channels, N_CLASSES, self.n_times)
        network.bind(network.prepare(self.windows(16))).calibrate(torch.arange(16))
        return network.eval()


def cases() -> Iterator[Case]:
    choose_device("cpu")  # as every command does; what it does to the allocator helps rivals too
    for model in os.environ.get(ONLY_MODELS, "").split() or NETWORKS:
        for shape in SHAPES:
            torch.manual_seed(0)
            yield Case(model, *shape)
