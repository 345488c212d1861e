"""Decoders on their test trials: trained here, read from a file, or learned from answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ...decoder import OwnCode, Paradigm
from ..study import DecoderChoice, DecoderFile, Segment, Split, Study, StudyData
from .base import Cell, Context, Output, as_array
from .held_out import HeldOut

if TYPE_CHECKING:
    from ...decoder import Decoder


Range = tuple[float, float] | None


def task_of(
    study: Study, data: StudyData, subject: str, decoder: DecoderChoice
) -> tuple[Paradigm, Mapping[str, str], Range, Range]:
    """The paradigm, the events, the band and the window with which it is trained."""
    spec = data.specs[subject][decoder.name]
    return spec.paradigm, spec.event_map, study.band, study.window


@dataclass(eq=False)
class DecoderCell(Cell):
    """One decoder on one split.

    It gives each test trial's ``segment``, ``cue``, ``label``, ``clean`` choice and ``scores``.
    """

    split: Split
    decoder: DecoderChoice
    classes: tuple[str, ...]
    seed: int
    has_gradient = True
    trust_code = False  # whether its stored decoder may hold code

    def __post_init__(self) -> None:
        self.defence = self.decoder.defence if self.decoder.is_defended else None
        self.known = self.split.training + self.split.validation  # what an attacker may craft on
        self.title = f"{self.decoder.name} ({self.split.protocol})"
        self.place = f"subject {self.split.subject}, fold {self.split.fold}, seed {self.seed}"

    def load(self, output: Output | None, device: str) -> "Decoder":
        """The decoder, given this cell's output."""
        assert output is not None
        return output.decoder("decoder", device, trust_code=self.trust_code)

    def _test(self, decoder: "Decoder", context: Context) -> Output:
        test, spec = context.read(self.split.test), decoder.spec
        for recording in test:
            decoder.accept(recording)
        held_out = HeldOut([decoder], test, self.classes)
        (scores,), (choices,) = held_out.answers(held_out.clean)
        arrays = {
            "segment": held_out.recording,
            "cue": held_out.cue,
            "label": held_out.label,
            "clean": choices,
            "scores": scores,
        }
        facts = {
            "notes": spec.notes,
            "left_out": dict(held_out.left_out),
            "hardening": spec.origin.get("hardening"),
            "max_spread_uv": float(spec.spread_uv.max()),
            "median_spread_uv": float(np.median(spec.spread_uv)),
        }
        return Output(arrays, facts)


@dataclass(eq=False)
class TrainCell(DecoderCell):
    """Also gives the ``decoder``."""

    paradigm: Paradigm
    events: Mapping[str, str]
    band: tuple[float, float] | None
    window: tuple[float, float] | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"train {self.title}"
        self.model: str | OwnCode = self.decoder.model
        self.data = self.split.training, self.split.validation, self.split.test
        decoder = self.decoder.twin(name=""), self.decoder.hardening()
        self.settings = decoder, self.paradigm, self.band, self.window, self.classes, self.seed

    def train(self, context: Context) -> "Decoder":
        from ...decoder import train

        return train(
            context.read(self.split.training),
            validation=context.read(self.split.validation),
            paradigm=self.paradigm,
            events=self.events,
            band=self.band,
            window=self.window,
            model=self.model,
            scaling=self.decoder.scaling,
            defence=self.decoder.hardening(),
            seed=self.seed + self.decoder.seed,
            device=context.device,
            max_steps=self.decoder.max_steps,
            trust_code=self.trust_code,
        )

    def run(self, context: Context) -> Output:
        decoder = self.train(context)
        tested = self._test(decoder, context)
        return Output({**tested.arrays, "decoder": as_array(decoder.to_bytes())}, tested.facts)


@dataclass(eq=False)
class PretrainedCell(DecoderCell):
    """Its output names the decoder by digest: no code is ever loaded from the store."""

    file: DecoderFile

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"test {self.title}"
        self.defence = self.defence or self.file.decoder.spec.defence
        self.has_gradient = self.file.decoder.has_gradient
        self.data = (self.split.test,)
        file = self.file
        self.settings = file.digest, file.behaviour, file.paradigm, file.codes, self.classes

    def load(self, output: Output | None, device: str) -> "Decoder":
        return self.file.load(device)

    def run(self, context: Context) -> Output:
        tested = self._test(self.file.load(context.device), context)
        return Output(tested.arrays, {**tested.facts, "decoder": repr(self.settings)})


@dataclass(eq=False)
class AttackCell(Cell):
    """Work against one decoder on one split.

    It needs the cells among its fields, in their order. Its repr is its settings, and so leaves
    out names, and cells, which count by their output.
    """

    decoder_cell: DecoderCell = field(repr=False)

    def __post_init__(self) -> None:
        self.needs = tuple(value for value in vars(self).values() if isinstance(value, Cell))
        self.data = self.decoder_cell.known, self.decoder_cell.split.test
        split = self.decoder_cell.split
        self.settings = repr(self), self.decoder_cell.seed, split.n_characters, split.n_earlier
        self.place = self.decoder_cell.place

    def _held_out(self, context: Context) -> tuple["Decoder", HeldOut]:
        """The decoder, which must be the first of the needs, and its test trials."""
        cell = self.decoder_cell
        held_out = held_out_of([cell], context.inputs[:1], cell.split.test, context)
        return held_out.decoders[0], held_out


def held_out_of(
    cells: Sequence[DecoderCell],
    outputs: Sequence[Output],
    segments: tuple[Segment, ...],
    context: Context,
) -> HeldOut:
    """The trials of ``segments`` before the decoders of these cells, given their outputs."""
    classes = cells[0].classes

    def cut() -> HeldOut:
        pairs = zip(cells, outputs, strict=True)
        decoders = [cell.load(output, context.device) for cell, output in pairs]
        return HeldOut(decoders, context.read(segments), classes)

    key = tuple(output.digest for output in outputs), segments, classes, context.device
    return context.memo.get(key, cut, lambda held_out: held_out.n_bytes)


@dataclass(eq=False)
class SubstituteCell(AttackCell):
    """Gives a decoder for each count of queries, all from one run. It reads no EEG."""

    counts: tuple[int, ...]
    answers: str
    model: str

    def __post_init__(self) -> None:
        super().__post_init__()
        cell = self.decoder_cell
        self.task = f"ask {cell.decoder.name} for {max(self.counts):,} {self.answers}"
        self.data = ()
        if cell.decoder.file:  # It is the same in every fold, so all of them share its substitutes.
            self.needs = ()
            self.settings = repr(self), cell.seed, *cell.settings
            self.place = f"subject {cell.split.subject}, seed {cell.seed}"

    def run(self, context: Context) -> Output:
        from ..substitutes import Extraction, substitute_decoders

        decoder = self.decoder_cell.load(next(iter(context.inputs), None), context.device)
        labels_only = self.answers == "labels"
        how = Extraction(model=self.model, labels_only=labels_only, seed=self.decoder_cell.seed)
        found = substitute_decoders(decoder, self.counts, how, device=context.device)
        return Output({str(count): as_array(each.to_bytes()) for count, each in found.items()})
