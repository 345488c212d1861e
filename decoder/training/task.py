"""What a decoder is trained to tell apart: its paradigm, and the class of each cue.

What the user leaves out is filled in only where the recordings leave no doubt. Otherwise the
error suggests a value, since a decoder of the wrong task can look as good as one of the right task.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...core import InputError, Recording, Speller, find_name, listing, option
from ...core.eeg.flicker import frequency_in
from ...core.eeg.names import BREAKS, match_label, parse_events, plain_label
from ...core.eeg.tags import read_tags
from ..paradigms import MI, PARADIGMS, SPELLER, SSVEP, Paradigm, as_paradigm
from .flickers import Frequencies, with_frequencies
from .spellers import speller_task

_STRAY = 2  # a label that comes no more often is no class
_UNEVEN = 1.8  # imagery cues are about equally frequent, and a marker of every trial is 2 or more
Events = Mapping[str, str] | Mapping[int, str] | Iterable[str | int]

_ODDBALL = 3.0  # one of two cues this much rarer than the other marks an evoked response
_NOT_CUES = ("bad", *BREAKS)
_SIMULATED = re.compile(r"simulated:(\w+)")
# Words in the labels of what happens between and around trials. T0 is PhysioNet's rest.
_BETWEEN_TRIALS = {
    *("t0", "rest", "resting", "baseline", "idle", "relax", "break", "pause", "blank", "iti"),
    *("fixation", "cross", "beep", "ready", "start", "begin", "end", "stop", "sync", "eyes"),
    *("response", "button", "feedback", "artifact", "artefact", "rejected", "unknown"),
}


def choose_task(
    recordings: Sequence[Recording],
    paradigm: str | Paradigm | None,
    events: Events | None,
    band: tuple[float, float] | str | None = None,
    window: tuple[float, float] | str | None = None,
    layout: Sequence[str] | str | None = None,
    frequencies: Frequencies | None = None,
) -> tuple[Paradigm, dict[str, str]]:
    """The paradigm with these changes, and the class of each label as it is spelled."""
    labels = sorted({event.label for recording in recordings for event in recording.events})
    if not labels:
        names = listing(recording.name for recording in recordings)
        raise InputError(
            f"There are no events in {names}. If the cues are in another file, name it with "
            f"{option('event_table')}. If they are in a channel, name it with {option('markers')}."
        )
    if events is not None and not isinstance(events, Mapping):
        events = parse_events(events if isinstance(events, str) else map(str, events), labels)
    typed = None if events is None else {str(label): str(name) for label, name in events.items()}
    if paradigm is not None:
        stated: Paradigm | None = as_paradigm(paradigm)
    elif layout is not None or frequencies is not None:
        stated = SSVEP if layout is None else SPELLER
    else:
        stated = _stated_paradigm(recordings) or _plain_paradigm(labels, typed)
    usual = stated or MI
    chosen = changed_paradigm(usual, band, window, layout, frequencies)

    if chosen.speller:
        speller, event_map = speller_task(recordings, chosen.speller, typed or {})
        return chosen.replace(speller=speller, cue_interval=_within_limits(speller)), event_map
    event_map = _event_map(recordings, labels, typed, chosen)
    if stated is None:
        _check_imagery(recordings, event_map, chosen)
    if chosen.flicker:
        chosen = with_frequencies(chosen, event_map, frequencies)
    if window is not None or chosen.flicker:
        chosen = _within_the_trial(chosen, usual, _cue_interval_s(recordings, list(event_map)))
    return chosen, event_map


def _within_the_trial(chosen: Paradigm, usual: Paradigm, interval_s: float) -> Paradigm:
    """With shifted copies that stay within what the ``usual`` paradigm trains on, and the trial."""
    start, stop = chosen.window
    first = usual.window[0] - usual.shift_earlier
    last = min(usual.window[1] + usual.shift_later, interval_s)
    earlier, later = usual.shift_earlier, usual.shift_later
    if chosen.flicker and chosen.window != usual.window:
        # The flicker may end with the user's window. Half of it is enough to learn from.
        earlier, later = (stop - start) / 2, 0.0
    elif chosen.flicker and interval_s < stop:
        raise InputError(
            f"The cues are {interval_s:.2g} s apart, and the window ends {stop:g} s after one. Say "
            f"when the targets flicker, as in {option('window', (0.14, 1))}."
        )
    return chosen.replace(
        shift_earlier=np.clip(start - first, 0, earlier), shift_later=np.clip(last - stop, 0, later)
    )


def changed_paradigm(
    paradigm: Paradigm,
    band: tuple[float, float] | str | None = None,
    window: tuple[float, float] | str | None = None,
    layout: Sequence[str] | str | None = None,
    frequencies: Frequencies | None = None,
) -> Paradigm:
    """With another band, window or layout. It refuses what is for another kind of task."""
    if frequencies is not None and not paradigm.flicker:
        way_out = option("paradigm", SSVEP.name)
        raise InputError(f"{option('frequencies')} is for flickering targets. Use {way_out}.")
    if layout is not None:
        if not paradigm.speller:
            way_out = option("paradigm", SPELLER.name)
            raise InputError(f"{option('layout')} is for a speller. Use {way_out}.")
        paradigm = paradigm.replace(speller=paradigm.speller.replace(layout=layout))
    if band is not None:
        paradigm = paradigm.replace(band=band)
    return paradigm if window is None else paradigm.replace(window=window)


def _within_limits(speller: Speller) -> float:
    return float(np.clip(speller.interval_s, 0.02, 10))


def _event_map(
    recordings: Sequence[Recording],
    labels: Sequence[str],
    typed: Mapping[str, str] | None,
    paradigm: Paradigm,
) -> dict[str, str]:
    if typed is None:
        spellings = {plain_label(name): name for name in reversed(labels)}
        cues = sorted(name for plain, name in spellings.items() if not plain.startswith(_NOT_CUES))
        flickering = [name for name in cues if frequency_in(name, bare=True)]
        flashes = {tags.kind for tags in map(read_tags, cues) if tags.groups and tags.kind}
        if paradigm.flicker and len(flickering) > 1:
            cues = [name for name in flickering if frequency_in(name)] or flickering
        elif paradigm.rare_words and len(flashes) > 1:
            cues = sorted(flashes)
        if not (paradigm.flicker and all(map(frequency_in, cues))):  # Many targets are each rare.
            _check_all_are_classes(_counts(recordings, cues), paradigm)
        event_map = {name: name for name in cues}
    else:
        event_map = {_spelled(label, labels): name for label, name in typed.items()}
        if len(event_map) < len(typed):
            raise InputError(f"{option('events')} names one label twice. Keep one.")
    if len(set(event_map.values())) < 2:
        raise InputError(
            f"A decoder needs at least two classes, but got {listing(set(event_map.values()))}. "
            f"Name them with {option('events')}; the labels are {listing(labels)}."
        )
    return event_map


def _plain_paradigm(labels: Sequence[str], typed: Mapping[str, str] | None) -> Paradigm | None:
    """The one that the cues' labels and classes leave no doubt about."""
    names = [f"{label}/{name}" for label, name in typed.items()] if typed else labels
    # A bare code may be any oddball's stimulus.
    groups = {group for name in names for group in read_tags(name).groups}
    is_aimed = any(tags.kind or tags.meant for tags in map(read_tags, [*labels, *names]))
    if is_aimed and sum(group.startswith(("row", "col", "items")) for group in groups) > 1:
        return SPELLER
    if len({frequency_in(name) for name in names} - {None}) > 1:
        return SSVEP
    # A whole number may be a trigger's code, and 8.57 is none.
    bare = {frequency_in(name, bare=True) or 0 for name in (typed.values() if typed else labels)}
    hertz = [each for each in bare if SSVEP.band[0] <= each <= SSVEP.band[1]]
    return SSVEP if len(hertz) > 1 and any(each % 1 for each in hertz) else None


def _stated_paradigm(recordings: Sequence[Recording]) -> Paradigm | None:
    """That of the simulated sources among them."""
    matches = (_SIMULATED.match(each.name) for each in recordings if each.simulated)
    stated = sorted({match[1] for match in matches if match and match[1] in PARADIGMS})
    if len(stated) > 1:
        raise InputError(f"The recordings mix the paradigms {listing(stated)}. Use those of one.")
    return PARADIGMS[stated[0]] if stated else None


def _spelled(typed: str, labels: Sequence[str]) -> str:
    alike = [label for label in labels if match_label(label, (typed,))]
    if alike and read_tags(alike[0]).groups != read_tags(typed).groups:
        return typed  # It stands for many flashes, as `target` does.
    return alike[0] if alike and typed not in alike else find_name("event", typed, labels)


def _counts(recordings: Sequence[Recording], labels: Sequence[str]) -> dict[str, int]:
    found = Counter(label for each in recordings for _, label in each.relabelled(labels).events)
    return {label: found[label] for label in labels}


def _words(label: str) -> set[str]:
    """``Non-Target/row4`` has nontarget and row4, and ``TrialStart`` has trial and start."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).casefold()
    joined = re.sub(r"\b(non|no)[\W_]+(?=target|error)", r"\1", spaced)
    return set(re.split(r"[\W_]+", joined))


def _named_classes(labels: Sequence[str]) -> tuple[Paradigm, dict[str, str]] | None:
    """A paradigm that has words for both of its classes among the labels, and each label's word."""
    for paradigm in PARADIGMS.usable().values():
        rare, frequent = (
            {label: min(found) for label in labels if (found := _words(label) & set(words))}
            for words in (paradigm.rare_words, paradigm.frequent_words)
        )
        if rare and frequent:
            return paradigm, rare | frequent
    return None


def _check_all_are_classes(counts: Mapping[str, int], paradigm: Paradigm) -> None:
    """Refuse labels of which some are likely to mark rest, or anything else but a class."""
    if len(counts) <= 2:  # There is nothing to choose.
        return
    suggested = _likely_classes(counts, paradigm)
    if suggested == {label: label for label in counts}:
        return
    found = listing(f"{label} ({count})" for label, count in counts.items())
    raise InputError(
        f"It is not clear which of these labels are classes: {found}. Name them, such as "
        f"{option('events', suggested)}"
    )


def _likely_classes(counts: Mapping[str, int], paradigm: Paradigm) -> dict[str, str]:
    """The class of each label that looks like a cue. There are at least two."""
    if found := _named_classes(list(counts)):
        _, named = found
        return {label: label for label in named} if len(named) == 2 else named
    cues = [
        label
        for label, count in counts.items()
        if count > _STRAY and not _words(label) & _BETWEEN_TRIALS
    ]
    if len(cues) < 2 or paradigm.rare_words:  # Such a paradigm has two, uneven classes.
        by_count = sorted(counts, key=lambda label: (label not in cues, -counts[label]))
        return {label: label for label in sorted(by_count[:2])}
    # The most labels that are about equally frequent. Of two such sets, the rarer are the classes.
    groups = [
        [label for label in cues if least <= counts[label] < _UNEVEN * least]
        for least in sorted(counts[label] for label in cues)
    ]
    even = max(groups, key=len)
    if len(even) < 2:
        even = sorted(sorted(cues, key=counts.__getitem__)[-2:])
    return {label: label for label in even}


def _check_imagery(
    recordings: Sequence[Recording], event_map: Mapping[str, str], imagery: Paradigm
) -> None:
    """Refuse cues whose names, spacing or numbers speak against motor imagery."""
    labels, classes = list(event_map), list(event_map.values())
    if found := _named_classes([*labels, *classes]):
        paradigm, named = found
        raise _not_imagery(f"The cues are called {listing(sorted(set(named.values())))}", paradigm)
    interval_s, needed_s = _cue_interval_s(recordings, labels), imagery.window[1]
    if interval_s < needed_s:
        reason = f"The cues are {interval_s:.2g} s apart, and an imagery trial lasts {needed_s:g} s"
        raise _not_imagery(reason, _evoked_paradigm(interval_s))
    counts = sorted(_counts(recordings, labels).values())
    if len(counts) == 2 and counts[0] > _STRAY and counts[1] >= _ODDBALL * counts[0]:
        reason = f"One cue comes {counts[0]} times and the other {counts[1]} times"
        raise _not_imagery(reason, _evoked_paradigm(interval_s))


def _evoked_paradigm(interval_s: float) -> Paradigm:
    """The one whose window ends last before the next cue, or else the one that ends first."""
    evoked = [each for each in PARADIGMS.usable().values() if each.evoked and not each.speller]
    evoked.sort(key=lambda each: each.window[1])
    return next((each for each in reversed(evoked) if each.window[1] <= interval_s), evoked[0])


def _cue_interval_s(recordings: Sequence[Recording], labels: Sequence[str]) -> float:
    """The median time from one of these cues to the next, or infinity if none follows another."""
    intervals: list[float] = []
    for recording in recordings:
        cues = [sample for sample, label in recording.relabelled(labels).events if label in labels]
        intervals.extend(np.diff(np.unique(cues)) / recording.sfreq)
    return float(np.median(intervals)) if intervals else np.inf


def _not_imagery(reason: str, paradigm: Paradigm) -> InputError:
    return InputError(
        f"{reason}, so this may not be motor imagery. Say which of {listing(PARADIGMS)} it is, "
        f"such as {option('paradigm', paradigm.name)}"
    )
