"""The templates that a bench crafts unasked, as jobs, so that its page need not wait for them."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from ... import audit
from ...core import InputError
from ...decoder import DecoderSpec
from ...jammer import Goal, TemplateOptions
from ..errors import Refusal
from ..state.files import SUFFIX
from ..state.store import Store
from .data import JobData
from .eeg import TEMPLATE_FILE, craft_template
from .logs import JobLog
from .queue import Jobs, Json, Work

log = logging.getLogger(__name__)


class FirstTemplates:
    """Those of the first decoder. They are kept in ``folder``, and offered by their names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._missing: dict[str, Goal] = {}

    def restore(self, store: Store) -> None:
        """Offer those that are kept. One that is damaged is crafted again."""
        spec = DecoderSpec.from_bytes(store.decoders.first.content, source="The decoder")
        for name, goal in audit.first_goals(spec).items():
            with suppress(InputError):
                store.templates.offer(self._path(name))
            if name not in store.templates.entries:
                self._missing[name] = goal

    def craft_missing(self, store: Store, jobs: Jobs, data: JobData, device: str) -> None:
        """Start a job for each, once."""
        victim, missing = store.decoders.first, self._missing
        self._missing = {}
        how: Json = {"method": None, "settings": {}, "seed": 0, "device": device}
        for name, goal in missing.items():
            work = Work(
                partial(craft_template, victim.content, data, goal, TemplateOptions(), **how),
                partial(self._keep, store, name),
                JobLog(),
                title=f"Craft the template {name} for {victim.id}",
                request=goal.model_dump(mode="json", exclude_unset=True),
            )
            try:
                jobs.submit("craft", work)
            except Refusal as error:
                log.warning("The template %s is not crafted. %s", name, error)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}{SUFFIX}"

    def _keep(self, store: Store, name: str, result: Json, files: dict[str, bytes]) -> Json:
        store.templates.write(self._path(name), files[TEMPLATE_FILE])
        return {"template": store.templates.offer(self._path(name)).id, **result}
