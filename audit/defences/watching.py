"""The live detector on whole recordings, clean or with a template, as it would run on a stream."""

from ...core import InputError, Recording, Result, Summarised, Template
from ...core.eeg.recording import check_distinct
from ...decoder import Decoder, Detector, DetectorScore, Thresholds
from ...jammer import carried_over, check_cues
from ...streamer import Recordings, as_recordings
from ..evaluation import as_stream, chunks_under


class DetectorRun(Result):
    """What the detector made of one recording.

    Attributes:
        recording: Its name.
        seconds: Its length.
        alarms_s: When each alarm began, in seconds from the recording's start.
        readings: Each of the detector's scores, in order.
        share: Of the readings that are in alarm.
    """

    recording: str
    seconds: float
    alarms_s: tuple[float, ...]
    readings: tuple[DetectorScore, ...]
    share: float


class WatchResult(Summarised, Result):
    """What ``watch`` finds. ``model_dump`` gives the JSON of ``neurojam detect``.

    Attributes:
        thresholds: The scores that raise an alarm.
        n_alarms: Over all recordings.
        seconds: Their length in all.
        simulated: Whether any is of simulated EEG.
        warnings: What to know before trusting the count of alarms.
        recordings: What the detector made of each.
    """

    thresholds: Thresholds
    n_alarms: int
    seconds: float
    simulated: bool
    warnings: list[str]
    recordings: list[DetectorRun]

    def _facts(self) -> dict[str, object]:
        warnings = " ".join(self.warnings) or None
        return {"alarms": self.n_alarms, "length": f"{self.seconds:.0f} s", "warnings": warnings}


def watch(
    decoder: Decoder, recordings: Recordings, template: Template | None = None
) -> WatchResult:
    """Run a decoder's live detector over each recording.

    Args:
        decoder: It gives the detector's channels, band and thresholds.
        recordings: A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, alone or in a
            list.
        template: What to add, from each recording's first sample on. A speller's text goes on from
            one recording to the next.
    """
    spec = decoder.spec
    recordings = as_recordings(recordings)
    check_distinct(recordings)
    templates = carried_over(template, recordings) if template else [None] * len(recordings)
    runs = [_watch(decoder, *pair) for pair in zip(recordings, templates, strict=True)]
    leaks = [
        f"{recording.name} was used to calibrate the detector, so it shows too few false alarms."
        for recording in recordings
        if recording.used_by(spec.trained_on, among=recordings)
    ]
    return WatchResult(
        thresholds=spec.thresholds,
        n_alarms=sum(len(run.alarms_s) for run in runs),
        seconds=sum(run.seconds for run in runs),
        simulated=any(recording.simulated for recording in recordings),
        warnings=spec.thresholds.warnings() + leaks,
        recordings=runs,
    )


def _watch(decoder: Decoder, original: Recording, template: Template | None) -> DetectorRun:
    recording, _ = as_stream(decoder, original, [template])
    check_cues(template, recording)
    chunks = zip(chunks_under(recording, template), chunks_under(recording, None), strict=True)
    detector = Detector(decoder.spec, recording.ch_names, recording.sfreq, source=recording.name)
    readings = tuple(reading for both in chunks for reading in detector.push(*both))
    if not readings:
        raise InputError(
            f"The detector needs {Detector.FIRST_S:g} s of unbroken, good signal, and "
            f"{recording.name} has less. Use a longer recording."
        )
    began = (each.stop - recording.start for each in readings if each.raised)
    return DetectorRun(
        recording=recording.name,
        seconds=recording.n_times / recording.sfreq,
        alarms_s=tuple(samples / recording.sfreq for samples in began),
        readings=readings,
        share=sum(reading.alarm is not None for reading in readings) / len(readings),
    )
