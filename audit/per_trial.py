"""FGSM and PGD on each preprocessed trial: what an attacker who sees the trial first could do.

No stream allows that, so they are the reference for what universal templates give up.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..core import Recording
from ..core.device import gpu_memory
from ..core.errors import find_name
from ..core.measures import Trial
from ..core.recording import check_distinct
from ..core.template import check_xi
from ..decoder import Decoder
from ..decoder.trials import no_trials
from ..jammer.pgd import pgd
from .evaluation import decibels, energies, trial_windows

METHODS = {"fgsm": (1, 1.0), "pgd": (20, 0.125)}  # steps, and their size as a share of xi
_BATCH = 64


@dataclass(frozen=True)
class PerTrialEvaluation:
    trials: list[Trial]
    spr_db: float | None


def evaluate_per_trial(
    decoder: Decoder,
    recordings: Sequence[Recording],
    *,
    method: str = "pgd",
    xi: float = 0.2,
    target: str | None = None,
    guide: Decoder | None = None,
    seed: int = 0,
) -> PerTrialEvaluation:
    """Push each trial towards ``target``, or with none away from its true class.

    The gradient is that of ``guide``, a substitute with the same input, or else the decoder's own.
    """
    guide = guide or decoder
    spec, method = decoder.spec, find_name("method", method, METHODS)
    target = target and find_name("class", target, spec.classes)
    check_xi(xi)
    check_distinct(recordings)
    n_steps, step_size = METHODS[method]
    start = torch.Generator().manual_seed(seed) if method == "pgd" else None
    trials, energy = [], np.zeros(2)  # of the signal and of the perturbation
    for recording in recordings:
        decoder.accept(recording)
        windows = [window for batch in trial_windows(decoder, recording) for window in batch]
        if not windows:
            raise no_trials(spec, recording)
        for first in range(0, len(windows), _BATCH):
            batch = windows[first : first + _BATCH]
            clean = np.stack([window.data for window in batch])
            aims = [spec.classes.index(target or str(window.label)) for window in batch]
            with gpu_memory():
                attacked = pgd(
                    guide.logits,
                    torch.from_numpy(clean).to(guide.device),
                    torch.tensor(aims, device=guide.device),
                    xi,
                    n_steps=n_steps,
                    step_size=step_size * xi,
                    targeted=target is not None,
                    random_start=start,
                ).numpy(force=True)
            decided = (decoder.predict(data).argmax(1) for data in (clean, attacked))
            for window, *choices in zip(batch, *decided, strict=True):
                names = (spec.classes[choice] for choice in choices)
                trials.append(Trial(recording.name, window.cue or 0, str(window.label), *names))
            jammed = [replace(w, data=data) for w, data in zip(batch, attacked, strict=True)]
            energy += energies(decoder, batch, jammed)
    return PerTrialEvaluation(trials, decibels(energy))
