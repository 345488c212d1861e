"""The cells that attack a decoder and score it: with templates, on each trial, and adaptively."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...core import Inject, Recording, Template, Timing
from ...core.eeg.victim import Examples, Victim
from ...core.storage import file_hash
from ...jammer import (
    Goal,
    TemplateAttack,
    TemplateOptions,
    Tlm,
    TrialAttack,
    craft_many,
    noise_like,
    on_stream,
)
from ...jammer.attacks import LADDER, Ladder
from ..study import AdaptiveBudget, AttackConfig, Budget
from .base import Context, Output, as_array
from .decoders import AttackCell, DecoderCell, SubstituteCell, held_out_of
from .held_out import Answers, as_arrays, with_texts
from .memo import Memo

NEAR_ZERO = 0.1  # as a share of xi
NOISE_EVERY = 6  # rungs between those at which noise is tried too
_FEW_ATTEMPTS = 25  # a speller's characters times texts, where a template is only one of many


@dataclass(eq=False)
class CraftCell(AttackCell):
    """Gives a template for each goal, its ``shapes`` and its ``origins``. It reads no test data."""

    attack: str = field(repr=False)
    config: AttackConfig
    goals: tuple[Goal, ...]
    substitute: SubstituteCell | None = field(repr=False)  # if the config has queries

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"craft {self.attack} for {self.decoder_cell.title}"
        self.needs = (self.substitute or self.decoder_cell,)
        self.data = (() if self.config.is_black_box else self.decoder_cell.known,)

    def run(self, context: Context) -> Output:
        config, attack = self.config, self.config.attack()
        assert isinstance(attack, TemplateAttack)
        if config.queries:
            decoder = context.inputs[0].decoder(str(config.queries.count), context.device)
        else:
            decoder = self.decoder_cell.load(context.inputs[0], context.device)
        known, seed = context.read(self.data[0]), self.decoder_cell.seed
        key = context.inputs[0].digest, config.queries, context.device
        victim = _Remembered(decoder, key, context.memo)
        templates = craft_many(
            victim, known, self.goals, config, method=attack, seed=seed, progress=context.progress
        )
        return _output(templates)


class _Remembered:
    """A decoder whose crafting windows are made once for all attacks. ``key`` names it."""

    def __init__(self, decoder: Victim, key: Hashable, memo: Memo) -> None:
        self._decoder, self._key, self._memo = decoder, key, memo
        self.spec = decoder.spec

    def examples(self, recordings: Sequence[Recording], inject: Inject) -> Examples:
        key = self._key, tuple(each.digest for each in recordings), inject
        make = partial(self._decoder.examples, recordings, inject)
        return self._memo.get(key, make, lambda examples: examples.n_bytes)


@dataclass(eq=False)
class TemplateFileCell(CraftCell):
    """A template that the user crafted. The decoder is only its victim."""

    content: bytes = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"read {self.attack}"
        self.needs = self.data = ()
        self.settings = (file_hash(self.content),)

    def run(self, context: Context) -> Output:
        template = Template.from_bytes(self.content)
        return _output([replace(template, origin={})])  # How it did elsewhere says nothing here.


def _as_files(templates: Sequence[Template]) -> dict[str, np.ndarray]:
    return {str(goal): as_array(each.to_bytes()) for goal, each in enumerate(templates)}


def _output(templates: Sequence[Template]) -> Output:
    shapes, origins = list(map(describe_shape, templates)), list(map(_describe_origin, templates))
    return Output(_as_files(templates), {"shapes": shapes, "origins": origins})


def _describe_origin(template: Template) -> dict[str, Any]:
    return {
        "max_uv": template.max_uv,
        "median_uv": float(np.median(template.budget_uv)),
        "chosen": template.origin.get("chosen"),
        "shortfall": template.origin.get("shortfall", 0.0),
        "ch_names": template.ch_names,
        "seconds": template.pattern.shape[1] / template.sfreq,
    }


def describe_shape(template: Template) -> dict[str, float]:
    """A pattern's size in spreads, its sparsity, and the frequency that halves its power."""
    pattern = template.one_copy.astype(float)
    hertz = abs(np.fft.fftfreq(pattern.shape[1], 1 / template.sfreq))
    order = np.argsort(hertz)
    power = np.square(abs(np.fft.fft(pattern))).sum(0)[order].cumsum()
    return {
        "rms": float(np.sqrt(np.square(pattern).mean())),
        "near_zero": float((abs(pattern) < NEAR_ZERO * template.xi).mean()),
        "median_hz": float(hertz[order][np.searchsorted(power, power[-1] / 2)]),
    }


@dataclass(eq=False)
class ScoreCell(AttackCell):
    """Tries a decoder's templates, and noise like them, on decoders that take the same input.

    It gives the arrays of ``as_arrays``, a speller's ``wanted`` keys, and ``spr_db`` (n_decoders,
    n_goals), which is NaN where nothing was added. ``validation_accuracy`` (n_decoders, n_goals) is
    from no test trial, so attacks may be chosen by it.
    """

    craft: CraftCell = field(repr=False)
    attacked: tuple[DecoderCell, ...] = field(repr=False)
    added_to: Inject
    placements: int
    spell: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        split, names = self.decoder_cell.split, ", ".join(c.decoder.name for c in self.attacked)
        where = f"the {self.added_to} of {names} ({split.protocol})"
        self.task = f"score {self.craft.attack}, added to {where}"
        self.needs = self.craft, *self.attacked
        self.data = split.test, split.validation or split.training

    def run(self, context: Context) -> Output:
        crafted, *trained = context.inputs
        held_out, known = (held_out_of(self.attacked, trained, each, context) for each in self.data)
        decoders, seed = held_out.decoders, self.decoder_cell.seed

        def as_added(template: Template) -> Template:
            if template.inject == self.added_to:
                return template
            return on_stream(template, decoders[0].spec)

        def placed(template: Template) -> list[Template]:
            if template.speller:
                return with_texts(template, self.spell, self.decoder_cell.split)
            return [replace(as_added(template), seed=k) for k in range(self.placements)]

        attacked, noise, ratios, validation = [], [], [], []
        for template in map(crafted.template, range(len(self.craft.goals))):
            answers = []
            sprs: list[float] = []
            for windows in map(held_out.under, placed(template)):
                answers.append(held_out.answers(windows))
                if not (template.speller and sprs):  # The first text stands for all.
                    sprs.append(held_out.spr_db(windows))
            attacked.append(answers)
            ratios.append(np.full(len(decoders), np.mean(sprs)))
            noise.append(held_out.answers_under_noise(placed(noise_like(template, seed))))
            validation.append(known.accuracy(as_added(template), _FEW_ATTEMPTS))
        arrays = as_arrays(attacked, noise) | held_out.wanted(placed(template))
        return Output(
            arrays | {"spr_db": np.array(ratios).T, "validation_accuracy": np.array(validation).T}
        )


@dataclass(eq=False)
class PerTrialCell(AttackCell):
    """An attack such as PGD. It gives what ``ScoreCell`` does, for one decoder and placement."""

    config: AttackConfig
    goals: tuple[Goal, ...]
    substitute: SubstituteCell | None = field(repr=False)  # for a decoder with no gradient

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"run {self.config.method} on {self.decoder_cell.title}"
        self.data = (self.decoder_cell.split.test,)

    def run(self, context: Context) -> Output:
        from ..per_trial import attack_trials

        decoder, held_out = self._held_out(context)
        guide, attack, seed = decoder, self.config.attack(), self.decoder_cell.seed
        assert isinstance(attack, TrialAttack)
        if self.config.queries:
            guide = context.inputs[1].decoder(str(self.config.queries.count), context.device)
        empty = self.config.empty_template(decoder.spec)
        attacked, noise, ratios = [], [], []
        for goal in self.goals:
            windows = attack_trials(decoder, held_out.by_recording, goal, attack, guide, seed)
            attacked.append([held_out.answers(windows)])
            ratios.append(held_out.spr_db(windows))
            control = noise_like(goal.apply(empty, decoder.spec), seed)
            noise.append(held_out.answers_under([control]))
        return Output(as_arrays(attacked, noise) | {"spr_db": np.array([ratios])})


@dataclass(eq=False)
class AdaptiveCell(AttackCell):
    """Every attack that is made for a defence.

    It gives what ``ScoreCell`` does, with the placements of one of the ``attacks`` after another.
    Which of them is the worst is left until the folds are pooled: on a fold's few trials, the
    luckiest would be taken for it.
    """

    plain: DecoderCell = field(repr=False)  # the decoder itself, if it has no defence or no twin
    timing: Timing
    budget: Budget
    targets: tuple[str | None, ...]
    limits: AdaptiveBudget

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"run adaptive attacks on {self.decoder_cell.title}"

    def run(self, context: Context) -> Output:
        from ..defences import attack_defence

        fixed: dict[str, Any] = {}
        if steps := self.limits.steps:
            fixed["settings"] = Tlm(max_steps=steps, patience=steps)
        known, test = map(context.read, self.data)
        decoder, held_out = self._held_out(context)
        found = attack_defence(
            decoder,
            self.plain.load(context.inputs[1], context.device),
            known,
            test,
            targets=self.targets,
            **self.budget.keys,
            timing=self.timing,
            n_restarts=self.limits.restarts,
            n_rounds=self.limits.rounds,
            seed=self.decoder_cell.seed,
            progress=context.progress,
            **fixed,
        )
        placed = {
            (each.target, each.attack): with_texts(each.template, None, self.decoder_cell.split)
            for each in found.attempts
            if each.template
        }
        answers = {key: held_out.answers_under(templates) for key, templates in placed.items()}
        attacks = list(dict.fromkeys(each.attack for each in found.attempts))
        attacked = [[a for name in attacks for a in answers[aim, name]] for aim in self.targets]
        arrays = as_arrays(attacked, [answers[aim, "noise"] for aim in self.targets])
        arrays |= held_out.wanted(placed[self.targets[0], "noise"])
        arrays["spr_db"] = np.full((1, len(self.targets)), np.nan)
        signs = {sign.name: sign.rates for sign in found.signs}
        return Output(arrays, {"attacks": attacks, "delay_ms": found.delay_ms, "signs": signs})


@dataclass(eq=False)
class LadderCell(AttackCell):
    """The strongest template at every budget of a ladder, for the breaking point.

    It gives ``attacked`` choices (n_budgets, n_texts, n_trials), and ``noise`` ones for every sixth
    budget. Only a speller has several texts, and gets the scores and ``wanted`` of ``ScoreCell``.
    Its facts are each budget's ``xi``, ``max_uv`` and ``attack``, which names the member of `auto`
    that was chosen for it, and the largest ``shortfall`` of the gradient.
    """

    uniform: bool  # whether every channel gets the same microvolts
    timing: Timing | None = None  # in place of the decoder's usual one
    gives_templates: bool = False  # each budget's too; they would be the bulk of a large study

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"find the breaking point of {self.decoder_cell.title}"

    def run(self, context: Context) -> Output:
        decoder, held_out = self._held_out(context)
        known, seed = context.read(self.decoder_cell.known), self.decoder_cell.seed
        goals, split = [Goal(xi=xi) for xi in LADDER], self.decoder_cell.split
        timing = "chosen" if decoder.spec.speller else self.timing
        options = TemplateOptions(timing=timing, uniform=self.uniform)
        templates = craft_many(
            decoder, known, goals, options, method=Ladder(), seed=seed, progress=context.progress
        )
        placed = [with_texts(each, None, split, _FEW_ATTEMPTS) for each in templates]
        noises = [[noise_like(texts[0], seed)] for texts in placed[::NOISE_EVERY]]

        def answers(rungs: list[list[Template]]) -> list[tuple[Answers, ...]]:
            by_text = map(held_out.answers_on_ladder, zip(*rungs, strict=True))
            return list(zip(*by_text, strict=True))

        arrays = {
            name: values[0]
            for name, values in as_arrays(answers(placed), answers(noises)).items()
            if decoder.spec.speller or not name.endswith("scores")
        }
        arrays |= held_out.wanted(placed[0])
        if self.gives_templates:
            arrays |= _as_files(templates)
        remark = f", in a {self.timing} template" if self.timing else ""
        facts = {
            "xi": [each.xi for each in templates],
            "max_uv": [each.max_uv for each in templates],
            "attack": [f"auto ({each.origin['chosen']}{remark})" for each in templates],
            "shortfall": templates[0].origin["shortfall"],
        }
        return Output(arrays, facts)
