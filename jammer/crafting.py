"""From a decoder and recordings to templates: the checks, the budget and the provenance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, overload

import numpy as np

from ..core import (
    Inject,
    InputError,
    Progress,
    Recording,
    Template,
    Timing,
    in_parts,
    option,
    silent,
)
from ..core.eeg.recording import check_distinct
from ..core.eeg.victim import Victim
from ..streamer import Recordings, as_recordings
from .attacks.base import TemplateAttack, template_attack
from .attacks.noise import Noise, noise_like
from .attacks.problem import Problem
from .attacks.search import Search
from .attacks.speller import SpellerProblem
from .attacks.tlm import Tlm
from .options import DEFAULT_INJECT, Goal, TemplateOptions, on_electrodes

Budgets = Sequence[float] | np.ndarray
_DRAWS, _WINDOWS = 8, 8  # on which an electrode's harm is measured


@overload
def craft(
    decoder: Victim,
    recordings: Recordings,
    *,
    target: str | int | None = None,
    xi: float | None = None,
    budget_uv: float | None = None,
    method: str | TemplateAttack | None = None,
    settings: TemplateAttack | None = None,
    timing: Timing | None = None,
    inject: Inject = DEFAULT_INJECT,
    n_channels: int | None = None,
    n_samples: int | None = None,
    electrodes: Sequence[str] | int | None = None,
    n_trials: int | None = None,
    cue_interval: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Template: ...
@overload
def craft(
    decoder: Victim,
    recordings: Recordings,
    *,
    target: str | int | None = None,
    xi: Budgets | None = None,
    budget_uv: Budgets | None = None,
    method: str | TemplateAttack | None = None,
    settings: TemplateAttack | None = None,
    timing: Timing | None = None,
    inject: Inject = DEFAULT_INJECT,
    n_channels: int | None = None,
    n_samples: int | None = None,
    electrodes: Sequence[str] | int | None = None,
    n_trials: int | None = None,
    cue_interval: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Template]: ...
def craft(
    decoder: Victim,
    recordings: Recordings,
    *,
    target: str | int | None = None,
    xi: float | Budgets | None = None,
    budget_uv: float | Budgets | None = None,
    method: str | TemplateAttack | None = None,
    settings: TemplateAttack | None = None,
    timing: Timing | None = None,
    inject: Inject = DEFAULT_INJECT,
    n_channels: int | None = None,
    n_samples: int | None = None,
    electrodes: Sequence[str] | int | None = None,
    n_trials: int | None = None,
    cue_interval: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Template | list[Template]:
    """Craft a universal template against a decoder, under the conditions in which it is added.

    Against a defended decoder the defaults try harder: a longer period, and a later stop.

    Args:
        decoder: The decoder to attack, or a substitute of it.
        recordings: What to craft on, which must not be the test data: a path, an ``mne.io.Raw``,
            an ``mne.Epochs`` or a ``Recording``, alone or in a list. A substitute needs none, and
            with an empty list is attacked on noise.
        target: The class to force, where 7 stands for ``"7"``. With none, the attack is
            untargeted: any wrong class will do. A speller's template takes none.
        xi: The largest value added, as a share of each channel's spread. 0.2 with no budget. A
            list or an array of budgets gives a template for each, and they are crafted together.
        budget_uv: In place of ``xi``: the same number of microvolts on every channel, or a list.
        method: A name in ``ATTACKS``, or an attack with its settings, such as
            ``Tlm(penalty="l1")``. By default `auto`, which works on every decoder.
        settings: The attack with its settings, if ``method`` is its name or is left out.
        timing: `free` repeats end to end, `locked` starts at each cue, `mini` is a small piece at
            random places, and `chosen` starts at a speller's flashes of the attacker's key. By
            default the paradigm's on the stream, and `locked` on epochs.
        inject: Whether it is added to the raw `stream`, or to each preprocessed `epoch`.
        n_channels: For `mini`: on how many channels it lands, anywhere. By default all.
        n_samples: Its length. By default that follows from the timing, and `auto` tries several.
        electrodes: The only channels to add to, or how many of the most harmful to find.
        n_trials: Craft on a random choice of this many trials. By default all.
        cue_interval: For a substitute with no recording: the seconds between cues.
        seed: Makes the result repeatable.
        progress: Is called with the share done and a note. The note of a check has the ``rate``
            of success so far as an attribute.

    Returns:
        The template, or for a list of budgets a list in their order. ``origin["chosen"]`` says
        which attack `auto` kept.
    """
    if settings is not None:
        named = template_attack(method, {}) if isinstance(method, str) else method
        if named is not None and not isinstance(settings, type(named)):
            raise InputError(f"The {named.name} method takes {type(named).__name__} settings.")
        method = settings
    shares, microvolts = np.array(xi, object), np.array(budget_uv, object)
    goals = [
        Goal(target=None if target is None else str(target), xi=share, budget_uv=size)
        for share, size in product(shares.flat, microvolts.flat)
    ]
    options = TemplateOptions(
        timing=timing,
        inject=inject,
        n_channels=n_channels,
        n_samples=n_samples,
        electrodes=electrodes,
        n_trials=n_trials,
        cue_interval=cue_interval,
    )
    templates = craft_many(
        decoder, recordings, goals, options, method=method, seed=seed, progress=progress
    )
    return templates if shares.ndim or microvolts.ndim else templates[0]


def craft_many(
    decoder: Victim,
    recordings: Recordings,
    goals: Sequence[Goal],
    options: TemplateOptions | None = None,
    *,
    method: str | TemplateAttack | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Template]:
    """Like ``craft``, for any mix of targets and budgets. They are crafted together.

    Args:
        decoder: The decoder to attack, or a substitute of it.
        recordings: What to craft on, as for ``craft``.
        goals: The target and budget of each template.
        options: Their shape and timing.
        method: A name in ``ATTACKS``, or an attack with its settings. By default `auto`.
        seed: Makes the result repeatable.
        progress: Is called with the share done and a note.

    Returns:
        A template for each goal, in their order.
    """
    from ..core.device import gpu_memory  # It imports torch, which the light commands must not.

    if not hasattr(decoder, "spec"):
        raise InputError(f"Give a decoder, as from `train` or `Decoder.load`, not {decoder!r:.60}.")
    spec = decoder.spec
    seed = int(seed)  # NumPy's integers cannot be stored.
    options = options or TemplateOptions()
    attack = template_attack(method, {}) if isinstance(method, str | None) else method
    if not isinstance(attack, TemplateAttack):
        raise InputError(f"Give the name of a method, or an attack such as Tlm(), not {attack!r}.")
    if not goals:
        raise InputError("Give at least one budget.")
    for goal in goals:
        attack.check_target(goal.target)
    if spec.defence:
        attack = attack.against_a_defence()
    empty = options.empty_template(spec, seed)
    templates = [replace(goal.apply(empty, spec), method=attack.name) for goal in goals]
    recordings = as_recordings(recordings)
    simulated = spec.simulated or any(each.simulated for each in recordings)
    origin: dict[str, Any] = {"simulated": simulated, "seed": seed}
    if isinstance(attack, Noise) and not isinstance(options.electrodes, int):  # It needs no trial.
        return [replace(noise_like(each, seed), origin=origin) for each in templates]

    with gpu_memory():
        problem = _problem(empty, decoder, recordings, options)
        if attack.needs_gradient and not problem.examples.has_gradient:
            raise InputError(
                f"This decoder has no gradient, which the {attack.name} method needs. "
                f"Use {option('method', 'auto')}, which attacks any decoder."
            )
        if isinstance(options.electrodes, int):
            progress(0.0, "choosing electrodes")
            templates = [_most_harmful(problem, each, options.electrodes) for each in templates]
        templates = _solve(templates, problem, attack, progress)
        if isinstance(options.electrodes, int):
            templates = [on_electrodes(each, _ranked(problem, each)) for each in templates]

    origin["settings"] = attack.model_dump(mode="json")
    if substitute := spec.origin.get("substitute"):
        origin |= {"substitute": substitute, "synthetic": not recordings}
    if recordings and (left_out := problem.examples.left_out):  # Made-up trials are no loss.
        origin["left_out"] = dict(left_out)
    if spec.defence:
        origin["defence"] = spec.defence
    sources = tuple(recording.source for recording in recordings)
    # These facts come first, and no attack can overwrite them.
    return [
        replace(each, crafted_on=sources, origin={**origin, **each.origin, **origin})
        for each in templates
    ]


def _problem(
    template: Template, decoder: Victim, recordings: Sequence[Recording], options: TemplateOptions
) -> Problem:
    """The problem of filling ``template``, on the trials of ``recordings`` or else on noise."""
    from .substitute.synthetic import least_certain, noise_recording

    spec, seed = decoder.spec, template.seed
    substitute = spec.origin.get("substitute", {})
    is_synthetic = bool(substitute) and not recordings
    if is_synthetic:
        if options.cue_interval is None:
            options = options.replace(cue_interval=substitute.get("cue_interval"))
        recordings = [noise_recording(spec, options.cue_interval, seed)]
    elif options.cue_interval is not None:
        raise InputError(
            f"{option('cue_interval')} is for a substitute with no recording. Leave it out."
        )
    check_distinct(recordings)
    examples = decoder.examples(recordings, template.inject)
    if is_synthetic:
        examples = least_certain(examples)
    if (n_trials := options.n_trials) is not None:
        available = len(examples.labels)
        if not 0 < n_trials <= available:
            raise InputError(f"Cannot craft on {n_trials} trials: choose from 1 to {available}.")
        chosen = np.random.default_rng([seed, 4]).permutation(available)[:n_trials]
        examples = examples.of_trials(np.sort(chosen))
    any_length = template.timing == "free" and options.n_samples is None
    kind = SpellerProblem if template.timing == "chosen" else Problem
    return kind(spec, examples, recordings, template, seed, any_length, is_scaled=is_synthetic)


def _solve(
    templates: list[Template], problem: Problem, attack: TemplateAttack, progress: Progress
) -> list[Template]:
    """Templates with the same channels and spreads are one problem, and are crafted together."""
    groups = defaultdict(list)
    for template in templates:
        groups[template.ch_names, template.spread_uv.tobytes()].append(template)
    solved = {}
    for group, report in in_parts(progress, list(groups.values())):
        aims = [problem.aim_of(template) for template in group]
        solutions = attack.checked_run(replace(problem, template=group[0]), aims, report)
        for template, solution in zip(group, solutions, strict=True):
            pattern = template.xi * solution.pattern
            solved[template] = replace(template, pattern=pattern, origin=solution.origin)
    return [solved[template] for template in templates]


def _most_harmful(problem: Problem, template: Template, count: int) -> Template:
    """The template on ``count`` electrodes, chosen by backward elimination.

    A pattern is crafted, the less harmful half of its electrodes is dropped, and so on. Crafting
    anew lets those that are left make up for the others.
    """
    problem = replace(problem, template=template).temperature_scaled()
    attack = Tlm() if problem.examples.has_gradient else Search(rounds=16)
    while (n_left := len(template.ch_names)) > count:
        (solution,) = attack.checked_run(problem, [problem.aim_of(template)], silent)
        names = _ranked(problem, replace(template, pattern=template.xi * solution.pattern))
        template = on_electrodes(template, names[: max(count, n_left // 2)])
        problem = replace(problem, template=template)
    return template


def _ranked(problem: Problem, template: Template) -> list[str]:
    """Its electrodes, from the one without which it loses most to the one with least."""
    problem = replace(problem, template=template)
    target, xi = problem.aim_of(template)
    n_rows = len(template.pattern)
    rng = np.random.default_rng([problem.seed, 7])
    masks = np.vstack([np.zeros(n_rows), np.ones(n_rows), 1 - np.eye(n_rows)])
    patterns = masks[..., None] * template.pattern / xi
    batches = rng.integers(problem.n_windows, size=(_DRAWS, _WINDOWS))
    odds = [problem.log_odds(patterns, xi, batch, seed) for seed, batch in enumerate(batches)]
    clean, whole, *without = np.mean(odds, axis=(0, 2))  # each (n_classes,)
    if target is None:
        target = int((whole - clean).argmax())
    order = np.argsort([each[target] for each in without], kind="stable")
    return [template.ch_names[row] for row in order]
