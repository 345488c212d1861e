"""Which of a run's swaps may be pooled, and names that tell its recordings apart."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ...core.live.messages import LIFE
from ..records import Change

Content = tuple[str, ...] | int  # the recordings' digests, or else the number of a replay


class Entry(NamedTuple):
    """A stored swap, with its place in the run. Both numbers count from 1."""

    number: int
    condition: int
    change: Change
    content: Content

    def recordings(self) -> list[dict[str, str]]:
        """The exported name and id of each recording of its playlist. No two have one name."""
        names, found = self.change.recordings, []
        for place, name in enumerate(names, 1):
            if len(names) == 1:
                shown = self.change.recording_name
            elif names.count(name) > 1:
                shown = f"{name} ({place} of {len(names)})"
            else:
                shown = name
            if isinstance(self.content, int):
                key = f"replay-{self.content}-{place}"
            else:
                key = self.content[place - 1][:16]
            found.append({"recording": shown, "recording_id": key})
        return found


def arrange(changes: Mapping[int, Change]) -> dict[int, Entry]:
    """Give each of a run's swaps, which are in order, its condition. The keys stay."""
    contents = _contents(changes)
    bearers: defaultdict[str, set[Content]] = defaultdict(set)
    for key, change in changes.items():
        bearers[change.recording_name].add(contents[key])

    conditions: dict[Hashable, int] = {}
    entries = {}
    for number, (key, change) in enumerate(changes.items(), 1):
        content, name = contents[key], change.recording_name
        if len(bearers[name]) > 1:
            name += f" (replay {content})" if isinstance(content, int) else f" ({content[0][:6]})"
        identity = _added(change), change.decoder, change.decoder_sha256, content
        condition = conditions.setdefault(identity, len(conditions) + 1)
        named = change.model_copy(update={"recording_name": name})
        entries[key] = Entry(number, condition, named, content)
    return entries


def _added(change: Change) -> Hashable:
    """With no template, the gain plays no part."""
    if change.template is None:
        return None
    return change.template, change.gain, change.spell


def _contents(changes: Mapping[int, Change]) -> dict[int, Content]:
    """Release 0.1.0 stored no digests, and an amplifier has none.

    A name proves nothing, so such a source is taken to be the same only until the recording
    changes or the streamer restarts.
    """
    contents: dict[int, Content] = {}
    replay, life = 0, None
    for key, change in changes.items():
        if change.what == "recording" or change.from_sample // LIFE != life:
            replay += 1
        life = change.from_sample // LIFE
        contents[key] = change.digests or replay
    return contents
