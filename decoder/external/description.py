"""What a user says about a model's input and output. It names no code, and so runs none.

No live system has a zero-phase filter. It can run the same filter late, though, by half its length,
and cut the window as much later. The model then gets the very input that it was trained on.
"""

import tomllib
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation
from scipy import signal

from ...core import InputError, Settings, find_name, listing
from ...core.eeg.names import parse_unit
from ...core.errors import in_python, spelled
from ...core.storage import read_file
from ..classifier import explained
from ..paradigms import MI, Paradigm, as_paradigm
from ..spec import Preprocessing

MAX_DELAY_S = 30.0
AXES = ("batch", "channels", "times", "features", "1")


def _items(value: Any) -> Any:
    """A list may be typed as one text, and a list of one as its only item."""
    if isinstance(value, str):
        return value.split(",") if "," in value else value.split()
    return value if isinstance(value, Iterable) else [value]


_Name = Annotated[str, BeforeValidator(lambda name: str(name).strip())]
_Names = Annotated[tuple[_Name, ...], BeforeValidator(_items)]
_Numbers = Annotated[tuple[float, ...], BeforeValidator(_items)]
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
        n_times: The samples in the model's input, if the window does not tell.
        reference: `average` takes off the mean of the channels.
        baseline: Two times in seconds from the cue. Each channel's mean there is taken off.
        unit: `V`, `mV`, `uV`, `nV`, or the microvolts in one unit of the model's input.
        mean: Taken off, in ``unit``: one value, or one for each channel.
        std: Divided by, likewise.
        scaling: `zscore` or `moving`, in place of a unit.
        axes: Those of the model's input: `batch`, then `channels` and `times` or `features`, and
            any `1`.
        arguments: Keywords for a torch factory.
    """

    channels: _Names
    sfreq: float = Field(gt=0)
    band: _Numbers
    window: _Numbers
    classes: _Names
    events: dict[Annotated[str, BeforeValidator(str)], _Name] = Field(default_factory=dict)
    paradigm: Annotated[Paradigm, BeforeValidator(as_paradigm)] = MI
    layout: str | tuple[str, ...] | None = None
    frequencies: dict[str, float] | tuple[float, ...] | str | None = None
    filter: Literal["butterworth", "filtfilt", "fir"] = "butterworth"
    order: int = Field(default=4, ge=1, le=12)
    notch: float = 0.0
    decimate: int = Field(default=1, ge=1)
    n_times: int = Field(default=0, ge=0)
    reference: Literal["average"] | None = None
    baseline: _Numbers = ()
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
        for key in ("channels", "classes"):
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
        if self.scaling == "moving" and (self.reference or self.baseline):
            raise InputError("Moving standardisation takes no `reference` or `baseline`.")
        if min(self.std, default=1) <= 0:
            raise InputError("`std` must be positive.")
        if self.baseline and not (
            self.window[0] <= self.baseline[0] < self.baseline[1] <= self.window[1]
        ):
            raise InputError("`baseline` must be a segment within `window`.")
        real = sorted(axis for axis in self.axes if axis != "1")
        if self.axes[:1] != ("batch",) or real[1:] not in (["channels", "times"], ["features"]):
            raise InputError(
                "`axes` starts with batch, then has channels and times, or features, and any 1."
            )

    @cached_property
    def event_map(self) -> dict[str, str]:
        """The class of each event label."""
        events = self.events or {name: name for name in self.classes}
        return {label: find_name("class", name, self.classes) for label, name in events.items()}

    @classmethod
    def of(cls, given: "Described") -> "Description":
        """From a dict of the fields, from the path of a TOML file with them, or as it is."""
        if isinstance(given, Mapping):
            values = {find_name("key", key, cls.model_fields): given[key] for key in given}
            with spelled(in_python):  # They are keys, on the command line too.
                return cls(**values)
        if isinstance(given, Description):
            return given
        content = read_file(given, "description")
        with explained(f"{given} is not TOML in UTF-8", "Correct it."):
            values = tomllib.loads(content.decode("utf-8-sig"))
        try:
            return cls.of(values)
        except InputError as error:
            raise InputError(f"In {given}: {error}") from error

    def preprocessing(self) -> Preprocessing:
        """Its filter and window in a causal form."""
        sfreq = self.sfreq
        start, stop = self.window
        low, high = self.band or (0.0, 0.0)
        causal = Preprocessing(
            sfreq=sfreq,
            band=(low, high or sfreq / 2),
            order=self.order,
            decim=self.decimate,
            offset=round(start * sfreq),
            n_times=self.n_times or round((stop - start) * sfreq / self.decimate),
            notch=self.notch,
        )
        if self.filter == "butterworth" or not (low or high or causal.notch):
            return causal
        taps = _mne_fir(causal) if self.filter == "fir" else _forward_and_back(causal)
        if (delay := len(taps) // 2) > MAX_DELAY_S * sfreq:
            raise InputError(
                f"This zero-phase filter would delay each decision by {delay / sfreq:.0f} s, and "
                f"the limit is {MAX_DELAY_S:g} s. Raise the band's lower edge."
            )
        return causal.replace(taps=tuple(taps), offset=causal.offset + delay)


Described = Description | Mapping[str, Any] | str | Path  # the last two name a TOML file


def _forward_and_back(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``scipy.signal.filtfilt`` does."""
    response = causal.impulse_response()
    taps = signal.correlate(response, response)
    # Cutting the response short must not change what becomes of an offset.
    return taps + (float(not causal.band[0]) - taps.sum()) / len(taps)


def _mne_fir(causal: Preprocessing) -> NDArray[np.float64]:
    """What ``raw.filter`` does by default, and ``raw.notch_filter``."""
    from mne.filter import create_filter

    sfreq, notch = causal.sfreq, causal.notch
    low, high = causal.band
    design = partial(create_filter, None, sfreq, verbose="error")
    with explained("MNE cannot design this filter", "Change `band` or `notch`."):
        taps = design(low or None, high if 2 * high < sfreq else None)
        if notch:
            half = notch / 400 + 0.5
            stop = design(notch + half, notch - half, l_trans_bandwidth=0.5, h_trans_bandwidth=0.5)
            taps = np.convolve(taps, stop)
    return taps
