"""A small network, for `neurojam train --model net.py:Net --trust-code`."""

from torch import nn


class Net(nn.Module):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__()
        self.spatial = nn.Conv1d(n_chans, 16, 1, bias=False)
        self.temporal = nn.Conv1d(16, 16, 25, groups=16, bias=False)
        self.dense = nn.Sequential(nn.Dropout(0.25), nn.Linear(16, n_outputs))

    def forward(self, x):
        return self.dense(self.temporal(self.spatial(x)).square().mean(-1).log())
