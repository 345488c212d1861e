"""Attacks on each preprocessed trial: what an attacker who sees the trial first could do.

No stream allows that, so they are the reference for what universal templates give up.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch

from ..core import Recording
from ..core.device import gpu_memory
from ..core.measures import Trial
from ..decoder import Decoder, Window
from ..jammer import Goal, TemplateOptions, TrialAttack, TrialBatch
from .evaluation import evaluate, trial_windows

_BATCH = 64


def attack_trials(
    decoder: Decoder,
    by_recording: Sequence[Sequence[Window]],
    goal: Goal,
    attack: TrialAttack,
    guide: Decoder,
    seed: int,
) -> list[Window]:
    """The trials, each pushed towards the goal's target, or with none away from its true class.

    The gradient is that of ``guide``: the decoder itself, or a substitute with the same input.
    """
    spec, jammed = decoder.spec, []
    attack.check_target(goal.target)
    # The decoder's own logits are refused if they have no gradient.
    logits = guide.logits if attack.needs_gradient else guide.classifier.logits
    empty = goal.apply(TemplateOptions(inject="epoch").empty_template(spec), spec)
    # In this unit, shape (n_channels, 1), the budget is xi on every channel.
    unit = torch.from_numpy(empty.spread_uv / spec.spread_uv)[:, None].to(guide.device)
    for windows in by_recording:
        for first in range(0, len(windows), _BATCH):
            clean = windows[first : first + _BATCH]
            aims = [spec.classes.index(empty.target or str(window.label)) for window in clean]
            batch = TrialBatch(
                model=lambda inputs: logits(inputs * unit),
                inputs=torch.from_numpy(np.stack([w.data for w in clean])).to(guide.device) / unit,
                labels=torch.tensor(aims, device=guide.device),
                xi=empty.xi,
                targeted=empty.target is not None,
                seed=seed + first,
            )
            with gpu_memory():
                attacked = (attack.checked_run(batch) * unit).numpy(force=True)
            jammed += [replace(w, data=data) for w, data in zip(clean, attacked, strict=True)]
    return jammed


def evaluate_per_trial(
    decoder: Decoder,
    recordings: Sequence[Recording],
    goal: Goal,
    attack: TrialAttack,
    seed: int = 0,
) -> list[Trial]:
    """The trials of ``evaluate``, with what is decided after ``attack_trials``."""
    trials = evaluate(decoder, recordings).trials
    windows = [list(chain(*trial_windows(decoder, each))) for each in recordings]
    choices = decoder.decide(attack_trials(decoder, windows, goal, attack, decoder, seed)).argmax(1)
    pairs = zip(trials, choices, strict=True)
    return [replace(trial, attacked=decoder.spec.classes[choice]) for trial, choice in pairs]
