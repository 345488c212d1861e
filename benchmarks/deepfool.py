"""DeepFool-UAP on real EEG, against ART's universal perturbation with DeepFool.

Both get the same decoder, budget, stopping rule and passes over the trials, on preprocessed epochs.
Strength is the fooling rate over every window of the held-out run.
"""

import copy
import random
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from art.attacks.evasion import UniversalPerturbation
from art.estimators.classification import PyTorchClassifier

from neurojam.core import Recording
from neurojam.decoder import Decoder, train
from neurojam.jammer import DeepFool, craft

from . import Row
from .cases import cases
from .real_data import EVENTS
from .template import XI, _read, _trials
from .timing import duration

SETTINGS = DeepFool(max_passes=5)
SEEDS = range(3)


def _ours(decoder: Decoder, recordings: Sequence[Recording], seed: int) -> np.ndarray:
    options = {"method": "deepfool", "inject": "epoch", "settings": SETTINGS}
    return craft(decoder, recordings, xi=XI, seed=seed, **options).pattern


def _art(decoder: Decoder, recordings: Sequence[Recording], seed: int) -> np.ndarray:
    trials = _trials(decoder, recordings)
    windows = trials.windows[trials.decisive]
    module = copy.deepcopy(decoder.network)
    loss = torch.nn.CrossEntropyLoss()
    classifier = PyTorchClassifier(
        module.requires_grad_(False), loss, windows.shape[1:], len(EVENTS), device_type="cpu"
    )
    step = {"max_iter": SETTINGS.max_steps, "epsilon": SETTINGS.overshoot, "verbose": False}
    loop = {"delta": 1 - SETTINGS.wanted_rate, "max_iter": SETTINGS.max_passes, "verbose": False}
    attack = UniversalPerturbation(classifier, "deepfool", step, eps=XI, **loop)
    random.seed(seed)
    attack.generate(windows)
    return attack.noise[0]


def run() -> Iterator[Row]:
    for case in cases():
        if case.model == "deep" or case.n_channels != 22:
            continue
        *seen, unseen = (_read(number, case.n_channels) for number in (6, 10, 14))
        decoder = train(seen, events=EVENTS, model=case.model, device="cpu", max_steps=200)
        windows = _trials(decoder, [unseen]).windows
        clean = decoder.predict(windows).argmax(1)
        results = np.empty((len(SEEDS), 2, 2))  # ours and ART; seconds and fooling rate
        for seed in SEEDS:
            for side, attack in enumerate((_ours, _art)):
                start = time.process_time()
                pattern = attack(decoder, seen, seed)
                seconds = time.process_time() - start
                fooled = decoder.predict(windows + pattern).argmax(1) != clean
                results[seed, side] = seconds, fooled.mean()
        (fast, our_rate), (slow, their_rate) = results.mean(0).tolist()
        detail = (
            f"{duration(fast)} for {our_rate:.2f} against {duration(slow)} for {their_rate:.2f}"
        )
        yield {
            "name": f"DeepFool-UAP, {case}",
            "rival": "ART",
            "ratio": slow / fast,
            "goal": 5,
            "valid": our_rate >= their_rate,
            "ours": f"{duration(fast)}, for a rate of {our_rate:.2f} against {their_rate:.2f}",
            "detail": detail,
        }
