"""The decoder service: decides on the clean and the jammed stream and publishes both."""

import gc
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ...core import InputError
from ...core.live.address import BenchAddress
from ...core.live.counters import SampleCounter
from ...core.live.fetch import FetchError, check_dashboard, fetch
from ...core.live.frames import Layout
from ...core.live.lsl import Inlet, StreamLost, clock, open_own
from ...core.live.messages import DecoderInfo, DecoderRefused, Ledger, Missed, WantedDecoder
from ...core.live.mqtt import MqttClient
from ...core.storage import file_hash, read_file
from ..decoder import Decoder
from ..defences.detector import Detector
from ..device import choose_device
from .decisions import PairedDecoder, Pairs
from .outbox import Outbox, Previewer, detections

RETRY_S = 0.1
BEHIND_S = 1.0  # from a sample's sending to its decoding


def warmed(decoder: Decoder) -> Decoder:
    """The first call lays out the weights and starts CUDA's libraries. No window should wait."""
    shape = (2, len(decoder.spec.ch_names), decoder.spec.n_times)
    decoder.predict(np.random.default_rng(0).standard_normal(shape, np.float32))
    return decoder


def describe(decoder: Decoder, content: bytes, *, fixed: bool, from_sample: int) -> DecoderInfo:
    spec = decoder.spec
    return DecoderInfo(
        sha256=file_hash(content),
        model=spec.model,
        paradigm=spec.paradigm.name,
        classes=spec.classes,
        event_map=dict(spec.event_map),
        ch_names=spec.ch_names,
        sfreq=spec.sfreq,
        simulated=spec.simulated,
        device=str(decoder.device),
        band=spec.preprocessing.band,
        stop_bands=spec.preprocessing.stop_bands,
        overlap_s=spec.preprocessing.span / spec.sfreq,
        defence=spec.defence,
        trained_on=spec.trained_on,
        fixed=fixed,
        from_sample=from_sample,
        evoked=spec.paradigm.evoked,
        trial_words=spec.paradigm.trial_words,
        speller=spec.speller,
        frequencies=spec.frequencies,
        paradigm_title=spec.paradigm.title,
        model_title=decoder.title,
        defence_title=decoder.defence.title if decoder.defence else None,
    )


class DecoderService:
    """Runs the decoder in ``file``, or else the one that the dashboard wants.

    Args:
        bench: Where the other services are.
        dashboard: The address that decoders are fetched from.
        stop: Ends ``run`` when it is set.
        file: A decoder to run for good.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: It holds for ``file`` alone: code that was fetched is never run.
    """

    def __init__(
        self,
        bench: BenchAddress,
        dashboard: str,
        stop: threading.Event,
        *,
        file: Path | None = None,
        device: str = "auto",
        trust_code: bool = False,
    ) -> None:
        check_dashboard(dashboard, bench.network)
        choose_device(device)
        self._bench, self._dashboard, self._stop = bench, dashboard, stop
        self._file, self._device = file, device
        self._trusted = trust_code and file is not None
        self._wanted: deque[WantedDecoder] = deque(maxlen=1)  # until it is answered
        self._loaded: str | None = None  # the running decoder's hash
        self._link = MqttClient(bench, "decoder", {}, stop)
        self._outbox = Outbox(self._link.send)
        self._tally = SampleCounter(self._link, "decoder")
        self._link.handlers |= {Missed: self._outbox.on_missed, Ledger: self._tally.on_ledger}
        if not file:
            self._link.handlers[WantedDecoder] = self._wanted.append

    def run(self) -> None:
        # Batches are small, and three other services need the cores.
        torch.set_num_threads(1)
        threadpool_limits(1)
        content = read_file(self._file, "decoder") if self._file else None
        with self._link:
            if content is not None:
                self._adopt(content)
            elif not self._adopt_first():
                return
            gc.freeze()  # Or each full collection walks all of torch, in the middle of a stream.
            while not self._stop.is_set():
                self._swap(None)
                if inlets := self._connect():
                    with suppress(StreamLost):
                        self._serve(*inlets)
                    del inlets  # Unsubscribe before saying so.
                    self._wait("for the streams")

    def _wait(self, detail: str) -> None:
        self._tally.report(state="waiting", detail=detail, reading=None, bad_signal=None)

    def _fetch(self, sha256: str) -> bytes:
        return fetch(self._dashboard, sha256, self._bench.network)

    def _adopt_first(self) -> bool:
        """Keep trying, since there is no decoder to fall back on. False if the service stops."""
        while True:
            try:
                if self._wanted:
                    self._adopt(self._fetch(self._wanted[0].sha256))
                    return True
                self._wait("for the dashboard to name a decoder")
            except FetchError as error:
                self._wait(f"for the decoder's file. {error}")
            if self._stop.wait(RETRY_S):
                return False

    def _adopt(self, content: bytes, layout: Layout | None = None) -> None:
        """Run the decoder in ``content`` from now on, if it fits a stream of this layout."""
        source = str(self._file or "The dashboard's decoder")
        decoder = Decoder.from_bytes(content, self._device, source=source, trust_code=self._trusted)
        if layout:
            decoder.spec.rows_in(layout.ch_names, layout.sfreq, "the stream")
        self._decoder = warmed(decoder)
        fixed = self._file is not None
        info = describe(decoder, content, fixed=fixed, from_sample=self._tally.next_index)
        self._loaded = info.sha256
        self._link.send(info)

    def _swap(self, layout: Layout | None) -> bool:
        """Change to the wanted decoder, if it is a new one and fits. LSL buffers meanwhile."""
        if not self._wanted or (sha256 := self._wanted.pop().sha256) == self._loaded:
            return False
        try:
            self._adopt(self._fetch(sha256), layout)
        except InputError as error:
            cause: Literal["unavailable", "unfit"]
            cause = "unavailable" if isinstance(error, FetchError) else "unfit"
            self._link.send(DecoderRefused(sha256=sha256, cause=cause, reason=str(error)))
            return False
        return True

    def _connect(self) -> tuple[Inlet, Inlet] | None:
        """Both streams, once the jammed one is made from the raw one that is running now."""
        raw = open_own(self._bench, "raw")
        jammed = raw and open_own(self._bench, "jammed")
        if raw and jammed and jammed.layout.perturbs == raw.uid:
            return raw, jammed
        self._wait(f"for the stream {self._bench.stream('jammed' if raw else 'raw')}")
        return None

    def _serve(self, raw: Inlet, jammed: Inlet) -> None:
        layout, tally = raw.layout, self._tally
        name = f"the stream {layout.feed or self._bench.stream('raw')}"
        paired = PairedDecoder(self._decoder, layout, name, clock)
        detector = Detector(self._decoder.spec, layout.ch_names, layout.sfreq)
        streams, previewer = Pairs(raw, jammed), Previewer(layout)
        tally.begin(layout)
        while not self._stop.is_set():
            if self._swap(layout):
                paired = PairedDecoder(self._decoder, layout, name, clock, midstream=True)
                detector = Detector(self._decoder.spec, layout.ch_names, layout.sfreq)
            pairs = list(streams.pull())
            self._outbox.publish(paired.push(pairs))
            self._outbox.publish_bad(paired.bad_windows)
            for pair in pairs:
                tally.count(pair.jammed)
                if preview := previewer.push(pair, clock()):
                    self._link.send(preview)
                for detection in detections(detector, pair, layout.sfreq):
                    self._link.send(detection)
            if not pairs or tally.due():
                is_behind = pairs and clock() - pairs[-1].sent[-1] > BEHIND_S
                behind = f"over {BEHIND_S:g} s behind the stream" if is_behind else ""
                fault = paired.bad_signal()
                notes = [f"with {fault.text}" if fault else "", behind, paired.warning]
                tally.report(
                    state="running",
                    detail=" and ".join(filter(None, notes)),
                    bad_signal=fault,
                    reading=raw.uid,
                    decisions=self._outbox.count,
                    sender=self._outbox.sender,
                )
