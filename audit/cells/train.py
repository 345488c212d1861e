"""Training one decoder on one split."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ..study import DecoderChoice, Split, Stretch
from .base import Cell, Context, Output, as_array
from .decisions import HeldOut

if TYPE_CHECKING:
    from ...decoder import Decoder
    from ...decoder.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Train(Cell):
    """Gives the decoder, and each test trial's ``stretch``, ``cue``, ``label`` and ``clean``."""

    split: Split
    decoder: DecoderChoice
    paradigm: str
    classes: tuple[str, ...]
    seed: int

    @property
    def data(self) -> tuple[tuple[Stretch, ...], ...]:
        return self.split.training, self.split.validation, self.split.test

    @property
    def settings(self) -> tuple[object, ...]:
        return replace(self.decoder, name=""), self.paradigm, self.classes, self.seed

    @property
    def task(self) -> str:
        return f"train {self.decoder.name} ({self.split.protocol})"

    @property
    def place(self) -> str:
        return f"subject {self.split.subject}, fold {self.split.fold}, seed {self.seed}"

    def run(self, context: Context) -> Output:
        from ...decoder import train

        training, validation, test = map(context.read, self.data)
        decoder = train(
            training,
            validation=validation,
            paradigm=self.paradigm,
            events={name: name for name in self.classes},
            model=self.decoder.model,
            scaling=cast("Scaling", self.decoder.scaling),
            seed=self.seed + self.decoder.seed,
            device=context.device,
            max_steps=self.decoder.max_steps,
        )
        spec = decoder.spec
        for recording in test:
            decoder.accept(recording)
        held_out = HeldOut([decoder], test)
        arrays = {
            "decoder": as_array(decoder.to_bytes()),
            "stretch": held_out.recording,
            "cue": held_out.cue,
            "label": held_out.label,
            "clean": held_out.decide(None).choices[0],
        }
        facts = {
            "validation": spec.validation and asdict(spec.validation),
            "notes": spec.notes,
            "max_spread_uv": float(spec.spread_uv.max()),
            "median_spread_uv": float(np.median(spec.spread_uv)),
        }
        return Output(arrays, facts)


def load_decoder(output: Output, device: str) -> "Decoder":
    from ...decoder import Decoder

    return Decoder.from_bytes(output.arrays["decoder"].tobytes(), device)
