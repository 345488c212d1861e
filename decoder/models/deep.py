"""DeepCNN (Schirrmeister et al. 2017), with the sizes of Liu et al. 2021."""

from itertools import pairwise

from torch import Tensor, nn

from .base import Folded, Network, Prepared, Trainer, max_norm
from .deep_fast import DeepTrainer, FoldedDeep

WIDTHS = (25, 50, 100, 200)


class DeepCNN(Network):
    """Four blocks of convolution and max pooling. The first splits into time and space."""

    min_times = 76

    def __init__(self, n_channels: int, n_times: int, n_classes: int) -> None:
        super().__init__(n_channels, n_times, n_classes)
        self.temporal = nn.Conv2d(1, 25, (1, 5))
        self.convs = nn.ModuleList([nn.Conv2d(25, 25, (n_channels, 1))])
        self.convs.extend(nn.Conv2d(a, b, (1, 5)) for a, b in pairwise(WIDTHS))
        self.norms = nn.ModuleList(nn.BatchNorm2d(n, eps=1e-5, momentum=0.9) for n in WIDTHS)
        self.dropout = nn.Dropout(0.5)
        self.dense = nn.Linear(200 * ((n_times - 60) // 16), n_classes)
        self._initialise()

    def blocks(self) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
        """Each block's convolution and batch norm. The first convolution is the spatial one."""
        return list(zip(self.convs, self.norms, strict=True))  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        x = self.temporal(x[:, None])
        for conv, norm in self.blocks():
            x = self.dropout(nn.functional.max_pool2d(nn.functional.elu(norm(conv(x))), (1, 2)))
        return self.dense(x.flatten(1))

    def constrain(self) -> None:
        max_norm(self.temporal.weight, 2.0)
        for conv, _ in self.blocks():
            max_norm(conv.weight, 2.0)
        max_norm(self.dense.weight, 0.5)

    def fold(self) -> Folded:
        return FoldedDeep(self)

    @staticmethod
    def prepare(windows: Tensor) -> Prepared:
        return (windows,)

    def bind(self, prepared: Prepared) -> Trainer:
        return DeepTrainer(self, prepared)
