"""What the dashboard knows, as the HTTP API gives it and the history stores it.

Rates are shares from 0 to 1.
"""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from ..core import Speller
from ..core.eeg.quality import Cause, Fault
from ..core.live.messages import Detection
from ..core.measures import Estimate

What = Literal["start", "template", "decoder", "recording"]
Over = Literal["trials", "windows"]
Interval = tuple[float, float]

_LEAK = "Which of `decoder` and `template` was made from the replayed data. Then no figure holds."
_TARGET_RATE = "The share of all trials that are decided as the target."
_TARGET_RATE_OTHERS = "The same, over the trials that are truly of another class."


class Health(BaseModel):
    ready: bool = Field(description="Whether all four services are at work, on any signal.")
    services: dict[str, str] = Field(
        description="Each one's state: starting, waiting, running, paused, finished, stopped, "
        "lost or stale."
    )
    details: dict[str, str] = Field(description="What a service waits for, or what troubles it.")
    bad_signal: Fault | None = Field(
        description="Why the newest signal counts for nothing, so that the figures stand still. "
        "Null while it is good."
    )
    delays_ms: dict[str, float] = Field(
        description="From a sample's sending until each service is done with it. The streamer's "
        "is its own lateness, and the last two include an amplifier's. Recent medians, and only "
        "while the stream flows."
    )


class JammerState(BaseModel):
    template: str | None = Field(description="The template in force, or null for off.")
    gain: float
    spell: str | None = Field(
        description="What it spells. With none, a `chosen` template spells the keys in turn."
    )
    from_sample: int | None = Field(
        description="Index of the first sample that it applies to. Null before the first swap."
    )


class DecoderState(BaseModel):
    decoder: str | None = Field(description="The running one's id, or the hash of a foreign one.")
    from_sample: int | None = Field(description="Index of the first sample that it was given.")


class DetectorState(BaseModel):
    state: Literal["alarm", "quiet", "listening", "offline"] = Field(
        description="`listening` is before a first reading, which takes 8 s from each seam, and "
        "while the signal is bad."
    )
    alarms: int = Field(description="Raised in this run. One that a loop repeats counts once.")
    reading: Detection | None = Field(description="The latest, unless it is out of date.")


class PlaybackState(BaseModel):
    recording: str
    speed: float = Field(description="Times real time.")
    paused: bool


class Setup(BaseModel):
    """What is in force between two swaps. The history stores it, so new fields need defaults."""

    template: str | None
    target: str | None
    gain: float
    max_uv: float | None = Field(description="The most that is added, at this gain.")
    decoder: str
    defence: str | None
    classes: tuple[str, ...] = Field(description="In the order of the probabilities.")
    overlap_s: float = Field(description="The length of the decoder's window.")
    recordings: tuple[str, ...] = Field(description="The names of their files.")
    sfreq: float
    simulated: bool
    made_from_replay: tuple[str, ...] = Field(description=_LEAK)
    spell: str | None = Field(default=None, description="The attacker's text.")
    speller: Speller | None = Field(default=None, description="If the decoder is one.")
    template_name: str | None = Field(default=None, description="As in the list of templates.")
    recording_name: str = Field(default="", description="As in the menu of recordings.")
    digests: tuple[str, ...] = Field(
        default=(),
        description="Of what is replayed of each recording. Empty for another program's stream, "
        "and in a run of release 0.1.0.",
    )
    decoder_sha256: str | None = None
    evoked: bool = Field(default=False, description="Whether only trials say anything.")
    trial_words: tuple[str, str] = Field(
        default=("trial", "trials"), description="What the paradigm calls one trial, and several."
    )

    @model_validator(mode="after")
    def _fill_in_names(self) -> Self:
        """Release 0.1.0 stored none."""
        self.template_name = self.template_name or self.template
        self.recording_name = self.recording_name or ", ".join(self.recordings)
        return self


class Change(Setup):
    what: What
    at: datetime
    from_sample: int = Field(description="Index of the first sample that it applies to.")


class Accuracy(BaseModel):
    rca: float = Field(description="Raw classification accuracy.")
    bca: float = Field(description="Balanced accuracy, over the classes that have had a trial.")


class Effect(Accuracy):
    fooling_rate: float = Field(description="The share of trials whose decision changed.")
    target_rate: float | None = Field(default=None, description=_TARGET_RATE)
    target_rate_others: float | None = Field(default=None, description=_TARGET_RATE_OTHERS)


class Side(BaseModel):
    """The trials of one stream."""

    intervals: dict[str, Interval] = Field(description="95%, of each measure that applies.")
    target_rate: float | None = Field(description=_TARGET_RATE)
    target_rate_others: float | None = Field(description=_TARGET_RATE_OTHERS)
    confusion: dict[str, dict[str, int]] = Field(description="By true and by decided class.")


class Character(BaseModel, frozen=True):
    """One selection of a speller. The history stores it, so new fields need defaults."""

    sample: int = Field(description="The index of its first decision, which names it in a run.")
    recording: int
    segment: int
    start: int = Field(description="The position of its first flash in the recording.")
    swap: int | None = Field(description="The id of the one it counts for, unless it straddles.")
    whole: bool = Field(description="Whether all its flashes were decided on. Else it is left out.")
    meant: str | None
    clean: str
    jammed: str
    wanted: str | None = None
    n_flashes: int
    interval_s: float | None = Field(description="The mean time from one flash to the next.")
    pause_s: float | None = Field(description="From the last flash of the character before it.")


class SpellerMeasures(BaseModel):
    """What a speller writes, under the names that `evaluate` uses. The strings are aligned."""

    meant: str | None = Field(description="Null if nothing says it, as in free spelling.")
    clean: str
    attacked: str | None = Field(description="Null while the jammer is off.")
    wanted: str | None = Field(description="What the attacker wanted, if the template spells.")
    n_characters: int = Field(description="Distinct ones. The strings go on through each loop.")
    n_left_out: int = Field(description="Cut short, or not known to be meant while others are.")
    measures: dict[str, dict[str, Estimate]] = Field(
        description="For `clean` and `attacked`, where they apply: `accuracy`, `attacker_score`, "
        "and in bits a minute `itr` and `attacker_itr`. The 95% intervals are over characters."
    )


class Rates(BaseModel):
    class_rates: dict[str, float] | None = Field(description="Each class's share, jammed.")
    clean_class_rates: dict[str, float] | None = Field(description="Of the same decisions, clean.")
    fooling_rate: float | None = Field(description="The share of decisions that changed.")
    target_rate: float | None = Field(description="The target's class rate, if there is one.")
    clean_target_rate: float | None


class LeftOut(BaseModel):
    """What is in no figure because the clean signal was bad, by its cause."""

    trials: dict[Cause, int] = Field(description="Distinct ones, as in `trials`.")
    windows: dict[Cause, int] = Field(description="Sliding windows.")
    too_many: bool = Field(
        description="Whether over a fifth of what the rates are over is left out. Then no figure "
        "holds."
    )


class DecisionMeasures(Rates):
    over: Over = Field(
        description="What the class, target and fooling rates are over: the distinct trials, or "
        "the sliding windows of a rhythm that has had no trial. The pages show these rates."
    )
    sliding: Rates | None = Field(
        description="The rates over sliding windows, which are no evidence. Null for an evoked "
        "response, where no stimulus aligns with them."
    )
    trials: int = Field(description="Distinct trials. One that a loop repeats counts once.")
    windows: int = Field(description="Sliding windows, without those that straddle the swap.")
    n_trials: int = Field(description="The same as `trials`, under the name that `evaluate` uses.")
    left_out: LeftOut
    clean: Accuracy | None = Field(description="Over trials.")
    attacked: Effect | None = Field(description="Over trials. Null while the jammer is off.")
    clean_trials: Side | None
    attacked_trials: Side | None
    speller: SpellerMeasures | None = Field(
        description="For a speller, report this: its trials are flashes, which understate the harm."
    )


class Stats(DecisionMeasures):
    template: str | None
    target: str | None
    decoder: str | None
    samples_lost: int
    simulated: bool = Field(description="Whether these figures come from simulated EEG.")
    made_from_replay: tuple[str, ...] = Field(description=_LEAK)
