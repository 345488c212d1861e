"""Judging a hardened decoder by attacks made for it (Athalye et al. 2018, Tramer et al. 2020)."""

import timeit
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice, product, repeat
from statistics import mean, median
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Progress, Recording, Template, Timing, find_name, in_parts, silent
from ...core.measures import Trial, measure_clean, share, values_of
from ...core.progress import part
from ...decoder import Decoder, DecoderSpec, train as train  # The package exports `train` too.
from ...jammer import Goal, Search, TemplateOptions, Tlm, craft_many, noise_like
from ...jammer.attacks import Fgsm, Pgd
from ...streamer import Recordings, as_recordings
from ..evaluation import attacked_trials, attacker_hits, evaluate, trial_windows
from ..per_trial import evaluate_per_trial
from .records import Attempt, Robustness, WorstCase, gradient_signs, per_trial_signs

_PERIODS = (1.0, 0.5, 2.0, 4.0)  # seconds, of restarts; a defence must not rely on the default one
_THOROUGH = Tlm().against_a_defence()
_HUGE_XI = 10.0
_N_TIMED = 30


def attack_defence(
    hardened: Decoder,
    plain: Decoder,
    crafting: Recordings,
    testing: Recordings,
    *,
    targets: Sequence[str | None] | None = None,
    xi: float | None = None,
    budget_uv: float | None = None,
    timing: Timing | None = None,
    n_restarts: int = 2,
    settings: Tlm = _THOROUGH,
    n_rounds: int = 100,
    seed: int = 0,
    progress: Progress = silent,
) -> Robustness:
    """Craft templates against ``hardened`` in every way we know, and score each on ``testing``.

    Args:
        hardened: The decoder with the defence. Give ``plain`` here too, to put that through the
            same attacks.
        plain: The same decoder without it.
        crafting: What to craft on: a path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``,
            alone or in a list.
        testing: Held-out recordings, likewise.
        targets: By default every class. None among them is the untargeted attack. A template at
            chosen flashes has none, and its rate is the attacker's score over characters.
        xi: The budget, as a share of each channel's spread. 0.2 with no budget.
        budget_uv: In place of ``xi``: the same number of microvolts on every channel.
        timing: `free`, `locked`, `mini` or `chosen`. By default the paradigm's.
        n_restarts: Further runs of TLM-UAP, from random starts and with other periods.
        settings: Those of TLM-UAP.
        n_rounds: Of the gradient-free search.
        seed: Makes the result repeatable.
        progress: Called with the share done and a note.

    Returns:
        Each attack's rate, the worst case for each target, and the signs of gradient masking.
    """
    spec = hardened.spec
    if set(spec.classes) != set(plain.spec.classes):
        raise InputError("The two decoders have different classes. Train both on the same events.")
    if n_restarts < 0 or n_rounds < 1 or (targets is not None and not targets):
        raise InputError("Give at least one target and one round, and 0 or more restarts.")
    if targets is None and (timing or spec.default_timing) == "chosen":
        targets = [None]
    aims = [aim and find_name("class", aim, spec.classes) for aim in targets or spec.classes]
    goals = [Goal(target=aim, xi=xi, budget_uv=budget_uv) for aim in dict.fromkeys(aims)]
    crafting, testing = as_recordings(crafting), as_recordings(testing)
    clean = evaluate(hardened, testing).trials
    options = TemplateOptions(timing=timing)
    usual = partial(
        craft_many, recordings=crafting, goals=goals, options=options, method=settings, seed=seed
    )
    victims = {"transfer": plain, "exact": hardened, **hardened.adaptive_views(seed)}
    crafters = {name: partial(usual, victim) for name, victim in victims.items()}
    anywhere = settings.replace(random_start=True)
    for number, shape in enumerate(islice(_restart_shapes(options, spec), n_restarts), 1):
        crafters[f"restart {number}"] = partial(
            usual, hardened, options=shape, method=anywhere, seed=seed + 1000 * number
        )
    crafters["gradient-free"] = partial(usual, hardened, method=Search(rounds=n_rounds))
    templates: dict[str, Sequence[Template]] = {}
    for name, report in in_parts(part(progress, 0, 0.9), list(crafters)):
        templates[name] = crafters[name](progress=report)
    templates["noise"] = [noise_like(each, seed) for each in templates["transfer"]]
    outcomes = _outcomes(hardened, testing, list(chain(*templates.values())))
    attempts = [
        Attempt(name, goal.target, each.rate, each.trials, each.template)
        for (name, goal), each in zip(product(templates, goals), outcomes, strict=True)
    ]

    progress(0.9, "attacking each trial")
    per_trial = []
    for goal in goals:
        huge = Goal(target=goal.target, xi=_HUGE_XI)
        kinds = {"fgsm": (Fgsm(), goal), "pgd": (Pgd(), goal), "unbounded": (Pgd(), huge)}
        for name, (attack, limit) in kinds.items():
            trials = evaluate_per_trial(hardened, testing, limit, attack=attack, seed=seed)
            # With no target these push away from the true class, so a wrong decision is success.
            hits = _successes(trials, goal.target, away_from="label")
            per_trial.append(Attempt(name, goal.target, share(hits).value, tuple(trials)))

    baselines = _outcomes(plain, testing, templates["transfer"])
    worst = [
        _worst(goal, list(templates), outcomes[number :: len(goals)], baselines[number])
        for number, goal in enumerate(goals)
    ]
    everything = attempts + per_trial
    rates = {
        name: mean(each.rate for each in everything if each.attack == name)
        for name in {each.attack for each in everything}
    }
    progress(1.0, f"worst rate {mean(case.rate for case in worst):.2f}")
    return Robustness(
        defence=spec.defence,
        xi=templates["exact"][0].xi,
        accuracy=values_of(measure_clean(clean)),
        plain_accuracy=values_of(measure_clean(baselines[0].trials)),
        delay_ms=decision_delay(hardened, testing[0]),
        plain_delay_ms=decision_delay(plain, testing[0]),
        attempts=tuple(attempts),
        per_trial=tuple(per_trial),
        worst=tuple(worst),
        signs=gradient_signs(rates) + per_trial_signs(rates),
        warnings=tuple(evaluate(hardened, testing, templates["exact"][0]).warnings),
    )


def _restart_shapes(options: TemplateOptions, spec: DecoderSpec) -> Iterator[TemplateOptions]:
    """The options of each restart, without end. A free template goes through the periods."""
    empty = options.empty_template(spec)
    if empty.timing != "free":
        return repeat(options)
    periods = [round(seconds * spec.sfreq) for seconds in _PERIODS]
    periods.sort(key=lambda period: period == empty.pattern.shape[1])  # the default one last
    return cycle(options.replace(n_samples=period) for period in periods)


def _successes(
    trials: Sequence[Trial], target: str | None, away_from: Literal["clean", "label"] = "clean"
) -> NDArray[np.bool_]:
    if target is None:
        return np.array([trial.attacked != getattr(trial, away_from) for trial in trials])
    return np.array([trial.attacked == target for trial in trials])


class _Outcome(NamedTuple):
    """Where one template's attacker succeeds, among the trials or a speller's attempts."""

    template: Template
    trials: tuple[Trial, ...]
    hits: NDArray[np.bool_]
    clean_rate: float

    @property
    def rate(self) -> float:
        return float(self.hits.mean())


def _outcomes(
    decoder: Decoder, recordings: Sequence[Recording], templates: Sequence[Template]
) -> list[_Outcome]:
    found = []
    decided = attacked_trials(decoder, recordings, templates)
    for template, trials in zip(templates, decided, strict=True):
        if template.speller:
            clean, hits = attacker_hits(decoder, recordings, template)
        else:
            clean = np.array([trial.clean == template.target for trial in trials])
            hits = _successes(trials, template.target)
        found.append(_Outcome(template, tuple(trials), hits, float(clean.mean())))
    return found


def _worst(
    goal: Goal, attacks: Sequence[str], outcomes: Sequence[_Outcome], plain: _Outcome
) -> WorstCase:
    attack, best = max(zip(attacks, outcomes, strict=True), key=lambda pair: pair[1].rate)
    return WorstCase(
        target=goal.target,
        attack=attack,
        rate=best.rate,
        any_rate=float(np.any([each.hits for each in outcomes], 0).mean()),
        clean_rate=best.clean_rate,
        plain_rate=plain.rate,
        plain_clean_rate=plain.clean_rate,
    )


def decision_delay(decoder: Decoder, recording: Recording) -> float:
    """The median milliseconds of deciding on one window, as the live service does."""
    window = next(windows[0] for windows in trial_windows(decoder, recording) if windows)
    seconds = timeit.repeat(lambda: decoder.decide([window]), number=1, repeat=_N_TIMED)
    return 1e3 * median(seconds)
