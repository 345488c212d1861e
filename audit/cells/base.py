"""What the engine knows of a cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import Progress, Recording, Template, silent
from ...core.storage import file_hash, pack, unpack
from ..study import Segment
from .memo import Memo

if TYPE_CHECKING:
    from ...decoder import Decoder

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Output:
    """A cell's result: arrays, and facts that JSON can hold. Only a user's own model is code."""

    arrays: Mapping[str, np.ndarray]
    facts: Mapping[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        return pack("cell", FORMAT_VERSION, self.arrays, self.facts)

    @cached_property
    def digest(self) -> str:
        return file_hash(self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Output":
        with unpack(content, "cell", FORMAT_VERSION, source="A stored cell") as (arrays, facts):
            return cls(arrays, facts)

    def decoder(self, name: str, device: str, *, trust_code: bool = False) -> "Decoder":
        from ...decoder import Decoder

        return Decoder.from_bytes(self.arrays[name].tobytes(), device, trust_code=trust_code)

    def template(self, goal: int) -> Template:
        return Template.from_bytes(self.arrays[str(goal)].tobytes())


def as_array(content: bytes) -> np.ndarray:
    """A whole file, such as a decoder's, as one of an output's arrays."""
    return np.frombuffer(content, np.uint8)


@dataclass(frozen=True, eq=False)
class Context:
    """What a running cell may read."""

    inputs: Sequence[Output]  # of the cells that it needs, in their order
    recordings: Mapping[str, Recording]  # by digest
    device: str
    memo: Memo = field(default_factory=Memo)  # of the worker's earlier cells
    progress: Progress = silent  # of this cell

    def read(self, segments: Iterable[Segment]) -> list[Recording]:
        return list(map(self._read, segments))

    def _read(self, segment: Segment) -> Recording:
        """A crop is kept for the sake of its fingerprint. It holds on to the whole recording."""
        whole = self.recordings[segment.digest]
        crop = partial(whole.crop, segment.start, segment.stop)
        return self.memo.get((segment, whole.name), crop, lambda _: whole.data.nbytes)


class Cell(ABC):
    """Work whose output depends only on its settings, its data and the outputs that it needs."""

    needs: tuple["Cell", ...] = ()
    data: tuple[tuple[Segment, ...], ...]  # the segments that it reads, grouped by their use
    settings: tuple[object, ...]  # all else that shapes the output; its key holds their repr
    task: str  # what it does, in words; cells with the same task take about as long
    place: str  # where in the study it stands, in words

    @abstractmethod
    def run(self, context: Context) -> Output: ...
