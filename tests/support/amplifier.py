"""Another program's LSL streams, made with pylsl alone."""

import threading
from contextlib import contextmanager

import numpy as np
import pylsl

from neurojam.core.confine import confine_discovery, confine_ports


@contextmanager
def amplifier(name, recording, sfreq=128):
    """Sends a recording in millivolts with no names, and its cues, at 20 times its pace."""
    confine_discovery()
    eeg = pylsl.StreamOutlet(pylsl.StreamInfo(name, "EEG", 4, sfreq, "float32", name))
    cues = pylsl.StreamOutlet(pylsl.StreamInfo(f"{name}-cues", "Markers", 1, 0, "string", name))
    confine_ports()
    stop, origin = threading.Event(), pylsl.local_clock()

    def send():
        for chunk in recording.chunks(64):
            stamps = origin + np.arange(chunk.start, chunk.stop) / sfreq
            for sample, label in chunk.events:
                cues.push_sample([label], stamps[sample - chunk.start])
            eeg.push_chunk(np.ascontiguousarray(chunk.data.T / 1000), stamps.tolist())
            if stop.wait(64 / sfreq / 20):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()
