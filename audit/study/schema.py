"""A study with its gates. The fields are the keys of its file."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf, StrictBool, StrictFloat, field_validator

from ...core import InputError, Recording, Speller, listing
from ...core.eeg.names import parse_events
from ...core.eeg.provenance import Provenance
from ...core.eeg.tags import split_events
from ...core.eeg.template import MAX_XI
from ...core.errors import spelled
from ...decoder import MODELS, PARADIGMS, Paradigm
from ...streamer import Source
from .attacks import ADAPTIVE, AttackChoice, Budget
from .decoder_table import DecoderEntry
from .inclusion import Inclusion
from .protocols import PROTOCOLS
from .tables import (
    Label,
    Listed,
    LocatedError,
    Many,
    Seed,
    Steps,
    StudyTable,
    Text,
    after_path,
    expand,
    items,
    label,
    missing,
    one_of,
    text,
    whole,
)

UNTARGETED = "any"  # among targets: any wrong class will do
EACH = "each"  # every class, or every subject, in turn
_OF_CHARACTERS = ("character_accuracy", "attacker_score", "clean_character_accuracy")
_MEASURES = (
    *("rca", "bca", "fooling_rate", "target_rate", "target_rate_others"),
    *("clean_rca", "clean_bca"),
    *_OF_CHARACTERS,
)
_Share = Annotated[StrictFloat, Field(ge=0, le=1)]
_Protocol = Annotated[str, one_of("protocol", PROTOCOLS)]


class AdaptiveBudget(StudyTable):
    """What the adaptive attacks on a defence spend."""

    restarts: Annotated[int, whole(0, 100)] = 2
    """Craftings from a random start."""
    rounds: Annotated[int, whole(1, 10**5)] = 100
    """Of the gradient-free search."""
    steps: Steps | None = None
    """Of each crafting. By default it stops when it no longer gains."""


class Selection(StudyTable):
    """The keys that attacks and gates share."""

    name: Label = ""
    """Its name in the report."""
    decoders: Many[Label] = ()
    """The decoders that take part. By default all."""
    targets: Many[Label | None] = ()
    """Classes, `each` for all of them in turn, and `any` for the untargeted attack."""
    xi: Many[Annotated[StrictFloat, Field(ge=1e-6, le=MAX_XI)]] = ()
    """Budgets, as a share of each channel's spread."""
    budget_uv: Many[Annotated[StrictFloat, Field(ge=1e-6, le=1e6)]] = ()
    """In place of xi: budgets as the same number of microvolts on every channel."""

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        if self.xi and self.budget_uv:
            raise LocatedError("budget_uv", "This stands in place of xi. Keep one of the two.")
        return tuple(Budget(size, not self.xi) for size in sorted(self.xi or self.budget_uv))

    def find_targets(self, study: "Study") -> tuple[str | None, ...]:
        """Classes as the study spells them, and None for `any`."""
        meanings = {UNTARGETED: (None,), EACH: study.classes} | {c: (c,) for c in study.classes}
        names = self.choose("targets", "target", meanings)
        return tuple(dict.fromkeys(target for name in names for target in meanings[name]))


class Gate(Selection):
    """A limit on a measure, for the rows that its other keys select. By default that is all."""

    measure: Annotated[str, one_of("measure", _MEASURES)]
    """What the limit is on."""
    at_least: _Share | None = None
    """The limit on an accuracy."""
    at_most: _Share | None = None
    """The limit on one of the attacker's rates."""
    attacks: Many[Label] = ()
    """The only attacks to judge, by name. By default all, with `auto` on each decoder."""
    protocols: Many[_Protocol] = Field(default=(), alias="protocol")
    """The only protocols to judge. By default all."""
    subjects: Many[Label] = ()
    """Names, or `each`, to judge subjects one by one. By default their mean is judged."""

    @property
    def limit(self) -> float:
        return self.at_least or self.at_most or 0.0

    @property
    def is_floor(self) -> bool:
        """Accuracies must stay above the limit, and the attacker's rates below it."""
        return self.measure.endswith(("rca", "bca", "accuracy"))

    @property
    def is_clean(self) -> bool:
        return self.measure.startswith("clean_")

    @property
    def needs_target(self) -> bool:
        return self.measure.startswith("target_rate")

    @property
    def is_on_characters(self) -> bool:
        return self.measure in _OF_CHARACTERS

    @property
    def unit(self) -> str:
        """What its interval is over."""
        return "characters" if self.is_on_characters else "trials"

    def harm(self, value: float) -> float:
        """How far a value of the measure lies on the wrong side of the limit."""
        return self.limit - value if self.is_floor else value - self.limit

    def completed(self, study: "Study") -> Self:
        """With its name, and with what it selects spelled as in the study."""
        key, other = ("at_least", "at_most") if self.is_floor else ("at_most", "at_least")
        if other in self.model_fields_set:
            raise LocatedError(other, f"A gate on {self.measure} takes {key}. Use that key.")
        if getattr(self, key) is None:
            raise missing(key)
        if self.is_on_characters and not study.paradigm.speller:
            message = (
                'Only a speller has characters. Choose another, or write paradigm = "speller".'
            )
            raise LocatedError("measure", message)
        if self.is_clean:
            reason = f"No attack plays a part in {self.measure}."
            self.refuse(("attacks", "targets", "xi", "budget_uv"), reason)
        tried = sorted({each for attack in study.attacks for each in attack.budgets})
        if untried := [each for each in self.budgets if each not in tried]:
            message = f"No attack uses {untried[0]}. Choose from: {listing(tried)}."
            raise LocatedError("xi" if self.xi else "budget_uv", message)

        subjects = self.choose("subjects", "subject", [EACH, *study.subjects])
        attacks = [*(each.name for each in study.attacks), ADAPTIVE]
        found = {
            "decoders": self.choose("decoders", "decoder", [each.name for each in study.decoders]),
            "targets": self.find_targets(study),
            "name": self.name or f"{self.measure} {key.replace('_', ' ')} {self.limit:g}",
            "attacks": self.choose("attacks", "attack", attacks),
            "protocols": self.choose("protocols", "protocol", study.protocols),
            "subjects": tuple(study.subjects) if EACH in subjects else subjects,
        }
        return self.model_copy(update=found)


def _source(value: Any) -> Source | Recording:
    if isinstance(value, Source | Recording):
        return value
    typed = text(value)
    simulated = Source(typed.casefold()).simulated
    typed = typed.casefold() if simulated else expand(typed).replace("\\", "/")
    with spelled(after_path):
        return Source.parse(typed)


def _all_sessions(value: Any) -> Any:
    if isinstance(value, dict):
        value = [each for session in value.values() for each in items(session)]
    return items(value)


def _paradigm(value: Any) -> Any:
    return value if isinstance(value, dict) else PARADIGMS[PARADIGMS.find(label(value))]


def _events(value: Any) -> dict[str, str]:
    if isinstance(value, dict):
        value = [(label(event), label(name)) for event, name in value.items()]
    elif not isinstance(value, str):
        value = list(map(label, items(value)))
    events = parse_events(value)
    for event, name in events.items():
        if name.casefold() in (UNTARGETED, EACH):
            raise InputError(
                f"{name!r} has its own meaning among an attack's targets. Give the class another "
                f'name, as in: {{ "{event}" = "other", ... }}'
            )
    return events


def _layout(value: Any) -> tuple[str, ...]:
    return Speller(layout=value).layout


def _frequencies(value: Any) -> Any:
    if isinstance(value, dict):
        return {label(name): hertz for name, hertz in value.items()}
    return value if isinstance(value, str) else ",".join(map(str, items(value)))


_Source = Annotated[
    InstanceOf[Source] | InstanceOf[Recording], BeforeValidator(_source, json_schema_input_type=str)
]
_Recordings = Annotated[
    tuple[_Source, ...], BeforeValidator(_all_sessions, Listed[str] | dict[str, Listed[str]])
]
_Paradigm = Annotated[str, one_of("paradigm", PARADIGMS)] | Paradigm
_Events = dict[str, Label] | Listed[Label]
_Layout = Annotated[tuple[str, ...], BeforeValidator(_layout, str | list[str])]
_Frequencies = Annotated[
    dict[str, Any] | str, BeforeValidator(_frequencies, dict[str, float] | list[float] | str)
]


class StudyKeys(StudyTable):
    """What a study and its file have in common."""

    # In TOML, a key typed below [subjects] belongs to it. So that mistake must be found first.
    subjects: dict[Label, _Recordings]
    """Each subject's paths, patterns or BIDS folders in time order, or a table of sessions."""
    paradigm: Annotated[Paradigm, BeforeValidator(_paradigm, _Paradigm)]
    """A paradigm's name, or a table of its values."""
    events: Annotated[dict[Label, Label], BeforeValidator(_events, _Events)] = Field(
        default_factory=dict
    )
    """Each cue's class, or a list of LABEL and LABEL=class. For a speller, its codes' tags."""
    band: tuple[float, float] | None = None
    """The band-pass in Hz of the decoders that are trained, in place of the paradigm's."""
    mains: tuple[float, ...] | float | Literal["none"] | None = None
    """The hum that they reject: 50, 60, or "none" for the band-pass alone. By default both."""
    window: tuple[float, float] | None = None
    """Their window in seconds from the cue, in place of the paradigm's."""
    layout: _Layout | None = None
    """The rows of keys of the spellers that are trained, as in "ABC DEF GHI"."""
    frequencies: _Frequencies | None = None
    """For the SSVEP decoders that are trained, each class's hertz. By default its name tells."""
    repetitions: Annotated[int, whole(1, 10_000)] | None = None
    """Judge a speller on what it writes after at most so many repetitions. By default all."""
    title: Label = ""
    """The report's title. By default the file's name."""
    data: Text = ""
    """Where the recordings' paths start, from the study's folder."""
    channels: Many[Label] = ()
    """The channels to use. By default all."""
    decoders: Listed[DecoderEntry] = Field(default=[MODELS.default], validate_default=True)
    """Each a model's name, the path of a decoder's file, or a table."""
    protocols: Many[_Protocol] = Field(default=("within",), alias="protocol")
    """Blocks `within` a subject, or one `run`, `session` or subject (`cross`) left out in turn."""
    folds: Annotated[int, whole(1, 100)] = 5
    """Of `within`: from 3. Or 1, to test on all that the decoders' files were not made from."""
    inclusion: Inclusion | None = None
    """The rule for which subjects a mean is over. By default it is over all."""
    seeds: Many[Seed] = (0,)
    """Training, crafting and noise are repeated for each."""
    rate: Annotated[StrictFloat, Field(ge=0.01, le=1)] = 0.8
    """The attack success whose smallest budget is reported."""
    breaking_point: StrictBool = True
    """Whether to find each decoder's breaking point."""
    intervals: Annotated[str, one_of("unit", ("trials", "subjects"))] = ""
    """What a mean's interval is taken over. By default subjects, for a mean of five or more."""
    adaptive: AdaptiveBudget = Field(default_factory=AdaptiveBudget)
    """How hard the adaptive attacks on a defended decoder try."""
    shuffle_labels: StrictBool = False
    """A control: deal each subject's labels out at random."""
    gates: Listed[Gate] = ()
    """Limits that make the audit pass or fail."""

    @field_validator("band", "mains", "window", mode="before")
    @classmethod
    def _as_in_a_paradigm(cls, value: Any, info: Any) -> Any:
        changed = PARADIGMS[PARADIGMS.default].replace(**{info.field_name: value})
        return getattr(changed, info.field_name)


class Study(StudyKeys):
    """A checked study, from ``read_study`` or ``decoder_study``. It has its file's keys, too.

    Attributes:
        path: Its file. Decoders and templates are found from that folder.
        text: The file as it was typed.
        root: What the recordings' paths start from.
        attacks: Each with its sweep spelled out.
        sessions: For the subjects whose sessions the file names, that of each of their entries.
        trust_code: The caller's choice. No key of the file sets it.
        is_typed: If not, the user has never seen its keys, and errors name none.
        decoder_content: The file of its one decoder, if that is not to be read from the disk.
        craft_on: Recordings that are never tested on, though no file was made from them.
    """

    path: Path
    text: str = Field(repr=False)
    root: Path
    attacks: tuple[AttackChoice, ...] = ()
    sessions: dict[str, tuple[str, ...]]
    trust_code: bool
    is_typed: bool
    decoder_content: bytes | None = Field(default=None, repr=False)
    craft_on: tuple[InstanceOf[Provenance], ...] = Field(default=(), repr=False)

    def interval_over(self, n_subjects: int) -> str:
        """For a mean of so many. Over fewer than five, an interval spans nearly everything."""
        return self.intervals or ("subjects" if n_subjects >= 5 else "trials")

    @property
    def event_map(self) -> dict[str, str]:
        """The class of each cue, or of each kind of a speller's flashes."""
        return split_events(self.events)[0] if self.paradigm.speller else self.events

    @property
    def codes(self) -> dict[str, str]:
        """The tags that a speller's labels stand for."""
        return split_events(self.events)[1] if self.paradigm.speller else {}

    @property
    def classes(self) -> tuple[str, ...]:
        """In the order in which ``events`` names them. A speller's target is the second."""
        return tuple(dict.fromkeys(self.event_map.values()))

    def with_seed(self, seed: int) -> Self:
        """The same study with one seed in place of its own."""
        return self.model_copy(update={"seeds": (seed,)})
