"""What viewers are told when the disk fails. Only the log names the server's folders."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..core import InputError
from .errors import Refusal

log = logging.getLogger(__name__)


@contextmanager
def on_disk(failure: str) -> Iterator[None]:
    """Around work on the home folder. ``failure`` is such as "The job could not be stored"."""
    try:
        yield
    except (OSError, InputError) as error:
        log.warning("%s. %s", failure, error)
        cause = getattr(error.__cause__ or error, "strerror", None) or "no cause is known"
        raise Refusal(f"{failure} ({cause}). Check the home folder's disk.", 507) from error
