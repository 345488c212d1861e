"""The decoder service: decides on the clean and the jammed stream and publishes both."""

import gc
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ..core.bench import Bench
from ..core.device import choose_device
from ..core.fetch import FetchError, check_dashboard, fetch, file_hash
from ..core.files import read_file
from ..core.lsl import Inlet, StreamLost, clock
from ..core.messages import Decisions, DecoderInfo, WantedDecoder
from ..core.mqtt import Link
from ..core.tally import Tally
from .decoder import Decoder
from .service_judge import Judge
from .service_pairs import Pairs
from .service_preview import Previewer

MAX_BATCH = 256  # decisions in one message
RETRY_S = 0.1


class DecoderService:
    """Runs the decoder in ``file``, or else the one that the dashboard wants.

    ``trust_code`` holds for ``file`` alone: code that was fetched is never run.
    """

    def __init__(
        self,
        bench: Bench,
        dashboard: str,
        stop: threading.Event,
        *,
        file: Path | None = None,
        device: str = "auto",
        trust_code: bool = False,
    ) -> None:
        check_dashboard(dashboard)
        choose_device(device)
        self._bench, self._dashboard, self._stop = bench, dashboard, stop
        self._file, self._device = file, device
        self._trust_code = trust_code and file is not None
        self._wanted: str | None = None  # hashes
        self._loaded: str | None = None
        self._decisions = 0
        self._link = Link(bench, "decoder", {} if file else {WantedDecoder: self._on_wanted})
        self._tally = Tally(self._link)

    def run(self) -> None:
        # Batches are small, and three other services need the cores.
        torch.set_num_threads(1)
        threadpool_limits(1)
        content = read_file(self._file, "decoder") if self._file else None
        with self._link:
            decoder = None if content is None else self._load(content, str(self._file))
            gc.freeze()  # Or each full collection walks all of torch, in the middle of a stream.
            while not self._stop.is_set():
                if decoder is None or self._wanted != self._loaded:
                    decoder = self._fetch()
                if decoder is None:
                    self._stop.wait(RETRY_S)
                elif inlets := self._connect():
                    with suppress(StreamLost):
                        self._serve(decoder, *inlets)
                    del inlets  # Unsubscribe before saying so.
                    self._wait("for the streams")

    def _on_wanted(self, wanted: WantedDecoder) -> None:
        self._wanted = wanted.sha256

    def _wait(self, detail: str) -> None:
        self._tally.report(state="waiting", detail=detail, reading=None)

    def _fetch(self) -> Decoder | None:
        wanted = self._wanted
        if wanted is None:
            self._wait("for the dashboard to name a decoder")
            return None
        try:
            content = fetch(self._dashboard, wanted)
        except FetchError as error:
            self._wait(f"for the decoder's file. {error}")
            return None
        self._loaded = wanted
        return self._load(content, "The dashboard's decoder")

    def _load(self, content: bytes, source: str) -> Decoder:
        decoder = Decoder.from_bytes(
            content, self._device, source=source, trust_code=self._trust_code
        )
        spec = decoder.spec
        # The first call lays out the weights and starts CUDA's libraries. No window should wait.
        shape = (2, len(spec.ch_names), spec.n_times)
        decoder.predict(np.random.default_rng(0).standard_normal(shape, np.float32))
        self._link.send(
            DecoderInfo(
                sha256=file_hash(content),
                model=spec.model,
                paradigm=spec.paradigm,
                classes=spec.classes,
                event_map=dict(spec.event_map),
                ch_names=spec.ch_names,
                sfreq=spec.sfreq,
                simulated=spec.simulated,
                device=str(decoder.device),
            )
        )
        return decoder

    def _connect(self) -> tuple[Inlet, Inlet] | None:
        """Both streams, once the jammed one is made from the raw one that is running now."""
        raw = Inlet.open(self._bench.stream("raw"))
        jammed = raw and Inlet.open(self._bench.stream("jammed"))
        if raw and jammed and jammed.layout.perturbs == raw.uid:
            return raw, jammed
        self._wait(f"for the stream {self._bench.stream('jammed' if raw else 'raw')}")
        return None

    def _serve(self, decoder: Decoder, raw: Inlet, jammed: Inlet) -> None:
        name = raw.layout.feed or self._bench.stream("raw")
        judge = Judge(decoder, raw.layout, f"the stream {name}", clock)
        streams, previewer, tally = Pairs(raw, jammed), Previewer(raw.layout), self._tally
        tally.begin(raw.layout)
        while not self._stop.is_set() and self._wanted == self._loaded:
            pairs = list(streams.pull())
            decisions = judge.push(pairs)
            for first in range(0, len(decisions), MAX_BATCH):
                self._link.send(Decisions(decisions=tuple(decisions[first : first + MAX_BATCH])))
            self._decisions += len(decisions)
            for pair in pairs:
                tally.count(pair.jammed)
                if preview := previewer.push(pair, clock()):
                    self._link.send(preview)
            if not pairs or tally.due():
                tally.report(
                    state="running", detail=judge.doubt, reading=raw.uid, decisions=self._decisions
                )
