from dataclasses import replace

import numpy as np
import pytest

from neurojam.core import InputError
from neurojam.core.recording import check_distinct


@pytest.mark.parametrize("size", [1, 576, 10**6])
def test_chunks_hold_every_sample_and_event_once(toy_recording, size):
    recording = toy_recording(n_trials=3).crop(128, 1500)
    chunks = list(recording.chunks(size))
    np.testing.assert_array_equal(np.hstack([chunk.data for chunk in chunks]), recording.data)
    assert sum((chunk.events for chunk in chunks), ()) == recording.events
    assert all(c.start <= event.sample < c.stop for c in chunks for event in c.events)


def test_a_recording_is_recognised_by_its_data(toy_recording):
    recording = toy_recording()
    head, tail = recording.crop(0, 5000), recording.crop(5000, recording.stop)
    assert replace(recording, name="copy").overlaps(recording.source)
    assert recording.overlaps(head.source)
    assert not tail.overlaps(head.source)
    assert not toy_recording(1).overlaps(recording.source)
    with pytest.raises(InputError, match="same data"):
        check_distinct([recording, replace(recording, name="copy")])
