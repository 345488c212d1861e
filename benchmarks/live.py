"""A whole bench on noise, for the benchmarks of the live path."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import mne
import numpy as np

from neurojam.audit.launcher import launch
from neurojam.audit.live import swap_in
from neurojam.core import Event, Recording, Template
from neurojam.core.live.messages import Decisions, Playback
from neurojam.core.live.mqtt import MqttClient


def noise(n_channels: int, sfreq: float, seconds: float) -> Recording:
    """White noise with a cue every 4 s. What a signal holds changes no delay."""
    n_times = round(seconds * sfreq)
    data = 20 * np.random.default_rng(0).standard_normal((n_channels, n_times), np.float32)
    cues = range(round(sfreq), n_times, round(4 * sfreq))
    events = tuple(Event(cue, "ab"[number % 2]) for number, cue in enumerate(cues))
    return Recording("noise", data, sfreq, tuple(f"E{row}" for row in range(n_channels)), events)


def free_template(recording: Recording) -> Template:
    names, sfreq = recording.ch_names, recording.sfreq
    pattern = np.random.default_rng(1).uniform(-0.2, 0.2, (len(names), round(2 * sfreq)))
    spread_uv = np.full(len(names), 10, np.float32)
    return Template(
        pattern.astype(np.float32), spread_uv, names, sfreq, 0.2, "free", "stream", "noise", None
    )


@dataclass(frozen=True)
class Session:
    latency_ms: np.ndarray  # (n_decisions,), from the last sample being sent
    lag_ms: np.ndarray  # (n_decisions,), arrival minus the signal's own time, plus a constant
    sent: int
    lost: int


def run_bench(n_channels: int, sfreq: float, seconds: float, device: str = "auto") -> Session:
    """The whole bench in real time, with EEGNet and a free template."""
    from neurojam.decoder import train

    recording = noise(n_channels, sfreq, 66)
    arrivals = []
    with tempfile.TemporaryDirectory() as folder:
        decoder, source = Path(folder, "decoder.safetensors"), Path(folder, "noise_raw.fif")
        train([recording], paradigm="mi", max_steps=1, device="cpu").save(decoder)
        info = mne.create_info(list(recording.ch_names), sfreq, "eeg")
        raw = mne.io.RawArray(recording.data * 1e-6, info, verbose="error")
        samples, labels = zip(*recording.events, strict=True)
        raw.set_annotations(mne.Annotations(np.divide(samples, sfreq), 0, labels))
        raw.save(source, verbose="error")

        def note(message: Decisions) -> None:
            now = time.monotonic()
            arrivals.extend((d.latency_ms, now - d.index / sfreq) for d in message.decisions)

        options = {"home": Path(folder), "loop": True, "hold": True, "device": device}
        with (
            launch(decoder, [str(source)], **options) as bench,
            MqttClient(bench.address, None, {Decisions: note}) as link,
        ):
            statuses = bench.statuses
            swap_in(bench.url, free_template(recording))
            bench.wait(lambda: statuses["streamer"].samples >= seconds * sfreq, timeout=3 * seconds)
            link.send(Playback(paused=True))
            bench.wait(lambda: statuses["streamer"].state == "paused", timeout=60)
            sent = statuses["streamer"].samples
            bench.wait(lambda: statuses["decoder"].next_index >= sent, timeout=60)
            lost = sent - statuses["decoder"].samples
    latency_ms, lag_s = np.transpose(arrivals)
    return Session(latency_ms, 1e3 * lag_s, sent, lost)
