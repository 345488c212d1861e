"""Asking the jammer for a swap, and waiting for its answer."""

import asyncio
from collections.abc import Callable

from ..core import InputError
from ..core.messages import Message, Swap, SwapConfirmed, SwapRefused
from .errors import Refusal
from .monitor import Monitor
from .schemas import JammerState
from .store import Entry

ANSWER_S = 5.0


class Control:
    """One swap at a time. What is in force is only ever what the jammer has confirmed."""

    def __init__(self, monitor: Monitor, send: Callable[[Message], None]) -> None:
        self._monitor = monitor
        self._send = send
        self._turn = asyncio.Lock()
        self._waiting: dict[int, asyncio.Future[SwapConfirmed | SwapRefused]] = {}

    def on_confirmed(self, confirmed: SwapConfirmed) -> None:
        self._monitor.on_confirmed(confirmed)
        if (answer := self._waiting.get(confirmed.swap.id)) and not answer.done():
            answer.set_result(confirmed)

    def on_refused(self, refused: SwapRefused) -> None:
        if (answer := self._waiting.get(refused.id)) and not answer.done():
            answer.set_result(refused)

    async def swap(self, template_id: str | None, gain: float) -> JammerState:
        try:
            async with asyncio.timeout(ANSWER_S), self._turn:
                answer = await self._ask(self._usable(template_id), gain)
        except TimeoutError:
            raise Refusal(
                f"The jammer did not answer in {ANSWER_S:g} s. GET /api/health shows its state, "
                "and GET /api/jammer shows the swap if it is still confirmed.",
                503,
            ) from None
        if isinstance(answer, SwapRefused):
            raise Refusal(answer.reason, 422 if answer.cause == "unfit" else 503)
        return JammerState(template=template_id, gain=gain, from_sample=answer.from_sample)

    async def remove(self, template_id: str) -> None:
        """Remove a template unless it is in force: a jammer that restarts fetches it again."""
        async with self._turn:
            if self._monitor.jammer().template == template_id:
                raise Refusal(f"{template_id!r} is being added. Swap it out first.", 409)
            await asyncio.to_thread(self._monitor.store.remove, template_id)

    def _usable(self, template_id: str | None) -> Entry | None:
        if template_id is None:
            return None
        entry = self._monitor.store.get(template_id)
        if misfit := entry.misfit(self._monitor.source, self._monitor.decoder):
            raise InputError(misfit)
        return entry

    async def _ask(self, entry: Entry | None, gain: float) -> SwapConfirmed | SwapRefused:
        swap = Swap(sha256=entry.sha256 if entry else None, gain=gain)
        self._monitor.expect(swap.id, entry)
        self._waiting[swap.id] = asyncio.get_running_loop().create_future()
        try:
            self._send(swap)
            return await self._waiting[swap.id]
        finally:
            del self._waiting[swap.id]
