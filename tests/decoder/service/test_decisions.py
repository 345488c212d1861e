from unittest.mock import patch

import numpy as np
from scipy import signal

from neurojam.core.live.frames import Layout, trigger_table
from neurojam.decoder import Decoder
from neurojam.decoder.pipeline import stream
from neurojam.decoder.service.decisions import Pair, PairedDecoder
from neurojam.decoder.service.service import describe


def test_each_sample_is_filtered_once_and_what_is_due_is_decided_together(
    toy_decoder, toy_recording
):
    recording = toy_recording(1, n_trials=4)
    triggers = trigger_table([recording])
    layout = Layout(ch_names=recording.ch_names, sfreq=recording.sfreq, triggers=triggers)
    paired = PairedDecoder(toy_decoder, layout, "the stream", lambda: 0.0)
    pairs = [
        Pair(*layout.unpack(layout.pack(chunk, chunk.start)), chunk, np.zeros(50))
        for chunk in recording.chunks(50)
    ]
    with (
        patch.object(stream, "sosfilt", wraps=signal.sosfilt) as sosfilt,
        patch.object(toy_decoder, "predict", wraps=toy_decoder.predict) as predict,
    ):
        decisions = paired.push(pairs)
        assert paired.bad_signal() is None
    assert len(decisions) * toy_decoder.spec.n_times > 5 * recording.n_times  # windows overlap
    n_filtered = sum(call.args[1].shape[1] for call in sosfilt.call_args_list)
    assert n_filtered == 3 * recording.n_times  # clean, jammed, and for the judge
    assert [len(call.args[0]) for call in predict.call_args_list] == [2 * len(decisions)]


def test_the_service_announces_what_the_page_shows(toy_decoder):
    spec = toy_decoder.spec.replace(paradigm="p300", defence="adversarial")
    info = describe(Decoder(spec, toy_decoder.classifier), b"", fixed=False, from_sample=0)
    assert (info.paradigm, info.evoked) == ("p300", True)
    titles = info.paradigm_title, info.model_title, info.defence_title
    assert titles == ("P300", "EEGNet", "Adversarial training")
