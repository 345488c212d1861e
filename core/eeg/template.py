"""A universal perturbation, with all that is needed to add it to a signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError, create_model

from ..errors import InputError, listing, option
from ..reprs import Summarised
from ..storage import check_names, file_hash, pack, read_file, unpack, write_atomically
from .names import match_channels, match_rate
from .provenance import Provenance, sources_from_json, sources_to_json
from .speller import Speller

Timing = Literal["free", "locked", "mini", "chosen"]
Inject = Literal["stream", "epoch"]

FORMAT_VERSION = 2
CHOSEN_DRIVE = 5.0  # On training recordings, it moved a speller's scores an eighth more than 1.
DEFAULT_XI = 0.2  # the budget of Liu et al. 2021
MAX_XI = 100.0
MAX_CHANNELS = 2048
MAX_VALUES = 2**23  # channels x samples: 256 channels at 2 kHz for 16 s
_ARRAYS = ("pattern", "spread_uv")


def check_xi(xi: float) -> float:
    """``xi``, if it can be a budget."""
    if not 0 < xi <= MAX_XI:
        raise InputError(
            f"xi is a share of each channel's spread, above 0 and at most {MAX_XI:g}, not {xi:g}."
        )
    return xi


@dataclass(frozen=True, eq=False, repr=False)
class Template(Summarised):
    """A universal perturbation: what is added, where and when.

    A value ``p`` of the pattern that lands on channel ``c`` adds ``p * spread_uv[c]`` microvolts
    to the stream, or ``p`` itself to a preprocessed epoch. The pattern is clipped to ``xi``, so no
    template can exist that exceeds its budget.

    Attributes:
        pattern: Shape (n_rows, n_times), in spreads. Each row is a channel, unless it is `mini`.
        spread_uv: Shape (n_channels,): each channel's band-passed spread in the training data.
        ch_names: The channels that it is added to.
        sfreq: The pattern's rate in Hz: the stream's, or the preprocessed rate for `epoch`.
        xi: The budget: the largest absolute value of the pattern.
        timing: `free` repeats end to end, `locked` starts at each cue, `mini` is a small piece
            at random places, and `chosen` starts at a speller's flashes of the attacker's key.
        inject: Whether it is added to the raw `stream`, or to each preprocessed `epoch`.
        method: The name of the attack that made it.
        target: The class that it forces, or None if it is untargeted or spells a text.
        cue_labels: For `locked`: the events that start a copy.
        block: For `mini`: one copy lands in each block of this many samples.
        seed: For `mini`: draws the places.
        crafted_on: The segments of recordings that it was crafted on.
        origin: How it was made, as JSON.
        speller: For `chosen`: the layout, and what begins a character.
        text: For `chosen`: what it spells, over and over. With none, each key in turn.
        drive: For `locked` and `chosen`: the sum of the copies is multiplied by this before it is
            clipped to the budget. Above 1, a copy's large values prevail where copies overlap.
    """

    pattern: NDArray[np.float32]
    spread_uv: NDArray[np.float32]
    ch_names: tuple[str, ...]
    sfreq: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    xi: float
    timing: Timing
    inject: Inject
    method: str
    target: str | None
    cue_labels: tuple[str, ...] = ()
    block: Annotated[int, Field(ge=0, le=MAX_VALUES)] = 0
    seed: Annotated[int, Field(ge=0)] = 0
    crafted_on: tuple[Provenance, ...] = ()
    origin: Mapping[str, Any] = field(default_factory=dict)
    speller: Speller | None = None
    text: str = ""
    drive: Annotated[float, Field(ge=1, le=100)] = 1.0

    def __post_init__(self) -> None:
        for name in ("ch_names", "cue_labels"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        self._check_metadata()
        self._check_arrays()
        limit = np.float32(self.xi)
        if float(limit) > self.xi:
            limit = np.nextafter(limit, np.float32(0))
        object.__setattr__(self, "pattern", np.clip(self.pattern.astype(np.float32), -limit, limit))
        object.__setattr__(self, "spread_uv", self.spread_uv.astype(np.float32))

    def _check_metadata(self) -> None:
        try:
            _metadata_model().model_validate(vars(self), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"A template's {first['loc'][0]} is wrong: {first['msg']}.") from None
        check_xi(self.xi)
        if len(self.ch_names) > MAX_CHANNELS:
            raise InputError(f"a template has at most {MAX_CHANNELS} channels")
        check_names([*self.ch_names, *self.cue_labels, self.method, self.target or ""])
        if self.timing == "locked" and not self.cue_labels:
            raise InputError("a locked template needs the labels of its cues")
        if self.timing == "chosen" and not (self.speller and self.inject == "stream"):
            raise InputError("a chosen template needs a speller, and is added to the stream")
        if self.text and not (self.speller and self.speller.text(self.text) == self.text):
            raise InputError("a template's text must be in the keys of its speller")

    def _check_arrays(self) -> None:
        n_channels = len(self.ch_names)
        if self.pattern.ndim != 2 or not 0 < self.pattern.size <= MAX_VALUES:
            raise InputError(f"the pattern must be a matrix of 1 to {MAX_VALUES} values")
        n_rows, n_times = self.pattern.shape
        if self.timing != "mini" and n_rows != n_channels:
            raise InputError(f"the pattern has {n_rows} rows for {n_channels} channels")
        if self.timing == "mini" and not (n_rows <= n_channels and n_times <= self.block):
            raise InputError(f"the pattern does not fit in {n_channels} x {self.block} samples")
        if self.spread_uv.shape != (n_channels,):
            raise InputError("each channel needs one spread")
        if not ((self.spread_uv > 0) & (self.spread_uv < 1e9)).all():
            raise InputError("each spread must be a positive number of microvolts")
        if not np.isfinite(self.pattern).all():
            raise InputError("the pattern holds values that are not finite")

    def _facts(self) -> Mapping[str, object]:
        n_rows, n_times = self.pattern.shape
        return {
            "method": self.method,
            "target": self.aim,
            "budget": f"xi {self.xi:g}, at most {self.max_uv:.3g} \N{MICRO SIGN}V",
            "added": f"{self.timing}, to the {self.inject}",
            "pattern": f"{n_rows} by {n_times} samples at {self.sfreq:g} Hz",
            "channels": listing(self.ch_names, 4),
        }

    @property
    def aim(self) -> str:
        """What it is after, in words."""
        if self.timing == "chosen":
            return f"the text {self.text}" if self.text else "any text"
        return "any wrong class" if self.target is None else self.target

    @property
    def budget_uv(self) -> NDArray[np.float64]:
        """The most that is added to each channel, shape (n_channels,), microvolts."""
        return self.xi * self.spread_uv.astype(np.float64)

    @property
    def max_uv(self) -> float:
        """The most that is added to any channel, in microvolts."""
        return float(self.budget_uv.max())

    @property
    def one_copy(self) -> NDArray[np.float32]:
        """What a copy adds where no other overlaps it, shape (n_rows, n_times), in spreads."""
        if self.drive == 1:
            return self.pattern
        return np.clip(self.drive * self.pattern, -self.xi, self.xi)

    def values(self) -> tuple[NDArray[np.float32], list[str], str]:
        """The pattern, its rows' names and its unit: microvolts, or spreads if it is `mini`."""
        if self.timing == "mini":
            wanders = len(self.pattern) < len(self.ch_names)
            rows = [f"row {n + 1}" for n in range(len(self.pattern))]
            return self.pattern, rows if wanders else list(self.ch_names), "spreads"
        return self.one_copy * self.spread_uv[:, None], list(self.ch_names), "uV"

    def fit(self, ch_names: tuple[str, ...], sfreq: float, *, source: str) -> NDArray[np.intp]:
        """The row of a signal that each of the template's channels goes to, if the two fit."""
        rows = match_channels(self.ch_names, ch_names, needed_by="the template", source=source)
        match_rate(self.sfreq, sfreq, needed_by="the template", source=source)
        return rows

    def shifted(self, phase: int) -> "Template":
        """The same `free` template, advanced by ``phase`` samples."""
        if self.timing != "free":
            raise InputError(f"Only a free template has a phase, and this one is {self.timing}.")
        return replace(self, pattern=np.roll(self.pattern, -phase % self.pattern.shape[1], axis=1))

    def spelling(self, text: str) -> "Template":
        """The same `chosen` template, set to spell a text.

        Args:
            text: Keys of its layout, in either letter case. A space stands for ``_``.
        """
        if not self.speller:
            raise InputError(
                f"{option('spell')} needs a template that starts at chosen flashes, and this one "
                f"is {self.timing}. Craft one on a speller, with {option('timing', 'chosen')}."
            )
        return replace(self, text=self.speller.text(text))

    def made_for(self, decoder_sha256: str) -> "Template":
        """The same template, with a note of the decoder that it was crafted against.

        Args:
            decoder_sha256: The hash of that decoder's file.
        """
        return replace(self, origin={**self.origin, "decoder": fingerprint(decoder_sha256)})

    def to_bytes(self) -> bytes:
        """The content of its file. Equal templates give equal bytes."""
        metadata: dict[str, Any] = {**vars(self), "crafted_on": sources_to_json(self.crafted_on)}
        metadata["speller"] = self.speller and self.speller.model_dump()
        tensors = {name: metadata.pop(name) for name in _ARRAYS}
        return pack("template", FORMAT_VERSION, tensors, metadata)

    @classmethod
    def from_bytes(cls, content: bytes, *, source: str = "The file") -> "Template":
        """The reverse of ``to_bytes``. ``source`` names the content in messages."""
        with unpack(content, "template", FORMAT_VERSION, source=source) as (tensors, metadata):
            metadata["crafted_on"] = sources_from_json(
                metadata["crafted_on"], metadata["ch_names"], metadata["sfreq"]
            )
            if speller := metadata.get("speller"):
                metadata["speller"] = Speller(**speller)
            return cls(tensors["pattern"], tensors["spread_uv"], **metadata)

    def save(self, path: str | Path) -> None:
        """Write it as a safetensors file.

        Args:
            path: Where to. A file that is there is replaced.
        """
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path) -> "Template":
        """Read a template. This runs no code from the file.

        Args:
            path: A file that ``save`` or ``neurojam craft`` wrote.
        """
        return cls.from_bytes(read_file(path, "template"), source=str(path))


def fingerprint(sha256: str) -> str:
    """Tells a decoder from others. Its file's own hash is the address at which that is served."""
    return file_hash(sha256.encode())


def check_aim(
    target: str | None, spells: Speller | None, classes: Sequence[str], speller: Speller | None
) -> None:
    """Refuse a template's target or layout, if a decoder's classes or speller do not have it."""
    if target not in (None, *classes):
        raise InputError(
            f"The template's target is {target!r}, and the decoder's classes are "
            f"{listing(classes)}. Craft a template for this decoder."
        )
    if spells and not speller:
        raise InputError(
            "The template spells, and this decoder is no speller, so its figures would hide the "
            f"harm. Train or import it with {option('paradigm', 'speller')}."
        )
    if spells and speller and spells.layout != speller.layout:
        raise InputError(
            f"The template is for the layout {' '.join(spells.layout)}, and the decoder has "
            f"{' '.join(speller.layout)}. Craft a template for this decoder."
        )


def with_text(template: Template | None, spell: str | None) -> Template | None:
    """The template, set to the attacker's text if there is one."""
    if spell is None:
        return template
    if template is None:
        raise InputError(f"{option('spell')} is a template's text. Give {option('template')} too.")
    return template.spelling(spell)


@cache
def _metadata_model() -> type[BaseModel]:
    """Checks a template's plain fields against their annotations."""
    plain = (each for each in fields(Template) if each.name not in (*_ARRAYS, "crafted_on"))
    types: dict[str, Any] = {each.name: each.type for each in plain}
    return create_model("Metadata", **types)
