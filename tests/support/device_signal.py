"""The signal and the cues that the tests of makers' files write, and expect to read back."""

import numpy as np

from device_files import write_edf

SFREQ, N = 128, 1280
SAMPLES, TIMES, ZEROS = np.arange(N), np.arange(N) / SFREQ, np.zeros(N, int)
NOISE = np.rint(np.random.default_rng(0).normal(0, 15, (16, N)) * 4) / 4
CUES = ((256, "1"), (512, "1"), (896, "2"))
CODES = np.bincount([256, 512, 896, 896], minlength=N)
UNIX = 1_600_000_000
EMOTIV = dict(zip(("AF3", "T7", "Pz", "T8", "AF4"), 4000 + NOISE, strict=False))
CENTRAL = dict(zip(("C3", "Cz", "C4"), NOISE, strict=False))


def check(recording, eeg=CENTRAL, events=CUES, sfreq=SFREQ, bad=(), notes=0):
    assert (recording.sfreq, recording.ch_names) == (sfreq, tuple(eeg)), recording
    assert (recording.events, recording.bad_spans) == (events, bad), recording.events
    np.testing.assert_allclose(recording.data, list(eeg.values()), atol=1e-3)
    assert len(recording.notes) == notes, recording.notes


def emotiv_edf(path, **changes):
    columns = {"TIME_STAMP_s": TIMES // 1, "TIME_STAMP_ms": TIMES % 1 * 1000 // 1}
    columns |= {"COUNTER": SAMPLES % 128, "INTERPOLATED": ZEROS, **EMOTIV}
    columns |= {"RAW_CQ": 500 + NOISE[5] // 1, "BATTERY": ZEROS + 4, "MarkerIndex": CODES > 0}
    columns |= {"MarkerType": CODES > 0, "MarkerValueInt": CODES, "MARKER_HARDWARE": ZEROS}
    columns |= {"CQ_AF3": ZEROS + 4, "FwBufferSize": ZEROS, "MOT_Q0": NOISE[6] // 1}
    return write_edf(path, columns | changes, 10, steps=dict.fromkeys(EMOTIV, 0.25))
