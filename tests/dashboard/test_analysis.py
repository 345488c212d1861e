from dataclasses import replace

import numpy as np
import pytest

from neurojam.core.live.messages import Preview
from neurojam.dashboard.state.analysis import RecentSignal, analyse
from neurojam.decoder import PARADIGMS, Preprocessing


def tone(hertz, n_times):
    return np.sin(2 * np.pi * hertz * np.arange(n_times) / 100)


def recent(signal, size=7, names=("C3", "C4")):
    found = RecentSignal()
    for index in range(0, signal.shape[1], size):
        raw = signal[:, index : index + size].astype("<f4").tobytes()
        fields = {"step": 1, "segment": 0, "sfreq": 100, "ch_names": names, "events": ()}
        found.add(Preview(index=index, clean=raw, jammed=raw, **fields))
    return list(found.seconds), found.last


@pytest.mark.parametrize("size", [7, 256])
def test_known_tones_give_known_figures_whatever_lies_outside_the_band(template, size):
    template = replace(template, pattern=np.tile(0.2 * tone(20, 50), (2, 1)))  # 2 and 4 µV
    eeg = np.outer([20, 40], tone(10, 1000)) + 300 * tone(45, 1000) + 5000
    eeg[:, 300:400] *= 100  # an artefact
    found = analyse(template, *recent(eeg, size), (4, 40))
    assert (found.against.seconds, found.against.spr_db) == (9, pytest.approx(20, abs=0.01))
    assert found.against.hertz[np.argmax(found.against.template)] == 20
    left, right = found.sites
    assert (left.rms_uv, right.rms_uv) == pytest.approx((2 / 2**0.5, 4 / 2**0.5), rel=1e-3)
    assert left.x == pytest.approx(-right.x)
    assert right.x == pytest.approx(0.5, abs=0.05)
    assert np.allclose(found.waveform, np.outer([2, 4], tone(20, 50)), atol=1e-3)


def test_hum_that_the_decoder_stops_does_not_make_a_template_seem_quieter(template):
    template = replace(template, pattern=np.tile(0.2 * tone(20, 50), (2, 1)))
    eeg = np.outer([20, 40], tone(10, 1000)) + 300 * tone(40, 1000)  # 60 Hz, folded at 100 Hz
    steps = Preprocessing.of(PARADIGMS["mi"], 100)
    found = analyse(template, *recent(eeg), steps.band, steps.stop_bands).against
    assert (found.stop_bands, found.spr_db) == ([(36, 40)], pytest.approx(20, abs=0.01))


@pytest.mark.parametrize(("n_times", "names"), [(399, ("C3", "C4")), (1000, ("A", "B"))])
def test_too_little_signal_or_another_cap_gives_no_ratio(template, n_times, names):
    eeg = np.outer([20, 40], tone(10, n_times))
    found = analyse(template, *recent(eeg, names=names), (4, 40))
    assert found.against is None
    assert [site.budget_uv for site in found.sites] == pytest.approx([2, 4])
