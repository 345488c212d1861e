"""The cell that looks at one template from close by."""

from dataclasses import dataclass, field

import numpy as np

from ..analysis import compare_spectra
from .attacks import CraftCell
from .base import Context, Output
from .decoders import AttackCell


@dataclass(eq=False)
class AnalysisCell(AttackCell):
    """One template seen from close by, for the report's pictures.

    It gives one trial, ``clean`` and ``jammed`` (n_channels, n_times) in microvolts, and the
    ``spectra`` (2, n_hertz) of EEG and perturbation. For a plain network, also the trial's hidden
    ``maps`` (2, n_maps, n_steps).
    """

    craft: CraftCell = field(repr=False)
    goal: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task = f"picture {self.craft.attack} on {self.decoder_cell.decoder.name}"
        self.data = (self.decoder_cell.split.test,)

    def run(self, context: Context) -> Output:
        import torch

        decoder, held_out = self._held_out(context)
        spec, template = decoder.spec, context.inputs[1].template(self.goal)
        cuts = [held_out.clean, held_out.under(template)]
        signal = np.array([[window.signal for window in cut] for cut in cuts])
        data = np.array([[window.data for window in cut] for cut in cuts])
        outputs = list(map(spec.classes.index, self.decoder_cell.classes))
        chances = np.stack([decoder.predict(inputs)[:, outputs] for inputs in data])
        before, after = chances.argmax(-1)
        # The first trial that was decided rightly and then changed, if there is one.
        trial = int(np.argmax(2 * (before != after) + (before == held_out.label)))

        clean, jammed = (signal if template.inject == "stream" else data) * spec.spread_uv[:, None]
        sfreq = spec.sfreq / spec.decim
        band = spec.preprocessing.band
        spectra = compare_spectra(clean, jammed - clean, sfreq, band)
        arrays = {
            "template": context.inputs[1].arrays[str(self.goal)],
            "clean": clean[trial],
            "jammed": jammed[trial],
            "chances": chances[:, trial],
            "hertz": np.array(spectra.hertz),
            "spectra": np.array([spectra.eeg, spectra.template]),
        }
        maps = decoder.classifier.features(torch.from_numpy(data[:, trial]).to(decoder.device))
        if maps is not None:
            arrays["maps"] = maps.numpy(force=True)
        row = abs(jammed[trial] - clean[trial]).any(1).argmax()  # the first that is added to
        facts = {
            "sfreq": sfreq,
            "start_s": spec.preprocessing.window[0],
            "band": band,
            "channel": int(row),
            "ch_name": spec.ch_names[row],
            "label": int(held_out.label[trial]),
        }
        return Output(arrays, facts)
