"""What a user chooses about a template: its goal and budget, and its shape and timing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from ..core import DEFAULT_XI, Inject, InputError, Settings, Template, Timing, find_name, option
from ..core.eeg.names import match_channels
from ..core.eeg.tags import read_tags
from ..core.eeg.template import CHOSEN_DRIVE, MAX_XI, check_xi
from ..core.eeg.victim import VictimSpec, target_class

DEFAULT_INJECT: Inject = "stream"
_FREE_SECONDS = 0.5  # the period of a `free` template
_FLICKER_SECONDS = 1.0  # or a little more, so as to hold the target's frequency
_DEFENDED_SECONDS = 2.0  # against a defence, which may listen between a short period's harmonics
_MINI_SECONDS = 0.5

# The schema states these limits. Their checks are elsewhere, and can say more.
_Xi = Annotated[
    float,
    AfterValidator(check_xi),
    Field(json_schema_extra={"exclusiveMinimum": 0, "maximum": MAX_XI}),
]
_Count = Annotated[int, Field(json_schema_extra={"minimum": 1})]


class Goal(Settings):
    """What one template should do, and how large it may be.

    Args:
        target: The class to force. With none, the attack is untargeted: any wrong class will do.
        xi: The largest value added, as a share of each channel's spread. 0.2 with no budget.
        budget_uv: In place of ``xi``: the same number of microvolts on every channel.
    """

    target: str | None = Field(
        default=None, description="The class to force. By default any wrong one."
    )
    xi: _Xi | None = Field(
        default=None,
        description=f"The budget, as a share of each channel's spread. By default {DEFAULT_XI}.",
    )
    budget_uv: float | None = Field(
        default=None,
        gt=0,
        description="The same microvolts on every channel. By default xi is the budget.",
    )

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.xi and self.budget_uv:
            raise InputError(f"Give {option('xi')} or {option('budget_uv')}, not both.")
        return self

    def apply(self, template: Template, spec: VictimSpec) -> Template:
        """An empty ``template`` with this target and budget."""
        if template.timing != "chosen":
            target = None if self.target is None else find_name("class", self.target, spec.classes)
        elif (
            not self.target or self.target.casefold() == spec.classes[target_class(spec)].casefold()
        ):
            target = None
        else:
            raise InputError(
                "A speller's template spells any text, and has no target. Leave the target out and "
                f"give the text later with {option('spell')}, or use {option('timing', 'locked')} "
                "to force every flash to a class."
            )
        if self.budget_uv is None:
            return replace(template, target=target, xi=self.xi or DEFAULT_XI)
        spread = float(np.median(spec.spread_uv))  # It becomes every channel's unit.
        xi = self.budget_uv / spread
        if xi > MAX_XI:
            raise InputError(
                f"{self.budget_uv:g} microvolts is over {MAX_XI:g} times the EEG's spread of "
                f"{spread:.3g}. Give the budget in microvolts."
            )
        if xi * spread > self.budget_uv:
            xi = math.nextafter(xi, 0)
        spreads = np.full_like(template.spread_uv, spread)
        return replace(template, target=target, xi=xi, spread_uv=spreads)


class TemplateOptions(Settings):
    """A template's shape and timing, and the trials that it is crafted on.

    Args:
        timing: `free`, `locked`, `mini` or `chosen`. By default the paradigm's on the stream, and
            `locked` on epochs.
        inject: Whether it is added to the raw `stream`, or to each preprocessed `epoch`.
        n_channels: For `mini`: on how many channels it lands, anywhere. By default all.
        n_samples: Its length. By default that follows from the timing, and `auto` tries several.
        electrodes: The only channels to add to, or how many of the most harmful to find.
        n_trials: Craft on a random choice of this many trials. By default all.
        cue_interval: For a substitute with no recording: the seconds between cues.
        uniform: Whether xi is a share of the median spread, and so the same on every channel.
    """

    timing: Timing | None = Field(
        default=None,
        description="free repeats, locked starts at each cue, mini is a small piece at random "
        "places, chosen starts at a speller's flashes of the attacker's key. By default the "
        "paradigm's on the stream, else locked.",
    )
    inject: Inject = Field(default=DEFAULT_INJECT, description="To the raw stream, or each epoch.")
    n_channels: _Count | None = Field(
        default=None, description="How many channels a mini template lands on. By default all."
    )
    n_samples: _Count | None = Field(
        default=None, description="The template's length, up to 16 s. By default the timing's."
    )
    electrodes: Annotated[Sequence[str], AfterValidator(tuple)] | int | None = Field(
        default=None,
        description="The only channels to add to, or how many of the most harmful. By default all.",
    )
    n_trials: _Count | None = Field(default=None, description="To craft on. By default all.")
    cue_interval: float | None = Field(
        default=None,
        ge=0.02,
        le=10,
        description="For a substitute with no recording: the seconds between cues. By default "
        "0.2 for P300, else far apart.",
    )
    uniform: bool = Field(default=False, description="Take xi as a share of the median spread.")

    @field_validator("electrodes", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return np.ravel(value).tolist() if isinstance(value, str | np.ndarray) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.electrodes == ():
            raise InputError("Name at least one electrode.")
        if self.n_channels is not None and self.electrodes is not None:
            raise InputError(
                "Electrodes are fixed, and a mini template's number of channels lands anywhere. "
                "Give one of the two."
            )
        if self.n_channels is not None and self.timing != "mini":
            way_out = option("timing", "mini")
            raise InputError(f"Only a mini template has a number of channels. Add {way_out}.")
        return self

    def empty_template(self, spec: VictimSpec, seed: int = 0) -> Template:
        """A template of zeros with these options, if they fit the decoder."""
        if isinstance(self.electrodes, int) and not 0 < self.electrodes <= len(spec.ch_names):
            raise InputError(
                f"Choose from 1 to {len(spec.ch_names)} electrodes, not {self.electrodes}."
            )
        timing = self.timing or (spec.default_timing if self.inject == "stream" else "locked")
        if timing == "chosen" and not spec.speller:
            raise InputError(
                "Only a speller knows which keys a flash lights, so only its templates can start "
                f"at chosen flashes. Train one, with {option('paradigm', 'speller')}."
            )
        if timing == "chosen" and self.inject != "stream":
            way_out = option("inject", "stream")
            raise InputError(f"A template at chosen flashes is for the stream. Use {way_out}.")
        step = spec.decim if self.inject == "stream" else 1
        sfreq, window = spec.sfreq / spec.decim * step, spec.n_times * step
        median = np.median(spec.spread_uv)
        template = Template(
            pattern=np.zeros(self._shape(spec, timing, sfreq, window), np.float32),
            spread_uv=np.full_like(spec.spread_uv, median) if self.uniform else spec.spread_uv,
            ch_names=spec.ch_names,
            sfreq=sfreq,
            xi=1.0,
            timing=timing,
            inject=self.inject,
            method="none",
            target=None,
            cue_labels=_cue_labels(spec) if timing == "locked" else (),
            speller=spec.speller if timing == "chosen" else None,
            drive=CHOSEN_DRIVE if timing == "chosen" else 1.0,
            block=window if timing == "mini" else 0,
            seed=seed,
        )
        if isinstance(self.electrodes, tuple):
            return on_electrodes(template, self.electrodes)
        return template

    def _shape(self, spec: VictimSpec, timing: str, sfreq: float, window: int) -> tuple[int, int]:
        n_rows, n_samples = len(spec.ch_names), self.n_samples
        if timing == "mini":
            default = min(round(_MINI_SECONDS * sfreq), window // 2)
            length = default if n_samples is None else n_samples
            rows = n_rows if self.n_channels is None else self.n_channels
            if not (0 < rows <= n_rows and 0 < length <= window):
                raise InputError(
                    f"A mini template of {rows} channels by {length} samples does not fit the "
                    f"decoder's window of {n_rows} by {window}. Choose a size within it."
                )
            return rows, length
        if timing == "locked" and self.inject == "epoch":
            if n_samples not in (None, window):
                raise InputError(f"A locked epoch template is one window long: {window} samples.")
            return n_rows, window
        period = _FLICKER_SECONDS if spec.frequencies else _FREE_SECONDS
        if spec.defence:
            period = _DEFENDED_SECONDS
        default = round(period * sfreq) if timing == "free" else spec.offset + window
        length = default if n_samples is None else n_samples
        if not 1 < length <= 16 * sfreq:
            raise InputError(f"A template is 2 to {16 * sfreq:.0f} samples long, not {length}.")
        return n_rows, length


def _cue_labels(spec: VictimSpec) -> tuple[str, ...]:
    """With those of a speller's flashes that say neither `target` nor `nontarget`."""
    labels = list(spec.event_map)
    if speller := spec.speller:
        known = speller.labels() if speller.groups else [code for code, _ in speller.codes]
        labels += [each for each in known if speller.tags(each).groups and not read_tags(each).kind]
    return tuple(labels)


def on_electrodes(template: Template, names: Sequence[str]) -> Template:
    """Only the rows of these channels, in this order. The others are left clean."""
    sides = {"needed_by": "the choice of electrodes", "source": "the decoder"}
    rows = list(dict.fromkeys(match_channels(names, template.ch_names, **sides).tolist()))
    return replace(
        template,
        pattern=template.pattern[rows],
        spread_uv=template.spread_uv[rows],
        ch_names=tuple(template.ch_names[row] for row in rows),
    )
