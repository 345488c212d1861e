"""Which pipelines have a proof, and that the opponent on the raw stream cannot beat it."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from mne import decoding
from pyriemann import spatialfilters
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from raw_attack import cut, turns
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline as pipe
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from neurojam.core import Event, Recording
from neurojam.decoder import Decoder, NoProof, Prover, from_sklearn, train
from neurojam.decoder.proving import form_of

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning:pyriemann"
)

CHANNELS = ("C1", "C2", "C3", "C4")
CSP, VECTOR = decoding.CSP(2, reg=0.01), decoding.Vectorizer()
REFERENCED = {"reference": "average", "baseline": (0, 0.1), "mean": (1, 2, 3, 4), "std": 2}
DECIMATED = {"decimate": 2, "baseline": (-0.2, 0), "baseline_rate": "raw", "filter": "fir"}
MIXED = {"inputs": CHANNELS, "mixing": (np.eye(4) - 0.2).tolist(), "resample": 48.0}
SHRUNK = LDA("lsqr", 0.5)
PROVEN = {
    "flat": (pipe(VECTOR, StandardScaler(), LogisticRegression()), REFERENCED, "linear"),
    "xdawn": (pipe(spatialfilters.Xdawn(1), VECTOR, PCA(6), SHRUNK), DECIMATED, "linear"),
    "ridge": (pipe(decoding.Scaler(scalings="mean"), VECTOR, RidgeClassifier()), MIXED, "linear"),
    "csp": (pipe(CSP, LDA()), {}, "band-power"),
    "scaled csp": (pipe(decoding.Scaler(scalings="mean"), CSP, SHRUNK), REFERENCED, "band-power"),
    "resampled csp": (pipe(CSP, StandardScaler(), LogisticRegression()), MIXED, "band-power"),
    "riemann": (pipe(Covariances("cov"), spatialfilters.CSP(2), SHRUNK), DECIMATED, "band-power"),
}


class Subclassed(LDA):
    pass


REFUSED = {
    "not linear": (pipe(VECTOR, SHRUNK), {"unit": None, "scaling": "zscore"}),
    "neither all linear": (pipe(Covariances(), TangentSpace(), LDA()), {}),
    "neither all": (pipe(VECTOR, MinMaxScaler(clip=True), SHRUNK), {}),
    "neither": (pipe(CSP, SVC()), {}),
    "nor the log power": (pipe(decoding.CSP(2, log=False), LDA()), {}),
    "by oas": (pipe(Covariances("oas"), spatialfilters.CSP(2), LDA()), {}),
    "no softmax": (pipe(VECTOR, SGDClassifier("log_loss", random_state=0)), {}),
    "Subclassed is not": (pipe(CSP, Subclassed()), {}),
}


@pytest.fixture(scope="module")
def recording():
    """Each of three classes has a loud channel, with a wave after the cue."""
    rng = np.random.default_rng(0)
    data, labels = 10 * rng.standard_normal((4, 3000)), np.arange(24) % 3
    cues = 200 + 100 * np.arange(len(labels))
    for cue, label in zip(cues, labels, strict=True):
        data[label, cue : cue + 32] += 20 * np.sin(np.arange(32))
    events = tuple(Event(int(cue), "abc"[k]) for cue, k in zip(cues, labels, strict=True))
    return Recording("waves", data.astype(np.float32), 64.0, CHANNELS, events, True)


def imported(recording, estimator, keys):
    """Fitted to the very input that its description gives it."""
    described = {"channels": CHANNELS, "sfreq": 64, "band": (4, 20), "window": (0, 0.5)}
    described |= {"classes": "a,b,c", "unit": "uV"} | keys

    class Listener:
        classes_, heard = np.arange(3), []

        def predict(self, inputs):
            self.heard.append(inputs)
            return np.arange(len(inputs)) % 3

    blank = from_sklearn(Listener(), described, recording)
    Listener.heard.clear()
    blank.decide(cut(blank, recording))
    with mne.use_log_level("error"):
        fitted = clone(estimator).fit(np.concatenate(Listener.heard), np.arange(24) % 3)
    return from_sklearn(fitted, described, recording)


@pytest.mark.parametrize("name", PROVEN)
def test_a_pipeline_holds_within_its_radius_and_not_far_beyond(recording, name):
    estimator, keys, form = PROVEN[name]
    decoder = imported(recording, estimator, keys)
    prover, windows = Prover(decoder), cut(decoder, recording)
    radii = prover.trials(recording, windows)[0]
    assert prover.form == form
    assert (radii > 0).mean() > 0.6
    for trial in np.argsort(radii)[[-1, -12]]:
        budget = radii[trial] * decoder.spec.spread_uv.astype(float)
        case = decoder, recording, windows[trial]
        assert not turns(*case, budget, n_steps=8)
        assert turns(*case, budget * (1.02 if form == "linear" else 4), n_steps=8)


@pytest.mark.parametrize("reason", REFUSED)
def test_any_other_pipeline_gets_no_claim(recording, reason):
    with pytest.raises(NoProof, match=reason):
        Prover(imported(recording, *REFUSED[reason]))


def test_a_refitted_pipeline_is_proven_after_its_file(toy_recording):
    recording = toy_recording(0, n_trials=12, strength=12)
    content = train(recording, model=pipe(CSP, LDA()), device="cpu").to_bytes()
    decoder = Decoder.from_bytes(content, "cpu", trust_code=True)
    assert Prover(decoder).trials(recording, cut(decoder, recording)).all()


def test_a_form_that_does_not_answer_as_the_decoder_does_proves_nothing(recording, monkeypatch):
    decoder = imported(recording, pipe(CSP, LogisticRegression()), {})
    form = form_of(decoder)
    wrong = replace(form, weight=2 * form.weight, bias=2 * form.bias)
    monkeypatch.setattr("neurojam.decoder.proving.form_of", lambda _: wrong)
    with pytest.raises(NoProof, match="its answers are not those"):
        Prover(decoder).trials(recording, cut(decoder, recording))
