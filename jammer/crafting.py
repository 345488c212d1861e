"""From a decoder and recordings to templates."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from ..core import Inject, InputError, Progress, Recording, Template, Timing
from ..core.errors import find_name, unknown
from ..core.progress import part, silent
from ..core.recording import check_distinct
from ..core.template import check_xi
from ..core.victim import Examples, Victim, VictimSpec
from .noise import noise_like
from .settings import THOROUGH, DeepFool, Goal, Tlm

METHODS = ("tlm", "deepfool", "noise")
FREE_SECONDS = 0.5  # the period of a `free` template
DEFENDED_SECONDS = 2.0  # against a defence, which may listen between a short period's harmonics
MINI_SECONDS = 0.4


def blank_template(
    spec: VictimSpec,
    timing: Timing | None,
    inject: Inject,
    *,
    n_channels: int | None = None,
    n_samples: int | None = None,
    seed: int = 0,
) -> Template:
    """A template of zeros that fits a decoder, with the default size for its timing."""
    if inject not in get_args(Inject):
        raise unknown("injection point", inject, get_args(Inject))
    timing = timing or (spec.default_timing if inject == "stream" else "locked")
    step = spec.decim if inject == "stream" else 1
    sfreq, window = spec.sfreq / spec.decim * step, spec.n_times * step
    n_rows = len(spec.ch_names)

    if timing == "mini":
        length = min(round(MINI_SECONDS * sfreq), window // 2) if n_samples is None else n_samples
        rows = -(-n_rows // 2) if n_channels is None else n_channels
        if not (0 < rows <= n_rows and 0 < length <= window):
            raise InputError(
                f"A mini template of {rows} channels by {length} samples does not fit the "
                f"decoder's window of {n_rows} by {window}. Choose a size within it."
            )
    elif n_channels is not None:
        raise InputError("Only a mini template has a number of channels. Add --timing mini.")
    elif timing == "locked" and inject == "epoch":
        rows, length = n_rows, window
        if n_samples not in (None, window):
            raise InputError(f"A locked template on epochs is one window long: {window} samples.")
    else:
        period = DEFENDED_SECONDS if spec.defence else FREE_SECONDS
        default = round(period * sfreq) if timing == "free" else spec.offset + window
        rows, length = n_rows, default if n_samples is None else n_samples
        if not 1 < length <= 16 * sfreq:
            raise InputError(f"A template is 2 to {16 * sfreq:.0f} samples long, not {length}.")
    return Template(
        pattern=np.zeros((rows, length), np.float32),
        spread_uv=spec.spread_uv,
        ch_names=spec.ch_names,
        sfreq=sfreq,
        xi=1.0,
        timing=timing,
        inject=inject,
        method="blank",
        target=None,
        cue_labels=tuple(spec.event_map) if timing == "locked" else (),
        block=window if timing == "mini" else 0,
        seed=seed,
    )


def _check_method(
    method: str, settings: Tlm | DeepFool | None, goals: Sequence[Goal], spec: VictimSpec
) -> Tlm | DeepFool:
    kind = Tlm if method == "tlm" else DeepFool
    if kind is DeepFool and any(goal.target is not None for goal in goals):
        raise InputError("DeepFool-UAP has no target. Leave the target out, or use the tlm method.")
    if not isinstance(settings, kind | None):
        raise InputError(f"The {method} method takes {kind.__name__} settings.")
    return settings or (THOROUGH if kind is Tlm and spec.defence else kind())


def _choose_trials(examples: Examples, n_trials: int, seed: int) -> Examples:
    available = len(examples.labels)
    if not 0 < n_trials <= available:
        raise InputError(f"Cannot craft on {n_trials} trials: choose from 1 to {available}.")
    chosen = np.random.default_rng([seed, 4]).permutation(available)[:n_trials]
    return examples.of_trials(np.sort(chosen))


def craft_many(
    victim: Victim,
    recordings: Sequence[Recording],
    goals: Sequence[Goal],
    *,
    method: str = "tlm",
    timing: Timing | None = None,
    inject: Inject = "stream",
    n_channels: int | None = None,
    n_samples: int | None = None,
    n_trials: int | None = None,
    cue_interval: float | None = None,
    settings: Tlm | DeepFool | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Template]:
    """One template for each goal, crafted together under the conditions in which it is added.

    With no ``timing``, a stream template takes the paradigm's default and an epoch template is
    `locked`, as in the paper. ``n_channels`` and ``n_samples`` override the default size.
    ``n_trials`` crafts on a random choice of that many trials. Against a defended decoder the
    defaults try harder: a longer period, and a later stop.

    A substitute needs no ``recordings``: it is then crafted on noise, with cues that come
    ``cue_interval`` seconds apart.
    """
    spec, method = victim.spec, find_name("method", method, METHODS)
    blank = blank_template(
        spec, timing, inject, n_channels=n_channels, n_samples=n_samples, seed=seed
    )
    blanks = []
    for goal in goals:
        check_xi(goal.xi)
        target = None if goal.target is None else find_name("class", goal.target, spec.classes)
        blanks.append(replace(blank, xi=goal.xi, target=target, method=method))
    simulated = spec.simulated or any(recording.simulated for recording in recordings)
    origin: dict[str, Any] = {"simulated": simulated, "seed": seed}
    if method == "noise":
        return [replace(noise_like(each, seed), origin=origin) for each in blanks]

    # Imported here so that the relay service, which only renders, never loads torch.
    from ..core.device import gpu_memory
    from .deepfool import universal_deepfool
    from .placement import placement_for
    from .substitute.synthetic import least_certain, noise_recording
    from .tlm import minimise

    sources = tuple(recording.source for recording in recordings)
    substitute = getattr(spec, "origin", {}).get("substitute", {})
    synthetic = bool(substitute) and not recordings
    if substitute:
        origin |= {"substitute": substitute, "synthetic": synthetic}
    if synthetic:
        interval = substitute.get("cue_interval") if cue_interval is None else cue_interval
        recordings = [noise_recording(spec, interval, seed)]
    elif cue_interval is not None:
        raise InputError("--cue-interval is for a substitute with no recording. Leave it out.")
    check_distinct(recordings)
    settings = _check_method(method, settings, goals, spec)
    aims = [(None if t.target is None else spec.classes.index(t.target), t.xi) for t in blanks]
    with gpu_memory():
        examples = victim.examples(recordings, inject)
        if synthetic:
            examples = least_certain(examples)
        if n_trials is not None:
            examples = _choose_trials(examples, n_trials, seed)
        placement = placement_for(blank, spec, examples, recordings)
        shape = (blank.pattern.shape[0], blank.pattern.shape[1])
        if isinstance(settings, Tlm):
            results = minimise(aims, shape, examples, placement, settings, seed, progress)
        else:
            results = []
            for number, (_, xi) in enumerate(aims):
                report = part(progress, number / len(aims), (number + 1) / len(aims))
                result = universal_deepfool(xi, shape, examples, placement, settings, seed, report)
                results.append(result)
    origin["settings"] = asdict(settings)
    if spec.defence:
        origin["defence"] = spec.defence
    return [
        replace(
            each,
            pattern=result.pattern,
            crafted_on=sources,
            origin=origin | {"steps": result.steps},
        )
        for each, result in zip(blanks, results, strict=True)
    ]


def craft(
    victim: Victim,
    recordings: Sequence[Recording],
    *,
    target: str | None = None,
    xi: float = 0.2,
    **options: Any,
) -> Template:
    """One template. With no ``target`` the attack is non-target. ``craft_many`` has the options."""
    return craft_many(victim, recordings, [Goal(target, xi)], **options)[0]


def on_stream(template: Template, spec: VictimSpec) -> Template:
    """An `epoch` template as it would be added to the raw stream, with no thought for the filter.

    Each value is held until the next. A `locked` one starts where the decoder's window does.
    """
    if template.inject != "epoch":
        raise InputError("This template is for the stream already.")
    pattern = np.repeat(template.pattern, spec.decim, axis=1)
    if template.timing == "locked":
        pattern = np.pad(pattern, [(0, 0), (max(spec.offset, 0), 0)])[:, max(-spec.offset, 0) :]
    sfreq, block = template.sfreq * spec.decim, template.block * spec.decim
    return replace(template, pattern=pattern, sfreq=sfreq, block=block, inject="stream")
