"""The decoders on offer. The dashboard holds their files, and runs none of them."""

import sys
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...core.storage import file_hash, free_name, unpack
from .files import SUFFIX, Files, StoredFile

HARDENED = "hardened"  # the id of the decoder that `serve --harden` asks for


class Trusted(bytes):
    """The content of the one file whose code the command line has allowed to run."""


class DecoderStatus(BaseModel):
    id: str
    model: str | None
    defence: str | None = Field(description="What it was hardened with.")
    state: Literal["ready", "preparing", "failed"] = "ready"
    progress: float = Field(default=1.0, description="Of its training, from 0 to 1.")
    error: str | None = Field(default=None, description="Why its training failed.")
    trained: bool = Field(default=False, description="Here, so deleting it deletes its file.")


class StoredDecoder(DecoderStatus, StoredFile):
    content: bytes = Field(default=b"", exclude=True, repr=False)  # empty until it is ready


class DecoderFiles(Files[StoredDecoder]):
    """The ``first`` is run at the start. ``current`` is the one that is running, if it is ours."""

    running: str | None = None  # its hash

    @property
    def first(self) -> StoredDecoder:
        return next(iter(self.entries.values()))

    @property
    def current(self) -> StoredDecoder:
        return self.find(self.running) or self.first

    @property
    def trained_folder(self) -> Path:
        """Where those are kept that are trained like the first."""
        return self.folder / self.first.sha256[:16]

    def reserve(self, stem: str) -> str:
        """An id for one to train, which no dashboard with this home has given to another."""
        return free_name(stem, lambda name: not self._reserve(name))

    def _reserve(self, name: str) -> bool:
        path = self.trained_folder / f"{name}{SUFFIX}"
        if name in self.entries or not self._claims.add_alone(f"the name {self._thing(path)}"):
            return False
        return not path.exists()

    def add(self, name: str, content: bytes, kept: Path | None = None) -> None:
        # The format's version and the weights are for the decoder service to judge.
        with unpack(content, "decoder", sys.maxsize, source=f"The decoder {name!r}") as (_, facts):
            entry = StoredDecoder(id=name, model=facts.get("model"), defence=facts.get("defence"))
        entry.content, entry.sha256 = content, file_hash(content)
        entry.kept, entry.trained = kept, kept is not None
        self.put(entry)

    def announce(self, name: str, model: str | None, defence: str | None, **news: Any) -> None:
        """List a decoder that is not ready. Its model is by default that of the first."""
        news = {"progress": 0.0, "state": "failed" if news.get("error") else "preparing", **news}
        model = model or self.first.model
        self.put(StoredDecoder(id=name, model=model, defence=defence, trained=True, **news))
