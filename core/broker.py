"""The embedded MQTT broker, for when there is no Mosquitto."""

import asyncio
import logging
import threading

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.session import Session

from .bench import LOOPBACK, port_error


class _Broker(Broker):
    """Sends a retained message only to a client that has subscribed to it.

    amqtt 0.12 offers a new client those of every client's subscriptions, and stops serving it if
    another one subscribes meanwhile, which is just what services do when they start together.
    """

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        if any(known is session for known, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


def run_broker(port: int, stop: threading.Event) -> None:
    """Serve on the loopback address until ``stop`` is set."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # It logs each departure as an error.
    logging.getLogger("transitions").setLevel(logging.CRITICAL)

    async def serve() -> None:
        broker = _Broker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
                "plugins": {
                    "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
                },
            }
        )
        try:
            await broker.start()
        except BrokerError as error:
            raise port_error(port, error.__cause__ or error) from error
        while not stop.is_set():
            await asyncio.sleep(0.1)
        await broker.shutdown()

    asyncio.run(serve())
