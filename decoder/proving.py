"""Which decoders have a proof, and the budget within which each of their trials stays right.

A classifier is recognised by its exact type and its steps, never by how it answers.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from ..core import Inject, Recording
from ..core.eeg.names import same_rate
from ..core.eeg.resampling import largest_gain, rate_ratio
from ..core.eeg.spelling import by_character, meant_by
from ..core.eeg.victim import target_class
from .bounds.forms import Form, LinearForm, PowerForm, Trials
from .bounds.radii import character_radii, trial_radii
from .bounds.reach import SINGLE, NoProof, Reach
from .decoder import Decoder
from .external.classifier import External
from .external.forms import form_of_pipeline
from .models import bandpower, classical, filter_bank
from .models.cca import FilterBankCca
from .models.linear import Linear
from .pipeline.stream import Window

_AGREEMENT = 0.01  # of a probability, between a form and the decoder that it stands for


def form_of(decoder: Decoder) -> Form:
    """The decoder's classifier in a form that can be bounded. Raises ``NoProof`` if it has none."""
    spec, model = decoder.spec, decoder.classifier
    if spec.scaling != "fixed":
        raise NoProof(f"its {spec.scaling} scaling is not linear")
    if type(model) is Linear:
        return LinearForm(torch.tensor(model.weight), torch.tensor(model.bias))
    if type(model) is bandpower.BandPower:
        spatial, taps, weight, bias = (torch.tensor(x).double() for x in model.arrays().values())
        return PowerForm(spatial, taps, weight, bias, filter_bank.FLOOR)
    if type(model) is classical.Classical:
        if len(model.prototypes):
            raise NoProof("covariances in a tangent space are neither linear nor band power")
        spatial, weight, bias = map(torch.tensor, (model.filters, model.weight, model.bias))
        return PowerForm(spatial, torch.ones_like(spatial[:, :1]), weight, bias, classical.FLOOR)
    if type(model) is External:
        return form_of_pipeline(model, spec)
    if type(model) is FilterBankCca:
        raise NoProof("canonical correlations are neither linear nor band power")
    if model.network is not None:
        raise NoProof("it is a neural network")
    if spec.defence:
        raise NoProof(f"the bound does not cover its {spec.defence} defence")
    raise NoProof("it is not known to be a linear or a band-power decoder")


class Prover:
    """Finds radii: the largest budgets within which no signal can turn a right decision.

    A radius comes twice, along a first axis: as xi, and as microvolts on every channel. It is 0
    where the decision is wrong, or where nothing is proven.

    Args:
        decoder: A linear or a band-power one. Any other raises ``NoProof``.
        inject: Whether signals are added to the raw `stream`, or to each preprocessed `epoch`.

    Attributes:
        form: `linear`, whose bound is exact at the decoder's own sampling rate, or `band-power`.
    """

    def __init__(self, decoder: Decoder, inject: Inject = "stream") -> None:
        self._decoder, self._spec, self._inject = decoder, decoder.spec, inject
        self._form = form_of(decoder)
        self.form = self._form.name
        if self._spec.speller and not isinstance(self._form, LinearForm):
            raise NoProof("a speller's characters are bounded only if it is linear")
        self._reach = Reach.of(self._spec.preprocessing) if inject == "stream" else Reach.direct()

    @cached_property
    def _units(self) -> torch.Tensor:
        spreads = torch.tensor(self._spec.spread_uv).double()
        return torch.stack([torch.ones_like(spreads), 1 / spreads])

    def trials(
        self, recording: Recording, windows: Sequence[Window], recorded_at: float | None = None
    ) -> NDArray[np.float64]:
        """The radii (2, n_trials) of the labelled ``windows`` that were cut from a recording.

        ``recorded_at`` is the rate that it had, if it has been brought to the decoder's already.
        """
        if not windows:
            return np.zeros((2, 0))
        trials, growth = self._trials(recording, windows, recorded_at or recording.sfreq)
        own = torch.tensor(self._decoder.decide(windows))
        if not ((self._form.logits(trials.windows).softmax(1) - own).abs() <= _AGREEMENT).all():
            raise NoProof("its answers are not those that its weights should give")
        radii = trial_radii(self._form, trials, self._units) * (own.argmax(1) == trials.labels)
        return radii.numpy() / growth

    def characters(
        self,
        recording: Recording,
        windows: Sequence[Window],
        recorded_at: float | None = None,
        repetitions: int | None = None,
    ) -> NDArray[np.float64]:
        """For each of a speller's flashes, the radii (2, n_trials) of its character.

        A character is selected after at most so many ``repetitions``.
        """
        speller, form, radii = self._spec.speller, self._form, np.zeros((2, len(windows)))
        assert speller and isinstance(form, LinearForm)
        if not windows:
            return radii
        trials, growth = self._trials(recording, windows, recorded_at or recording.sfreq)
        flashes = [window.flash for window in windows if window.flash]
        stream = self._stream(recording)
        for whole in by_character(flashes):
            if not (key := meant_by(speller, flashes[whole])):
                continue
            most = repetitions * speller.n_groups if repetitions else len(flashes)
            rows = slice(whole.start, min(whole.stop, whole.start + most))
            lit, meant = speller.mask(flashes[rows]).T.astype(float), speller.keys.index(key)
            votes = torch.tensor(lit[meant] - np.delete(lit, meant, 0))
            starts = [window.start for window in windows[rows]]
            # A missing sample restarts the filter, and so parts the flashes' signals.
            between = stream.data[:, starts[0] - stream.start : starts[-1] - stream.start]
            is_one_signal = self._inject == "stream" and np.isfinite(between).all()
            own = replace(trials, windows=trials.windows[rows], labels=trials.labels[rows])
            found = character_radii(
                form,
                own,
                starts if is_one_signal else None,
                votes,
                target_class(self._spec),
                self._units,
            )
            radii[:, whole] = found.numpy()[:, None] / growth
        return radii

    def _stream(self, recording: Recording) -> Recording:
        """As the decoder gets it."""
        picked = recording.pick(self._spec.ch_names, needed_by="the decoder")
        return picked.resampled(self._spec.sfreq).blanked()

    def _trials(
        self, recording: Recording, windows: Sequence[Window], sfreq: float
    ) -> tuple[Trials, float]:
        """And how much a signal that is added at ``sfreq`` Hz can grow when it is resampled."""
        spec = self._spec
        inputs = torch.from_numpy(np.stack([window.data for window in windows])).double()
        labels = torch.tensor([spec.classes.index(str(window.label)) for window in windows])
        if self._inject == "epoch":
            return Trials(inputs, labels, self._reach), 1.0
        sizes = abs(self._stream(recording).data)
        peak = float((sizes.max(1, where=np.isfinite(sizes), initial=0) / spec.spread_uv).max())
        if same_rate(sfreq, spec.sfreq):
            return Trials(inputs, labels, self._reach, peak), 1.0
        # Resampling rounds each sample, clean and perturbed, and its sums count as once more.
        growth = largest_gain(rate_ratio(sfreq, spec.sfreq))
        return Trials(inputs, labels, self._reach, peak, 3 * SINGLE), growth
