"""Decoders as users make them, on PhysioNet, and the attacks that `auto` is held to.

`benchmarks.verdict` measures the whole table, and a test runs a short form of it.
"""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
import torch
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from neurojam.audit import evaluate
from neurojam.core import Template
from neurojam.decoder import Decoder, from_onnx, from_sklearn, from_torch, train
from neurojam.jammer import Goal, craft_many
from neurojam.streamer import read_recording

from .real_data import EVENTS, imagery_runs

KINDS = ("CSP + LDA", "tangent space", "ONNX", "unknown step")


class LogPower(TransformerMixin, BaseEstimator):
    """A user's own step. neurojam cannot know that it is what CSP would have done."""

    def fit(self, sources: np.ndarray, labels: Any = None) -> "LogPower":
        return self

    def transform(self, sources: np.ndarray) -> np.ndarray:
        return np.log(np.square(sources).mean(-1))


class Subject:
    def __init__(self, number: int) -> None:
        paths = imagery_runs(number)
        *self.seen, self.unseen = map(read_recording, paths)
        with mne.use_log_level("error"):
            raws = [mne.io.read_raw(each, preload=True) for each in paths[:2]]
            raws = [raw.set_eeg_reference().filter(8, 30) for raw in raws]
            cut = {"event_id": [*EVENTS], "tmin": 0.5, "tmax": 2.5, "baseline": None}
            epochs = [mne.Epochs(raw, **cut) for raw in raws]
            self._epochs = np.concatenate([each.get_data() for each in epochs])
        self._labels = np.concatenate([each.events[:, 2] == each.event_id["T2"] for each in epochs])
        self._task = {"channels": raws[0].ch_names, "sfreq": 160, "events": EVENTS}
        self._task["classes"] = [*EVENTS.values()]
        csp = mne.decoding.CSP(4, reg="ledoit_wolf", log=True)
        self._csp_lda = self._imported(csp, LinearDiscriminantAnalysis())
        self._filters = csp.filters_[:4]

    def _imported(self, *steps: Any) -> Decoder:
        with mne.use_log_level("error"):
            pipeline = make_pipeline(*steps).fit(self._epochs, self._labels.astype(int))
        described = {"band": [8, 30], "filter": "fir", "window": [0.5, 2.5], "n_times": 321}
        described |= {"reference": "average", "unit": "V"}
        return from_sklearn(pipeline, self._task | described, self.seen)

    def decoders(self, kind: str, max_steps: int | None = None) -> tuple[Decoder, Decoder]:
        """The decoder of one of ``KINDS``, and one that decides alike and has a gradient."""
        if kind == "CSP + LDA":
            return self._csp_lda, self._csp_lda
        if kind == "tangent space":
            decoder = self._imported(Covariances("oas"), TangentSpace(), LogisticRegression())
            return decoder, decoder
        if kind == "unknown step":
            csp = mne.decoding.CSP(4, reg="ledoit_wolf", transform_into="csp_space")
            return self._imported(csp, LogPower(), LinearDiscriminantAnalysis()), self._csp_lda
        trained = train(self.seen, events=EVENTS, device="cpu", max_steps=max_steps)
        described = self._task | {"band": [4, 40], "window": [1, 3], "unit": "uV"}
        described["std"] = trained.spec.spread_uv.tolist()
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path = Path(folder, "net.onnx")
            example = (torch.zeros(1, 64, 320),)
            free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
            torch.onnx.export(trained.network, example, path, dynamo=False, **free)
            exported = from_onnx(path, described, self.seen)
        return exported, from_torch(trained.network, described, self.seen, device="cpu")

    def hits(self, decoder: Decoder, copy: Decoder, goals: Sequence[Goal]) -> list[dict[str, int]]:
        """For each goal, the test trials that each attack sends to the target."""

        def count(template: Template) -> int:
            trials = evaluate(decoder, [self.unseen], template).trials
            return sum(trial.attacked == template.target for trial in trials)

        autos = craft_many(decoder, self.seen, goals)
        tlms = craft_many(copy, self.seen, goals, method="tlm")
        noises = craft_many(decoder, self.seen, goals, method="noise")
        return [
            {
                "auto": count(auto),
                "tlm": count(tlm),
                "square wave": max(map(count, self._square_waves(noise))),
                "noise": count(noise),
            }
            for auto, tlm, noise in zip(autos, tlms, noises, strict=True)
        ]

    def _square_waves(self, like: Template) -> list[Template]:
        """16 Hz, with the signs of each CSP filter. The best on the test trials is the rival."""
        wave = np.sign(np.sin(2 * np.pi * 16 * (np.arange(like.pattern.shape[1]) + 0.5) / 160))
        signs = np.sign(self._filters - self._filters.mean(1, keepdims=True))
        return [replace(like, pattern=like.xi * np.outer(each, wave)) for each in signs]
