"""A stretch of another program's clean stream, as a recording in memory."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...core import Chunk, InputError, Progress, Recording
from ...core.live.address import BenchAddress
from ...core.live.frames import Layout
from ...core.live.lsl import Inlet, open_own

IDLE_S = 0.25
LEAD_S = 3.0  # kept before the first cue, for a filter to settle
MAX_GAP_S = 10.0  # After a longer one it may be another experiment.


def await_feed(bench: BenchAddress, progress: Progress) -> Inlet:
    """Subscribe to the bench's raw stream, once there is one."""
    while not (inlet := open_own(bench, "raw")):
        progress(0, "waiting for the stream")
    if inlet.layout.feed is None:
        raise InputError(
            "The stream is a replay, so what is recorded of it would come again and be tested on. "
            "Name recordings to craft on and to test on."
        )
    return inlet


def capture(inlet: Inlet, seconds: float, progress: Progress, *, from_cue: bool) -> Recording:
    """The next ``seconds`` of a stream. Samples that were lost are missing in it, and do not count.

    It begins again after a long gap, or once it has lost as much as it is to record.

    Args:
        inlet: From ``await_feed``. If its stream ends first, ``StreamLost`` is raised.
        seconds: How much to record.
        progress: Is told the share that has been recorded.
        from_cue: Whether to wait for a cue, and to begin just before it.
    """
    layout, chunks = inlet.layout, deque[Chunk]()
    wanted, n_received, waiting = seconds * layout.sfreq, 0, from_cue
    while waiting or n_received < wanted:
        frames, _ = inlet.pull(IDLE_S)
        for block in layout.unpack(frames) if len(frames) else ():
            chunk = block.chunk
            if chunks:
                gap_s = (chunk.start - chunks[-1].stop) / layout.sfreq
                n_lost = chunk.start - chunks[0].start - n_received
                if gap_s > MAX_GAP_S or n_lost > wanted:
                    chunks.clear()
                    n_received, waiting = 0, from_cue
            chunks.append(chunk)
            n_received += _count(chunk)
            waiting = waiting and not chunk.events
            while waiting and chunk.stop - chunks[0].stop > LEAD_S * layout.sfreq:
                n_received -= _count(chunks.popleft())
        if waiting:
            progress(0, f"waiting for a cue on {layout.feed}")
        else:
            progress(min(n_received / wanted, 1), f"recording {seconds:g} s of {layout.feed}")
    return _joined(chunks, layout)


def _count(chunk: Chunk) -> int:
    """Its samples, but for those that are missing on every channel."""
    return int(np.isfinite(chunk.data).any(axis=0).sum())


def _joined(chunks: Sequence[Chunk], layout: Layout) -> Recording:
    start = chunks[0].start
    data = np.full((len(layout.ch_names), chunks[-1].stop - start), np.nan, np.float32)
    for chunk in chunks:
        data[:, chunk.start - start : chunk.stop - start] = chunk.data
    events = tuple(event for chunk in chunks for event in chunk.events)
    name = f"the stream {layout.feed}"
    return Recording(name, data, layout.sfreq, layout.ch_names, events, layout.simulated, start)
