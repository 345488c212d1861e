"""The endpoints that change the bench: its templates, its decoders and its replay."""

import asyncio
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, File, Form, Response, UploadFile

from ...audit import TrainingOptions
from ...core import InputError, Recording, Template, find_name, listing, option
from ...core.eeg.names import match_channels
from ...core.eeg.recording import unpack_recording
from ...core.live.messages import DecoderInfo, Playback
from ...core.storage import file_hash
from ...decoder import DEFENCES, MODELS, PARADIGMS
from ...jammer import ATTACKS, Goal, TemplateOptions
from ..errors import Refusal
from ..guard import MAX_RECORDING_BYTES, MAX_UPLOAD_BYTES
from ..jobs.background import MAX_TRAINED, BackgroundTasks
from ..jobs.queue import Json, Work
from ..jobs.tasks import TEMPLATE_FILE, check_attack, check_defence, craft_template
from ..records import (
    DecoderState,
    DecoderStatus,
    JammerState,
    PlaybackState,
    RecordingInfo,
    TemplateInfo,
)
from ..state.analysis import RecentSignal, TemplateAnalysis, analyse
from ..state.control import ANSWER_S, Control
from ..state.monitor import Monitor
from ..state.store import OWN, SUFFIX
from .schemas import (
    QUEUE_PROBLEMS,
    CraftRequest,
    DecoderRequest,
    JammerRequest,
    PlaybackRequest,
    Started,
    TrainRequest,
    part_of,
    problems,
)

_NO_TEMPLATE = {404: "No template has this id."}
_NO_DECODER = {404: "No decoder has this id."}
_NO_RECORDING = {404: "No recording has this id."}
_NO_REPLAY = {409: "Nothing is being replayed."}
_NO_DATA = {409: "The dashboard has no training data."}
_FULL = {409: f"The dashboard has no training data, or {MAX_TRAINED} trained decoders already."}
_NOT_READY = {409: "It is not ready, or the service runs a file of its own."}
_NEEDED = {409: "It is the first, is running, or is being trained."}
_IN_USE = {409: "It is in use."}
_NOT_STORED = {507: "The file could not be written to disk."}
_BAD_TEMPLATE = {413: f"It is over {MAX_UPLOAD_BYTES >> 20} MiB.", 422: "It is not a template."}
_BAD_RECORDING = {
    413: f"It is over {MAX_RECORDING_BYTES >> 20} MiB.",
    422: "It cannot be read as a recording, or needs other files.",
}
_NOT_CHANGED = {
    422: "The choice does not fit the stream or the decoder, or the body is wrong.",
    503: f"A service is not ready, could not fetch the file, or gave no answer in {ANSWER_S:g} s.",
}


def template_routes(
    monitor: Monitor, control: Control, recent: RecentSignal, tasks: BackgroundTasks
) -> APIRouter:
    router, files = APIRouter(prefix="/api", tags=["Templates"]), monitor.store.templates

    @router.get("/jammer")
    async def jammer() -> JammerState:
        """The swap that the jammer last confirmed."""
        return monitor.jammer

    @router.put("/jammer", responses=problems(_NO_TEMPLATE | _NOT_CHANGED))
    async def swap(wanted: JammerRequest) -> JammerState:
        """Swap the template, and return once the jammer confirms. A refusal changes nothing."""
        return await control.swap(wanted.template, wanted.gain, wanted.spell)

    @router.get("/templates")
    async def templates() -> list[TemplateInfo]:
        """The templates on offer."""
        return monitor.templates()

    @router.post("/templates", status_code=201, responses=problems(_BAD_TEMPLATE | _NOT_STORED))
    async def upload(file: UploadFile) -> TemplateInfo:
        """Upload a file made by `neurojam craft`. It is kept over restarts."""
        entry = await asyncio.to_thread(files.add, file.filename or "", await file.read())
        return entry.describe(monitor.source, monitor.decoder)

    def keep(result: Json, made: dict[str, bytes]) -> Json:
        entry = files.add(result["target"] or result["method"], made[TEMPLATE_FILE])
        return {"template": entry.id, **result}

    @router.post("/templates/craft", status_code=202, responses=problems(_NO_DATA | QUEUE_PROBLEMS))
    def craft(wanted: CraftRequest | None = None) -> Started:
        """Craft a template against the running decoder, on its training data, and offer it."""
        wanted = wanted or CraftRequest()
        sources = tasks.sources()
        tasks.look_up(ATTACKS, check_attack, wanted.method, wanted.settings, wanted.target)
        if wanted.target is not None and (decoder := monitor.decoder):
            find_name("class", wanted.target[:100], decoder.classes)
        victim = monitor.store.decoders.current.content
        goal, options = part_of(wanted, Goal), part_of(wanted, TemplateOptions)
        how = wanted.model_dump(include={"method", "settings", "seed"})
        task = partial(craft_template, victim, sources, goal, options, **how, device=tasks.device)
        return Started(job=tasks.jobs.submit("craft", Work(task, keep)))

    @router.get("/templates/{id}", response_class=Response, responses=problems(_NO_TEMPLATE))
    def download(id: str) -> Response:
        """Download a template's file."""
        entry = files.get(id)
        name = quote(entry.id + SUFFIX, safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=utf-8''{name}"
        }
        return Response(files.read(entry), 200, headers, "application/octet-stream")

    @router.get("/templates/{id}/portrait", responses=problems(_NO_TEMPLATE))
    async def analysis(id: str) -> TemplateAnalysis:
        """A template's waveform and sites, and its spectrum against the streaming EEG's."""
        entry, band = files.get(id), monitor.decoder.band if monitor.decoder else None
        signal = list(recent.seconds), recent.last
        return await asyncio.to_thread(
            lambda: analyse(Template.from_bytes(files.read(entry)), *signal, band)
        )

    @router.delete("/templates/{id}", status_code=204, responses=problems(_NO_TEMPLATE | _IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A template given at the start is only unlisted until the next start."""
        await control.remove_template(id)

    return router


def decoder_routes(monitor: Monitor, control: Control, tasks: BackgroundTasks) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Decoders"])

    @router.get("/decoders")
    async def decoders() -> list[DecoderStatus]:
        """The decoders on offer, and any that is being trained."""
        return list(monitor.store.decoders.entries.values())

    @router.get("/decoder")
    async def decoder() -> DecoderState:
        """The decoder that the service last confirmed."""
        return monitor.running()

    @router.put("/decoder", responses=problems(_NO_DECODER | _NOT_READY | _NOT_CHANGED))
    async def run_decoder(wanted: DecoderRequest) -> DecoderState:
        """Swap the decoder, and return once it runs. The template stays, and no sample is lost."""
        return await control.run_decoder(wanted.decoder)

    @router.post("/decoders/train", status_code=202, responses=problems(_FULL | QUEUE_PROBLEMS))
    def train(wanted: TrainRequest) -> Started:
        """Train another decoder on the first one's training data, and offer it. It is kept."""
        changes = part_of(wanted, TrainingOptions)
        for registry in (MODELS, PARADIGMS, DEFENCES):
            if registry.kind in changes.model_fields_set:
                name = registry.find(getattr(changes, registry.kind))
                changes = changes.replace(**{registry.kind: name})
        if changes.defence:
            tasks.look_up(DEFENCES, check_defence, changes.defence, wanted.settings)
        elif wanted.settings:
            raise InputError(f"{option('settings')} are a defence's. Add {option('defence')}.")
        return Started(job=tasks.train(monitor.store.decoders, changes, wanted.settings))

    @router.delete("/decoders/{id}", status_code=204, responses=problems(_NO_DECODER | _NEEDED))
    async def delete(id: str) -> None:
        """Delete a decoder that was trained here. A given one is unlisted until the next start."""
        await control.remove_decoder(id)

    return router


def _check_fit(recording: Recording, decoder: DecoderInfo) -> None:
    name, top = recording.name, decoder.band[1]
    match_channels(decoder.ch_names, recording.ch_names, needed_by="the decoder", source=name)
    if recording.sfreq < 2 * top < decoder.sfreq:
        raise InputError(
            f"{name} has {recording.sfreq:g} Hz, too little for a decoder that uses frequencies "
            f"up to {top:g} Hz. Record at {2 * top:g} Hz or more."
        )
    if recording.n_times < decoder.overlap_s * recording.sfreq:
        raise InputError(f"{name} is shorter than the decoder's window. Use a longer recording.")
    if recording.perturbed:
        raise InputError(f"{name} is perturbed already, so it has no clean side. Use the original.")
    if decoder.speller:
        decoder.speller.check_labels(recording.event_counts(), name)
        return
    labels = recording.relabelled(decoder.event_map).event_counts()
    if labels and labels.keys().isdisjoint(decoder.event_map):
        raise InputError(
            f"The decoder's cues are {listing(decoder.event_map)}, and {name} has only "
            f"{listing(labels)}. Use a recording of the same task."
        )


def recording_routes(monitor: Monitor, control: Control) -> APIRouter:
    router, store = APIRouter(prefix="/api", tags=["Replay"]), monitor.store
    turn = asyncio.Lock()

    def read(key: str, decoder: DecoderInfo) -> tuple[str, bytes]:
        content = store.recordings.read(key)
        _check_fit(unpack_recording(content, source=key), decoder)
        return file_hash(content), content

    def playing() -> PlaybackState:
        if (state := monitor.playback()) is None:
            raise Refusal("Nothing is being replayed. Start `neurojam stream`.", 409)
        return state

    @router.get("/playback", responses=problems(_NO_REPLAY))
    async def playback() -> PlaybackState:
        """What is replayed, how fast, and whether it is paused."""
        return playing()

    @router.put("/playback", responses=problems(_NO_RECORDING | _NO_REPLAY | _NOT_CHANGED))
    async def change(wanted: PlaybackRequest) -> PlaybackState:
        """Pause, restart, or change the speed or the recording. What is left out stays."""
        playing()
        fields = wanted.model_dump()
        if wanted.recording in (None, OWN):
            await control.play(Playback(**fields))
            return playing()
        if (decoder := monitor.decoder) is None:
            raise Refusal("No decoder is running yet. Try again when the bench is ready.", 503)
        async with turn:
            sha256, content = await asyncio.to_thread(read, str(wanted.recording), decoder)
            with store.lending(sha256, content):
                await control.play(Playback.model_validate(fields | {"recording": sha256}))
        return playing()

    @router.get("/recordings")
    async def recordings() -> list[RecordingInfo]:
        """The recordings on offer. `own` is what the streamer was started with."""
        return list(store.recordings.entries.values())

    @router.post("/recordings", status_code=201, responses=problems(_BAD_RECORDING | _NOT_STORED))
    def upload(
        file: Annotated[UploadFile, File(description="With an ending among a reader's `uploads`.")],
        unit: Annotated[str | None, Form(description="If the file does not say it.")] = None,
        sfreq: Annotated[str | None, Form(description="Hz, if the file does not say it.")] = None,
    ) -> RecordingInfo:
        """Upload a recording that is one file. It is kept over restarts."""
        return store.recordings.add(file.filename or "", file.file, unit=unit, sfreq=sfreq)

    @router.delete("/recordings/{id}", status_code=204, responses=problems(_NO_RECORDING | _IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A recording given at the start is only unlisted until the next one."""
        async with turn:
            if id == OWN or ((state := monitor.playback()) and state.recording == id):
                raise Refusal(f"The streamer needs {id!r}. Choose another recording first.", 409)
            await asyncio.to_thread(store.recordings.remove, id)

    return router
