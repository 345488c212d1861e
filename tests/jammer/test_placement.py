"""Crafting must see exactly the perturbation that the renderer and the filter produce."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from neurojam.core import Event
from neurojam.core.eeg.victim import Examples
from neurojam.decoder import PARADIGMS, DecoderSpec, Preprocessing, Windower
from neurojam.jammer import Renderer, TemplateOptions, noise_like
from neurojam.jammer.placement import placement_for
from toy_speller import spec_of, speller_recording


@pytest.fixture(params=[("mi", 160.0), ("p300", 250.0)])
def bench(request, toy_recording):
    """A silent recording with irregular, overlapping cues, and a decoder's description."""
    paradigm, sfreq = request.param
    recording = toy_recording(n_trials=12, sfreq=sfreq)
    cues = 2000 + np.cumsum(np.random.default_rng(0).integers(30, 90, 12))
    events = tuple(Event(int(cue), "ab"[cue % 2]) for cue in cues)
    recording = replace(recording, data=np.zeros_like(recording.data), events=events)
    spec = DecoderSpec(
        model="eegnet",
        paradigm=paradigm,
        ch_names=recording.ch_names,
        spread_uv=[3, 4, 5, 6],
        preprocessing=Preprocessing.of(PARADIGMS[paradigm], sfreq),
        event_map={"a": "a", "b": "b"},
        classes=("a", "b"),
    )
    return spec, recording


def placed(spec, recording, **options):
    """A noise template with these options, and its placement in the recording's trials."""
    template = noise_like(TemplateOptions(**options).empty_template(spec))
    cues = np.array([event.sample for event in recording.events])
    examples = Examples(None, None, torch.device("cpu"), None, None, 0 * cues, cues)
    return template, placement_for(template, spec, examples, [recording])


def streamed(spec, recording, template, sliding=False):
    (chunk,) = recording.chunks(10**6)
    jammed = Renderer(template, spec.ch_names, spec.sfreq).push(chunk)
    return Windower(spec, spec.ch_names, spec.sfreq, sliding=sliding).push(jammed)


def test_free(bench):
    spec, recording = bench
    template, placement = placed(spec, recording, timing="free", n_samples=75)
    for window in streamed(spec, recording, template):
        delta = placement.at(torch.from_numpy(template.pattern)[None], window.start % 75)
        np.testing.assert_allclose(delta[0], window.data, atol=0.01)


def test_locked_with_overlapping_copies(bench):
    spec, recording = bench
    template, placement = placed(spec, recording, timing="locked")
    delta, which = placement(torch.from_numpy(template.pattern)[None], np.arange(12), None)
    expected = [window.data for window in streamed(spec, recording, template)]
    np.testing.assert_allclose(delta[0, which], expected, atol=0.01)


@pytest.mark.parametrize("is_chosen", [True, False])
def test_chosen_is_what_the_stream_gives_for_some_key_that_agrees(is_chosen):
    recording = speller_recording("A", repetitions=3)
    spec = spec_of(recording)
    recording = replace(recording, data=np.zeros_like(recording.data))
    flashes, keys = spec.speller.flashes(recording), spec.speller.keys
    template = noise_like(TemplateOptions().empty_template(spec))
    cues = np.array([flash.sample for flash in flashes])
    examples = Examples(None, None, torch.device("cpu"), None, None, 0 * cues, cues)
    delta, _ = placement_for(template, spec, examples, [recording]).at(
        torch.from_numpy(template.pattern)[None],
        np.arange(len(cues)),
        np.full(len(cues), is_chosen),
        np.random.default_rng(0),
    )
    by_key = [[w.data for w in streamed(spec, recording, template.spelling(key))] for key in keys]
    matches = abs(np.array(by_key) - delta[0].numpy()).max((2, 3)).T < 0.01
    assert (matches & (spec.speller.mask(flashes) == is_chosen)).any(1).all()


def test_mini_has_the_power_that_it_has_on_the_stream(bench):
    spec, recording = bench
    template, placement = placed(spec, recording, timing="mini")
    rng = np.random.default_rng(0)
    patterns = torch.from_numpy(template.pattern)[None]
    drawn = torch.cat([placement(patterns, None, rng)[0] for _ in range(300)])
    expected = np.mean([w.data**2 for w in streamed(spec, recording, template, sliding=True)])
    assert float(drawn.square().mean()) == pytest.approx(expected, rel=0.12)
