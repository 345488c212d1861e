"""The streamer service: a replay of recordings, or another program's stream."""

from .bridge import Bridge, BridgeOptions
from .capturing import await_feed, capture
from .replay import CONSUMERS, Playlist, ReplayService, check_speed

__all__ = [
    "CONSUMERS",
    "Bridge",
    "BridgeOptions",
    "Playlist",
    "ReplayService",
    "await_feed",
    "capture",
    "check_speed",
]
