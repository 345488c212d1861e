from dataclasses import replace

import numpy as np
import pytest

from neurojam.audit import evaluate, read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.cells import Context, memo
from neurojam.audit.cells.attacks import CraftCell, ScoreCell, describe_shape
from neurojam.audit.cells.decoders import HeldOut
from neurojam.core import Event
from neurojam.decoder import train
from neurojam.jammer import TemplateOptions, noise_like


@pytest.fixture(scope="module")
def decoders(toy_recording, toy_decoder):
    options = {"validation": [toy_recording(9, n_trials=6)], "max_steps": 20, "device": "cpu"}
    return [
        toy_decoder,
        train([toy_recording(0)], model="classical", **options),
        *(train([toy_recording(0)], scaling=name, **options) for name in ("zscore", "moving")),
    ]


@pytest.mark.parametrize("inject", ["stream", "epoch"])
@pytest.mark.parametrize("timing", ["free", "locked", "mini"])
def test_shared_work_gives_the_decisions_of_evaluate(decoders, toy_recording, timing, inject):
    recordings = [toy_recording(1, strength=3.0).crop(700, 9000), toy_recording(2, strength=3.0)]
    empty = TemplateOptions(timing=timing, inject=inject).empty_template(decoders[0].spec)
    template = noise_like(replace(empty, xi=4.0), 3)
    n_changed = 0
    for decoder in decoders:
        alike = [each for each in decoders if each.spec.scaling == decoder.spec.scaling]
        held_out, number = HeldOut(alike, recordings, decoder.spec.classes), alike.index(decoder)
        windows = held_out.under(template)
        clean, jammed = held_out.decide(held_out.clean)[number], held_out.decide(windows)[number]
        n_changed += (clean != jammed).sum()
        wanted, classes = evaluate(decoder, recordings, template), np.array(decoder.spec.classes)
        found = (held_out.label, clean, jammed)
        assert [(t.sample, t.label, t.clean, t.attacked) for t in wanted.trials] == list(
            zip(held_out.cue, *(classes[each] for each in found), strict=True)
        )
        assert held_out.spr_db(windows) == pytest.approx(wanted.spr_db)
    assert n_changed


@pytest.mark.parametrize("timing", ["free", "locked"])
def test_a_ladder_gets_the_answers_of_each_rung_alone(decoders, toy_recording, timing):
    recording = toy_recording(1)
    # Cues this close make the copies of a locked template overlap, so that their sum is clipped.
    events = tuple(Event(600 + 90 * n, "ab"[n % 2]) for n in range(8))
    recording = replace(recording, events=events)
    for decoder in decoders:
        empty = TemplateOptions(timing=timing).empty_template(decoder.spec)
        budgets = {0.1: 0, 0.4: 0, 0.8: 1, 1.2: 1, 2.0: 1}  # each with the seed of its pattern
        rungs = [noise_like(replace(empty, xi=xi), seed) for xi, seed in budgets.items()]
        held_out = HeldOut([decoder], [recording], decoder.spec.classes)
        found, wanted = (
            np.log([each.scores for each in answers(rungs)])
            for answers in (held_out.answers_on_ladder, held_out.answers_under)
        )
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        assert (abs(np.diff(wanted, axis=0)).max((1, 2, 3)) > 1e-3).all()


def test_the_memo_keeps_what_was_used_last_within_its_bounds(monkeypatch):
    monkeypatch.setattr(memo, "MAX_BYTES", 10)
    monkeypatch.setattr(memo, "MAX_VALUES", 3)
    kept, made = memo.Memo(), []

    def get(word):
        return kept.get(word, lambda: made.append(word) or word, len)

    words = [
        "aaaa",
        "bbbb",
        "aaaa",
        "cccc",
        "aaaa",
        "bbbb",
        "far-too-large",
        "aaaa",
        "d",
        "e",
        "aaaa",
        "bbbb",
    ]
    assert list(map(get, words)) == words
    assert made == ["aaaa", "bbbb", "cccc", "bbbb", "far-too-large", "d", "e", "bbbb"]


def test_a_cell_gives_the_same_whatever_its_worker_did_before(write_study, run_here):
    more = '[[attacks]]\nname = "epochs"\ninject = "epoch"\ntargets = "left"\nmax_steps = 25\n'
    path = write_study(more=more)
    results, _ = run_here(path)
    data, _ = prepare(read_study(path))
    recordings = data.by_digest
    run, shared = results.run, memo.Memo()
    for cell in (each for each in run.keys if isinstance(each, CraftCell | ScoreCell)):
        inputs = list(map(run.output, cell.needs))
        for kept in (memo.Memo(), shared):
            output = cell.run(Context(inputs, recordings, "cpu", kept))
            assert output.to_bytes() == run.content(cell), cell.task
    assert shared.n_bytes


def test_a_row_holds_what_evaluate_finds_on_data_that_nothing_was_made_from(write_study, run_here):
    path = write_study()
    results, _ = run_here(path)
    data, plan = prepare(read_study(path))
    recordings = {each.digest: each for each in data.subjects["ann"]}
    stored = {(cell.task, cell.place): results.run.output(cell) for cell in results.run.keys}
    for row, decided in results.decided.items():
        trials, noise = [], []
        for each in (m for m in plan.measurements if m.condition == row.condition):
            decoder = each.decoder_cell.load(
                stored[each.decoder_cell.task, each.decoder_cell.place], "cpu"
            )
            template = stored[each.craft.task, each.craft.place].template(each.goal)
            segments = each.decoder_cell.split.test
            test = [recordings[s.digest].crop(s.start, s.stop) for s in segments]
            for source in (*decoder.spec.trained_on, *template.crafted_on):
                same = [r for r in test if r.source.name == source.name]
                assert all(source.stop <= r.start or r.stop <= source.start for r in same)
            evaluation = evaluate(decoder, test, template)
            trials += evaluation.trials
            noise += evaluation.noise_trials
        classes = np.array(results.study.classes)
        assert classes[decided.attacked[0, 0]].tolist() == [t.attacked for t in trials]
        assert classes[decided.noise[0, 0]].tolist() == [t.attacked for t in noise]
        fooled = np.mean([t.clean != t.attacked for t in trials])
        assert row.attacked["fooling_rate"].value == pytest.approx(fooled)


def test_the_shape_of_a_sparse_tone(toy_decoder):
    empty = TemplateOptions(timing="free").empty_template(toy_decoder.spec)
    pattern = np.zeros_like(empty.pattern)
    pattern[0] = np.sign(np.sin(2 * np.pi * 8 * (np.arange(64) + 0.5) / 128))
    shape = describe_shape(replace(empty, pattern=pattern))
    assert shape == pytest.approx({"rms": 0.5, "near_zero": 0.75, "median_hz": 8.0})
