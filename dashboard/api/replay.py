"""The endpoints of the replay, and of the recordings that it can play."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile
from pydantic import Field

from ...core import InputError, Recording, listing
from ...core.eeg.names import match_channels
from ...core.eeg.recording import unpack_recording
from ...core.live.messages import MAX_SPEED, MIN_SPEED, DecoderInfo, Playback
from ...core.storage import file_hash
from ..errors import Refusal
from ..guard import MAX_RECORDING_BYTES
from ..records import (
    PlaybackState,
)
from ..state.control import Control
from ..state.monitor import Monitor
from ..state.recordings import OWN, RecordingInfo
from .schemas import IN_USE, NOT_CHANGED, NOT_STORED, Order, problems

_NO_RECORDING = {404: "No recording has this id."}
_NO_REPLAY = {409: "Nothing is being replayed."}
_BAD_RECORDING = {
    413: f"It is over {MAX_RECORDING_BYTES >> 20} MiB.",
    422: "It cannot be read as a recording, or needs other files.",
}


class PlaybackRequest(Order):
    paused: bool | None = None
    speed: float | None = Field(default=None, ge=MIN_SPEED, le=MAX_SPEED)
    restart: bool = Field(default=False, description="Go back to the recording's start.")
    recording: str | None = Field(default=None, description="An id from GET /api/recordings.")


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

    @router.put("/playback", responses=problems(_NO_RECORDING | _NO_REPLAY | NOT_CHANGED))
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

    @router.post("/recordings", status_code=201, responses=problems(_BAD_RECORDING | NOT_STORED))
    def upload(
        file: Annotated[UploadFile, File(description="With an ending among a reader's `uploads`.")],
        unit: Annotated[str | None, Form(description="If the file does not say it.")] = None,
        sfreq: Annotated[str | None, Form(description="Hz, if the file does not say it.")] = None,
    ) -> RecordingInfo:
        """Upload a recording that is one file. It is kept over restarts."""
        return store.recordings.add(file.filename or "", file.file, unit=unit, sfreq=sfreq)

    @router.delete("/recordings/{id}", status_code=204, responses=problems(_NO_RECORDING | IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A recording given at the start is only unlisted until the next one."""
        async with turn:
            if id == OWN or ((state := monitor.playback()) and state.recording == id):
                raise Refusal(f"The streamer needs {id!r}. Choose another recording first.", 409)
            await asyncio.to_thread(store.recordings.remove, id)

    return router
