import os
import signal
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import neurojam.audit
from neurojam.audit import read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.cells.attacks import CraftCell
from neurojam.audit.engine import CellStore, LocalWorkers, environment, run_cells, runner, store
from neurojam.audit.engine.store import cell_key
from neurojam.audit.engine.workers import CellJob, execute
from neurojam.cli.options import as_flag
from neurojam.core import InputError
from neurojam.core.errors import spelled


def kinds(cells):
    return {type(cell).__name__ for cell in cells}


def test_only_what_a_change_touches_is_done_again(write_study, run_here):
    first, _ = run_here(write_study())
    again, computed = run_here(write_study(("Toys", "Renamed"), ("ann =", "anne =")))
    assert not computed
    assert [row.attacked for row in again.rows] == [row.attacked for row in first.rows]
    _, computed = run_here(write_study(("max_steps = 25", "max_steps = 24")))
    assert kinds(computed) == {"CraftCell", "ScoreCell", "AnalysisCell"}


def test_the_key_covers_data_settings_inputs_and_software(
    write_study, toy_recording, save_recording, tmp_path, monkeypatch
):
    recording = toy_recording(5, n_trials=48)
    own = ('"data/ann_*_raw.fif"', f"'{tmp_path / 'own_raw.fif'}'")

    def key(*changes, top="", inputs=(), device="cpu"):
        _, plan = prepare(read_study(write_study(own, *changes, top=top)))
        return cell_key(plan.decoder_cells[0], inputs, device)

    save_recording(recording, tmp_path / "own_raw.fif")
    keys = [key(), key(top="seeds = 1"), key(top="shuffle_labels = true")]
    assert key() == keys[0]
    keys += [key(top="channels = ['C1', 'C2']"), key(inputs=["x"]), key(device="cuda:0")]
    keys += [key(("max_steps = 60", new)) for new in ("max_steps = 61", "scaling = 'zscore'")]
    keys += [key(("folds = 3", "folds = 4")), key(('"mi"', '"ern"'))]
    recording.data[0, 100] += 1
    save_recording(recording, tmp_path / "own_raw.fif")
    keys.append(key())
    for name in ("torch", "source"):
        monkeypatch.setitem(environment(), name, "another")
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_the_environment_covers_every_package_of_ours_and_every_plugin(monkeypatch):
    root = Path(neurojam.audit.__file__).parents[1]
    packages = {path.parent.name for path in root.glob("*/__init__.py")} - {
        "benchmarks",
        "examples",
    }
    monkeypatch.setattr(store, "code_digest", set)
    monkeypatch.setattr(store, "plugin_versions", lambda: {"attacks.square": "square 1.2"})
    found = environment.__wrapped__()
    assert found["source"] == {f"neurojam.{name}" for name in packages}
    assert found["attacks.square"] == "square 1.2"


def test_a_damaged_cell_is_computed_again(write_study, run_here):
    path = write_study()
    first, _ = run_here(path)
    last, key = list(first.run.keys.items())[-1]
    stored = first.run.store.path(key)
    stored.write_bytes(stored.read_bytes()[:-1] + b"\x07")
    again, computed = run_here(path)
    assert [(cell.task, cell.place) for cell in computed] == [(last.task, last.place)]
    assert again.to_json()["rows"] == first.to_json()["rows"]


@pytest.mark.parametrize("error", [InputError("No good."), ZeroDivisionError("Our slip.")])
def test_a_failed_cell_is_reported_and_the_rest_go_on(write_study, run_here, monkeypatch, error):
    craft = CraftCell.run

    def failing(cell, context):
        if cell.attack == "doomed" and cell.decoder_cell.split.fold == 2:
            raise error
        return craft(cell, context)

    monkeypatch.setattr(CraftCell, "run", failing)
    gate = "[[gates]]\nmeasure = 'bca'\nat_least = 0\nattacks = 'doomed'"
    more = f"[[attacks]]\nname = 'doomed'\nmethod = 'noise'\ndecoders = 'eegnet'\n{gate}"
    statuses = []
    results, _ = run_here(write_study(more=more), on_status=statuses.append)
    (failure,) = results.run.failures
    assert "doomed" in failure.cell and "fold 2" in failure.cell and str(error) in failure.error
    assert bool(failure.trace) != isinstance(error, InputError)
    assert results.run.n_skipped == 1
    assert {row.condition.attack for row in results.rows} == {"stream"}
    assert {check.state for check in results.checks} == {results.verdict.outcome} == {"invalid"}


def test_the_time_left_weighs_each_kind_of_cell(write_study, monkeypatch):
    _, plan = prepare(read_study(write_study()))
    now, seconds = [0.0], {"TrainCell": 10.0, "CraftCell": 4.0, "ScoreCell": 1.0, "ProofCell": 0.5}
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: now[0]))
    timer, estimates = runner.TimeEstimate(plan.cells), []
    for cell in plan.cells[:8]:  # one of three folds, on two workers
        timer.time(cell, seconds[type(cell).__name__])
        timer.settle(cell)
        now[0] += seconds[type(cell).__name__] / 2
        estimates.append(timer.seconds_left())
    assert estimates[0] is None
    assert estimates[-1] == pytest.approx(2 * now[0])


@pytest.mark.parametrize("name", ["numpy", "attacks.square"])
def test_a_worker_with_other_software_refuses_the_job(write_study, name):
    _, plan = prepare(read_study(write_study()))
    outcome = execute(CellJob(plan.cells[0], (), "cpu", environment() | {name: "1.0"}))
    assert outcome.content is None
    assert name in outcome.error


def test_a_job_keeps_the_spelling_of_whoever_made_it(write_study, monkeypatch):
    def hoard(*arguments):
        raise MemoryError

    _, plan = prepare(read_study(write_study()))
    with spelled(as_flag):
        job = CellJob(plan.cells[0], (), "cpu")
    monkeypatch.setattr("neurojam.audit.engine.workers._check_environment", hoard)
    assert "Lower --jobs" in execute(job).error


def test_a_killed_local_process_is_replaced(write_study, tmp_path):
    study = read_study(write_study())
    data, plan = prepare(study.model_copy(update={"decoders": study.decoders[1:], "attacks": ()}))
    recordings = {each.digest: each for each in data.subjects["ann"]}
    before, statuses = set(psutil.Process().children()), []

    def workers_now():
        return set(psutil.Process().children()) - before

    def kill_once(status):
        if not statuses:
            while not workers_now():
                time.sleep(0.01)
            (worker,) = workers_now()
            os.kill(worker.pid, signal.SIGKILL)
        statuses.append(status)

    with closing(LocalWorkers(1)) as workers:
        run = run_cells(plan.cells, recordings, CellStore(tmp_path), workers, "cpu", kill_once)
    assert (run.n_computed, run.failures) == (6, [])
    assert statuses[0].seconds_left is None
    assert statuses[-1].seconds_left > 0
    assert not workers_now()


def test_minus_one_jobs_is_the_default_number():
    with closing(LocalWorkers(-1)) as workers, closing(LocalWorkers()) as default:
        assert workers.capacity == default.capacity > 0
