"""`evaluate`, an audit and /api/stats give the same rates and intervals on the same trials."""

from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from neurojam.audit import evaluate, read_study
from neurojam.audit.auditing import prepare
from neurojam.core.live import messages
from neurojam.core.storage import file_hash
from neurojam.dashboard import BackgroundTasks
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.app import create_app
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store
from neurojam.decoder import train
from neurojam.decoder.service.service import describe
from neurojam.streamer import read_recording, simulate, write_recording

STUDY = """
breaking_point = false
title = "Flashes"
events = { target = "target", nontarget = "nontarget" }
paradigm = "p300"
folds = 3
decoders = "decoder.safetensors"

[subjects]
ann = "run*_raw.fif"

[[attacks]]
name = "stream"
method = "tlm"
targets = "target"
xi = 0.1
max_steps = 5
"""


def served_stats(folder, decoder, template, recordings, trials):
    """What the dashboard answers once these trials have reached it, last to first."""
    content, names = decoder.to_bytes(), tuple(each.name for each in recordings)
    template.save(path := folder / "template.safetensors")
    monitor = Monitor(Store({"plain": content}, folder / "home", [path]))
    stream = {"ch_names": decoder.spec.ch_names, "sfreq": decoder.spec.sfreq, "simulated": True}
    monitor.on_source(
        messages.ReplaySource(recordings=names, speed=1, loop=False, first_index=0, **stream)
    )
    monitor.on_decoder(describe(decoder, content, fixed=False, from_sample=0))
    swap = messages.Swap(sha256=file_hash(template.to_bytes()))
    monitor.on_confirmed(messages.SwapConfirmed(swap=swap, from_sample=0))
    for index, trial in enumerate(reversed(trials)):
        decision = messages.Decision(
            kind="trial",
            index=index,
            recording=names.index(trial.recording),
            segment=0,
            cue=trial.sample,
            label=trial.label,
            clean=trial.clean,
            jammed=trial.attacked,
            clean_probabilities=(),
            jammed_probabilities=(),
            swap=swap.id,
            latency_ms=1,
        )
        monitor.on_decisions(messages.Decisions(decisions=(decision,)))
    with closing(BackgroundTasks(folder / "home")) as workshop:
        app = create_app(monitor, Control(monitor, print), LiveUpdates(monitor, []), workshop, [])
        with TestClient(app, base_url="http://127.0.0.1:8000") as client:
            return client.get("/api/stats").json()


def test_overlapping_flashes_in_two_recordings(tmp_path, run_here):
    paths = [tmp_path / f"run{run}_raw.fif" for run in (1, 2, 3)]
    for run, path in enumerate(paths, 1):
        write_recording(simulate("p300", run=run, n_trials=60 + 60 * run), path)
    decoder = train([read_recording(paths[0])], paradigm="p300", max_steps=20, device="cpu")
    decoder.save(tmp_path / "decoder.safetensors")
    (study := tmp_path / "study.toml").write_text(STUDY)

    results, _ = run_here(study)
    (row,) = results.decided
    assert "understates the risk to a speller" in results.summary()["caution"]
    data, plan = prepare(read_study(study))
    outputs = {(cell.task, cell.place): results.run.output(cell) for cell in results.run.keys}
    recordings = {each.digest: each for each in data.subjects["ann"]}
    segments, folds = [], []
    for each in plan.measurements:
        template = outputs[each.craft.task, each.craft.place].template(each.goal)
        test = [recordings[s.digest].crop(s.start, s.stop) for s in each.decoder_cell.split.test]
        folds.append(evaluate(decoder, test, template, seed=each.decoder_cell.seed))
        segments += test
    # Each fold has a template of its own, so their trials are put together here.
    pooled = {
        "trials": [trial for fold in folds for trial in fold.trials],
        "noise_trials": [trial for fold in folds for trial in fold.noise_trials],
    }
    evaluation = evaluate(decoder, segments, template).model_copy(update=pooled)
    result = evaluation.to_json()
    stats = served_stats(tmp_path, decoder, template, data.subjects["ann"], evaluation.trials)

    assert result["n_trials"] == row.n_trials == stats["n_trials"] > 400
    assert (evaluate(decoder, segments).valid, evaluation.overlap) == (row.valid, 3)
    assert all(set(fold.invalid_because) <= {"chance"} for fold in folds)
    assert (stats["clean"], stats["attacked"]) == (result["clean"], result["attacked"])
    for name in ("target_rate", "target_rate_others"):
        assert stats["clean_trials"][name] == result[f"clean_{name}"] == row.clean[name].value
    for state in ("clean", "noise", "attacked"):
        audited, intervals = getattr(row, state), result["intervals"][state]
        assert result[state] == pytest.approx({name: audited[name].value for name in result[state]})
        assert intervals == {
            name: pytest.approx([each.low, each.high]) for name, each in audited.items()
        }
        if state != "noise":  # The dashboard has no noise baseline.
            assert stats[f"{state}_trials"]["intervals"] == intervals
    assert (
        evaluation.model_copy(update={"overlap": 0}).to_json()["intervals"] != result["intervals"]
    )
