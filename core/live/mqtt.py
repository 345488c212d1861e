"""One process's connection to the broker."""

import asyncio
import logging
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from pydantic import ValidationError

from ..errors import InputError
from ..network import TOKEN, mqtt_login
from ..waiting import interruptibly
from .address import BenchAddress
from .messages import HEARTBEAT_S, MAX_MESSAGE_BYTES, STALE_S, Message, Service, Status
from .service import working

CONNECT_S = 3.0  # how long a broker may take to appear at the start, for a client with no `stop`
CLOSE_S = 2.0  # to send what is left at the end
RETRY_S = 0.25
MAX_QUEUED = 10_000  # messages, in each direction
MAX_QUEUED_PREVIEWS = 16  # a message that may be lost never waits behind more than this
_NOT_ALLOWED = (134, 135)  # MQTT's codes for a bad login

log = logging.getLogger(__name__)


def parse(kind: type[Message], payload: bytes) -> Message | None:
    """None for one that is damaged or too large."""
    if len(payload) > MAX_MESSAGE_BYTES:
        return None
    try:
        return kind.model_validate_json(payload)
    except ValidationError:
        return None


def _encode(message: Message) -> bytes | None:
    """None for one that cannot be sent, which must not hold up those behind it."""
    try:
        payload = message.model_dump_json().encode()
    except ValueError:
        return None
    return payload if len(payload) <= MAX_MESSAGE_BYTES else None


class MqttClient:
    """Sends and receives a bench's messages, keeps up the heartbeat, and reconnects by itself.

    ``handlers`` maps each wanted type of message to a quick function that takes one. Under
    ``async with`` they run on the caller's event loop, under ``with`` on a thread of their own.
    Entering returns once the broker's retained messages have been handled. If there is no broker
    it waits for one until ``stop`` is set, and with no ``stop`` raises ``InputError``. ``send`` and
    ``report`` never block and may be called from any thread.

    With a ``service``, its ``Status`` is ``starting`` until ``report`` changes it. Retained
    messages are sent again after a reconnection. Others wait in order while the broker is away,
    up to ``MAX_QUEUED``, beyond which the oldest are dropped.
    """

    def __init__(
        self,
        address: BenchAddress,
        service: Service | None,
        handlers: Mapping[type[Message], Callable[[Any], object]],
        stop: threading.Event | None = None,
    ) -> None:
        self.address = address
        self.connected = False
        self.refused = 0  # messages that were damaged or too large
        self._stop = stop
        self._complained = False
        self.handlers = dict(handlers)  # More may be added until it is entered.
        self._echo = address.topic(f"echo/{uuid.uuid4().hex}")
        self._status = Status(service=service, state="starting") if service else None
        self._outbox: deque[Message] = deque(maxlen=MAX_QUEUED)
        self._retained: dict[str, Message] = {}
        self._lock = threading.RLock()
        self._wake = asyncio.Event()
        self._entered: Future[None] = Future()
        self._closing = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def send(self, message: Message) -> None:
        with self._lock:
            if message.retained:
                self._retained[message.subtopic()] = message
                if not self.connected:
                    return
            elif message.qos == 0 and len(self._outbox) >= MAX_QUEUED_PREVIEWS:
                return
            self._outbox.append(message)
            self._wake_sender()

    def report(self, **changes: Any) -> None:
        """Change fields of this service's ``Status``. It follows all that was sent before."""
        working()
        with self._lock:
            assert self._status, "only a service has a status"
            old = self._status
            self._status = new = old.model_copy(update=changes)
            if old.describe() != new.describe():
                facts = {"event": "state", "state": new.state}
                log.info("%s: %s", new.service, new.describe(), extra=facts)
            if old != new:
                self.send(new)

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        await asyncio.wrap_future(self._entered)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._task, CLOSE_S)

    def __enter__(self) -> Self:
        def run() -> None:
            with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                runner.run(self._run())

        self._thread = threading.Thread(target=run, name="mqtt", daemon=True)
        self._thread.start()
        interruptibly(self._entered.result)
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()
        self._thread.join(CLOSE_S)

    def _close(self) -> None:
        if self._status and self._status.state != "finished":
            self.report(state="stopped", detail="", reading=None)
        self._closing = True
        self._wake_sender()

    def _wake_sender(self) -> None:
        with self._lock:
            if self._loop:
                self._loop.call_soon_threadsafe(self._wake.set)

    async def _run(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            await self._stay_connected()
        except Exception as error:
            if self._entered.done():
                raise
            self._entered.set_exception(error)
        finally:
            with self._lock:
                self._loop = None
                self.connected = False

    async def _stay_connected(self) -> None:
        deadline = time.monotonic() + CONNECT_S
        while not self._closing:
            try:
                async with self._client() as client:
                    await self._converse(client)
            except aiomqtt.MqttError as error:
                self.connected = False
                if not self._entered.done() and self._stop and self._stop.is_set():
                    self._entered.set_result(None)
                    return
                self._complain(error, overdue=time.monotonic() > deadline)
                await asyncio.sleep(RETRY_S)

    def _complain(self, error: aiomqtt.MqttError, *, overdue: bool) -> None:
        broker = self.address.broker
        first = not self._entered.done()
        if first and isinstance(error, MqttConnectError) and error.rc in _NOT_ALLOWED:
            raise InputError(
                f"The MQTT broker at {broker} refused the login. Use --network with the bench's "
                f"token in {TOKEN}, or set NEUROJAM_MQTT_USER and NEUROJAM_MQTT_PASSWORD."
            ) from error
        absent = (
            f"No MQTT broker answers at {broker} ({error}). Start one with `neurojam broker`, or "
            "name yours with --broker HOST:PORT."
        )
        if first and overdue and not self._stop:
            raise InputError(absent) from error
        if not self._complained and (self._stop or not first):
            self._complained = True
            cause = absent if first else f"Lost the broker at {broker}."
            log.warning("%s Waiting for it.", cause, extra={"event": "broker_away"})

    def _client(self) -> aiomqtt.Client:
        will = None
        if self._status:
            lost = Status(service=self._status.service, state="lost")
            topic = self.address.topic(lost.subtopic())
            will = aiomqtt.Will(topic, lost.model_dump_json(), lost.qos, lost.retained)
        username, password = mqtt_login(self.address.network)
        return aiomqtt.Client(
            self.address.host,
            self.address.port,
            username=username,
            password=password,
            identifier=f"neurojam-{uuid.uuid4().hex[:12]}",
            will=will,
            timeout=STALE_S,
            max_queued_incoming_messages=MAX_QUEUED,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )

    async def _converse(self, client: aiomqtt.Client) -> None:
        topics = [(self.address.topic(kind.topic), kind.qos) for kind in self.handlers]
        await client.subscribe([*topics, (self._echo, 1)])
        await client.publish(self._echo, b"echo", 1)  # It comes back behind what was retained.
        if self._complained:
            facts = {"event": "broker_back"}
            log.info("Reached the broker at %s.", self.address.broker, extra=facts)
        with self._lock:
            self.connected = True
            self._complained = False
            if self._status:
                self._retained[self._status.subtopic()] = self._status
            for message in list(self._retained.values()):
                self.send(message)
        tasks = [asyncio.create_task(job(client)) for job in (self._receive, self._transmit)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _transmit(self, client: aiomqtt.Client) -> None:
        next_beat = time.monotonic() + HEARTBEAT_S
        while self._outbox or not self._closing:
            if time.monotonic() >= next_beat:
                next_beat = time.monotonic() + HEARTBEAT_S
                with self._lock:
                    if self._status:
                        self.send(self._status)
            if not self._outbox:
                self._wake.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(next_beat - time.monotonic()):
                        await self._wake.wait()
                continue
            message = self._outbox[0]  # It stays queued until the broker has it.
            topic = self.address.topic(message.subtopic())
            if payload := _encode(message):
                await client.publish(topic, payload, message.qos, message.retained)
            else:
                log.warning("Left out a message for %s, which is too large or not Unicode.", topic)
            with self._lock:
                if self._outbox[0] is message:
                    self._outbox.popleft()

    async def _receive(self, client: aiomqtt.Client) -> None:
        async for packet in client.messages:
            topic = packet.topic.value
            if topic == self._echo and not self._entered.done():
                self._entered.set_result(None)
            for kind, handle in self.handlers.items():
                if not packet.topic.matches(self.address.topic(kind.topic)):
                    continue
                if (message := parse(kind, packet.payload)) is None:
                    self.refused += 1
                    if self.refused.bit_count() == 1:  # A flood must not fill the log.
                        facts = {"event": "refused", "count": self.refused}
                        log.warning("Ignored a damaged message on %r.", topic, extra=facts)
                    continue
                try:
                    handle(message)
                except Exception:  # One message must not cut a service off from all others.
                    log.exception("Could not handle a message on %s.", topic)
