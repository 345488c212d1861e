"""Asking a service for a change, and waiting for its answer."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ...core import InputError
from ...core.live.messages import (
    DecoderInfo,
    DecoderRefused,
    Message,
    Playback,
    PlaybackAnswer,
    ReplaySource,
    Swap,
    SwapConfirmed,
    SwapRefused,
    WantedDecoder,
)
from ...core.storage import file_hash
from ..errors import Refusal
from ..records import DecoderState, JammerState
from .monitor import Monitor
from .recordings import OWN

ANSWER_S = 5.0
_STATUS = {"unfit": 422, "unavailable": 503}


class Control:
    """One change at a time for each service. What is in force is only what it has confirmed."""

    def __init__(self, monitor: Monitor, send: Callable[[Message], None]) -> None:
        self._monitor = monitor
        self._send = send
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._waiting: dict[int | str, asyncio.Future[Any]] = {}  # by a request's id or hash
        self._last_choice: int | None = None  # the id of the latest order of a recording

    def on_confirmed(self, confirmed: SwapConfirmed) -> None:
        self._monitor.on_confirmed(confirmed)
        self._monitor.store.templates.use(self._monitor.jammer.template)
        self._answer(confirmed.swap.id, confirmed)

    def on_answer(self, answer: SwapRefused | PlaybackAnswer) -> None:
        self._answer(answer.id, answer)

    def on_decoder(self, decoder: DecoderInfo) -> None:
        self._monitor.on_decoder(decoder)
        self._monitor.store.decoders.use(self._monitor.running().decoder)
        self._answer(decoder.sha256, decoder)

    def on_source(self, source: ReplaySource) -> None:
        self._monitor.on_source(source)
        playback = self._monitor.playback()
        self._monitor.store.recordings.use(playback.recording if playback else None)

    def on_decoder_refused(self, refused: DecoderRefused) -> None:
        self.name_decoder()  # Or the service would meet the refused one at its next start.
        self._answer(refused.sha256, refused)

    def name_decoder(self) -> None:
        """Ask for the decoder that is running if it is one of ours, and else for the first."""
        self._send(WantedDecoder(sha256=self._monitor.store.decoders.current.sha256))

    async def swap(self, template_id: str | None, gain: float, spell: str | None) -> JammerState:
        monitor, files = self._monitor, self._monitor.store.templates
        async with self._turns["text"]:  # Or a later swap could overtake this one.
            text = await asyncio.to_thread(files.text, template_id, spell)

        def request() -> tuple[int, Swap]:
            entry = None if template_id is None else files.get(template_id)
            if entry and (misfit := entry.misfit_on(monitor.source, monitor.decoder)):
                raise InputError(misfit)
            swap = Swap(sha256=entry.sha256 if entry else None, gain=gain, spell=text)
            monitor.expect(swap.id, entry)
            return swap.id, swap

        with files.offering(template_id):
            answer = await self._ask("jammer", request)
        return JammerState(
            template=template_id, gain=gain, spell=text, from_sample=answer.from_sample
        )

    async def remove_template(self, template_id: str) -> None:
        """Remove a template unless it is in force: a jammer that restarts fetches it again."""
        async with self._turns["jammer"]:
            if self._monitor.jammer.template == template_id:
                raise Refusal(f"{template_id!r} is being added. Swap it out first.", 409)
            await asyncio.to_thread(self._monitor.store.templates.remove, template_id)

    async def run_decoder(self, name: str) -> DecoderState:
        chosen = self._monitor.store.decoders.get(name)
        if not (sha256 := chosen.sha256):
            why = chosen.error or "It is being prepared: GET /api/decoders shows how far."
            raise Refusal(f"{name!r} is not ready. {why}", 409)

        def request() -> tuple[str, WantedDecoder]:
            running = self._monitor.decoder
            if running and running.sha256 == sha256:
                asyncio.get_running_loop().call_soon(self._answer, sha256, running)
            elif running and running.fixed:
                raise Refusal("`decode` runs a file of its own. Start it with no DECODER.", 409)
            return sha256, WantedDecoder(sha256=sha256)

        with self._monitor.store.decoders.offering(name):
            answer = await self._ask("decoder", request)
        return DecoderState(decoder=name, from_sample=answer.from_sample)

    async def remove_decoder(self, name: str) -> None:
        decoders = self._monitor.store.decoders
        async with self._turns["decoder"]:
            if decoders.get(name).state == "preparing":
                raise Refusal(f"{name!r} is being trained. Cancel its job.", 409)
            if name == decoders.first.id:
                raise Refusal(f"{name!r} stays: the others are trained like it.", 409)
            if name == decoders.current.id:
                raise Refusal(f"{name!r} is running. Swap it out first.", 409)
            await asyncio.to_thread(decoders.remove, name)

    async def play(self, order: Playback) -> None:
        answer = await self._ask("streamer", lambda: (order.id, order))
        if answer.refusal:
            raise Refusal(answer.refusal, 503)

    async def play_recording(self, key: str, order: Playback) -> None:
        """Make ``order`` with another recording, unless a later choice comes while it is read."""
        store = self._monitor.store
        store.recordings.get(key)
        self._last_choice, store.recordings.loading = order.id, key
        try:
            with store.recordings.offering(key):
                address, content = OWN, b""
                if key != OWN:
                    address, content = await self._read_recording(key, order)
                async with self._turns["recording"]:
                    self._check_is_last(order)
                    with store.lending(address, content):
                        await self.play(order.model_copy(update={"recording": address}))
        finally:
            if self._last_choice == order.id:
                store.recordings.loading = None

    async def _read_recording(self, key: str, order: Playback) -> tuple[str, bytes]:
        """Its hash and its content, if the decoder can take it."""
        files = self._monitor.store.recordings
        if self._monitor.decoder is None:
            raise Refusal("No decoder is running yet. Try again when the bench is ready.", 503)
        async with self._turns["reading"]:
            self._check_is_last(order)
            content = await asyncio.to_thread(files.read, key)
        if misfit := files.misfit(key, self._monitor.decoder):
            raise InputError(misfit)
        return await asyncio.to_thread(file_hash, content), content

    def _check_is_last(self, order: Playback) -> None:
        if self._last_choice != order.id:
            raise Refusal("Another recording was chosen meanwhile, so nothing was changed.", 409)

    async def remove_recording(self, key: str) -> None:
        files = self._monitor.store.recordings
        async with self._turns["recording"]:
            playback = self._monitor.playback()
            if key in (OWN, files.loading) or (playback and playback.recording == key):
                raise Refusal(f"The streamer needs {key!r}. Choose another recording first.", 409)
            await asyncio.to_thread(files.remove, key)

    def _answer(self, key: int | str, message: Message) -> None:
        if (answer := self._waiting.get(key)) and not answer.done():
            if isinstance(message, SwapRefused | DecoderRefused):
                answer.set_exception(Refusal(message.reason, _STATUS[message.cause]))
            else:
                answer.set_result(message)

    async def _ask(self, service: str, request: Callable[[], tuple[int | str, Message]]) -> Any:
        """``request`` is made only when its turn has come, and gives the key of the answer."""
        try:
            async with asyncio.timeout(ANSWER_S), self._turns[service]:
                key, message = request()
                self._waiting[key] = asyncio.get_running_loop().create_future()
                try:
                    self._send(message)
                    return await self._waiting[key]
                finally:
                    del self._waiting[key]
        except TimeoutError:
            raise Refusal(
                f"The {service} did not answer in {ANSWER_S:g} s, and may still make the change. "
                "GET /api/health shows its state, and a GET of this address what is in force.",
                503,
            ) from None
