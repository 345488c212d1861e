"""Templates from a decoder's probabilities alone, by random search.

It is slower and mostly weaker than TLM-UAP, but no trick with gradients can mislead it. As in the
Square Attack (Andriushchenko et al. 2020), every value is at a limit of the budget, and a move
flips a patch of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..core import Progress, Recording, Template, Timing
from ..core.device import gpu_memory
from ..core.errors import find_name
from ..core.progress import silent
from ..core.victim import Victim
from .crafting import blank_template
from .pgd import margin
from .placement import placement_for
from .settings import Goal

_CANDIDATES = 16  # in each round, the best so far among them
_WINDOWS = 16  # that a round's candidates are compared on
_OPENING = 0.2  # the share of the rounds that try wholly new patterns
_RETUNE_EVERY = 6  # rounds between those that try another pitch on the same channels
_TONES = (1.0, 30.0)  # Hz

Pattern = NDArray[np.float32]  # (n_rows, n_samples) of -1 and 1


def _tone(signs: np.ndarray, blank: Template, rng: np.random.Generator) -> Pattern:
    """A square wave of any pitch, with these signs on the channels. Decoders listen to such."""
    n_samples = blank.pattern.shape[1]
    cycles = max(1, round(rng.uniform(*_TONES) * n_samples / blank.sfreq))
    wave = np.sin(2 * np.pi * (cycles * np.arange(n_samples) / n_samples + rng.random()))
    return np.where(np.outer(signs, wave) < 0, -1, 1).astype(np.float32)


def _flipped(pattern: Pattern, rng: np.random.Generator) -> Pattern:
    """Flips a few whole channels, a stretch of all channels, or a stretch of one."""
    (n_rows, n_samples), moved = pattern.shape, pattern.copy()
    start = rng.integers(n_samples)
    stretch = slice(start, start + 1 + rng.integers(n_samples // 8 + 1))
    rows = rng.integers(n_rows, size=1 + rng.integers(n_rows // 16 + 1))
    whole = slice(None)
    moved[[(rows, whole), (rows, whole), (whole, stretch), (rows, stretch)][rng.integers(4)]] *= -1
    return moved


def _climb(
    blank: Template,
    score: Callable[[Pattern], NDArray[np.float32]],
    n_rounds: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Pattern:
    """Climb a noisy ``score`` of stacked patterns, which are compared only within one call."""
    n_rows, others = len(blank.pattern), range(1, _CANDIDATES)
    best = _tone(rng.choice([-1, 1], n_rows), blank, rng)
    for done in range(n_rounds):
        progress(done / n_rounds, "searching")
        opening = done < _OPENING * n_rounds
        if opening or done % _RETUNE_EVERY == 0:
            signs = (rng.choice([-1, 1], n_rows) if opening else best @ best[0] for _ in others)
            tried = np.stack([best, *(_tone(each, blank, rng) for each in signs)])
            best = tried[score(tried).argmax()]
        else:  # Small moves barely interact, so the best few are taken together.
            tried = np.stack([best, *(_flipped(best, rng) for _ in others)])
            scores = score(tried)
            gains = [row for row in np.argsort(-scores)[:3] if scores[row] > scores[0]]
            best = np.where((tried[gains] != best).any(0), -best, best)
    return best


def search(
    victim: Victim,
    recordings: Sequence[Recording],
    goal: Goal,
    *,
    timing: Timing | None = None,
    n_rounds: int = 100,
    seed: int = 0,
    progress: Progress = silent,
) -> Template:
    """A template for the stream. Each round asks for 256 decisions."""
    spec, rng = victim.spec, np.random.default_rng([seed, 5])
    target = None if goal.target is None else find_name("class", goal.target, spec.classes)
    blank = blank_template(spec, timing, "stream", seed=seed)
    blank = replace(blank, xi=goal.xi, target=target, method="search")
    with torch.no_grad(), gpu_memory():
        examples = victim.examples(recordings, "stream")
        placement = placement_for(blank, spec, examples, recordings)
        clean = examples.clean_logits().argmax(1)
        named = clean if target is None else torch.full_like(clean, spec.classes.index(target))

        def score(patterns: Pattern) -> NDArray[np.float32]:
            batch = rng.integers(len(clean), size=_WINDOWS)
            index, tried = (torch.from_numpy(each).to(clean.device) for each in (batch, patterns))
            delta, which = placement(tried, examples.trial[batch], rng)
            logits = examples.logits(index, goal.xi * delta, which).flatten(0, 1)
            odds = margin(logits, named[index].repeat(len(tried))).view(len(tried), -1).mean(1)
            return (-odds if target is None else odds).cpu().numpy()

        best = _climb(blank, score, n_rounds, rng, progress)
    simulated = spec.simulated or any(recording.simulated for recording in recordings)
    return replace(
        blank,
        pattern=goal.xi * best,
        crafted_on=tuple(recording.source for recording in recordings),
        origin={"simulated": simulated, "seed": seed, "defence": spec.defence},
    )
