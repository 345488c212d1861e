"""The timestamps of a stream from a host that was started at another time than ours."""

import numpy as np
import pylsl
import pytest
from pylsl.util import LostError

from neurojam.core.confine import confine_discovery
from neurojam.core.live import lsl

UPTIME_S, TIME_OF_DAY_S = 5000.0, 1.8e9  # now, on this host
AGES_S = np.array([6.0, 0.0])


class RemoteInlet:
    """pylsl's inlet, as it behaves when the sender's LSL clock is ``ahead_s`` ahead of ours."""

    ahead_s, stamps, is_lost = 0.0, (), False

    def __init__(self, info, *, processing_flags, **_):
        self._info, self._is_synced = info, processing_flags & pylsl.proc_clocksync

    def open_stream(self, timeout):
        pass

    def info(self, timeout):
        return self._info

    def time_correction(self, timeout):
        if self.is_lost:
            raise LostError
        return -self.ahead_s

    def pull_chunk(self, *_, **__):
        stamps = self.stamps - self.ahead_s if self._is_synced else self.stamps
        return [[1]] * len(stamps), list(stamps)


@pytest.fixture(params=[(256, "float32"), (0, "string")], ids=["samples", "markers"])
def info(request, monkeypatch):
    confine_discovery()
    monkeypatch.setattr(pylsl, "StreamInlet", RemoteInlet)
    monkeypatch.setattr(lsl, "clock", lambda: UPTIME_S)
    monkeypatch.setattr(lsl.time, "time", lambda: TIME_OF_DAY_S)
    return pylsl.StreamInfo("remote", "", 1, *request.param, "remote")


@pytest.mark.parametrize("ahead_s", [0.0, 3600.0, -3600.0])
@pytest.mark.parametrize("is_unix", [True, False], ids=["Unix time", "LSL's clock"])
def test_stamps_keep_their_true_age(info, monkeypatch, ahead_s, is_unix):
    now = TIME_OF_DAY_S if is_unix else UPTIME_S + ahead_s
    monkeypatch.setattr(RemoteInlet, "ahead_s", ahead_s)
    monkeypatch.setattr(RemoteInlet, "stamps", now - AGES_S)
    _, stamps = lsl.ForeignInlet(info).pull(0)
    assert UPTIME_S - stamps == pytest.approx(AGES_S, abs=1e-6)


def test_a_drifting_clock_is_followed_up_to_the_last_rows(info):
    inlet = lsl.ForeignInlet(info)
    inlet._inlet.ahead_s, inlet._inlet.stamps = 0.5, UPTIME_S + 0.5 - AGES_S
    assert UPTIME_S - inlet.pull(0)[1] == pytest.approx(AGES_S)
    inlet._inlet.is_lost = True
    assert UPTIME_S - inlet.pull(0)[1] == pytest.approx(AGES_S)
