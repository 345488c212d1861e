"""The embedded MQTT broker, for when there is no Mosquitto."""

import asyncio
import logging
import threading

from amqtt.broker import Broker
from amqtt.errors import BrokerError

from .bench import LOOPBACK, port_error


def run_broker(port: int, stop: threading.Event) -> None:
    """Serve on the loopback address until ``stop`` is set."""
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # It logs each departure as an error.
    logging.getLogger("transitions").setLevel(logging.CRITICAL)

    async def serve() -> None:
        broker = Broker(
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
