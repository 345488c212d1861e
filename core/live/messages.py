"""What the services say to each other over MQTT, as JSON under ``neurojam/<run>/<topic>``.

An *index* counts the samples that the streamer has sent, over all loops and recordings, and is
never used twice in a run. A *position* counts the samples of one source recording from 0.

A broker may deliver a message twice, so handling one again must change nothing.
"""

import secrets
import time
from typing import Annotated, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..eeg.provenance import Provenance
from ..eeg.quality import Cause, Fault
from ..eeg.speller import MAX_TEXT, Flash, Speller

Service = Literal["streamer", "jammer", "decoder", "dashboard"]
State = Literal["starting", "waiting", "running", "paused", "finished", "stopped", "lost"]
SERVICES: tuple[Service, ...] = get_args(Service)

HEARTBEAT_S = 1.0
STALE_S = 5.0  # a service that has said nothing for this long is frozen or cut off
NO_SWAP = 0  # the swap that is in force from the start: nothing is added
MAX_MESSAGE_BYTES = 4 * 2**20
LIFE = 10**9  # a restarted streamer counts on from a multiple of this
MAX_BATCH = 256  # decisions in one message

Count = Annotated[int, Field(ge=0, lt=2**48)]
Hertz = Annotated[float, Field(ge=1e-3, le=1e7)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
MIN_SPEED, MAX_SPEED = 0.01, 1000.0  # times real time


def new_id() -> int:
    return 1 + secrets.randbelow(2**48 - 1)


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Message(Record):
    """Each kind names its topic. The last of a ``retained`` one reaches late subscribers too."""

    topic: ClassVar[str]
    retained: ClassVar[bool]
    qos: ClassVar[int]

    def __init_subclass__(cls, *, topic: str, retained: bool = False, qos: int = 1) -> None:
        super().__init_subclass__()
        cls.topic, cls.retained, cls.qos = topic, retained, qos

    def subtopic(self) -> str:
        """Where it is sent. A ``+`` in the topic stands for its ``service``."""
        return self.topic.replace("+", vars(self).get("service", ""))


class Status(Message, topic="status/+", retained=True):
    """Every service's heartbeat, which ``MqttClient`` sends each second and on each change.

    A bench is ready when all four are ``running`` (the streamer may be ``paused``). ``waiting``
    names what is missing in ``detail``. ``finished`` ends a replay without a loop, ``stopped`` is
    any other clean exit, and the broker says ``lost`` for a service that died. After these three
    no heartbeat follows; in any other state, ``STALE_S`` of silence means trouble.
    """

    service: Service
    state: State
    detail: str = ""
    samples: Count = 0  # sent, relayed or decoded in this run, over the service's restarts
    samples_lost: Count = 0  # sent, but not relayed or decoded; the decoder's count is end to end
    decisions: Count = 0  # published by this process
    sender: Count | None = None  # its id in `Decisions`
    markers_late: Count = 0  # of another program's stream: came after their sample had gone
    next_index: Count = 0  # every sample before this one has been handled
    reading: str | None = None  # the LSL uid of the raw stream that it is subscribed to
    # Of a recent sample: the streamer's lateness, or the time from its sending to the relaying.
    delay_ms: float | None = None
    bad_signal: Fault | None = None  # the decoder's: why its newest window does not count

    def describe(self) -> str:
        """Such as ``waiting for the jammer``."""
        return f"{self.state} {self.detail}".strip()


class Ledger(Message, topic="ledger/+", retained=True):
    """A service's counts, for its successor: the broker's ``lost`` replaces its last ``Status``."""

    service: Service
    samples: Count
    samples_lost: Count
    next_index: Count
    segment: Count | None = None  # the streamer's latest


class ReplaySource(Message, topic="source", retained=True):
    """From the streamer: what is replayed. Wherever this is ``simulated``, say so."""

    recordings: tuple[str, ...] = Field(min_length=1)  # names, in the order of replay
    # Of what is replayed of each, whatever its name. Another program's stream has none.
    digests: tuple[Sha256, ...] = ()
    own_recordings: tuple[str, ...] = ()  # the names of those that the streamer was started with
    own_start_s: float = Field(default=0, ge=0)  # where it begins the first of them
    ch_names: tuple[str, ...] = Field(min_length=1)
    sfreq: Hertz
    simulated: bool
    speed: float = Field(ge=MIN_SPEED, le=MAX_SPEED)
    own_speed: float | None = None  # that the streamer was started with
    loop: bool
    first_index: Count
    replay: bool = False  # it takes `Playback`, which another program's stream does not
    paused: bool = False  # by a `Playback`
    sha256: Sha256 | None = None  # of a recording that was fetched from the dashboard
    overlaps: tuple[str, ...] = ()  # digests of those of `MadeFrom` that it replays, even in part


class Playback(Message, topic="playback"):
    """To the streamer: change what is not None. Leave ``id`` to its default: it is applied once.

    ``recording`` is the hash of a file to fetch, or ``own`` for those that it was started with.
    """

    id: Count = Field(default_factory=new_id)
    paused: bool | None = None
    speed: float | None = Field(default=None, ge=MIN_SPEED, le=MAX_SPEED)
    restart: bool = False
    recording: Sha256 | Literal["own"] | None = None


class PlaybackAnswer(Message, topic="playback/answer"):
    """From the streamer, behind the ``ReplaySource`` that shows the change."""

    id: Count
    refusal: str | None = None  # for the user. Nothing was changed.


class MadeFrom(Message, topic="made-from", retained=True):
    """From the dashboard: the data that its decoders and templates were made from."""

    stretches: tuple[Provenance, ...]


class WantedDecoder(Message, topic="decoder/wanted", retained=True):
    """From the dashboard: the decoder file to fetch and run, in place of any that is running.

    The answer is ``DecoderInfo`` or ``DecoderRefused``. The change loses no sample.
    """

    sha256: Sha256


class DecoderInfo(Message, topic="decoder/info", retained=True):
    """From the decoder service: what it runs. Probabilities are in the order of ``classes``."""

    sha256: Sha256
    model: str
    paradigm: str
    classes: tuple[str, ...]
    event_map: dict[str, str]  # the class of each cue's label
    ch_names: tuple[str, ...]
    sfreq: Hertz
    simulated: bool  # trained on simulated EEG
    device: str
    band: tuple[float, float]  # Hz, that it keeps
    stop_bands: tuple[tuple[float, float], ...] = ()  # Hz, within that: taken out for mains hum
    overlap_s: float = Field(ge=0, le=3600)  # cues closer than this give trials that share samples
    defence: str | None = None
    trained_on: tuple[Provenance, ...] = ()
    fixed: bool = False  # it runs a file of its own, and takes no `WantedDecoder`
    from_sample: Count = 0  # index of the first sample that it was given
    evoked: bool = False  # its trials are responses locked to a stimulus, and not a rhythm
    trial_words: tuple[str, str] = ("trial", "trials")  # what the paradigm calls one, and several
    speller: Speller | None = None  # `event_map["target"]` is then the class of a meant flash
    frequencies: dict[str, Hertz] = Field(default_factory=dict)  # of the classes that flicker
    # For people to read. Where one is None, show the name.
    paradigm_title: str | None = None
    model_title: str | None = None
    defence_title: str | None = None


class DecoderRefused(Message, topic="decoder/refused"):
    """From the decoder service: the running decoder stays."""

    sha256: Sha256
    cause: Literal["unfit", "unavailable"]
    reason: str  # for the user


class Detection(Message, topic="detection"):
    """From the decoder service: what the detector makes of the jammed stream, and of that alone.

    One comes every 2 s of signal, from 8 s after a seam, a bad signal or a change of decoder.
    """

    index: Count  # of the last sample
    segment: Count
    seconds: float  # of signal, that it was taken on
    repeating: float  # the two scores, as multiples of their thresholds
    locked: float
    period_s: float
    alarm: Literal["repeating", "locked"] | None
    raised: bool  # it begins an alarm


class Swap(Message, topic="swap/request"):
    """To the jammer: add this template from now on, or nothing. Leave ``id`` to its default.

    The jammer fetches the file (see ``fetch``) and answers with ``SwapConfirmed`` or
    ``SwapRefused``, also while replay is paused. A request is not retained, so a jammer that is
    away never answers. Sending it again is safe: an id is applied once.
    """

    id: Count = Field(default_factory=new_id)
    sha256: Sha256 | None
    gain: float = Field(default=1.0, ge=0, le=1)
    spell: str | None = Field(default=None, max_length=MAX_TEXT)  # for a `chosen` template


class SwapConfirmed(Message, topic="swap/confirmed", retained=True):
    """From the jammer: the swap in force. Believe this one, whoever asked and however late.

    It comes again after a reconnection or a restart of the jammer, with the same ``swap.id``.
    Until the first one, ``NO_SWAP`` is in force. A swap from nothing to nothing
    ``continues`` the earlier one, whose id stays in the stream and in the decisions.
    """

    swap: Swap
    from_sample: Count  # index of the first sample that it applies to
    continues: Count | None = None

    @property
    def stream_id(self) -> int:
        return self.swap.id if self.continues is None else self.continues


class SwapRecalled(Message, topic="swap/recalled", retained=True):
    """From the dashboard: the last confirmed swap, for a jammer that died with the broker."""

    confirmed: SwapConfirmed


class SwapRefused(Message, topic="swap/refused"):
    """From the jammer: the running template stays.

    ``unfit`` is a fault of the template. ``unavailable`` means that the jammer has no stream yet,
    is busy or could not fetch the file, and that a new request may succeed.
    """

    id: Count
    cause: Literal["unfit", "unavailable"]
    reason: str  # for the user


class Wanted(Message, topic="swap/wanted"):
    """From the jammer, at a character's first flash: the key that a `chosen` template is after."""

    swap: Count
    segment: Count
    start: Count  # position of the first flash that the jammer saw under this swap
    key: str = Field(min_length=1, max_length=1)


class Decision(Record):
    """What the decoder made of the same samples of the clean and of the jammed stream.

    ``(kind, index, cue, label)`` is unique in a run. A loop repeats trials, and those with the
    same ``(recording, cue, label)`` are one piece of evidence.
    """

    kind: Literal["trial", "window"]  # locked to a cue, or sliding
    index: Count  # of the last sample
    recording: Count  # which of `ReplaySource.recordings`
    segment: Count  # goes up with each recording and each loop
    cue: Count | None  # position of a trial's cue
    label: str | None  # the true class, where there is one
    clean: str
    jammed: str
    clean_probabilities: tuple[float, ...]
    jammed_probabilities: tuple[float, ...]
    # The id of the swap that it counts for. None, for no swap at all, if the window straddles a
    # swap or the filter's settling after it. It can arrive before that swap's confirmation.
    swap: Count | None
    # From the streamer's sending the last sample. Another program's was already some way old then,
    # and that counts too, less the wait for its markers.
    latency_ms: float
    flash: Flash | None = None  # of a speller's trial
    late: bool = False  # Its source was, so it counts for no swap and is also a `BadWindow`.


class BadWindow(Record):
    """A trial or a sliding window that counts for nothing. The fields are those of a decision."""

    kind: Literal["trial", "window"]
    index: Count
    recording: Count
    cue: Count | None
    swap: Count  # that was in force at its last sample
    cause: Cause


class BadWindows(Message, topic="bad-windows"):
    """From the decoder service: all that fell due together. Only a late one is also decided."""

    windows: tuple[BadWindow, ...]


class Decisions(Message, topic="decisions"):
    """From the decoder service: all that fell due together, in order."""

    decisions: tuple[Decision, ...]
    made_at: float = Field(default_factory=time.time)  # seconds of the wall clock
    sender: Count | None = None  # the id of the decoder's process, which numbers its decisions
    first: Count = 0  # the number of the first one here


class Missed(Message, topic="decisions/missed"):
    """From the dashboard: send the decisions from this number on again."""

    sender: Count
    first: Count


class LateDecisions(Decisions, topic="decisions/late"):
    """The answer to ``Missed``. It starts later than was asked if the older ones are gone."""


class Preview(Message, topic="preview", qos=0):
    """From the decoder service: the newest signal, to draw and not to measure.

    At most 10 a second, of 64 channels and 256 points. Point ``k`` is the unfiltered sample with
    index ``index + k * step``, DC offset included. One preview continues the last unless one was
    dropped, replay is too fast for that bound, or ``segment`` has changed.
    """

    index: Count
    step: int = Field(ge=1, le=10**6)
    segment: Count
    sfreq: Hertz  # of the stream: points are `step / sfreq` seconds apart
    ch_names: tuple[str, ...] = Field(min_length=1)
    clean: bytes  # (n_channels, n_points), little-endian float32 microvolts; URL-safe base64
    jammed: bytes
    events: tuple[tuple[Count, str], ...]  # index and label

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        size = len(self.clean)
        if not size or size != len(self.jammed) or size % (4 * len(self.ch_names)):
            raise ValueError("the signals do not match the channels")
        return self

    def signals(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Clean and jammed, each of shape (n_channels, n_points), microvolts."""
        clean, jammed = (np.frombuffer(raw, "<f4") for raw in (self.clean, self.jammed))
        return clean.reshape(len(self.ch_names), -1), jammed.reshape(len(self.ch_names), -1)
