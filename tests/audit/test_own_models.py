"""A user's own factories and pipelines in a study."""

import pickle

import pytest

from neurojam.audit import check_study, prepare, read_study
from neurojam.audit.report.sections import defences
from neurojam.core import InputError

MODELS = """
import pathlib
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

pathlib.Path(MARK).touch()


class Net(torch.nn.Module):
    def __init__(self, n_chans, n_outputs, n_times):
        super().__init__()
        self.out = torch.nn.Linear(n_chans, n_outputs)

    def forward(self, x):
        return self.out(x.square().mean(-1).log())


def power(x):
    return np.log(np.var(x, axis=-1))


def near():
    return make_pipeline(FunctionTransformer(power), KNeighborsClassifier(3))


def wrong(n_chans, n_outputs, n_times):
    return Net(n_chans, n_outputs + 1, n_times)


EEGNet = Net
"""
DECODERS = '[{ model = "eegnet", max_steps = 60 }, "classical"]'


@pytest.fixture
def own(write_study):
    """A study beside a file of models, which leaves the file `ran` if it is run."""

    def write(decoders, *changes, top=""):
        path = write_study((DECODERS, decoders), *changes, top=top)
        mark = f"MARK = {str(path.parent / 'ran')!r}"
        (path.parent / "mine.py").write_text(mark + MODELS)
        return path

    return write


def test_no_code_runs_without_trust_or_in_a_check(own):
    path = own('["mine.py:Net", "eegnet", "mine.py:EEGNet"]')
    study = read_study(path)
    assert [each.name for each in study.decoders] == ["Net", "eegnet", "mine.py:EEGNet"]
    with pytest.raises(InputError, match=r"Training Net, mine\.py:EEGNet runs code.*trust_code"):
        prepare(study)
    for trust_code in (False, True):
        (warning,) = check_study(read_study(path, trust_code=trust_code))["warnings"]
        assert "was not run" in warning
    assert not (path.parent / "ran").exists()
    with pytest.raises(InputError, match="Unknown key 'trust_code'"):
        read_study(own('"mine.py:Net"', top="trust_code = true"))
    prepare(read_study(path, trust_code=True))
    assert (path.parent / "ran").exists()


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        ('"none.py:Net"', r"decoders\[1\]\.model: Cannot read the model's code"),
        ('"mine.py"', r"decoders\[1\]\.model: .* file\.py:name"),
        ('"mine.py:Nett"', "decoders: Nett: .* defines no Nett"),
        ('"mine.py:wrong"', "decoders: wrong: wrong does not fit this task"),
        ('{ model = "mine.py:near", defence = "adversarial" }', "defence is for networks"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_before_any_work(own, decoder, message):
    with pytest.raises(InputError, match=message):
        prepare(read_study(own(decoder), trust_code=True))


def test_a_pipeline_with_no_gradient_is_attacked_through_a_substitute(own):
    _, plan = prepare(read_study(own('["mine.py:near", "mine.py:Net"]'), trust_code=True))
    queries = {each.condition.decoder: each.condition.config.queries for each in plan.measurements}
    assert (queries["near"].count, queries["Net"]) == (10_000, None)


def test_each_fold_is_fitted_anew_and_again_after_an_edit(own, run_here):
    path = own('"mine.py:near"', ("max_steps = 25", "method = 'noise'"))
    results, computed = run_here(path, trust_code=True)
    assert results.baselines[0].valid
    cells = [cell for cell in computed if cell.task.startswith("train")]
    fitted = [cell.load(results.run.output(cell), "cpu").spec.trained_on for cell in cells]
    assert len({repr(each) for each in fitted}) == 3
    assert pickle.loads(pickle.dumps(cells[0])).code == cells[0].code  # as sent to a worker
    assert not run_here(path, trust_code=True)[1]
    code = path.parent / "mine.py"
    code.write_text(code.read_text().replace("Classifier(3)", "Classifier(1)"))
    assert len(run_here(path, trust_code=True)[1]) == len(computed)


@pytest.mark.slow
def test_a_hardened_network_reports_the_budget_that_it_chose(own, run_here):
    decoder = '{ model = "mine.py:Net", defence = "adversarial", max_steps = 10 }'
    attack = ("[0.01, 3.0]\nmax_steps = 25", "0.1\nmethod = 'noise'")
    path = own(decoder, attack, top="adaptive = { restarts = 0, rounds = 1, steps = 1 }")
    results, _ = run_here(path, trust_code=True)
    twin, hardened = results.summary()["defences"]
    assert (twin["decoder"], twin["hardening"], hardened["twin"]) == ("Net", None, "Net")
    assert [(each["fold"], each["max_cost"]) for each in hardened["hardening"]] == [
        (fold, 0.05) for fold in (1, 2, 3)
    ]
    (table,) = (
        each for each in defences(results).blocks if getattr(each, "name", "") == "hardening"
    )
    assert table.rows[0][2].text == f"{sorted(e['xi'] for e in hardened['hardening'])[1]:.3g}"
