"""A bad signal in mid-stream: what the service says, and that offline agrees with it."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from bad_signals import ALL, BAD_SIGNALS, SECOND, Spoiler, only_hum, railed
from hypothesis import given, settings, strategies as st

from neurojam.audit import evaluate, inspect_recording
from neurojam.audit.defences import watch
from neurojam.audit.workflows import craft_and_score
from neurojam.core import InputError
from neurojam.core.live.frames import HELD, Layout, trigger_table
from neurojam.decoder import PARADIGMS, DecoderSpec, Detector, Preprocessing, from_torch, train
from neurojam.decoder.defences.detector import calibrate
from neurojam.decoder.defences.scores import MEMORY_S
from neurojam.decoder.pipeline import Judge
from neurojam.decoder.service.decisions import Pair, PairedDecoder
from neurojam.decoder.service.outbox import detections
from neurojam.decoder.training.preparing import prepare
from neurojam.jammer import Goal, craft
from neurojam.jammer.attacks.tlm import Tlm
from toy_speller import LAYOUT, speller_recording

START_S, STOP_S = 12.1, 22.0


def uniform(uv):
    return lambda x, _: np.random.default_rng(1).uniform(-uv, uv, x.shape)


# These have no single sample that gives them away.
SUBTLE = {
    "only hum": Spoiler("too_small", ALL, only_hum),
    "only drift": Spoiler("too_small", SECOND, lambda x, t: 10 * t),
    "only the amplifier's noise": Spoiler("too_small", SECOND, uniform(1.5)),
    "2 mV from peak to peak": Spoiler("too_large", SECOND, uniform(1000)),
    "300 uV rms": Spoiler("too_large", SECOND, uniform(520)),
}
EVERY = BAD_SIGNALS | SUBTLE


def stand_in(recording, paradigm="mi", *, mains=(50, 60), **fields):
    """A decoder of this paradigm's filter and window, which always gives one answer."""
    spec = DecoderSpec(
        model="eegnet",
        paradigm=paradigm,
        ch_names=recording.ch_names,
        preprocessing=Preprocessing.of(PARADIGMS[paradigm].replace(mains=mains), recording.sfreq),
        event_map={"a": "a", "b": "b"},
        classes=("a", "b"),
        **{"spread_uv": np.full(len(recording.ch_names), 7.0)} | fields,
    )
    return SimpleNamespace(spec=spec, decide=lambda windows: np.ones((len(windows), 2)))


def stream(decoder, recording, cuts=None, ages=lambda _: 0.0, added=0.0):
    """What the service makes of a recording. `said` is its status, by the seconds of signal."""
    sfreq, triggers = recording.sfreq, trigger_table([recording])
    layout = Layout(ch_names=recording.ch_names, sfreq=sfreq, triggers=triggers)
    paired = PairedDecoder(decoder, layout, "the stream", lambda: 0.0)
    found = SimpleNamespace(decisions=[], bad=[], said={}, pairs=[])
    cuts = range(32, recording.stop, 32) if cuts is None else sorted(cuts)
    for start, stop in pairwise([0, *cuts, recording.stop]):
        (chunk,) = recording.crop(start, stop).chunks(stop - start)
        (block,) = layout.unpack(layout.pack(replace(chunk, data=chunk.data + added), start))
        found.pairs.append(Pair(block, chunk, np.zeros(stop - start), ages(start / sfreq)))
        found.decisions += paired.push(found.pairs[-1:])
        found.bad += paired.bad_windows
        found.said[stop / sfreq] = paired.bad_signal()
    return found


@pytest.mark.parametrize("paradigm", ["mi", "ssvep"])
@pytest.mark.parametrize("name", BAD_SIGNALS)
def test_it_is_named_in_time_counts_for_nothing_and_clears(toy_recording, name, paradigm):
    good, spoiler = toy_recording(1, n_trials=8), BAD_SIGNALS[name]
    decoder = stand_in(good, paradigm)
    found = stream(decoder, spoiler.of(good, START_S, STOP_S))
    during = {each for at, each in found.said.items() if START_S + 3 <= at <= STOP_S}
    assert [(each.cause, each.channels) for each in during] == [
        (spoiler.cause, good.ch_names[spoiler.rows])
    ]
    assert not any(each for at, each in found.said.items() if not START_S < at < STOP_S + 6)

    span_s = decoder.spec.preprocessing.span / good.sfreq
    last_s = STOP_S - 1 if name == "holes" else STOP_S
    ends = [each.index / good.sfreq for each in found.decisions]
    assert not [end for end in ends if START_S <= end < last_s + span_s]
    expected = stream(decoder, good).decisions
    assert sorted(each.index for each in found.decisions + found.bad) == sorted(
        each.index for each in expected
    )
    assert Counter(each.cause for each in found.bad).most_common(1)[0][0] == spoiler.cause


@pytest.mark.parametrize("paradigm", ["mi", "p300"])
@pytest.mark.parametrize("name", SUBTLE)
def test_a_dead_or_loose_channel_is_named_within_3_s(toy_recording, name, paradigm):
    good, spoiler = toy_recording(1, n_trials=7, sfreq=250.0), SUBTLE[name]
    found = stream(
        stand_in(good, paradigm), spoiler.of(good, START_S, STOP_S), range(125, 7500, 125)
    )
    during = {each for at, each in found.said.items() if START_S + 2.9 <= at <= STOP_S}
    assert [(each.cause, each.channels) for each in during] == [
        (spoiler.cause, good.ch_names[spoiler.rows])
    ]
    assert not [each for each in found.decisions if START_S + 3 <= each.index / 250 <= STOP_S]
    assert not any(each for at, each in found.said.items() if not START_S < at < STOP_S + 6)


@pytest.mark.parametrize("paradigm", ["mi", "p300"])
@pytest.mark.parametrize(
    "artefact",
    [
        lambda x, t: x + 400 * np.exp(-np.square((t % 1 - 0.5) / 0.08)),
        lambda x, t: x + uniform(350)(x, t) * (t % 5 < 1.5),
        lambda x, t: x + uniform(170)(x, t),
    ],
    ids=["a blink each second", "clenched jaws", "a tense muscle"],
)
def test_large_artefacts_of_the_body_count(toy_recording, artefact, paradigm):
    recording = Spoiler("", SECOND, artefact).of(toy_recording(1, n_trials=7, sfreq=250.0), 0, 30)
    assert stream(stand_in(recording, paradigm), recording, cuts=()).bad == []


@pytest.mark.parametrize("scaling", ["fixed", "moving"])
@pytest.mark.parametrize("paradigm", ["mi", "p300"])
@pytest.mark.parametrize("name", ["railed", "too large"])
def test_no_window_that_counts_still_rings(toy_recording, name, paradigm, scaling):
    good = toy_recording(1, n_trials=40 if scaling == "moving" else 8)
    decoder, seen = stand_in(good, paradigm, scaling=scaling), {}

    def inputs(recording):
        decoder.decide = lambda windows: (
            seen.update({each.start: each.data for each in windows}) or np.ones((len(windows), 2))
        )
        seen.clear()
        stream(decoder, recording, cuts=())
        return dict(seen)

    usual, after = inputs(good), inputs(BAD_SIGNALS[name].of(good, START_S, STOP_S))
    later = [start for start in after if start > STOP_S * good.sfreq]
    errors = [np.std(after[start] - usual[start], axis=1).max() for start in later]
    assert 0 < max(errors) < 0.4  # spreads


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    sfreq=st.sampled_from([128.0, 500.0]),
    scaling=st.sampled_from(["fixed", "moving"]),
    faults=st.lists(st.tuples(st.sampled_from(list(EVERY)), st.floats(0, 14)), max_size=3),
    seconds=st.floats(0.02, 3),
    cuts=st.sets(st.integers(1, 2000), max_size=40),
)
def test_offline_and_live_agree_whatever_the_chunks(
    toy_recording, sfreq, scaling, faults, seconds, cuts
):
    recording = toy_recording(1, n_trials=30, every=0.5, sfreq=sfreq, strength=0)
    for name, start_s in faults:
        recording = EVERY[name].of(recording, start_s, start_s + seconds)
    decoder = stand_in(recording, "p300", scaling=scaling)
    found = stream(decoder, recording, {round(cut * sfreq / 128) for cut in cuts})
    judge, span = Judge.of(decoder.spec, recording), decoder.spec.preprocessing.span
    live = [(each.index, None) for each in found.decisions]
    live += [(each.index, each.cause) for each in found.bad]
    assert live == [(index, judge.cause(index + 1 - span, index + 1)) for index, _ in live]
    assert sum(each.kind == "trial" for each in found.decisions + found.bad) == 30


@pytest.mark.parametrize("name", BAD_SIGNALS)
def test_every_use_leaves_out_the_same_trials(toy_decoder, toy_recording, name):
    recording = BAD_SIGNALS[name].of(toy_recording(1), START_S, STOP_S)
    found = stream(toy_decoder, recording, cuts=range(500, recording.stop, 500))
    decided = [(each.cue, each.clean) for each in found.decisions if each.cue]
    left_out = Counter(each.cause for each in found.bad if each.cue)
    result, crafted_on = evaluate(toy_decoder, recording), toy_decoder.trials_of([recording])
    assert [(each.sample, each.clean) for each in result.trials] == decided
    assert crafted_on.cue.tolist() == [cue for cue, _ in decided]
    assert result.to_json()["left_out"] == crafted_on.left_out == left_out
    assert 3 <= left_out.total() <= 4 and result.valid


def test_no_template_gets_its_windows_left_out(toy_decoder, toy_recording):
    recording, noise = toy_recording(1), craft(toy_decoder, [], method="noise")
    result = evaluate(toy_decoder, recording, replace(noise, spread_uv=1e4 * noise.spread_uv))
    assert (len(result.trials), result.left_out) == (24, {})
    found = stream(toy_decoder, recording, cuts=(), added=np.float32(1e12))  # That is flat.
    assert not found.bad and not any(found.said.values())


@pytest.mark.parametrize("mains", [(), (50, 60)])
@pytest.mark.parametrize("paradigm", ["mi", "p300", "ssvep"])
@pytest.mark.parametrize(("sfreq", "hertz"), [(160.0, 50), (200.0, 50), (240.0, 60), (256.0, 60)])
def test_hum_blinks_and_offsets_are_no_bad_signal(toy_recording, sfreq, hertz, paradigm, mains):
    recording = toy_recording(1, n_trials=3, sfreq=sfreq)
    times = np.arange(recording.n_times) / sfreq
    data = recording.data / 2 + 200 * np.sin(2 * np.pi * hertz * times + np.pi / 4)
    data[0] += 250 * np.exp(-np.square((times % 4 - 2) / 0.1))
    recording = replace(recording, data=(data + 40_000 + 30 * times).round().astype(np.float32))
    decoder = stand_in(recording, paradigm, mains=mains, spread_uv=[8, 4, 4, 4])
    assert stream(decoder, recording, cuts=()).bad == []


@pytest.mark.parametrize("name", BAD_SIGNALS)
def test_it_raises_no_alarm(toy_decoder, toy_recording, name):
    """Each bad signal repeats exactly, as a template does."""
    recording = toy_recording(1, n_trials=10)
    for start_s in np.arange(10, 25, 1.5):
        recording = BAD_SIGNALS[name].of(recording, start_s, start_s + 1.5)
    offline = watch(toy_decoder, recording).recordings[0]
    assert offline.alarms_s == () and offline.readings[-1].stop > 40 * recording.sfreq
    detector = Detector(toy_decoder.spec, recording.ch_names, recording.sfreq)
    pairs = stream(stand_in(recording), recording, range(100, recording.stop, 100)).pairs
    live = [each for pair in pairs for each in detections(detector, pair, recording.sfreq)]
    assert [each.index + 1 for each in live] == [each.stop for each in offline.readings]
    assert not any(each.alarm for each in live)


def test_a_late_source_is_decided_with_its_age_and_counts_for_no_swap(toy_recording):
    recording = toy_recording(1, n_trials=8)
    found = stream(stand_in(recording), recording, ages=lambda at: 6 if 12 <= at < 22 else 0.9)
    late = [each for each in found.decisions if each.late]
    assert [(each.index, "late") for each in late] == [(e.index, e.cause) for e in found.bad]
    assert {each.swap for each in late} == {None} and late[0].latency_ms == 6000
    assert {each.swap for each in found.decisions if not each.late} == {0}
    said = {at: each.text for at, each in found.said.items() if each}
    assert set(said.values()) == {"a source that is 6 s late"}
    assert min(said) == 12.25 and 22 < max(said) < 26


def test_only_a_feed_is_late_and_not_by_its_wait_for_markers():
    layout = Layout(ch_names=("Cz",), sfreq=100, feed="amp", usual_held_s=5)
    frames = np.zeros((2, 10), np.float32)
    frames[:, HELD] = 5, 11
    assert layout.age_s(frames).tolist() == [0, 6]
    assert layout.model_copy(update={"feed": None}).age_s(frames).tolist() == [0, 0]


def test_a_fir_filters_silent_start_is_no_dead_signal(toy_recording):
    recording = BAD_SIGNALS["holes"].of(toy_recording(1, n_trials=4), 8, 8.1)
    spec = stand_in(recording).spec
    delay = spec.preprocessing.replace(taps=[0] * 200 + [1] + [0] * 200)
    judge = Judge.of(spec.replace(preprocessing=delay), recording)
    assert np.flatnonzero(judge.bad_samples(0, recording.stop)).tolist() == [8 * 128]


def test_gaps_that_leave_no_window_are_named(toy_recording):
    recording = toy_recording(1, n_trials=2)
    judge = Judge(stand_in(recording).spec, recording.ch_names, recording.sfreq, memory=256)
    said = []
    for start in range(0, 1000, 200):
        judge.push(*recording.crop(start, start + 150).chunks(150))
        said.append(judge.present())
    assert [each and each.text for each in said] == [None, *["missing samples: all 4 channels"] * 4]


def test_too_many_trials_left_out_are_no_valid_result(toy_decoder, toy_recording):
    result = evaluate(toy_decoder, BAD_SIGNALS["loose"].of(toy_recording(1), 1, 27))
    assert (result.invalid_because, result.left_out) == (("bad_signal",), {"too_large": 6})
    assert "6 trial(s) of toy1 are left out for too large a signal: C2." in result.warnings


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("zeros", "Most of toy1 is flat"),
        ("railed", "C2 is flat"),
        ("railed in half microvolts", "C2 is flat"),
        ("loose", "C2 is too large"),
        ("holes", "Every trial of toy1 .* 24 for missing samples"),
    ],
)
def test_a_mostly_bad_recording_is_refused(toy_decoder, toy_recording, name, message):
    recording = BAD_SIGNALS[name].of(toy_recording(1), 0, 107.5 if name == "holes" else 90)
    with pytest.raises(InputError, match=message):
        evaluate(toy_decoder, recording)


@pytest.mark.parametrize("sfreq", [160.0, 250.0, 500.0])
@pytest.mark.parametrize(("level", "step"), [(187_500, 0.022), (8092, 3), (800, 8)])
def test_a_rail_is_flat_after_resampling_too(toy_decoder, toy_recording, level, step, sfreq):
    recording = toy_recording(1, n_trials=8, sfreq=sfreq)
    recording = Spoiler("flat", SECOND, railed(level, step)).of(recording, 10, 22)
    assert evaluate(toy_decoder, recording).left_out == {"flat": 3}


@pytest.mark.parametrize(
    "name", ["railed", "railed in half microvolts", "loose", "humming", "only drift", "300 uV rms"]
)
def test_training_drops_such_a_channel(toy_recording, name):
    recording = EVERY[name].of(toy_recording(0, n_trials=12), 0, 60)
    spec = prepared(recording)
    assert spec.ch_names == ("C1", "C3", "C4") and spec.notes[0].endswith("decoder: C2.")
    is_flat = "Flat channels: C2." in inspect_recording(recording).warnings
    assert is_flat == (EVERY[name].cause == "flat")


def prepared(*recordings, paradigm="mi"):
    task = {"model": "", "event_map": {"a": "a", "b": "b"}, "classes": ("a", "b")}
    return prepare(recordings, 1, PARADIGMS[paradigm], **task)[0]


@pytest.mark.parametrize("name", ["zeros", "only hum", "too large", "loose", "swaying"])
def test_bad_samples_set_no_budget(toy_recording, name):
    good = toy_recording(0)
    spec = prepared(EVERY[name].of(good, 65, 110))
    assert spec.spread_uv == pytest.approx(prepared(good).spread_uv, rel=0.06)


def imported(recording):
    described = {"channels": recording.ch_names, "sfreq": 128, "band": [4, 40], "unit": "uV"}
    described |= {"window": [1, 3], "classes": ["a", "b"]}
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4 * 256, 2))
    return from_torch(model, described, recording, device="cpu").spec


@pytest.mark.parametrize("name", ["zeros", "only hum", "too large", "loose", "300 uV rms"])
def test_bad_samples_set_no_budget_of_an_imported_model(toy_recording, name):
    good = toy_recording(0)
    spec = imported(EVERY[name].of(good, 65, 110))
    assert spec.spread_uv == pytest.approx(imported(good).spread_uv, rel=0.06)


def test_an_imported_model_keeps_a_channel_that_is_always_loud(toy_recording):
    good = toy_recording(0)
    gains = np.float32([1, 25, 1, 1])
    spec = imported(replace(good, data=good.data * gains[:, None]))
    assert spec.spread_uv == pytest.approx(imported(good).spread_uv * gains, rel=1e-3)


def test_hum_that_rings_after_gaps_sets_no_budget(toy_recording):
    good = toy_recording(0, sfreq=250.0)
    data = good.data + 7 * only_hum(good.data, np.arange(good.n_times) / 250).astype(np.float32)
    data[:, 1000::1000] = np.nan
    spec = prepared(replace(good, data=data), paradigm="p300")
    assert spec.spread_uv == pytest.approx(prepared(good, paradigm="p300").spread_uv, rel=0.05)


def test_a_bad_signal_raises_no_threshold(toy_decoder, toy_recording):
    pops = Spoiler("too_large", SECOND, lambda x, t: x + 2000 * (t % 1 < 0.05))
    found = calibrate(toy_decoder.spec, [pops.of(toy_recording(0), 60, 110)])
    assert (found.repeating, found.locked, found.clean_s) == (7.5, 5, 2 * MEMORY_S)


def test_a_refusal_names_the_channel(toy_decoder, toy_recording):
    recording = toy_recording(1, n_trials=4)
    for cue, _ in recording.events:
        recording = BAD_SIGNALS["humming"].of(recording, cue / 128 + 1, cue / 128 + 1.1)
    with pytest.raises(InputError, match=r"Every trial .* \(too large a signal: C2\)"):
        toy_decoder.trials_of([recording])


def test_crafting_says_what_it_left_out(toy_decoder, toy_recording):
    recording = BAD_SIGNALS["loose"].of(toy_recording(0), 1, 27)
    result = craft_and_score(toy_decoder, recording, Goal(), method=Tlm(max_steps=1), score=False)
    assert result.template.origin["left_out"] == {"too_large": 6}
    assert "6 trial(s) were left out of crafting: 6 for too large a signal." in result.warnings


def test_a_spellers_character_goes_with_its_bad_flashes():
    decoder = train(speller_recording("ABCDEFGHI"), layout=LAYOUT, model="classical")
    recording = speller_recording("FEDCBAHG", seed=1)
    third = [at for at, label in recording.events if label.startswith("char/")][2] / recording.sfreq
    result = evaluate(decoder, BAD_SIGNALS["zeros"].of(recording, third + 1, third + 1.5))
    assert (result.speller.meant, result.speller.n_left_out) == ("FECBAHG", 1)
    assert list(result.left_out) == ["flat"]


def test_a_streams_wrong_rate_asks_for_another_decoder(toy_decoder):
    layout = Layout(ch_names=toy_decoder.spec.ch_names, sfreq=250, feed="amp")
    with pytest.raises(InputError, match=r"Record at 128 Hz, or use a decoder for 250 Hz\.$"):
        PairedDecoder(toy_decoder, layout, "the stream amp", lambda: 0.0)


def test_a_quiet_band_does_not_make_ordinary_eeg_too_large(toy_recording):
    good = toy_recording(1, n_trials=8)
    slow = good.data / 100 + np.float32(60 * np.sin(np.pi * np.arange(good.n_times) / good.sfreq))
    spec = stand_in(good, spread_uv=np.full(4, 0.1)).spec
    judge = Judge.of(spec, replace(good, data=slow))
    assert [judge.cause(cue, cue + 256) for cue, _ in good.events[1:]] == [None] * 7
