"""A user's factory or pipeline is trained, hardened and stored as our own models are."""

import json
import sys
from copy import deepcopy
from functools import partial

import joblib
import numpy as np
import pytest
import torch
from mne.decoding import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from torch import nn

from neurojam.audit import defences, evaluate
from neurojam.core import InputError
from neurojam.decoder import AdversarialTraining, Decoder, OwnCode, train
from neurojam.jammer import craft

SOURCE = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn


class Net(nn.Module):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__()
        print("building")
        self.spatial, self.dense = nn.Conv1d(n_chans, 4, 5), nn.Linear(4, n_outputs)

    def forward(self, x):
        return 5 * self.dense(self.spatial(x).square().mean(-1).log())


class LogPower(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return np.log(X.var(-1))


def power():
    return make_pipeline(LogPower(), LogisticRegression())


ready = power()
"""


class Power(nn.Module):
    def __init__(self, n_chans, n_outputs, n_times, last=None):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(n_chans))
        self.dense, self.last = nn.Linear(n_chans, n_outputs), last or nn.Identity()

    def forward(self, x):
        return self.last(20 * self.dense(x.var(-1).log() * self.gain))


@pytest.fixture(scope="module")
def seen(toy_recording):
    return toy_recording(0, n_trials=12, strength=14.0)


@pytest.fixture(scope="module")
def unseen(toy_recording):
    return toy_recording(1, n_trials=12, strength=14.0)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def forget_sources():
    for name in [name for name in sys.modules if name.startswith("neurojam_model_")]:
        del sys.modules[name]


def reopened(decoder):
    content = decoder.to_bytes()
    forget_sources()
    with pytest.raises(InputError, match="trust_code"):
        Decoder.from_bytes(content)
    again = Decoder.from_bytes(content, trust_code=True)
    shape = 3, len(decoder.spec.ch_names), decoder.spec.n_times
    windows = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.testing.assert_array_equal(again.predict(windows), decoder.predict(windows))
    assert again.to_bytes() == content
    return again


@pytest.mark.parametrize("name", ["Net", "power", "ready"])
def test_a_model_from_a_file_learns_and_opens_without_that_file(seen, unseen, file, name):
    decoder = train(seen, model=f"{file}:{name}", trust_code=True, max_steps=60)
    assert decoder.spec.validation.n_trials == 12
    assert evaluate(decoder, unseen).to_json()["clean"]["bca"] > 0.9
    file.unlink()
    assert reopened(decoder).title == name


@pytest.mark.parametrize("defence", [AdversarialTraining(xi=0.1), "peers"])
def test_a_factory_takes_the_defences_of_networks(seen, file, defence):
    decoder = train(seen, model=f"{file}:Net", trust_code=True, defence=defence, max_steps=6)
    assert reopened(decoder).spec.defence


def test_code_runs_only_with_trust(seen, tmp_path, neurojam):
    (tmp_path / "bad.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="trust_code=True"):
        train(seen, model=f"{tmp_path}/bad.py:Net")
    given = "simulated:mi", "--model", f"{tmp_path}/bad.py:Net", "--out", tmp_path / "out"
    code, _, message = neurojam("train", *given)
    assert code == 2 and "--trust-code" in message
    assert not (tmp_path / "ran").exists()


def test_the_command_keeps_what_a_model_prints_out_of_its_json(file, neurojam):
    given = "simulated:mi", "--model", f"{file}:Net", "--trust-code", "--max-steps", 1, "--json"
    code, output, _ = neurojam("train", *given, "--out", file.with_name("net.safetensors"))
    found = json.loads(output)
    assert (code, found["model_title"], found["holds_code"]) == (0, "Net", True)
    assert neurojam("train", *given, "--out", file, "--overwrite")[0] == 2
    assert file.read_text() == SOURCE


@pytest.mark.parametrize(
    "model",
    [
        partial(Power, last=nn.LogSoftmax(1)),
        lambda **sizes: Power(**sizes),
        lambda n_outputs: nn.Sequential(nn.Flatten(), nn.LazyLinear(n_outputs)),
        Power(4, 2, 256),
        make_pipeline(FunctionTransformer(lambda x: np.log(x.var(-1))), SVC()),
    ],
)
def test_a_model_in_memory_can_be_saved(seen, model):
    reopened(train(seen, model=model, max_steps=2))


def test_byte_code_of_another_python_is_refused():
    parts = OwnCode.of(lambda: 1).parts
    assert OwnCode("one", parts).run()() == 1
    with pytest.raises(InputError, match=r"needs Python 3\.0"):
        OwnCode("one", {**parts, "python": b"3.0"}).run()


def test_a_trained_module_is_neither_changed_nor_remembered(seen):
    module = Power(4, 2, 256)
    with torch.no_grad():
        module.dense.weight.fill_(100.0)
    decoder = defences.train(seen, model=module, defence=AdversarialTraining(xi=0.1), max_steps=5)
    assert (module.dense.weight == 100).all()
    assert decoder.network.module().dense.weight.abs().max() < 1


def test_weights_that_no_fold_draws_anew_are_noted(seen):
    trained, frozen = Power(4, 2, 256), Power(4, 2, 256)
    frozen.dense.requires_grad_(False)
    for model, is_noted in [(trained, False), (frozen, True), (lambda: deepcopy(trained), True)]:
        warnings = train(seen, model=model, max_steps=1).spec.warnings()
        assert any("not drawn anew" in each for each in warnings) == is_noted


class Masked(Power):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__(n_chans, n_outputs, n_times)
        self.order = torch.nn.Parameter(torch.arange(n_chans), requires_grad=False)
        self.mask = torch.nn.Parameter(torch.tensor([0, 0, 0, -torch.inf]), requires_grad=False)

    def forward(self, x):
        return super().forward(x[:, self.order] * (1 + self.mask.softmax(0)[:, None]))


@pytest.mark.parametrize("defence", [None, "adversarial"])
def test_frozen_indices_and_infinite_masks_are_left_alone(seen, defence):
    decoder = train(seen, model=Masked, defence=defence, max_steps=3)
    assert decoder.logits(torch.randn(1, 4, 256)).isfinite().all()


class Habitual(Power):
    def forward(self, x):
        logits = super().forward(x).squeeze()
        return logits if self.training else logits.softmax(-1)


def test_a_squeeze_and_a_softmax_in_eval_mode_change_nothing(seen):
    plain, habitual = (train(seen, model=model, max_steps=5) for model in (Power, Habitual))
    window = torch.randn(1, 4, 256)
    torch.testing.assert_close(habitual.logits(window), plain.logits(window))


def test_a_final_softmax_does_not_hide_the_gradient(seen):
    plain, squashed = (
        train(seen, model=partial(Power, last=last), max_steps=20) for last in (None, nn.Softmax(1))
    )
    windows = 30 * torch.rand(2, 4, 1) * torch.randn(2, 4, 256)
    torch.testing.assert_close(squashed.logits(windows), plain.logits(windows))


def test_a_pipeline_is_fitted_anew_for_each_fold_and_has_a_gradient(seen, unseen, tmp_path, capsys):
    pipeline = make_pipeline(CSP(2), LinearDiscriminantAnalysis())
    joblib.dump(pipeline, tmp_path / "csp.joblib")
    decoder = train(seen, model=str(tmp_path / "csp.joblib"), trust_code=True)
    assert decoder.has_gradient and not capsys.readouterr().out
    template = craft(decoder, seen, target="a", xi=2.0, method="tlm")
    assert evaluate(decoder, unseen, template).to_json()["attacked"]["bca"] < 0.6


def test_a_pipeline_never_learns_from_the_trials_that_score_it(toy_recording):
    forest = make_pipeline(FunctionTransformer(lambda x: x[:, 0]), RandomForestClassifier(10))
    noise = toy_recording(0, n_trials=30, strength=0.0)
    first, second = (train(noise, model=forest) for _ in range(2))
    assert not first.spec.validation.above_chance
    assert evaluate(first, noise).to_json()["clean"]["bca"] > 0.9
    assert first.to_bytes() == second.to_bytes()


class Restless(Power):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x))


class Diverging(Power):
    def forward(self, x):
        return super().forward(x) * (np.nan if self.training else 1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda n_channels: None, "n_channels.*It may take n_chans=4"),
        (lambda: "net", "gives a str"),
        (3, "cannot be 3"),
        (lambda: Power(4, 3, 256), r"output for 3 windows is \(3, 3\).*\(batch, 2 logits\)"),
        (lambda: Power(22, 2, 256), r"must take \(batch, 4 channels, 256 samples\)"),
        (Restless, "depends on chance"),
        (Diverging, "not a number"),
        (LogisticRegression(), "Vectorizer"),
        (make_pipeline(CSP(2), Ridge()), "last step is no classifier"),
        (partial(lambda net: net, Power(4, 2, 256)), "must make new layers"),
        ("mine.py", "file.py:name"),
        ("absent.py:Net", "Cannot read the model's code"),
        ("no_such_package:Net", "No module named 'no_such_package'"),
    ],
)
def test_a_bad_model_gets_a_message_that_names_the_cause(seen, model, cause):
    with pytest.raises(InputError, match=cause):
        train(seen, model=model, trust_code=True, max_steps=2)


def test_a_pipeline_cannot_be_hardened(seen, file):
    with pytest.raises(InputError, match="is for networks"):
        train(seen, model=f"{file}:power", trust_code=True, defence="adversarial")


def test_the_digest_follows_the_modules_that_the_code_imports(tmp_path, monkeypatch):
    (tmp_path / "own_layers.py").write_text("raise RuntimeError")
    (tmp_path / "own_net.py").write_text("import own_layers, numpy")
    monkeypatch.syspath_prepend(tmp_path)
    codes = OwnCode.read("own_net.py:Net", tmp_path), OwnCode.read("own_net:Net")
    before = {code.digest for code in codes}
    assert before == {code.digest for code in codes}
    (tmp_path / "own_layers.py").write_text("raise KeyError")
    assert before.isdisjoint(code.digest for code in codes)
