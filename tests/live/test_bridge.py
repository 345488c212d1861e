"""Another program's streams, made with pylsl alone."""

import time
import uuid

import numpy as np
import pylsl
import pytest

from neurojam.audit import evaluate
from neurojam.core import InputError
from neurojam.core.confine import confine_ports
from neurojam.core.eeg.spelling import by_character, evidence, flash_scores
from neurojam.core.live import messages
from neurojam.core.live.frames import INDEX
from neurojam.decoder import from_sklearn, train
from neurojam.decoder.service.service import DecoderService
from neurojam.jammer import craft
from neurojam.jammer.service import RelayService
from neurojam.streamer import ReadOptions
from neurojam.streamer.service.bridge import Bridge, BridgeOptions
from toy_speller import LAYOUT, speller_recording
from waiting import until


def outlet(name, labels, sfreq, *, unit="", kind="float32"):
    info = pylsl.StreamInfo(name, "EEG", len(labels), sfreq, kind, name)
    if all(labels):
        info.set_channel_labels(list(labels))
        info.set_channel_units(unit)
    made = pylsl.StreamOutlet(info)
    confine_ports()
    return made


def warm_up(amplifier, data, sfreq, ready):
    """Send signal, stamped in the distant past, until something is true."""

    def push():
        amplifier.push_chunk(np.ascontiguousarray(data.T[: round(sfreq / 2)]), 1.0)
        time.sleep(0.05)
        return ready()

    until(push)


@pytest.fixture
def name():
    return f"amp-{uuid.uuid4().hex[:8]}"


def test_a_stream_in_volts_is_decided_as_its_recording_is(
    rig, name, decoder, imagery, template_for
):
    recording = imagery[0]
    template, sfreq = template_for(recording, "locked", xi=3), recording.sfreq
    volts = np.vstack([recording.data[::-1] * np.float64(1e-6), np.ones(recording.n_times)])
    labels = [*(each.upper() for each in recording.ch_names[::-1]), "AUX"]
    amplifier = outlet(name, labels, sfreq, unit="volts", kind="double64")
    markers = outlet(f"{name}-cues", [""], 0, kind="string")
    feed = BridgeOptions(name, f"{name}-cues", tuple(decoder.spec.event_map), marker_wait_s=1.0)
    rig.start(lambda stop: Bridge(rig.bench, feed, stop))
    rig.start(lambda stop: RelayService(rig.bench, rig.url, stop, template))
    rig.decode(decoder)
    warm_up(amplifier, volts, sfreq, lambda: rig.status("decoder").state == "running")
    until(markers.have_consumers)

    stamps = time.time() + np.arange(recording.n_times) / sfreq  # Unix time, as muse-lsl's is.
    amplifier.push_chunk(np.ascontiguousarray(volts.T[:1]), stamps[0])
    sent = rig.status("streamer").samples_lost
    until(lambda: rig.status("streamer").samples_lost > sent + 1000)
    for first in range(1, recording.n_times, 1024):  # No marker is far ahead of the samples.
        for sample, label in recording.crop(first, first + 1024).events:
            markers.push_sample([label.upper()], stamps[sample] + 0.3 / sfreq)
        rows = slice(first, first + 1024)
        total = rig.status("streamer").samples + len(stamps[rows])
        amplifier.push_chunk(np.ascontiguousarray(volts.T[rows]), stamps[rows].tolist())
        until(lambda n=total: rig.status("streamer").samples >= n)

    expected = evaluate(decoder, [recording], template).trials

    def trials():
        return [(each.label, each.clean, each.jammed) for each in rig.decisions() if each.label]

    until(lambda: len(trials()) == len(expected))
    assert trials() == [(trial.label, trial.clean, trial.attacked) for trial in expected]
    assert rig.status("streamer").markers_late == 0
    markers.push_sample(["left"], stamps[100])
    until(
        lambda: (
            amplifier.push_sample(volts[:, 0], stamps[-1]) or rig.status("streamer").markers_late
        )
    )
    assert "1 late marker" in rig.status("streamer").detail


def test_a_speller_in_free_use_is_made_to_spell_on_another_programs_stream(rig, name):
    """Its markers say only what flashed, in a spelling of their own."""
    seen, unseen = speller_recording("ABCDEFGHI"), speller_recording("FED", seed=1)
    decoder = train(seen, layout=LAYOUT, model="classical")
    template = craft(decoder, seen, xi=3, method="tlm")
    amplifier = outlet(name, unseen.ch_names, unseen.sfreq, unit="microvolts")
    markers = outlet(f"{name}-cues", [""], 0, kind="string")
    feed = BridgeOptions(name, f"{name}-cues", decoder.spec.cue_labels, marker_wait_s=1.0)
    rig.start(lambda stop: Bridge(rig.bench, feed, stop))
    rig.jam()
    rig.decode(decoder)
    warm_up(amplifier, unseen.data, unseen.sfreq, lambda: rig.status("decoder").state == "running")
    until(markers.have_consumers)
    sha256 = rig.offer(template.to_bytes())
    assert "no key for 'Z'" in rig.ask(messages.Swap(sha256=sha256, spell="HZ")).reason
    swap = rig.ask(messages.Swap(sha256=sha256, spell="hi")).swap

    stamps = time.time() + np.arange(unseen.n_times) / unseen.sfreq
    lost = rig.status("streamer").samples_lost
    amplifier.push_chunk(np.ascontiguousarray(unseen.data.T[:1]), stamps[0])
    until(lambda: rig.status("streamer").samples_lost > lost + 1000)
    for first in range(1, unseen.n_times, 1024):
        for sample, label in unseen.crop(first, first + 1024).events:
            if not label.startswith("char"):
                markers.push_sample([label.split("/")[1].replace("col", "Column ")], stamps[sample])
        rows = slice(first, first + 1024)
        total = rig.status("streamer").samples + len(stamps[rows])
        amplifier.push_chunk(np.ascontiguousarray(unseen.data.T[rows]), stamps[rows].tolist())
        until(lambda n=total: rig.status("streamer").samples >= n)

    speller = decoder.spec.speller
    until(lambda: sum(bool(each.flash) for each in rig.decisions()) == 3 * speller.n_flashes)
    trials = [each for each in rig.decisions() if each.flash]
    flashes = [each.flash for each in trials]
    scores = flash_scores([(d.clean_probabilities, d.jammed_probabilities) for d in trials], 1).T
    keys = [evidence(speller, flashes[n], scores[:, n]).argmax(1) for n in by_character(flashes)]
    assert ["".join(speller.keys[k] for k in side) for side in np.array(keys).T] == ["FED", "HIH"]
    assert {each.label for each in trials} == {None}
    wanted = [(each.swap, each.start, each.key) for each in rig.heard[messages.Wanted]]
    starts = sorted({flash.start for flash in flashes})
    assert wanted == [(swap.id, start, key) for start, key in zip(starts, "HIH", strict=True)]


def test_a_bare_stream_of_counts_is_named_scaled_and_followed_through_a_restart(
    rig, name, recording
):
    counts = np.rint(recording.data * 4).astype(np.int16)
    feed = BridgeOptions(name, reading=ReadOptions.of(unit=0.25, names="C3,-,C4"))
    rig.start(lambda stop: Bridge(rig.bench, feed, stop))
    firsts = []
    for _ in range(2):
        amplifier = outlet(name, [""] * 3, 100, kind="int16")
        warm_up(amplifier, counts, 100, lambda: rig.status("streamer").state == "running")
        inlet = rig.open("raw")
        warm_up(amplifier, counts, 100, lambda inlet=inlet: len(inlet.pull(0.1)[0]))
        amplifier.push_chunk(np.ascontiguousarray(counts.T[500:501]), 5.0)
        wanted = counts[[0, 2], 500] / 4
        until(lambda i=inlet, w=wanted: (i.pull(0.1)[0][:, :INDEX] == w).all(axis=1).any())
        assert (inlet.layout.ch_names, inlet.layout.feed) == (("C3", "C4"), name)
        firsts.append(inlet.layout.first_index)
        del amplifier
        until(lambda: f"for the stream {name}" in rig.status("streamer").detail)
    assert firsts[1] > firsts[0] + 50


@pytest.mark.parametrize(
    ("stream", "timing", "cause"),
    [
        ({"sfreq": 0}, "free", "no regular rate"),
        ({"labels": ["ECG", "EOG", "AUX"]}, "free", "holds no EEG"),
        ({"unit": "V"}, "free", "cannot be EEG.*`unit`"),
        ({"sfreq": 250}, "free", "100 Hz, but the stream amp-.* has 250 Hz"),
        ({"labels": ["C3", "Pz", "C4"]}, "free", "needs Cz, which the stream amp-.* lacks"),
        ({}, "locked", "carries none of them"),
    ],
)
def test_a_stream_that_does_not_fit_is_refused(
    rig, name, recording, template_for, stream, timing, cause
):
    amplifier = outlet(name, **{"labels": recording.ch_names, "sfreq": 100} | stream)
    template = template_for(recording, timing)
    services = [
        rig.start(lambda stop: Bridge(rig.bench, BridgeOptions(name), stop)),
        rig.start(lambda stop: RelayService(rig.bench, rig.url, stop, template)),
    ]
    warm_up(amplifier, recording.data, 400, lambda: any(each.done() for each in services))
    with pytest.raises(InputError, match=cause):
        next(each for each in services if each.done()).result()


class Loud:
    """A classifier whose unpickling shows."""

    classes_ = (0, 1)
    loaded = 0

    def predict_proba(self, windows):
        return np.full((len(windows), 2), 0.5)

    def __reduce__(self):
        return unpickle, ()


def unpickle():
    Loud.loaded += 1
    return Loud()


def test_the_decoder_service_never_runs_code_that_it_fetched(rig, toy_recording):
    described = {"channels": ["C1"], "sfreq": 128, "band": [8, 30], "window": [0, 1], "unit": "uV"}
    content = from_sklearn(Loud(), described | {"classes": "a b"}, [toy_recording()]).to_bytes()
    rig.link.send(messages.WantedDecoder(sha256=rig.offer(content)))
    service = rig.start(lambda stop: DecoderService(rig.bench, rig.url, stop, trust_code=True))
    with pytest.raises(InputError, match="holds a pickle"):
        service.result(60)
    assert not Loud.loaded


def test_a_source_that_is_late_from_the_start_is_named_with_its_age(rig, name):
    amplifier, lag_s = outlet(name, ["C3", "C4"], 100, unit="microvolts"), 6
    noise = np.random.default_rng(0).normal(0, 15, (25, 2)).astype(np.float32)
    rig.start(lambda stop: Bridge(rig.bench, BridgeOptions(name), stop))

    def status():
        amplifier.push_chunk(noise, pylsl.local_clock() - lag_s)
        time.sleep(0.05)
        return rig.status("streamer").describe()

    until(lambda: status() == "running with a source that is 6 s late")
    lag_s = 0.8  # a long burst of Bluetooth
    until(lambda: status() == "running")
    until(lambda: rig.status("streamer").describe().endswith("which are over 2 s late"))
