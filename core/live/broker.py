"""The embedded MQTT broker, for when there is no Mosquitto."""

import asyncio
import hmac
import logging
import threading
from contextlib import closing, suppress

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import ListenerConfig
from amqtt.errors import BrokerError
from amqtt.session import Session

from ..network import NetworkAccess, mqtt_login
from .address import listening_address, port_error
from .messages import MAX_MESSAGE_BYTES
from .service import working

MAX_UNSENT_BYTES = 16 * 2**20  # for one client; one that is further behind is cut off

log = logging.getLogger(__name__)


class _Reader(StreamReaderAdapter):
    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.WriteTransport) -> None:
        super().__init__(reader)
        self._transport = transport

    async def read(self, n: int = -1) -> bytes:
        if n > MAX_MESSAGE_BYTES:
            self._transport.abort()
            raise ConnectionResetError("an oversized packet")
        return await super().read(n)


class _Writer(StreamWriterAdapter):
    def write(self, data: bytes) -> None:
        transport = self._writer.transport
        if transport.is_closing() or transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            transport.abort()
        else:
            super().write(data)

    async def drain(self) -> None:
        """Never wait: each message for a frozen client would hold a task until it is back."""


class _Broker(Broker):
    """amqtt, with bounds on what one client can make it hold."""

    login: bytes | None = None

    async def stream_connected(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, listener_name: str
    ) -> None:
        # Shutting down cancels this, which asyncio would log as an error.
        with closing(writer), suppress(asyncio.CancelledError):
            await self._client_connected(
                listener_name, _Reader(reader, writer.transport), _Writer(writer)
            )

    async def _authenticate(self, session: Session, _: ListenerConfig) -> bool:
        session.is_anonymous = True  # So nothing is kept for a client that has left.
        given = f"{session.username}\0{session.password}".encode(errors="replace")
        return self.login is None or hmac.compare_digest(given, self.login)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """Only to a client that has subscribed.

        amqtt 0.12 offers a new client those of every client's subscriptions, and stops serving it
        if another one subscribes meanwhile, which is what services do when they start together.
        """
        if any(known is session for known, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


def run_broker(port: int, stop: threading.Event, network: NetworkAccess | None = None) -> None:
    """Serve until ``stop`` is set: anyone on loopback, or on a ``network`` those who log in."""
    for name in ("amqtt", "transitions"):  # They log each departure as an error.
        logging.getLogger(name).setLevel(logging.CRITICAL)

    async def serve() -> None:
        listener = {"type": "tcp", "bind": f"{listening_address(network)}:{port}"}
        plugins: dict[str, object] = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}}
        broker = _Broker({"listeners": {"default": listener}, "plugins": plugins})
        if network:
            broker.login = "\0".join(map(str, mqtt_login(network))).encode()
        try:
            await broker.start()
        except BrokerError as error:
            raise port_error(port, error.__cause__ or error) from error
        log.info("broker: listening at %s", listener["bind"])
        while not stop.is_set():
            working()
            await asyncio.sleep(0.1)
        await broker.shutdown()

    # Windows's default loop stops listening for good if a client leaves before it is accepted.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(serve())
