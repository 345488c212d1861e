"""What a user says about a model's input and output. It names no code, and so runs none."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation, create_model

from ...core import InputError, Settings, find_name, listing
from ...core.eeg.names import parse_events, parse_unit
from ...core.errors import in_python, spelled
from ...core.storage import read_file
from ..classifier import explained
from ..paradigms import MI, Paradigm, as_paradigm
from ..preprocessing import Preprocessing
from .zero_phase import run_late

MAX_RESAMPLED = 2**13  # raw samples of a window: 4 s at 2 kHz, or 32 s at 250 Hz
AXES = ("batch", "channels", "times", "features", "1")
_MAX_TIME_S = 60
_SLACK = 1e-3  # of a sample: a FIF file keeps times in single precision


def _items(value: Any) -> Any:
    """A list may be typed as one text, and a list of one as its only item."""
    if isinstance(value, str):
        return value.split(",") if "," in value else value.split()
    return value if isinstance(value, Iterable) else [value]


_Name = Annotated[str, BeforeValidator(lambda name: str(name).strip())]
_Names = Annotated[tuple[_Name, ...], BeforeValidator(_items)]
_Numbers = Annotated[tuple[float, ...], BeforeValidator(_items)]
_Events = Annotated[
    dict[Annotated[str, BeforeValidator(str)], _Name],
    BeforeValidator(lambda events: parse_events(events) if isinstance(events, str) else events),
]
_Axis = Annotated[_Name, AfterValidator(partial(find_name, "axis", known=AXES))]


class Description(Settings):
    """The steps from raw EEG to an imported model, in the order in which they are applied.

    One of ``unit`` and ``scaling`` is required.

    Attributes:
        channels: In the order of the model's input.
        sfreq: The stream's rate, in Hz.
        band: Its edges in Hz. 0 leaves an edge out, and an empty list the filter.
        window: Its start and its end, in seconds from the cue.
        classes: In the order of the model's outputs.
        events: The class of each event label. By default the labels are the classes.
        paradigm: A name in ``PARADIGMS``, or a ``Paradigm``. Its band and window are not used.
        layout: A speller's rows of keys, if they are not the usual ones.
        frequencies: For SSVEP, the hertz of each class, if its name does not tell.
        filter: `butterworth` is causal, `filtfilt` the same forward and back, and `fir` MNE's.
        order: That of the Butterworth filter.
        notch: In Hz, or 0 for none.
        decimate: The model takes every n-th sample.
        decimate_from: `window` counts those from the window's first sample. `cue` counts them
            from the cue and includes the window's end, as MNE does. It is needed where the two
            start at different samples.
        resample: In place of ``decimate``: the rate in Hz that MNE's ``Epochs.resample`` brings
            each window to, with the window's end included.
        n_times: The samples in the model's input, if the window does not tell.
        inputs: With ``mixing``: the stream's channels that the model's are made from.
        mixing: A row for each of ``channels``, with a weight for each of ``inputs``. It stands
            for any reference, projection, ICA or interpolation.
        reference: `average` takes off the mean of the channels.
        baseline: Two times in seconds from the cue. Each channel's mean there is taken off.
        baseline_rate: `raw` takes that mean over every sample, as ``mne.Epochs`` does, and then
            the baseline may lie outside the window. `model` takes it over those that the model
            gets. It is needed where the two rates differ.
        unit: `V`, `mV`, `uV`, `nV`, or the microvolts in one unit of the model's input.
        mean: Taken off, in ``unit``: one value, or one for each channel.
        std: Divided by, likewise.
        scaling: `zscore` or `moving`, in place of a unit.
        axes: Those of the model's input: `batch`, then `channels` and `times` or `features`, and
            any `1`.
        arguments: Keywords for a torch factory.
    """

    channels: _Names
    sfreq: float = Field(gt=0, le=1e6)
    band: _Numbers
    window: _Numbers
    classes: _Names
    events: _Events = Field(default_factory=dict)
    paradigm: Annotated[Paradigm, BeforeValidator(as_paradigm)] = MI
    layout: str | tuple[str, ...] | None = None
    frequencies: dict[str, float] | tuple[float, ...] | str | None = None
    filter: Literal["butterworth", "filtfilt", "fir"] = "butterworth"
    order: int = Field(default=4, ge=1, le=12)
    notch: float = 0.0
    decimate: int = Field(default=1, ge=1)
    decimate_from: Literal["window", "cue"] | None = None
    resample: float = Field(default=0.0, ge=0)
    n_times: int = Field(default=0, ge=0, le=10**9)
    inputs: _Names = ()
    mixing: tuple[_Numbers, ...] = Field(default=(), repr=False)
    reference: Literal["average"] | None = None
    baseline: _Numbers = ()
    baseline_rate: Literal["raw", "model"] | None = None
    unit: SkipValidation[str | float | None] = None
    mean: _Numbers = ()
    std: _Numbers = ()
    scaling: Literal["zscore", "moving"] | None = None
    axes: Annotated[tuple[_Axis, ...], BeforeValidator(_items)] = ("batch", "channels", "times")
    arguments: dict[str, Any] = Field(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        one_or_each = (0, 1, len(self.channels))
        lengths = {"band": (0, 2), "window": (2,), "baseline": (0, 2)}
        for key, allowed in (lengths | {"mean": one_or_each, "std": one_or_each}).items():
            if len(numbers := getattr(self, key)) not in allowed:
                counts = " or ".join(str(length) for length in dict.fromkeys(allowed) if length)
                raise InputError(f"`{key}` must be {counts} number(s), not {listing(numbers)}.")
        for key in ("channels", "inputs", "classes"):
            if len(set(names := getattr(self, key))) < len(names):
                raise InputError(f"`{key}` names one twice: {listing(names)}.")
        if missing := [name for name in self.classes if name not in self.event_map.values()]:
            raise InputError(f"`events` gives no label for {listing(missing)}. Add one.")
        if not self.window[0] < self.window[1]:
            raise InputError("`window` must end after it starts.")
        if (self.unit is None) == (self.scaling is None):
            raise InputError(
                'Say how large the model\'s input is, with one of unit = "uV", unit = "V", '
                'scaling = "zscore" and scaling = "moving".'
            )
        if self.unit is not None:
            parse_unit(str(self.unit))
        if self.scaling and (self.mean or self.std):
            raise InputError("`mean` and `std` go with `unit`, not with `scaling`.")
        linear = self.reference or self.baseline or self.mixing or self.resample
        if self.scaling == "moving" and linear:
            raise InputError(
                "Moving standardisation takes no `reference`, `baseline`, `mixing` or `resample`."
            )
        if min(self.std, default=1) <= 0:
            raise InputError("`std` must be positive.")
        self._check_times()
        shape = [len(self.inputs)] * len(self.channels) if self.inputs else []
        if list(map(len, self.mixing)) != shape:
            raise InputError(
                "`mixing` has a row for each of `channels`, with a weight for each of `inputs`."
            )
        real = sorted(axis for axis in self.axes if axis != "1")
        if self.axes[:1] != ("batch",) or real[1:] not in (["channels", "times"], ["features"]):
            raise InputError(
                "`axes` starts with batch, then has channels and times, or features, and any 1."
            )

    def _check_times(self) -> None:
        if max(map(abs, (*self.window, *self.baseline))) > _MAX_TIME_S:
            raise InputError(
                f"`window` and `baseline` are seconds from the cue, and at most {_MAX_TIME_S}."
            )
        if self.resample and self.decimate > 1:
            raise InputError("`resample` stands in place of `decimate`. Keep one of the two.")
        if self.resample and not 1 < len(self.samples) <= MAX_RESAMPLED:
            raise InputError(f"`resample` takes a window of 2 to {MAX_RESAMPLED} samples.")
        if self.resample and not self.sfreq / len(self.samples) <= self.resample <= 2 * self.sfreq:
            raise InputError("`resample` must leave a sample, and at most double the rate.")
        if not self.baseline:
            return
        if self.baseline_rate == "raw":
            if not self.baseline_samples:
                raise InputError("`baseline` must hold at least one sample.")
        elif not self.window[0] <= self.baseline[0] < self.baseline[1] <= self.window[1]:
            raise InputError(
                '`baseline` must be a segment within `window`, unless baseline_rate = "raw".'
            )

    def check_unambiguous(self) -> None:
        """Refuse keys that stand for other samples in MNE than in a slice of an array."""
        start, step = round(self.window[0] * self.sfreq), self.decimate
        way_out = "Or give the Epochs in place of the description."
        if start % step and not self.decimate_from:
            raise InputError(
                f"With decimate = {step}, MNE's epochs start at "
                f"{math.ceil(start / step) * step / self.sfreq:g} s and not at "
                f"{self.window[0]:g} s, since MNE counts samples from the cue. Write "
                'decimate_from = "cue" if MNE decimated them, or decimate_from = "window" if you '
                f"did, as in X[..., ::{step}]. {way_out}"
            )
        if self.baseline and (step > 1 or self.resample) and not self.baseline_rate:
            raise InputError(
                "The baseline differs before and after the rate is changed. Write "
                'baseline_rate = "raw" if it was taken before, as mne.Epochs does, and copy its '
                'times from epochs.baseline. Write baseline_rate = "model" if it was taken after. '
                f"{way_out}"
            )

    @property
    def ch_names(self) -> tuple[str, ...]:
        """The channels that it takes from a stream."""
        return self.inputs or self.channels

    @property
    def samples(self) -> range:
        """The raw samples that the model gets, or that are resampled for it, from the cue."""
        start, stop = self.window
        first, last, step = round(start * self.sfreq), round(stop * self.sfreq), self.decimate
        if self.resample:
            return range(first, last + 1)
        count = round((stop - start) * self.sfreq / step)
        if self.decimate_from == "cue":
            first = math.ceil(first / step) * step
            count = (last - first) // step + 1
        return range(first, first + (self.n_times or count) * step, step)

    @property
    def baseline_samples(self) -> range:
        """The raw samples of a baseline that is taken at the raw rate, from the cue."""
        if not self.baseline or self.baseline_rate != "raw":
            return range(0)
        start, stop = (time * self.sfreq for time in self.baseline)
        return range(math.ceil(start - _SLACK), math.floor(stop + _SLACK) + 1)

    @property
    def cut(self) -> range:
        """The raw samples of the decoder's window: the model's, and all that its baseline needs."""
        own, baseline = self.samples, self.baseline_samples
        if not own or not baseline:
            return own
        return range(min(own[0], baseline[0]), max(own[-1], baseline[-1]) + 1)

    @cached_property
    def event_map(self) -> dict[str, str]:
        """The class of each event label."""
        events = self.events or {name: name for name in self.classes}
        return {label: find_name("class", name, self.classes) for label, name in events.items()}

    @classmethod
    def of(cls, given: "Described", changes: Mapping[str, Any] | None = None) -> "Description":
        """From a dict of the fields, from the path of a TOML file with them, or as it is.

        Args:
            given: One of those three.
            changes: Keys to add or to override.
        """
        if isinstance(given, Mapping):
            with spelled(in_python):  # They are keys, on the command line too.
                return cls(**_spelled_keys(given) | _spelled_keys(changes or {}))
        if isinstance(given, Description):
            return given.replace(**_spelled_keys(changes)) if changes else given
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"Cannot take a value of type {type(given).__name__} for a description. Give the "
                "model's mne.Epochs, a dict or the path of a TOML file, and then the recordings."
            )
        content = read_file(given, "description")
        with explained(f"{given} is not TOML in UTF-8", "Correct it."):
            values = tomllib.loads(content.decode("utf-8-sig"))
        try:
            return cls.of(values, changes)
        except InputError as error:
            raise InputError(f"In {given}: {error}") from error

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Some of its keys, each checked by itself and in the form that a description holds."""
        values = _spelled_keys(given)
        with spelled(in_python):
            checked = _some_keys()(**values)
        return {key: getattr(checked, key) for key in values}

    def summary(self) -> str:
        """Its steps in a line."""
        samples, sfreq = self.samples, self.sfreq
        steps = [f"{len(self.channels)} channels at {sfreq:g} Hz"]
        if self.band:
            order = "" if self.filter == "fir" else f" of order {self.order}"
            steps.append(
                f"{self.filter}{order} from {self.band[0]:g} to {self.band[1] or sfreq / 2:g} Hz"
            )
        optional = {
            f"a notch at {self.notch:g} Hz": self.notch,
            f"mixed from {len(self.inputs)} channels": self.inputs,
            "the average reference": self.reference,
            f"{samples[0] / sfreq:g} to {samples[-1] / sfreq:g} s": True,
            f"decimated by {self.decimate}": self.decimate > 1,
            f"resampled to {self.resample:g} Hz": self.resample,
            f"the baseline {' to '.join(f'{time:g}' for time in self.baseline)} s": self.baseline,
            f"in {self.unit}" if self.unit else f"scaled by {self.scaling}": True,
        }
        steps += [text for text, applies in optional.items() if applies]
        return f"{', '.join(steps)}; the classes {listing(self.classes)}"

    def preprocessing(self) -> Preprocessing:
        """Its filter and window in a causal form."""
        sfreq, cut = self.sfreq, self.cut
        low, high = self.band or (0.0, 0.0)
        causal = Preprocessing(
            sfreq=sfreq,
            band=(low, high or sfreq / 2),
            order=self.order,
            decim=cut.step,
            offset=cut.start,
            n_times=len(cut),
            notch=self.notch,
        )
        if self.filter == "butterworth" or not (low or high or causal.notch):
            return causal
        return run_late(causal, self.filter)


Described = Description | Mapping[str, Any] | str | Path  # the last two name a TOML file


@cache
def _some_keys() -> type[Settings]:
    """The fields of a description, with none required and nothing checked between them."""
    fields: dict[str, Any] = {
        name: (field.rebuild_annotation(), None) for name, field in Description.model_fields.items()
    }
    return create_model("Keys", __base__=Settings, **fields)


def _spelled_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """Some of a description's keys, as its fields are spelled."""
    return {find_name("key", key, Description.model_fields): given[key] for key in given}
