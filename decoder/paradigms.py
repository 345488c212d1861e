"""Paradigms: all that follows from the kind of task, and those that are built in."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field

from ..core import Registry, Settings, Speller, Timing

MAINS = (50.0, 60.0)  # Hz


def _two_rising(value: Any) -> tuple[float, float]:
    with suppress(OverflowError, TypeError, ValueError):
        first, second = map(float, value.split(",") if isinstance(value, str) else value)
        if first < second:
            return first, second
    raise ValueError("Give two numbers, the smaller first.")


def _mains(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        value = [] if value.strip().casefold() == "none" else value.split(",")
    with suppress(OverflowError, TypeError, ValueError):
        hertz = {float(each) for each in ([value] if isinstance(value, int | float) else value)}
        if hertz <= set(MAINS):
            return tuple(sorted(hertz))
    raise ValueError("Give 50, 60, both, or none.")


# A paradigm also comes from files, so each of its values is bounded.
_Text = Annotated[str, Field(min_length=1, max_length=200)]
_Count = Annotated[int, Field(ge=1, le=10**9)]
_Hertz = Annotated[float, Field(ge=0.01, le=25_000)]
_Time = Annotated[float, Field(ge=-60, le=60)]
_Duration = Annotated[float, Field(ge=0, le=60)]

_FULL_BATCH = 64  # windows; a larger batch is no quicker for each of them


class Schedule(Settings):
    """How a network learns, and when it stops. Steps are those of the optimiser, Adam.

    Attributes:
        learning_rate: Adam's.
        batch_size: The windows of one step. With many trials it grows, up to 64.
        check_every: The steps between two looks at the validation loss.
        patience: Training stops after this many steps without a better validation loss. The first
            look comes after as many.
        min_gain: By how much that loss must fall to count as better.
        max_steps: The most steps, unless ``train`` is given another number.
    """

    learning_rate: float = Field(default=2e-3, gt=0)
    batch_size: _Count = 16
    check_every: _Count = 40
    patience: _Count = 80
    min_gain: float = Field(default=0.02, ge=0)
    max_steps: _Count = 5000

    def for_size(self, n_windows: int, n_trials: int) -> Self:
        """With larger batches, and then more of them, so that patience lasts at least four passes.

        A trial's windows overlap, so they count as four at most. The rate grows with the root of
        the batch, which keeps the noise of a step the same.
        """
        per_step = 4 * min(n_windows, 4 * n_trials) / self.patience
        batch_size = max(self.batch_size, min(math.ceil(per_step), _FULL_BATCH))
        length, rate = math.ceil(per_step / batch_size), math.sqrt(batch_size / self.batch_size)
        return self.replace(batch_size=batch_size).scaled(length, rate)

    def scaled(self, length: float = 1, rate: float = 1) -> Self:
        """With its checks and its patience ``length`` times as long, at ``rate`` times the rate."""
        return self.replace(
            learning_rate=rate * self.learning_rate,
            check_every=math.ceil(length * self.check_every),
            patience=math.ceil(length * self.patience),
        )


class Paradigm(Settings):
    """A kind of task, with all that it decides about a decoder.

    A decoder's file holds these values, so it opens where the paradigm is not installed. A package
    adds one to ``PARADIGMS`` with an entry point in the group ``neurojam.paradigms``. Times are in
    seconds.

    Attributes:
        name: What users type, and what JSON outputs call it.
        title: For headings and menus, such as "Motor imagery".
        summary: What its trials are, to follow "The trials are", such as "imagined movements".
        trial_words: What the dashboard calls one trial and several, such as "flash" and "flashes".
        band: The edges of the causal Butterworth band-pass, in Hz.
        window: The start and the end of what a trial is decided on, from its cue.
        order: The order of the Butterworth prototype.
        mains: The hertz of the mains hum that the filter rejects, with its harmonics.
        min_sfreq: Decimation stays at or above this rate in Hz, and above three times the band's
            upper edge.
        hop: The time between the sliding windows of a live decoder.
        evoked: Whether a class is a waveform that is locked to the cue, and not the power of a
            rhythm. The classical decoder then uses xDAWN in place of CSP.
        timing: The default timing of a template on the stream.
        cue_interval: The time between cues that is assumed when a template is crafted with no
            recording. None means that trials are far apart.
        schedule: How networks learn.
        shift_earlier: Training and crafting also use copies of the window that start up to this
            much earlier.
        shift_later: The same, for later starts.
        shift_step: The least time between the starts of those copies.
        blend: Whether adversarial training may blend two windows of one class. That keeps a
            rhythm's power, but not a waveform.
        rare_words: Lower-case words in the labels of the rare one of two classes. With
            ``frequent_words``, they let ``train`` suggest this paradigm and its events.
        frequent_words: The same for the frequent class.
        speller: Its screen and timing, if the cues are flashes that select keys.
        flicker: Whether a class is a target that flickers at a frequency of its own. The classical
            decoder is then filter-bank CCA.
        frequencies: Pairs of such a class and its hertz. ``train`` fills them in.
    """

    name: _Text
    title: _Text
    summary: _Text
    trial_words: tuple[_Text, _Text] = ("trial", "trials")
    band: Annotated[tuple[_Hertz, _Hertz], BeforeValidator(_two_rising)]
    window: Annotated[tuple[_Time, _Time], BeforeValidator(_two_rising)]
    order: int = Field(default=4, ge=1, le=12)
    mains: Annotated[tuple[float, ...], BeforeValidator(_mains)] = MAINS
    min_sfreq: _Hertz = 120.0
    hop: float = Field(default=0.25, ge=0.02, le=60)
    evoked: bool = False
    timing: Timing = "free"
    cue_interval: float | None = Field(default=None, ge=0.02, le=60)
    schedule: Schedule = Schedule()
    shift_earlier: _Duration = 0.0
    shift_later: _Duration = 0.0
    shift_step: float = Field(default=0.05, ge=0.001)
    blend: bool = False
    rare_words: tuple[_Text, ...] = ()
    frequent_words: tuple[_Text, ...] = ()
    speller: Speller | None = None
    flicker: bool = False
    frequencies: tuple[tuple[_Text, _Hertz], ...] = ()


# The bands and window lengths are those of Liu et al. 2021.
MI = Paradigm(
    name="mi",
    title="Motor imagery",
    summary="imagined movements",
    band=(4.0, 40.0),
    window=(1.0, 3.0),
    shift_earlier=0.5,
    shift_later=1.0,
    blend=True,
)
P300 = Paradigm(
    name="p300",
    title="P300",
    summary="responses to flashes (P300)",
    trial_words=("flash", "flashes"),
    band=(1.0, 40.0),
    window=(0.0, 1.0),
    min_sfreq=200.0,
    evoked=True,
    timing="locked",
    cue_interval=0.2,
    # Evoked responses are faint, so a step needs more windows and the loss falls slowly.
    schedule=Schedule(learning_rate=3e-3, batch_size=32, patience=120),
    shift_step=0.008,
    rare_words=("target", "deviant", "oddball"),
    frequent_words=("nontarget", "standard"),
)
ERN = P300.replace(
    name="ern",
    title="Error-related negativity",
    summary="responses to errors (ERN)",
    trial_words=("feedback", "feedbacks"),
    window=(0.0, 1.3),
    cue_interval=None,
    shift_earlier=0.016,
    shift_later=0.016,
    rare_words=("error", "incorrect", "wrong"),
    frequent_words=("correct", "noerror"),
)
SPELLER = P300.replace(
    name="speller",
    title="P300 speller",
    summary="a speller's flashes",
    window=(0.0, 0.8),
    timing="chosen",
    rare_words=(),
    frequent_words=(),
    speller=Speller(),
)
SSVEP = Paradigm(
    name="ssvep",
    title="SSVEP",
    summary="responses to flickering targets (SSVEP)",
    band=(6.0, 45.0),
    window=(0.5, 3.5),
    # A network must first find a faint line in the spectrum, and its loss is flat until it has.
    schedule=Schedule(learning_rate=3e-3, batch_size=32, check_every=50, patience=200),
    shift_earlier=0.35,
    shift_later=0.5,
    blend=True,
    flicker=True,
)

PARADIGMS: Registry[Paradigm] = Registry(
    "paradigm",
    f"{__name__}:Paradigm",
    {name: f"{__name__}:{name.upper()}" for name in ("mi", "p300", "ern", "speller", "ssvep")},
)
"""Every paradigm by its name: ours, and those of installed packages. It loads no torch."""


def as_paradigm(paradigm: str | Paradigm | Mapping[str, Any]) -> Paradigm:
    """A paradigm from its name in ``PARADIGMS``, from the values of its fields, or as it is."""
    if isinstance(paradigm, Mapping):
        return Paradigm(**paradigm)
    return paradigm if isinstance(paradigm, Paradigm) else PARADIGMS[PARADIGMS.find(str(paradigm))]
