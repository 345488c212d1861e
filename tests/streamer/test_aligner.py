from itertools import pairwise

import numpy as np
from hypothesis import given, strategies as st

from neurojam.streamer.service.aligner import Aligner

STAMPS = 1000 + np.arange(200) / 100
DATA = np.arange(200, dtype=np.float32)[None]


@given(
    cuts=st.sets(st.integers(1, 199), max_size=40),
    markers=st.dictionaries(st.integers(0, 199), st.floats(-0.5, 0.045), max_size=20),
    error=st.floats(-0.004, 0.004),
)
def test_a_marker_within_the_wait_lands_on_its_sample(cuts, markers, error):
    aligner, events, data = Aligner(100, ["go"], 0.05), [], []
    arrivals = [(STAMPS[n] + delay, n, None) for n, delay in markers.items()]
    arrivals += [(STAMPS[b - 1], a, b) for a, b in pairwise([0, *sorted(cuts), 200])]
    for now, first, stop in [*sorted(arrivals, key=lambda each: each[0]), (2000, 0, None)]:
        for chunk, _ in aligner.release(now):
            events += chunk.events
            data.append(chunk.data)
        if stop:
            aligner.add_samples(DATA[:, first:stop], STAMPS[first:stop], now)
        else:
            aligner.add_marker(STAMPS[first] + error, "GO" if now < 2000 else "no cue")
    assert events == [(sample, "go") for sample in sorted(markers)]
    assert (aligner.n_late, aligner.n_lost) == (0, 0)
    np.testing.assert_array_equal(np.hstack(data), DATA)


def test_late_markers_and_lost_samples_are_counted():
    aligner = Aligner(100, ["a", "b"], 0.0)
    aligner.add_marker(999.0, "a")  # Before the start.
    aligner.add_samples(DATA[:, :50], STAMPS[:50], 0)
    assert [chunk.events for chunk, _ in aligner.release(0)] == [()]
    assert aligner.n_late == 0

    late, lost, other_clock = STAMPS[40], STAMPS[100], 1e6
    for stamp in (late, lost, other_clock):
        aligner.add_marker(stamp, "a")
    for label in "ab":
        aligner.add_marker(STAMPS[159], label)
    kept = np.r_[50:60, 150:160]
    aligner.add_samples(DATA[:, kept], STAMPS[kept], 0)
    aligner.add_samples(DATA[:, 160:], STAMPS[160:], 0)
    chunks = [(chunk.start, chunk.events) for chunk, _ in aligner.release(0)]
    assert chunks == [(50, ()), (150, ((159, "a"),)), (160, ((160, "b"),))]
    assert (aligner.n_late, aligner.n_lost) == (3, 90)


def test_markers_of_one_time_keep_their_order():
    aligner = Aligner(100, ["1", "200"], 0)
    for label in "200", "1":
        aligner.add_marker(STAMPS[5], label)
    aligner.add_samples(DATA, STAMPS, 0)
    ((chunk, _),) = aligner.release(0)
    assert chunk.events == ((5, "200"), (6, "1"))


def test_stamps_that_jump_back_and_return_lose_no_seconds():
    aligner = Aligner(100, [], 0)
    aligner.add_samples(DATA, STAMPS - np.repeat([0, 6, 6, 0], 50), 0)
    assert [chunk.start for chunk, _ in aligner.release(0)] == [0, 51, 152]
    assert aligner.n_lost == 2  # Each jump is a seam.
