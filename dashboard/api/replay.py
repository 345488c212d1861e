"""The endpoints of the replay, and of the recordings that it can play."""

from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile
from pydantic import ConfigDict, Field

from ...core.live.messages import MAX_SPEED, MIN_SPEED, Playback
from ..errors import Refusal
from ..guard import MAX_RECORDING_BYTES
from ..records import PlaybackState
from ..state.control import Control
from ..state.monitor import Monitor
from ..state.recordings import RecordingInfo
from .schemas import IN_USE, NOT_CHANGED, NOT_STORED, Order, problems

_NO_RECORDING = {404: "No recording has this id."}
_NO_REPLAY = {409: "Nothing is being replayed."}
_OVERTAKEN = {409: "Nothing is being replayed, or a later request has chosen a recording."}
_BAD_RECORDING = {
    413: f"It is over {MAX_RECORDING_BYTES >> 20} MiB.",
    422: "It cannot be read as a recording, or needs other files.",
}
_UNIT = Form(max_length=100, description="uV, mV, V or nV, if the file does not say it.")
_SFREQ = Form(max_length=100, description="The rate in Hz, if the file does not say it.")


class PlaybackRequest(Order):
    model_config = ConfigDict(json_schema_extra={"examples": [{"speed": 2}]})

    paused: bool | None = Field(
        default=None, description="True pauses, and false resumes. By default it stays."
    )
    speed: float | None = Field(
        default=None,
        ge=MIN_SPEED,
        le=MAX_SPEED,
        description="Times real time. By default it stays.",
    )
    restart: bool = Field(default=False, description="Go back to the recording's start.")
    recording: str | None = Field(
        default=None,
        description="An id from GET /api/recordings. By default it stays.",
        json_schema_extra={"maxLength": 100},
    )


def recording_routes(monitor: Monitor, control: Control) -> APIRouter:
    router, files = APIRouter(prefix="/api", tags=["Replay"]), monitor.store.recordings

    def playing() -> PlaybackState:
        if (state := monitor.playback()) is None:
            raise Refusal("Nothing is being replayed. Start `neurojam stream`.", 409)
        return state

    @router.get("/playback", responses=problems(_NO_REPLAY))
    async def playback() -> PlaybackState:
        """What is replayed, how fast, and whether it is paused."""
        return playing()

    @router.put("/playback", responses=problems(_NO_RECORDING | _OVERTAKEN | NOT_CHANGED))
    async def change(wanted: PlaybackRequest) -> PlaybackState:
        """Pause, restart, or change the speed or the recording.

        What is left out stays. The call returns once the streamer has made the change. If another
        recording is chosen while this one is being read, this request changes nothing.
        """
        playing()
        order = Playback(**wanted.model_dump(exclude={"recording"}))
        if wanted.recording is None:
            await control.play(order)
        else:
            await control.play_recording(wanted.recording, order)
        return playing()

    @router.get("/recordings")
    async def recordings() -> list[RecordingInfo]:
        """The recordings on offer. `own` is what the streamer was started with."""
        return files.listed(monitor.decoder)

    @router.post("/recordings", status_code=201, responses=problems(_BAD_RECORDING | NOT_STORED))
    def upload(
        file: Annotated[UploadFile, File(description="With an ending among a reader's `uploads`.")],
        unit: Annotated[str | None, _UNIT] = None,
        sfreq: Annotated[str | None, _SFREQ] = None,
    ) -> RecordingInfo:
        """Upload a recording that is one file.

        It is kept over restarts. If the same EEG was uploaded before, the answer is that upload.
        """
        entry = files.add(file.filename or "", file.file, unit=unit, sfreq=sfreq)
        return files.describe(entry, monitor.decoder)

    @router.delete("/recordings/{id}", status_code=204, responses=problems(_NO_RECORDING | IN_USE))
    async def delete(id: str) -> None:
        """Delete an upload. A recording given at the start is only unlisted until the next one."""
        await control.remove_recording(id)

    return router
