"""A training epoch, against braindecode's networks with the same layer sizes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from braindecode import models
from torch import Tensor, nn

from neurojam.decoder import Network, Schedule
from neurojam.decoder.models.base import Fit

from . import Row
from .cases import LAYOUTS, N_CLASSES, Case, cases
from .timing import Work, race

N_WINDOWS, BATCH = 512, 64
EPOCHS = 5  # a third of the shortest training that the default schedule allows

RIVALS = {
    "eegnet": models.EEGNet,
    "shallow": partial(
        models.ShallowFBCSPNet, filter_time_length=13, pool_time_length=35, pool_time_stride=7
    ),
    "deep": partial(
        models.Deep4Net,
        filter_time_length=5,
        filter_length_2=5,
        filter_length_3=5,
        filter_length_4=5,
        pool_time_length=2,
        pool_time_stride=2,
    ),
}


def _our_epochs(network: Network, windows: Tensor, labels: Tensor) -> None:
    """A whole short training: it prepares the windows once, and calibrates as often as usual."""
    prepared = network.prepare(windows)
    rng = np.random.default_rng(0)
    schedule = Schedule(batch_size=BATCH)
    n_steps = EPOCHS * N_WINDOWS // BATCH
    fit = Fit(network, prepared, labels, np.arange(N_WINDOWS), schedule, rng)
    for done in range(0, n_steps, schedule.check_every):
        fit.advance(min(schedule.check_every, n_steps - done))
        fit.calibrate(at_most=256)


def _rival_epoch(case: Case, layout: torch.memory_format, windows: Tensor, labels: Tensor) -> Work:
    """A bare loop, without the overhead of braindecode's own skorch trainer."""
    network = RIVALS[case.model](case.n_channels, N_CLASSES, case.n_times, drop_prob=0.5)
    network.to(memory_format=layout).train()
    optimiser = torch.optim.Adam(network.parameters(), fused=True)

    def epoch() -> None:
        for batch in torch.randperm(N_WINDOWS).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(windows[batch]), labels[batch]).backward()
            optimiser.step()

    return epoch


def run() -> Iterator[Row]:
    for case in cases():
        data = case.windows(N_WINDOWS), torch.arange(N_WINDOWS) % N_CLASSES
        ours = partial(_our_epochs, case.network(), *data)
        settings = {name: _rival_epoch(case, layout, *data) for name, layout in LAYOUTS.items()}
        yield race(
            f"Training epoch, {case}",
            ours,
            "braindecode",
            settings,
            case.goal(4, deep=3),
            rounds=3,
            repeats=EPOCHS,
        )
