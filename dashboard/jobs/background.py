"""All that the dashboard hands to worker processes, and the decoders that it trains there."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ...audit import REGISTRIES, Registered, TrainingOptions, list_registered
from ...core import InputError, Registry
from ...core.storage import file_hash, read_file, slug
from ...core.workers import Worker
from ...decoder import DEFENCES, MODELS
from ..errors import Refusal
from ..state.catalogue import ImageCatalogue
from ..state.decoders import HARDENED, DecoderFiles, Trusted
from ..state.files import SUFFIX
from ..state.store import Store
from .abilities import Abilities, Ability
from .data import JobData
from .eeg import DECODER_FILE, train_decoder
from .feed import Feed
from .first_templates import FirstTemplates
from .logs import JobLog
from .queue import Job, Jobs, Json, Work

MAX_CALLS = 8  # that wait for one of the workers that answer at once
MAX_TRAINED = 32  # decoders on offer, each of which is held in memory


class BackgroundTasks:
    """The dashboard's jobs and workers. None is started, and no model loaded, before it is needed.

    Args:
        home: Where jobs, and the models that are trained here, are kept.
        craft_on: The recordings that the first decoder was trained on, to craft and train on.
        spare: Others to craft on, which it has not seen and which are not tested on.
        test_on: Recordings to test on, as far as nothing was made from them.
        feed: The bench's own stream, from which jobs record what no recording gives them.
        trust_code: Whether jobs may run the code in the first decoder's file, and in no other.
        first_templates: A folder of templates for the first decoder. Once the bench is live, those
            that it lacks are crafted, and kept there.
        harden: A name in ``DEFENCES``. Once the bench is live, the first decoder is trained again
            with it, and offered as `hardened`.
        image_models: Image classifiers to offer besides the bundled ones: files, folders or hub
            names.
        image_data: The pictures that patches against those are trained on.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
    """

    def __init__(
        self,
        home: Path,
        *,
        craft_on: Sequence[str] = (),
        spare: Sequence[str] = (),
        test_on: Sequence[str] = (),
        feed: Feed | None = None,
        trust_code: bool = False,
        first_templates: Path | None = None,
        harden: str | None = None,
        image_models: Sequence[str] = (),
        image_data: Path | None = None,
        device: str = "auto",
    ) -> None:
        if harden and not craft_on:
            raise InputError("--harden needs the decoder's training data. Add --craft-on.")
        self._harden = harden and DEFENCES.find(harden)
        self._must_harden = False
        self._data = JobData(tuple(craft_on), tuple(spare), tuple(test_on), feed)
        self._trust_code = trust_code
        if first_templates and (reason := self._data.why_no_crafting()):
            raise InputError(reason)
        self.device = device
        self.catalogue = ImageCatalogue(home, image_models, image_data)
        self.jobs = Jobs(home)
        self._first_templates = FirstTemplates(first_templates) if first_templates else None
        # These answer at once. Each has a process of its own, so no job holds it up.
        self._workers = [Worker(low_priority=True, max_calls=MAX_CALLS) for _ in range(3)]
        self.previews, self.predictions, self._lookups = self._workers
        self._registered: dict[str, list[Registered]] = {}
        self._naming = threading.Lock()

    def look_up(self, registry: Registry[Any], task: Callable[..., Any], *arguments: Any) -> Any:
        """Call what loads from ``registry``: in a worker if it may import torch, as plugins may."""
        if registry is MODELS or registry.has_plugins():
            return self._lookups.call(task, *arguments)
        return task(*arguments)

    def registered(self, kind: str) -> list[Registered]:
        """All of one kind in ``REGISTRIES``. It is looked up once."""
        if kind not in self._registered:
            self._registered[kind] = self.look_up(REGISTRIES[kind], list_registered, kind)
        return self._registered[kind]

    def data(self) -> JobData:
        """What jobs work on. With nothing to craft on, it is refused."""
        Ability.unless(self._data.why_no_crafting()).require()
        return self._data

    def data_digest(self) -> str:
        return self._data.digest()

    def abilities(self, decoders: DecoderFiles) -> Abilities:
        return Abilities.of(self._data, decoders.first)

    def restore(self, store: Store) -> None:
        """Offer what earlier runs made from the first decoder, and list the decoder to come."""
        decoders = store.decoders
        if self._first_templates:
            self._first_templates.restore(store)
        if self._trust_code:
            decoders.first.content = Trusted(decoders.first.content)
        if self._harden:
            if HARDENED in decoders.entries:
                raise InputError(
                    f"--harden offers a decoder as {HARDENED!r}. Rename the file so named."
                )
            path = self._path(decoders, HARDENED)
            try:
                decoders.add(HARDENED, read_file(path, "decoder"), path)
            except InputError:
                self._must_harden = True
                decoders.announce(HARDENED, None, self._harden)
        for path in sorted(decoders.trained_folder.glob(f"*{SUFFIX}")):
            if path.stem not in decoders.entries:
                with suppress(InputError):
                    content = read_file(path, "decoder")
                    if not decoders.find(file_hash(content)):
                        decoders.add(path.stem, content, path)

    def on_ready(self, store: Store) -> None:
        """The bench is live, so the work that would have slowed its start may begin."""
        decoders = store.decoders
        if self._first_templates:
            self._first_templates.craft_missing(store, self.jobs, self._data, self.device)
        if self._must_harden:
            self._must_harden = False
            try:
                self._submit(decoders, HARDENED, TrainingOptions(defence=self._harden), {})
            except Refusal as error:
                decoders.announce(HARDENED, None, self._harden, error=str(error))

    def train(self, decoders: DecoderFiles, changes: TrainingOptions, settings: Json) -> str:
        """Start a job that trains the first decoder again. ``settings`` are the defence's."""
        given = changes.model_dump(include={"model", "paradigm", "defence"}, exclude_unset=True)
        if "model" not in given or not self._data.craft_on:
            self.abilities(decoders).train.require()
        parts = {"model": decoders.first.model} | given
        stem = slug(" ".join(filter(None, parts.values())), "decoder")
        with self._naming:
            if sum(entry.trained for entry in decoders.entries.values()) >= MAX_TRAINED:
                raise Refusal(f"{MAX_TRAINED} trained decoders are listed. Delete one.", 409)
            return self._submit(decoders, decoders.reserve(stem), changes, settings)

    def close(self) -> None:
        """End every worker process. Jobs that have not ended fail."""
        self.jobs.close()
        for worker in self._workers:
            worker.close()

    def _path(self, decoders: DecoderFiles, name: str) -> Path:
        if name == HARDENED and self._harden:
            return Path(f"{decoders.trained_folder}-{self._harden}{SUFFIX}")
        return decoders.trained_folder / f"{name}{SUFFIX}"

    def _submit(
        self, decoders: DecoderFiles, name: str, changes: TrainingOptions, settings: Json
    ) -> str:
        given = changes.model_dump(exclude_unset=True)
        announce = partial(decoders.announce, name, given.get("model"), given.get("defence"))
        logged = JobLog()

        def watch(job: Job) -> None:
            logged(job)
            if job.active or job.error:
                announce(progress=job.progress, error=job.error)
            elif (entry := decoders.entries.get(name)) and not entry.content:
                # It was cancelled, or is a copy of another.
                decoders.remove(name)

        def keep(result: Json, files: dict[str, bytes]) -> Json:
            content = files[DECODER_FILE]
            path = self._path(decoders, name)
            same = decoders.find(file_hash(content))  # The services know one by its hash.
            if not same or name == HARDENED:  # Or each start would harden again.
                decoders.write(path, content)
            if not same:
                decoders.add(name, content, path)
            return {"decoder": same.id if same else name, **result}

        original = decoders.first.content
        task = partial(train_decoder, original, self._data, changes, settings, self.device)
        request = changes.model_dump(mode="json", exclude_unset=True)
        if settings:
            request["settings"] = settings
        work = Work(task, keep, watch, title=f"Train the decoder {name}", request=request)
        return self.jobs.submit("train", work)
