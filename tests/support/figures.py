"""For tests that compare the figures of a running bench."""

import math

from waiting import until


def percent(share):
    """As the pages round."""
    rounded = math.floor(100 * share + 0.5)
    if 0 < share < 1 and rounded in (0, 100):
        return ">99%" if rounded else "<1%"
    return f"{rounded}%"


def at_rest(bench):
    """Pause the replay, and give the stats once the last decisions have come."""
    bench.set("playback", paused=True)
    statuses = bench.pipeline.statuses
    until(lambda: statuses["streamer"].state == "paused")
    until(lambda: statuses["decoder"].next_index == statuses["streamer"].next_index)
    until(lambda: bench.read("runs")[0]["n_decisions"] == statuses["decoder"].decisions)
    return bench.read("stats")


def current_run(bench, part=""):
    return bench.read(f"runs/{bench.read('runs')[0]['id']}{part}")
