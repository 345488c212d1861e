"""ShallowCNN (Schirrmeister et al. 2017), with the sizes of Liu et al. 2021."""

from torch import Tensor, nn

from .base import Folded, Network, Prepared, Trainer, max_norm
from .shallow_fast import FoldedShallow
from .shallow_training import ShallowTrainer, prepare


class ShallowCNN(Network):
    """Temporal and spatial filters, then the log of each map's power in sliding windows."""

    min_times = 47

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__(n_channels, n_times, n_classes)
        self.temporal = nn.Conv2d(1, 40, (1, 13))
        self.spatial = nn.Conv2d(40, 40, (n_channels, 1), bias=False)
        self.norm = nn.BatchNorm2d(40, eps=1e-5, momentum=0.9)
        self.dropout = nn.Dropout(0.5)
        self.dense = nn.Linear(40 * ((n_times - 47) // 7 + 1), n_classes)
        self._initialise()

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.spatial(self.temporal(x[:, None])))
        power = nn.functional.avg_pool2d(x.square(), (1, 35), (1, 7))
        return self.dense(self.dropout(power.clamp(1e-7, 1e4).log()).flatten(1))

    def constrain(self) -> None:
        max_norm(self.temporal.weight, 2.0)
        max_norm(self.spatial.weight, 2.0)
        max_norm(self.dense.weight, 0.5)

    def fold(self) -> Folded:
        return FoldedShallow(self)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        return prepare(windows)

    def bind(self, prepared: Prepared) -> Trainer:
        return ShallowTrainer(self, prepared)
