"""What makes two decoders twins. One that learned from less would make its defence look worse."""

from collections.abc import Iterable, Mapping, Sequence

from ..core import Recording
from ..core.eeg.provenance import Provenance
from ..decoder import MODELS, DecoderSpec

_SLACK_S = 0.5  # Resampling and cropping move the ends of a segment a little.


def why_no_training(name: str, model: str | None, *, has_data: bool) -> str | None:
    """Why a decoder cannot be trained again, and the way out.

    Args:
        name: What the sentence calls it.
        model: As in its file.
        has_data: Whether any of its training recordings is at hand.
    """
    if model not in MODELS:
        return (
            f"{name} is a model of your own, which cannot be trained again here. Make its twin "
            "with `neurojam train --defence` or with your own code, and start `demo` on that"
        )
    if not has_data:
        return (
            f"none of the data that {name} was trained on is named. Name those recordings to "
            "`demo`, or to `serve` with --craft-on"
        )
    return None


def missing_data(spec: DecoderSpec, recordings: Sequence[Recording]) -> list[str]:
    """The names of a decoder's training recordings that these lack, wholly or in part."""
    found = {
        source: sum(
            (stop - start) / each.sfreq
            for each in recordings
            for start, stop in each.used_by([source], by_name=False)
        )
        for source in spec.trained_on
    }
    return _short(found)


def twin_difference(first: DecoderSpec, second: DecoderSpec) -> str | None:
    """What keeps two decoders from being twins, such as `band`. Their defences are not compared.

    Args:
        first: That of one.
        second: That of the other.
    """
    ours, theirs = _design(first), _design(second)
    for name, value in ours.items():
        if value != theirs[name]:
            return name
    if _not_among(first.trained_on, second) or _not_among(second.trained_on, first):
        return "training data"
    return None


def _design(spec: DecoderSpec) -> dict[str, object]:
    return {
        "model": spec.model,
        "task": (spec.paradigm.name, set(spec.classes)),
        "band": spec.preprocessing.band,
        "filter for mains hum": spec.preprocessing.rejected,
        "window": spec.preprocessing.window,
        "channels": set(spec.ch_names),
        "scaling": spec.scaling,
    }


def _not_among(sources: Iterable[Provenance], spec: DecoderSpec) -> list[str]:
    """As ``missing_data``, from the files alone. Each may have cut its recordings elsewhere."""
    return _short(
        {source: sum(_shared_s(source, each) for each in spec.trained_on) for source in sources}
    )


def _shared_s(first: Provenance, second: Provenance) -> float:
    if first.identity and second.identity:
        is_same = first.digest == second.digest or first.identity.agrees_with(second.identity)
    else:  # Of a segment that release 0.1.0 stored, only the name tells the recording.
        is_same = first.name == second.name
    start = max(first.start / first.sfreq, second.start / second.sfreq)
    stop = min(first.stop / first.sfreq, second.stop / second.sfreq)
    return max(stop - start, 0) if is_same else 0


def _short(found: Mapping[Provenance, float]) -> list[str]:
    """The names of the sources of which fewer seconds were found than they have."""
    names = {
        source.name
        for source, seconds in found.items()
        if seconds < (source.stop - source.start) / source.sfreq - _SLACK_S
    }
    return sorted(names)
