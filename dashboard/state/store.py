"""All files that the dashboard holds, and serves to the services by their hashes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import NotFound
from .decoders import DecoderFiles
from .recordings import RecordingFiles
from .templates import TemplateFiles


class Store:
    """All files on offer: ``decoders`` as bytes by id, those given by name, and the uploads."""

    def __init__(
        self,
        decoders: Mapping[str, bytes],
        home: Path,
        templates: Sequence[Path] = (),
        recordings: Sequence[str] = (),
    ) -> None:
        self.templates = TemplateFiles(home, templates)
        self.recordings = RecordingFiles(home, recordings)
        self.decoders = DecoderFiles("decoder", home)
        for name, content in decoders.items():
            self.decoders.add(name, content)
        self._lent: dict[str, bytes] = {}

    def file(self, sha256: str) -> bytes:
        """The decoder, template or lent file with this hash."""
        if lent := self._lent.get(sha256):
            return lent
        if decoder := self.decoders.find(sha256):
            return decoder.content
        if entry := self.templates.find(sha256):
            return self.templates.read(entry)
        raise NotFound("No decoder or template has this hash.")

    @contextmanager
    def lending(self, sha256: str, content: bytes) -> Iterator[None]:
        """Serve a file only for as long as a service needs it. This is for EEG."""
        self._lent[sha256] = content
        try:
            yield
        finally:
            del self._lent[sha256]
