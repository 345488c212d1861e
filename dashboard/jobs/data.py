"""The EEG that the page's jobs work on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from ... import audit
from ...core import InputError, Progress, Recording, listing, silent
from ...core.storage import file_hash
from ...streamer import as_recordings
from ..errors import hiding_folders_of
from .contents import contents_of
from .feed import Feed

if TYPE_CHECKING:
    from ...decoder import Decoder


@dataclass(frozen=True)
class JobData:
    """Names recordings as the command line does. Only a worker reads them.

    Attributes:
        craft_on: Those that the first decoder was made from. Only the parts that it saw are used.
        spare: Others to craft on, whole.
        test_on: Those to test on, as far as nothing was made from them.
        feed: Where to record what the recordings do not give.
    """

    craft_on: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()
    test_on: tuple[str, ...] = ()
    feed: Feed | None = None

    @property
    def records_to_craft(self) -> bool:
        return bool(self.feed and not (self.craft_on or self.spare))

    @property
    def records_to_test(self) -> bool:
        return bool(self.feed and not self.test_on)

    def digest(self) -> str:
        """It is the same only for the same EEG. A stream is that only within a dashboard's run."""
        uses = (self.craft_on, self.spare, self.test_on)
        contents = [[contents_of(source) for source in sources] for sources in uses]
        records = self.records_to_craft or self.records_to_test
        run = self.feed.run if self.feed and records else None
        return file_hash(json.dumps([contents, run]).encode())

    def why_no_crafting(self) -> str | None:
        if self.craft_on or self.spare or self.feed:
            return None
        return "There is no data to craft or train on. Start `serve` with --craft-on."

    def why_no_testing(self) -> str | None:
        if self.test_on or self.feed:
            return None
        return "There is no held-out data to test on. Start `serve` with --test-on."

    def training(self) -> list[Recording]:
        """Those that the first decoder was made from, whole."""
        return _read(self.craft_on)

    def crafting(
        self, victim: "Decoder", progress: Progress = silent, *, for_audit: bool = False
    ) -> list[Recording]:
        """What templates are crafted on, which is never what is tested on.

        An audit needs true classes, and makes no use of where the decoder's validation began.
        """
        if self.feed and self.records_to_craft:
            return [self.feed.crafting(victim, progress, needs_cues=for_audit)]
        seen = audit.training_data(victim, self.training(), joined=for_audit)
        return seen + _read(self.spare)

    def held_out(self, victim: "Decoder", progress: Progress = silent) -> list[Recording]:
        """What to test on. It shares no sample with ``crafting``, nor with the victim's data."""
        if reason := self.why_no_testing():
            raise InputError(reason)
        if self.feed and self.records_to_test:
            return [self.feed.held_out(victim, progress)]
        recordings = _read(self.test_on)
        crafted_on = [each.source for each in _read(self.spare)]
        if parts := audit.unseen_parts(victim.spec, recordings, crafted_on):
            return parts
        raise InputError(
            f"No trial of {listing(each.source.name for each in recordings)} is left to test on, "
            "once all that went into the decoder or is crafted on is set aside. Give "
            "`serve --test-on` a recording of the same task that played no part in either."
        )


def _read(sources: Sequence[str]) -> list[Recording]:
    """Their names lose the folders, since results and errors go to every viewer."""
    recordings: list[Recording] = []
    for source in sources:
        with hiding_folders_of(source):
            recordings += as_recordings([source])
    return [replace(each, name=PurePath(each.name).name) for each in recordings]
