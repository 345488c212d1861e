"""EEGNet (Lawhern et al. 2018), with the sizes of Liu et al. 2021."""

from torch import Tensor, nn

from .base import Folded, Network, Prepared, Trainer, max_norm
from .eegnet_fast import EEGNetTrainer, FoldedEEGNet, prepare


class EEGNet(Network):
    """Temporal filters, two spatial filters for each, then a separable convolution."""

    min_times = 32

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__(n_channels, n_times, n_classes)
        self.temporal = nn.Conv2d(1, 8, (1, 64), bias=False)
        self.temporal_norm = nn.BatchNorm2d(8, eps=1e-3, momentum=0.01)
        self.spatial = nn.Conv2d(8, 16, (n_channels, 1), groups=8, bias=False)
        self.spatial_norm = nn.BatchNorm2d(16, eps=1e-3, momentum=0.01)
        self.depthwise = nn.Conv2d(16, 16, (1, 16), groups=16, bias=False)
        self.pointwise = nn.Conv2d(16, 16, 1, bias=False)
        self.separable_norm = nn.BatchNorm2d(16, eps=1e-3, momentum=0.01)
        self.dropout = nn.Dropout2d(0.5)
        self.dense = nn.Linear(16 * (n_times // 32), n_classes)
        self._initialise()

    def forward(self, x: Tensor) -> Tensor:
        pad, elu, pool = nn.functional.pad, nn.functional.elu, nn.functional.avg_pool2d
        x = self.temporal_norm(self.temporal(pad(x[:, None], (31, 32))))
        x = self.dropout(pool(elu(self.spatial_norm(self.spatial(x))), (1, 4)))
        x = self.pointwise(self.depthwise(pad(x, (7, 8))))
        x = self.dropout(pool(elu(self.separable_norm(x)), (1, 8)))
        return self.dense(x.flatten(1))

    def constrain(self) -> None:
        max_norm(self.spatial.weight, 1.0)
        max_norm(self.dense.weight, 0.25)

    def fold(self) -> Folded:
        return FoldedEEGNet(self)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        return prepare(windows)

    def bind(self, prepared: Prepared) -> Trainer:
        return EEGNetTrainer(self, prepared)
