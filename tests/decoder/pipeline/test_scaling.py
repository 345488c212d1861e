from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from neurojam.audit.evaluation import trial_windows
from neurojam.decoder import Decoder, Windower
from neurojam.decoder.pipeline.stream import MovingStandardiser
from neurojam.jammer import Tlm, craft
from neurojam.jammer.placement import placement_for

QUICK = Tlm(max_steps=5)


def with_scaling(decoder, scaling):
    return Decoder(decoder.spec.replace(scaling=scaling), decoder.classifier)


def inputs(decoder, recording, template=None):
    batches = trial_windows(decoder, recording, template)
    return np.stack([window.data for batch in batches for window in batch])


def test_moving_standardisation_follows_its_definition():
    signal = np.random.default_rng(0).normal(0.5, 3, (1, 400)).astype(np.float32)
    mean, variance, expected = 0.0, 1.0, []
    for value in signal[0].tolist():
        mean += 1e-3 * (value - mean)
        variance += 1e-3 * ((value - mean) ** 2 - variance)
        expected.append((value - mean) / variance**0.5)
    np.testing.assert_allclose(MovingStandardiser(1, 1).push(signal)[0], expected, rtol=1e-5)


@given(scaling=st.sampled_from(["zscore", "moving"]), size=st.integers(5, 900))
def test_a_stream_in_any_chunks_gives_the_training_windows(
    toy_decoder, toy_recording, scaling, size
):
    decoder, recording = with_scaling(toy_decoder, scaling), toy_recording(n_trials=2)
    windower = Windower(decoder.spec, recording.ch_names, recording.sfreq, sliding=False)
    streamed = [window.data for chunk in recording.chunks(size) for window in windower.push(chunk)]
    trials = decoder.trials_of([recording])
    np.testing.assert_allclose(streamed, trials.windows[trials.decisive], atol=1e-6)


# The running variance has not reached its steady state in so short a recording.
@pytest.mark.parametrize(("scaling", "error"), [("zscore", 0.01), ("moving", 0.25)])
def test_crafting_sees_the_template_through_the_scaling(toy_decoder, toy_recording, scaling, error):
    decoder, recording = with_scaling(toy_decoder, scaling), toy_recording(1, n_trials=8)
    recording = replace(recording, data=2 * recording.data)
    template = craft(decoder, [recording], target="b", timing="locked", xi=0.5, settings=QUICK)
    examples = decoder.examples([recording], "stream")
    decisive = torch.from_numpy(np.unique(examples.trial, return_index=True)[1])
    place = placement_for(template, decoder.spec, examples, [recording])
    delta, which = place(torch.from_numpy(template.pattern / 0.5)[None], np.arange(8), None)
    expected = examples.logits(decisive, 0.5 * delta, which)[0]

    clean, jammed = (
        decoder.logits(torch.from_numpy(inputs(decoder, recording, added)))
        for added in (None, template)
    )
    assert (expected - jammed).norm() < error * (jammed - clean).norm()
