"""From what a user calls a victim to one that can be queried, here or over HTTP."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...core import InputError, option
from ...core.network import check_reach
from ...core.storage import file_hash, read_file
from ...decoder import Decoder
from ...decoder.images import ImageClassifier
from ...jammer.substitute import VictimError
from ..images import open_model
from .settings import TIMEOUT_S, victim_kind
from .training import PARADIGM_VALUES, read_description

MAX_REPLY_BYTES = 64 * 2**20
_MAX_WAITS = 3  # in a row, for a victim that limits its rate
_MAX_WAIT_S = 10


@contextmanager
def open_victim(
    source: str,
    *,
    labels_only: bool = False,
    timeout: float = TIMEOUT_S,
    network: bool = True,
    trust_code: bool = False,
    device: str = "auto",
) -> Iterator[tuple[Any, str]]:
    """Open a model for queries, for the length of a ``with`` block.

    Args:
        source: A decoder's file, an image model, or the URL of a prediction endpoint.
        labels_only: Ask an endpoint for decisions, and no probabilities.
        timeout: The seconds to wait for an endpoint's answer.
        network: Whether a URL may name another machine.
        trust_code: Run the Python code or the pickle in an imported decoder.
        device: auto, cpu, cuda or cuda:N.

    Yields:
        The victim, and the identity that ``CheckpointDir`` takes.
    """
    kind = victim_kind(source)
    if kind == "url":
        with httpx.Client(trust_env=False) as client:
            remote = RemoteVictim(client, source, timeout, network, labels_only)
            yield remote, remote.identity
    elif kind == "decoder":
        content = read_file(source, "decoder")
        decoder = Decoder.from_bytes(content, device, source=source, trust_code=trust_code)
        yield decoder, file_hash(content)
    else:
        model = open_model(source, device)
        yield model, model_identity(model)


def model_identity(model: Any) -> str:
    """A hash that changes with an image model's weights."""
    if isinstance(model, ImageClassifier):
        return file_hash(model.to_bytes())
    weights = model.network.state_dict().values()
    hashes = (file_hash(each.numpy(force=True).tobytes()) for each in weights)
    return file_hash("".join(hashes).encode())


class RemoteVictim:
    """A decoder or a classifier behind a URL. No proxy is used, and no redirect is followed."""

    def __init__(
        self, client: httpx.Client, url: str, timeout: float, network: bool, labels_only: bool
    ) -> None:
        """Ask the endpoint what its model takes. That is no query."""
        if not 0 < timeout <= 3600:
            raise InputError(f"The timeout is above 0 and at most 3600 seconds, not {timeout:g}.")
        try:
            self._url = httpx.URL(url.rstrip("/").removesuffix("/predict"))
        except httpx.InvalidURL as error:
            raise InputError(f"Cannot read the victim's URL ({error}). Check it.") from error
        check_reach("The victim's URL", self._url.raw_host.decode(), allowed=network)
        # A password or a key in the URL stays out of messages.
        self.name = str(self._url.copy_with(userinfo=b"", query=None))
        self._client, self._timeout, self._labels_only = client, timeout, labels_only
        description = self._call("GET", self._url)
        try:
            self.spec = read_description(description)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise VictimError(
                f"{self.name} does not describe a model ({error!r}). Give a model's address, like "
                "http://127.0.0.1:8000/api/models/decoder."
            ) from error
        # A model that states a fingerprint may move to another port and still be the same victim.
        # The paradigm's values change no answer, and queries that were paid for are kept by this.
        asked = {key: value for key, value in description.items() if key != PARADIGM_VALUES}
        known_by = [asked, None if description.get("fingerprint") else self.name]
        self.identity = file_hash(json.dumps(known_by, sort_keys=True).encode())

    def predict(self, inputs: NDArray) -> ArrayLike:
        buffer = io.BytesIO()
        np.save(buffer, inputs)
        reply = self._call(
            "POST",
            self._url.copy_with(path=f"{self._url.path.rstrip('/')}/predict"),
            files={"inputs": ("inputs.npy", buffer.getvalue())},
            data={"labels_only": json.dumps(self._labels_only)},
        )
        for key in ("probabilities", "labels"):
            if reply.get(key) is not None:
                return reply[key]
        raise VictimError(f"{self.name} answered with no `probabilities` or `labels`. Check it.")

    probabilities = predict

    def _call(self, method: str, url: httpx.URL, **content: Any) -> dict[str, Any]:
        """Only a request that was turned away is sent again: any other may have been counted."""
        for n_waits in range(_MAX_WAITS + 1):
            response, body = self._send(method, url, content)
            if response.status_code != 429:
                break
            wait = response.headers.get("retry-after", "")[:10]
            if n_waits == _MAX_WAITS or not wait.isdecimal() or int(wait) > _MAX_WAIT_S:
                when = f"in {wait} s" if wait.isdecimal() else "later"
                raise VictimError(f"{self.name} limits the rate of queries. Try again {when}.")
            time.sleep(int(wait))
        try:
            reply = json.loads(body)
        except (RecursionError, ValueError):
            reply = None
        if response.status_code != 200:
            detail = reply.get("detail") if isinstance(reply, dict) else None
            advice = repr(detail[:300]) if isinstance(detail, str) else "Check the URL and server."
            raise VictimError(f"{self.name} answered with status {response.status_code}. {advice}")
        if not isinstance(reply, dict):
            raise VictimError(
                f"{self.name} answered with no JSON object. Check the URL and server."
            )
        return reply

    def _send(
        self, method: str, url: httpx.URL, content: dict[str, Any]
    ) -> tuple[httpx.Response, bytearray]:
        deadline = time.monotonic() + self._timeout
        body = bytearray()
        try:
            with self._client.stream(method, url, timeout=self._timeout, **content) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("The answer trickles in.")
                    if len(body) > MAX_REPLY_BYTES:
                        raise VictimError(
                            f"{self.name} answered with over {MAX_REPLY_BYTES >> 20} MiB. Check it."
                        )
        except httpx.TimeoutException as error:
            raise VictimError(
                f"{self.name} timed out after {self._timeout:g} s. "
                f"Check it, or raise {option('timeout')}."
            ) from error
        except (httpx.HTTPError, OverflowError, UnicodeError) as error:
            raise VictimError(
                f"Cannot query {self.name} ({error}). Check that the server is running."
            ) from error
        return response, body
