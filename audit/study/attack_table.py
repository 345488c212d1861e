"""The ``[[attacks]]`` of a study file. A key that holds a list is swept."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, StrictBool, field_validator

from ...core import DEFAULT_XI, Inject, InputError, Timing
from ...decoder import MODELS
from ...jammer import ATTACKS, Attack, TemplateAttack, Tlm
from ...jammer.attacks import method_with
from .attacks import ADAPTIVE, OWN, PLACEMENTS, AttackChoice, AttackConfig, Budget, Queries
from .made_elsewhere import open_templates
from .schema import Selection, Study
from .tables import ONE_OR_MORE, Label, LocatedError, Many, PathText, at, items, one_of, whole

MAX_CONFIGS = 1000

_TEMPLATE_KEYS = (
    *("inject", "timing", "samples", "mini", "electrodes", "placements", "n_trials", "transfer"),
    *("queries", "answers", "substitute"),
)
_Count = Annotated[int, whole(1, 10**7)]
_Trials = Annotated[
    Annotated[int, whole(2, 10**7)] | None,
    BeforeValidator(lambda n: None if str(n).casefold() == "all" else n, int | Literal["all"]),
]
_Answers = Annotated[str, one_of("answer", ("probabilities", "labels"))]


class AttackTable(Selection):
    """One attack. Every combination of the lists that are swept is run."""

    registry = ATTACKS

    method: Annotated[str, one_of("method", ATTACKS)] = ""
    """By default the first that has the table's settings: auto for none."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Swept: those of the method. Each may also be a key of this table, if that is free."""
    template: PathText = ""
    """In place of a method: a template's file. {subject} stands for each subject's name."""
    transfer: StrictBool = False
    """Also try each decoder's templates on the other decoders."""
    inject: Annotated[Inject, one_of("injection point", get_args(Inject))] = "stream"
    """Where it is added. An epoch template is also replayed on the stream."""
    timing: Annotated[Timing, one_of("timing", get_args(Timing))] | None = None
    """By default the paradigm's on the stream, and locked on epochs."""
    spell: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    """The attacker's text on a speller. By default each key is tried on each character."""
    n_trials: Many[_Trials] = (None,)
    """Swept: craft on only this many trials."""
    samples: Many[_Count] = ()
    """Swept: the template's length."""
    electrodes: Many[_Count | Annotated[tuple[Label, ...], ONE_OR_MORE]] = ()
    """The only channels to add to. Swept: lists of such, or numbers of the most harmful to find."""
    mini: Many[tuple[_Count, _Count]] = ()
    """Swept: [channels, samples] of a mini template. It sets the timing."""
    placements: Annotated[int, whole(1, 1000)] = PLACEMENTS
    """Random placements over which a mini template is scored."""
    queries: Many[Annotated[int, whole(0, 10**6)]] = ()
    """Swept: craft on a substitute that is learned from this many of the decoder's answers."""
    answers: Many[_Answers] = (Queries.answers,)
    """Swept: what the decoder tells the attacker."""
    substitute: Many[Annotated[str, one_of("network", MODELS)]] = (Queries.model,)
    """Swept: the substitute's network."""

    @field_validator("electrodes", mode="before")
    @classmethod
    def _names_are_one_choice(cls, value: Any) -> Any:
        names = [each for each in items(value) if isinstance(each, str)]
        if names and names != items(value):
            raise InputError(f"Expected names, lists of names or numbers, not {value!r}.")
        return [names] if names else value

    @field_validator("mini", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> Any:
        pairs = value if isinstance(items(value)[0], list) else [value]
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            raise InputError(
                f"Expected [channels, samples] or a list of such pairs, not {value!r}."
            )
        return pairs

    def completed(self, study: Study) -> AttackChoice:
        """The attack, once its keys are seen to go with each other and with the study."""
        if self.template:
            free = {"name", "decoders", "placements", "spell", OWN, "settings"}
            settled = self.model_fields_set - free
            self.refuse([*sorted(settled), *self.settings], "A template's file settles this.")
            with at(OWN):
                attack = open_templates(study, self.template)
        else:
            attack = self._crafted(study)
        name = self.name or attack.name
        if name.casefold() == ADAPTIVE:
            raise LocatedError("name", "The attacks on a defence have this name. Choose another.")
        if attack.configs[0].timing != "mini":
            self.refuse(["placements"], "This does not go with a timing but mini.")
        if not attack.configs[0].spells:
            self.refuse(["spell"], "Only a speller's template with the timing chosen has a text.")
        elif attack.targets != (None,):
            self.refuse(
                ["targets"],
                "A template at chosen flashes spells any text, and has no class as its target. "
                'Only one with another timing, such as "locked", has.',
            )
        elif self.spell:
            configs = tuple(each.replace(spell=self.spell) for each in attack.configs)
            attack = replace(attack, configs=configs)
        known = tuple(each.name for each in study.decoders)
        decoders = self.choose("decoders", "decoder", known) or known
        return replace(attack, name=name, decoders=decoders, placements=self.placements)

    def _crafted(self, study: Study) -> AttackChoice:
        with at("method"):
            kind = ATTACKS[self.method or method_with(self.settings)]
        unused = [key for key in self.settings if key not in kind.model_fields]
        if not issubclass(kind, TemplateAttack):
            unused += [key for key in _TEMPLATE_KEYS if key in self.model_fields_set]
        self.refuse(unused, f"The method {kind.name} has no such setting.")
        targets = self.find_targets(study) or (None,)
        if not kind.can_target and targets != (None,):
            self.refuse(["targets"], f"{kind.name} cannot aim at a class.")

        configs = tuple(self._sweep(kind, study.paradigm.timing))
        budgets = self.budgets or (Budget(DEFAULT_XI),)
        name = configs[0].usual_name()
        return AttackChoice(name, configs, targets, budgets, transfer=self.transfer)

    def _settings(self, kind: type[Attack]) -> Iterator[tuple[tuple[str, Any], ...]]:
        """Every combination of the listed values of the method's settings."""
        lists = {}
        for key in (key for key in kind.model_fields if key in self.settings):
            with at(key):
                lists[key] = items(self.settings[key])
        for values in _combinations(*lists.values()):
            typed = dict(zip(lists, values, strict=True))
            sweeps_penalty = kind is Tlm and len(lists.get("penalty", ())) > 1
            if sweeps_penalty and str(typed["penalty"]).casefold() == "none":
                typed.pop("weight", None)  # It belongs to the other penalties of the sweep.
            attack = kind(**typed)
            checked = {
                key: getattr(attack, key)
                for key in typed
                if getattr(attack, key) is not None or kind.model_fields[key].default is not None
            }
            if isinstance(attack, Tlm) and attack.penalty:
                checked["weight"] = attack.alpha
            yield tuple(checked.items())

    def _sweep(self, kind: type[Attack], on_stream: Timing) -> Iterator[AttackConfig]:
        settings = list(dict.fromkeys(self._settings(kind)))
        if not issubclass(kind, TemplateAttack):
            for own in settings:
                yield AttackConfig(method=kind.name, inject="epoch", settings=own)
            return
        timing = self.timing or (on_stream if self.inject == "stream" else "locked")
        if self.mini:
            if self.timing not in (None, "mini"):
                self.refuse(["mini"], f"This does not go with the timing {timing!r}.")
            self.refuse(["samples", "electrodes"], "`mini` sets the size, and lands anywhere.")
            timing = "mini"
        sizes = self.mini or [(None, length) for length in self.samples or [None]]
        lists = sizes, self.electrodes or [None], self.n_trials, settings, self._queries()
        for (n_channels, n_samples), electrodes, n_trials, own, queries in _combinations(*lists):
            yield AttackConfig(
                method=kind.name,
                inject=self.inject,
                timing=timing,
                n_channels=n_channels,
                n_samples=n_samples,
                electrodes=electrodes,
                n_trials=n_trials,
                settings=own,
                queries=queries,
            )

    def _queries(self) -> Sequence[Queries | None]:
        if not self.queries:
            if self.model_fields_set & {"answers", "substitute"}:
                message = "A substitute is learned from queries. Give their number."
                raise LocatedError("queries", message)
            return [None]
        self.refuse(["n_trials", "transfer"], "With `queries` the attacker has no EEG.")
        if others := [name for name in self.substitute if not MODELS[name].is_network]:
            raise LocatedError("substitute", f"{others[0]} is no network. Choose one that is.")
        kinds = _combinations(self.answers, self.substitute, sorted(self.queries))
        return [Queries(count, answers, model) for answers, model, count in kinds]


def _combinations(*lists: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    if math.prod(map(len, lists)) > MAX_CONFIGS:
        raise InputError(
            f"The lists give over {MAX_CONFIGS} combinations. Sweep each in an attack of its own."
        )
    return product(*lists)
