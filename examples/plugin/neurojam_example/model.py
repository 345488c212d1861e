"""A network needs only `__init__` and `forward`. neurojam trains, stores and attacks it."""

from torch import nn

from neurojam.decoder import Network


class LogPower(Network):
    name = "logpower"
    title = "Log power"
    summary = "This network weighs the log power of a few learned filters."

    def __init__(self, n_chans, n_outputs, n_times, sfreq):
        super().__init__(n_chans, n_outputs, n_times, sfreq)
        n_filters = 16
        self.spatial = nn.Conv1d(n_chans, n_filters, 1, bias=False)
        self.temporal = nn.Conv1d(n_filters, n_filters, round(sfreq / 8), groups=n_filters)
        self.norm = nn.BatchNorm1d(n_filters)
        self.output = nn.Linear(n_filters, n_outputs)

    def forward(self, x):
        # x has the shape (batch, n_chans, n_times). It is band-passed, and of about unit size.
        power = self.temporal(self.spatial(x)).var(dim=2)
        return self.output(self.norm((power + 1e-6).log()))  # a logit for each class
