"""A model's description, read from its Epochs and tried against their data."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ....core import InputError, Recording, find_name, listing
from ....core.eeg.names import match_label, parse_unit, same_rate
from ....core.eeg.recording import check_sources
from ....core.eeg.tags import read_tags
from ....streamer import as_recordings
from ...external import ImportedModel
from ...external.description import Description
from ...paradigms import MI, P300, Paradigm
from ..task import _named_classes, _plain_paradigm
from .answers import check_unit, choose_channels, class_order, draft
from .causes import resampling_cause
from .epochs import TrainingEpochs
from .locating import Places
from .matching import Keys, Match, match
from .predictions import Agreement, compare_decisions
from .probes import TOLERANCE, channel_errors
from .sources import readings
from .trying import Tried

_FOUND = 0.7  # the likeness of an epoch to its own trial, even at a recording's end
_STRAY_SHARE = 0.05  # of the epochs may be off, as those are that follow a great artefact
_BATCH = 256
_CUTTING_KEYS = (
    *("window", "decimate", "decimate_from", "resample", "n_times"),
    *("inputs", "mixing", "reference", "baseline", "baseline_rate"),
)


@dataclass(frozen=True, eq=False)
class FromEpochs:
    """A model with its description, and where in its recordings each epoch is."""

    model: ImportedModel
    tried: Tried
    recordings: Sequence[Recording]
    places: Places
    aliases: dict[str, str]  # the class of each of the Epochs' names and codes
    agreement: Agreement
    notes: list[str]


def from_epochs(
    make: Callable[[Description], ImportedModel], given: Any, sources: Any, typed: Mapping[str, Any]
) -> FromEpochs:
    """``make`` gives the model for a description, and ``typed`` are the user's own keys."""
    epochs = TrainingEpochs.of(given)
    keys = _checked(epochs, typed)
    named = keys.get("events", {}).values() or epochs.codes.values()
    classes = keys.get("classes") or tuple(dict.fromkeys(named))
    first = draft(epochs.pick(keys.get("channels") or epochs.channel_choices()[0]), classes, keys)
    model = make(first)
    epochs = epochs.pick(choose_channels(model, epochs, classes, keys))
    errors = []
    for recordings, notes in readings(sources):
        try:
            found = _described(make, model, epochs, as_recordings(recordings), classes, keys)
            return replace(found, notes=notes)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _described(
    make: Callable[[Description], ImportedModel],
    model: ImportedModel,
    epochs: TrainingEpochs,
    recordings: Sequence[Recording],
    classes: tuple[str, ...],
    keys: Keys,
) -> FromEpochs:
    check_sources(recordings)
    found = match(epochs, recordings, keys)
    conformed = [each.resampled(found.keys["sfreq"]) for each in recordings]
    places = found.places

    labels = _labels(epochs, conformed, places)
    events, aliases = _events(labels, classes, keys.get("events", {}))
    aliases |= {str(code): aliases[name] for code, name in epochs.codes.items() if name in aliases}
    values = found.keys | keys | {"classes": classes, "events": events}
    if keys.get("scaling"):
        values["unit"] = None
    values.setdefault("paradigm", _paradigm(conformed, events, found))
    description = Description.of(values)

    # In the unit of the model's input, where `data` has a million times the Epochs' numbers.
    scale = parse_unit(found.keys["unit"]) / parse_unit(description.unit or 1) / 1e6
    epochs = replace(epochs, data=epochs.data * np.float32(scale))
    truth = np.array([classes.index(aliases[n]) if n in aliases else -1 for n in epochs.names])
    if "unit" not in keys:
        check_unit(model, epochs, description, truth)
    ordered = class_order(model, epochs, description, truth, is_stated="classes" in keys)
    description = description.replace(classes=ordered)
    model = make(description) if model.own_classes() else model

    tried = Tried(model, description, recordings)
    _check_all_found(tried, places)
    cause = "They were probably not all cleaned alike. Make them with one set of steps."
    if overridden := [f"`{key}`" for key in keys if key in _CUTTING_KEYS]:
        cause = (
            f"Leave out {listing(overridden)}, and give the Epochs as the model had them, cropped "
            "and decimated."
        )
    elif rates := {
        each.sfreq for each in recordings if not same_rate(each.sfreq, description.sfreq)
    }:
        cause = resampling_cause(rates)
    agreement = _compare(tried, epochs, places, cause)
    return FromEpochs(model, tried, recordings, places, aliases, agreement, [])


def _checked(epochs: TrainingEpochs, typed: Mapping[str, Any]) -> Keys:
    """The user's keys as a description holds them, however they were typed."""
    keys = Description.typed(typed)
    if keys.get("scaling") == "moving":
        raise InputError("Epochs cannot show a moving standardisation. Write a description.")
    if len(keys.get("window", (0, 1))) != 2:
        raise InputError("`window` must be 2 numbers.")
    if len(set(epochs.names)) < 2 and "events" not in keys:
        raise InputError(
            f"The Epochs are all of the class {epochs.names[0]}. Give those of every class, with "
            "the classes as their events."
        )
    return keys


def _labels(
    epochs: TrainingEpochs, recordings: Sequence[Recording], places: Places
) -> dict[str, str]:
    """The name that the Epochs have for each label of the recordings."""
    at = defaultdict(set)
    for number, recording in enumerate(recordings):
        for sample, label in recording.events:
            tags = read_tags(label)
            at[number, sample].add(tags.kind if tags.kind and tags.groups else label)
    trials = [
        (at[number, cue], name)
        for number, cue, likeness, name in zip(*places, epochs.names, strict=True)
        if likeness >= _FOUND
    ]
    names = defaultdict(set)
    for labels, name in trials:
        for label in labels:
            names[label].add(name)
    found: dict[str, str] = {}
    for labels, name in trials:
        # Of several events at one sample, one is the cue.
        own = sorted(label for label in labels if names[label] == {name})
        if not own:
            raise InputError(
                f"The event {listing(sorted(labels))} of the recordings is "
                f"{' or '.join(sorted(set().union(*(names[label] for label in labels))))} in the "
                "Epochs, so it does not tell the class. Give the recordings the Epochs' events, as "
                "annotations or as a table."
            )
        if found.keys().isdisjoint(own):
            found[match_label(name, tuple(own)) or own[0]] = name
    return found


def _events(
    labels: Mapping[str, str], classes: Sequence[str], typed: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The class of each label of the recordings, and that of each of the Epochs' names."""
    if not typed and (strange := sorted(set(labels.values()) - set(classes))):
        raise InputError(
            f"The Epochs have {listing(strange)}, and `classes` is {listing(classes)}. Say which "
            f'is which with the key `events`, as in {{ "{strange[0]}" = "{classes[0]}" }}.'
        )
    events = {} if typed else dict(labels)
    for key, name in typed.items():
        renamed = [label for label in labels if match_label(labels[label], (key,))]
        label = match_label(key, tuple(labels)) or key
        events |= dict.fromkeys(renamed or [label], find_name("class", name, classes))
    if lacking := [name for name in classes if name not in events.values()]:
        raise InputError(
            f"No epoch of {listing(lacking)} was found in the recordings. Give every recording "
            "that the Epochs were cut from."
        )
    return events, {labels[label]: name for label, name in events.items() if label in labels}


def _paradigm(recordings: Sequence[Recording], events: Mapping[str, str], found: Match) -> Paradigm:
    """By the events' names, or else by whether a response to the cue is within sight."""
    labels = sorted({label for each in recordings for _, label in each.events})
    flashes = [label for label in labels if read_tags(label).kind in events]
    if plain := _plain_paradigm(flashes, None) or _plain_paradigm(list(events), events):
        return plain
    if named := _named_classes([*events, *events.values()]):
        return named[0]
    (start, stop), band = found.keys["window"], found.keys["band"]
    return P300 if start < 0.3 and stop <= 1.5 and min(band, default=0) < MI.band[0] else MI


def _check_all_found(tried: Tried, places: Places) -> None:
    """A training recording that is left out could later pass for a test."""
    is_found = places.likeness >= _FOUND
    taken = set(zip(places.recording[is_found], places.cue[is_found], strict=True))
    trials, is_inner = tried.trials, tried.is_inner
    inner = set(zip(trials.recording[is_inner], trials.cue[is_inner], strict=True))
    cues = {
        (number, cue)
        for number, each in enumerate(tried.recordings)
        for cue, label in each.relabelled(tried.spec.event_map).events
        if label in tried.spec.event_map
    }
    likeliest = set(zip(places.recording[~is_found], places.cue[~is_found], strict=True))
    # Beside a break, an epoch may be too unlike its trial to be sure of, but it is most like it.
    excused = likeliest & (cues - taken - inner)
    if (n_lost := int((~is_found).sum())) > len(excused):
        raise InputError(
            f"{n_lost} of the {len(is_found)} epochs are in none of the recordings, so an audit "
            "could take their data for a test. Give every recording that they were cut from."
        )


@torch.no_grad()
def _compare(tried: Tried, epochs: TrainingEpochs, places: Places, cause: str) -> Agreement:
    """The decoder's own windows and decisions against the Epochs, and the model's on those.

    ``cause`` is the likely one if the windows differ.
    """
    trial = np.where(places.likeness >= _FOUND, tried.trials_at(places.recording, places.cue), -1)
    classifier, known = tried.classifier, np.flatnonzero(trial >= 0)
    if not len(known):
        raise InputError("The decoder decides none of the Epochs' trials. Give whole recordings.")
    errors: list[NDArray] = []
    for some in np.array_split(known, 1 + len(known) // _BATCH):
        windows = torch.tensor(tried.windows[trial[some]], device=classifier.device)
        ours, theirs = classifier.signal(windows).numpy(force=True), epochs.data[some]
        if ours.shape != theirs.shape:
            raise InputError(
                f"The Epochs have {theirs.shape[2]} samples, and the description {ours.shape[2]}. "
                + cause
            )
        errors.append(channel_errors(ours.astype(float), theirs.astype(float), (2,)))
    error, inner = np.sqrt(np.square(np.vstack(errors)).mean(1)), tried.is_inner[trial[known]]
    if (n_off := int((inner & (error > TOLERANCE)).sum())) > _STRAY_SHARE * inner.sum():
        raise InputError(
            f"{n_off} of {inner.sum()} epochs differ from the decoder's windows by over "
            f"{TOLERANCE:.0%}. {cause}"
        )
    logits = tried.logits[trial[known]]
    decided = classifier.predict_signal(epochs.data[known]).argmax(1)
    agreement = compare_decisions(logits, decided, inner & (error <= TOLERANCE))
    if not agreement.holds:
        raise InputError(
            f"{agreement.n_differ} of {len(known)} decisions differ from the model's on the "
            f"Epochs, though the windows differ by only {np.median(error):.2%}. The model probably "
            "hangs on rounding, as on covariances that lack rank, or on the rest of its batch. "
            "Regularise it, and let it treat each window by itself."
        )
    return agreement
