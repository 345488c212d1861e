"""Everything about a decoder except its weights, with the limits that a file is held to."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, InstanceOf, PlainValidator

from ..core import InputError, Settings, Speller, Timing, listing, option
from ..core.eeg.flicker import frequency_in
from ..core.eeg.names import match_channels, match_rate
from ..core.eeg.provenance import Provenance, sources_from_json, sources_to_json
from ..core.eeg.tags import NONTARGET, TARGET
from ..core.errors import in_json, spelled
from ..core.measures import CHANCE_LEVEL
from ..core.storage import check_names, read_file, unpack
from .paradigms import Paradigm, as_paradigm
from .preprocessing import Preprocessing

Scaling = Literal["fixed", "zscore", "moving"]
"""`fixed` divides each channel by its spread in the training data, which is linear. The other two,
from Liu et al. 2021, then standardise each channel by statistics of the signal itself: `zscore`
over the window, and `moving` over the recent past."""

CERTIFIED_XI = 0.05  # the budget that the band-power decoder is trained for by default
FORMAT_VERSION = 3  # of a decoder's file; `DecoderSpec.from_json` also reads the earlier ones
MAX_CHANNELS = 1024
MAX_CLASSES = 256
MAX_WINDOW_VALUES = 2**25  # channels x raw samples: 256 channels at 2 kHz for a minute
SSVEP_HARMONICS = 5  # the most that a target is told by; only those within the band count
HEADROOM = 1.3  # of a detector's threshold over the highest clean score


class Validation(Settings):
    """How training went, on the validation trials. They chose the stopping step, so are no test."""

    n_trials: int
    rca: float
    bca: float
    p_value: float  # of a BCA this high by chance
    steps: int  # where early stopping ended; 0 for a classical decoder

    @property
    def above_chance(self) -> bool:
        return self.p_value <= CHANCE_LEVEL


class Thresholds(Settings):
    """The scores above which the live detector raises an alarm. Noise stays below the defaults.

    Attributes:
        repeating: For what repeats at a steady period, in standard deviations of noise.
        locked: Likewise for what repeats after each cue.
        clean_s: The seconds of clean signal that they were calibrated on.
    """

    repeating: float = Field(default=7.5, ge=1e-3)
    locked: float = Field(default=5.0, ge=1e-3)
    clean_s: float = 0.0

    def warnings(self) -> list[str]:
        """Says so if a clean recording would have rung at the least thresholds."""
        least = Thresholds()
        rise = max(self.repeating / least.repeating, self.locked / least.locked)
        if rise <= HEADROOM:
            return []
        return [
            "Something repeats in the training recordings, so the detector's thresholds are up to "
            f"{rise:.1f} times the usual, and it will miss weaker templates. Check that they are "
            "clean."
        ]


class DecoderSpec(Settings):
    """What a decoder takes and answers, and where it came from. Satisfies ``VictimSpec``.

    Attributes:
        model: A name in ``MODELS``, or `onnx`, `torch` or `sklearn` for an imported model, or
            `factory` or `pipeline` for a user's own that was trained here.
        paradigm: The task. An imported model has its own band and window, in ``preprocessing``.
        ch_names: The channels, in the order of the classifier's input.
        spread_uv: Each channel's band-passed spread in the training data, in microvolts, shape
            (n_channels,). It is the unit of the classifier's input and of a budget ``xi``.
        preprocessing: The filter and the window, at the stream's rate.
        event_map: The class of each event label.
        classes: In the order of the classifier's outputs.
        trained_on: The recordings that it was made from.
        seed: That of its training.
        validation: How training went, or None if it was made in another way.
        notes: What training set aside.
        scaling: How the band-passed signal is brought to unit size.
        defence: The name in ``DEFENCES`` of what it was hardened with.
        defence_settings: That defence's fields, as JSON.
        origin: How else it was made, as JSON.
        thresholds: Those of the live detector.
    """

    model: str
    paradigm: Annotated[Paradigm, BeforeValidator(as_paradigm)]
    ch_names: tuple[str, ...]
    spread_uv: Annotated[NDArray[np.float32], PlainValidator(lambda uv: np.array(uv, np.float32))]
    preprocessing: Preprocessing
    event_map: dict[str, str]
    classes: tuple[str, ...]
    trained_on: tuple[InstanceOf[Provenance], ...] = ()
    seed: int = 0
    validation: Validation | None = None
    notes: tuple[str, ...] = ()
    scaling: Scaling = "fixed"
    defence: str | None = None
    defence_settings: dict[str, Any] = Field(default_factory=dict)
    origin: dict[str, Any] = Field(default_factory=dict)
    thresholds: Thresholds = Thresholds()

    __eq__ = object.__eq__  # Its array has no truth value.
    __hash__ = object.__hash__

    def model_post_init(self, context: Any) -> None:
        check_names(
            [*self.ch_names, *self.classes, *self.event_map, self.model, self.defence or ""]
        )
        if len(self.ch_names) * self.preprocessing.span > MAX_WINDOW_VALUES:
            raise InputError(f"A window holds at most {MAX_WINDOW_VALUES} values. Resample.")
        if not 0 < len(self.ch_names) <= MAX_CHANNELS:
            raise InputError(f"A decoder takes 1 to {MAX_CHANNELS} channels.")
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise InputError(f"A decoder tells 2 to {MAX_CLASSES} classes apart.")
        if sorted(set(self.event_map.values())) != sorted(self.classes):
            raise InputError("The events and the classes do not match.")
        if self.speller and self.event_map.keys() != {TARGET, NONTARGET}:
            raise InputError(f"A speller's two events are {TARGET} and {NONTARGET}.")
        if self.default_timing == "chosen" and not self.speller:
            raise InputError("Only a speller's templates can start at chosen flashes.")
        if not self.frequencies.keys() <= set(self.classes):
            raise InputError("The frequencies and the classes do not match.")
        spread = self.spread_uv
        if spread.shape != (len(self.ch_names),) or not (np.isfinite(spread) & (spread > 0)).all():
            raise InputError("Each channel needs a positive spread.")

    @property
    def sfreq(self) -> float:
        return self.preprocessing.sfreq

    @property
    def offset(self) -> int:
        return self.preprocessing.offset

    @property
    def decim(self) -> int:
        return self.preprocessing.decim

    @property
    def n_times(self) -> int:
        return self.preprocessing.n_times

    @cached_property
    def impulse_response(self) -> NDArray[np.float64]:
        return self.preprocessing.impulse_response()

    @property
    def settle(self) -> int:
        """Raw samples after a change until the filter has forgotten what came before."""
        return len(self.impulse_response)

    @property
    def default_timing(self) -> Timing:
        return self.paradigm.timing

    @property
    def speller(self) -> Speller | None:
        return self.paradigm.speller

    @property
    def frequencies(self) -> dict[str, float]:
        """The hertz of each class that flickers. Under another paradigm, a name may tell."""
        names = ((name, frequency_in(f"{name} {label}")) for label, name in self.event_map.items())
        return dict(self.paradigm.frequencies) or {name: hertz for name, hertz in names if hertz}

    @property
    def cue_labels(self) -> tuple[str, ...]:
        """The markers that it needs of another program's stream."""
        return self.speller.labels() if self.speller else tuple(self.event_map)

    @property
    def simulated(self) -> bool:
        return any(source.simulated for source in self.trained_on)

    def rows_in(self, ch_names: tuple[str, ...], sfreq: float, source: str) -> NDArray[np.intp]:
        """The rows of its channels in a stream, which must have all of them, and its rate."""
        rows = match_channels(self.ch_names, ch_names, needed_by="the decoder", source=source)
        # A recording has been resampled by now.
        match_rate(self.sfreq, sfreq, needed_by="the decoder", source=source, or_use="a decoder")
        return rows

    def warnings(self) -> list[str]:
        """What a user must know before trusting this decoder."""
        found = [*self.notes, *self._hum_warnings()]
        if (check := self.validation) and not check.above_chance:
            found.append(
                f"The decoder is no better than chance: balanced validation accuracy "
                f"{check.bca:.2f} on {check.n_trials} trials, where chance is "
                f"{1 / len(self.classes):.2f} (p = {check.p_value:.2f}). An attack on it says "
                "nothing about robustness. Check the events and the paradigm, or train on more "
                "recordings."
            )
        if (chosen := self.origin.get("hardening")) and chosen["cost"] > chosen["max_cost"]:
            found.append(
                f"No hardening cost {chosen['max_cost']:g} or less of the balanced validation "
                f"accuracy. This is the cheapest, at xi {chosen['xi']:g}, and it costs "
                f"{chosen['cost']:.2f}. Train on more recordings, or keep the plain decoder."
            )
        return found

    def _hum_warnings(self) -> Iterator[str]:
        """Where a target's flicker and mains hum share a frequency, one of them has to give way."""
        steps = self.preprocessing
        if not (self.frequencies and self.validation):
            return
        spared = set(steps.without_hum(self.paradigm.mains).stops) - set(steps.stops)
        for stop in sorted(spared, key=lambda each: each.hertz):
            if names := [name for name, hertz in self.frequencies.items() if stop.covers(hertz)]:
                yield (
                    f"The flicker of {listing(names)} is too near to the mains hum at "
                    f"{stop.hertz:g} Hz, so the filter keeps both. Hum may pass for that target."
                )
        lost = [
            f"{name} ({line:g} Hz)"
            for name, hertz in self.frequencies.items()
            for line in hertz * np.arange(1, SSVEP_HARMONICS + 1)
            if line <= steps.band[1] and steps.stops_at(line)
        ]
        if lost:
            yield (
                f"The filter for mains hum also takes a harmonic of {listing(lost)}. If the "
                f"recordings have no hum, keep them with {option('mains', 'none')}."
            )

    def to_json(self) -> dict[str, Any]:
        """As a decoder's file holds it."""
        return self.model_dump(exclude={"spread_uv", "trained_on"}) | {
            "spread_uv": self.spread_uv.tolist(),
            "trained_on": sources_to_json(self.trained_on),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """The reverse of ``to_json``, for any version of the format."""
        values: dict[str, Any] = {"thresholds": {}, "defence_settings": {}, **stored}
        # Format 1 names a built-in paradigm, which the field looks up, and has the budget here.
        if "defence_xi" in values["origin"]:
            values["defence_settings"] = {"xi": values["origin"].pop("defence_xi")}
        if missing := cls.model_fields.keys() - values.keys():
            raise InputError(f"it lacks {listing(sorted(missing))}")
        if "stops" not in values["preprocessing"]:
            # Formats 1 and 2 have no filter for hum, and so a twin must be trained without one.
            values["paradigm"] = as_paradigm(values["paradigm"]).replace(mains=())
        values["trained_on"] = sources_from_json(
            values["trained_on"], values["ch_names"], values["preprocessing"]["sfreq"]
        )
        with spelled(in_json):
            return cls(**values)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """That of a decoder's file. It needs no torch, and runs none of the file's code."""
        return cls.from_bytes(read_file(path, "decoder"), source=str(path))

    @classmethod
    def from_bytes(cls, content: bytes, *, source: str = "The file") -> Self:
        """As ``load``, from a file's ``content``, which messages call ``source``."""
        with unpack(content, "decoder", FORMAT_VERSION, source=source) as (_, metadata):
            return cls.from_json(metadata)
