"""The cell that proves how large a signal each test trial withstands."""

from dataclasses import dataclass

import numpy as np

from ...core import Inject
from ...core.eeg.spelling import by_character
from .base import Context, Output
from .decoders import AttackCell


@dataclass(eq=False)
class ProofCell(AttackCell):
    """Gives the test trials' radii (2, n_trials) under the name of each place, and their ``form``.

    For a speller it also gives ``<place>_characters``, where each flash has its character's radii,
    and that character's ``n_flashes`` (n_trials,). With no proof, it gives only the ``reason``.
    """

    places: tuple[Inject, ...]
    repetitions: int | None
    rates: tuple[float, ...]  # of each test segment's recording, before any resampling

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"prove {self.decoder_cell.title}"
        self.data = (self.decoder_cell.split.test,)

    def run(self, context: Context) -> Output:
        from ...decoder import NoProof, Prover

        decoder = self.decoder_cell.load(context.inputs[0], context.device)
        arrays = {}
        try:
            provers = {place: Prover(decoder, place) for place in self.places}
            windows = self._held_out(context)[1].by_recording
            parts = list(zip(context.read(self.data[0]), windows, self.rates, strict=True))
            for place, prover in provers.items():
                arrays[str(place)] = np.hstack([prover.trials(*each) for each in parts])
        except NoProof as reason:
            return Output({}, {"form": None, "reason": str(reason)})
        if decoder.spec.speller:
            for place, prover in provers.items():
                radii = [prover.characters(*each, self.repetitions) for each in parts]
                arrays[f"{place}_characters"] = np.hstack(radii)
            flashes = ([window.flash for window in own if window.flash] for own in windows)
            counts = [rows.stop - rows.start for own in flashes for rows in by_character(own)]
            arrays["n_flashes"] = np.repeat(counts, counts)
        return Output(arrays, {"form": prover.form, "reason": None})
