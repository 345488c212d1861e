"""The frequency of each of an SSVEP task's classes, from its name or from the user."""

from collections.abc import Iterable, Mapping

from ...core import InputError, find_name, listing, option
from ...core.eeg.flicker import frequency_in
from ..paradigms import Paradigm

Frequencies = Mapping[str, float] | Iterable[float] | str


def with_frequencies(
    paradigm: Paradigm, event_map: Mapping[str, str], given: Frequencies | None
) -> Paradigm:
    """The paradigm with the hertz of each class that flickers. Another, such as rest, has none."""
    classes = list(dict.fromkeys(event_map.values()))
    found = {name: frequency_in(name, bare=True) for name in classes}
    for label, name in event_map.items():  # A label's unit outweighs a class's bare number.
        found[name] = frequency_in(f"{name} {label}") or found[name]
    found |= {name: hertz for name, hertz in paradigm.frequencies if name in classes}
    if given is not None:
        found |= _typed(given, classes)
    hertz = {name: each for name, each in found.items() if each}
    example = option("frequencies", dict(zip(classes, ("8.57", "12"), strict=False)))
    if not hertz:
        raise InputError(
            f"The classes {listing(classes)} do not say how fast their targets flicker. Give the "
            f"hertz of each, as in {example}."
        )
    low, high = paradigm.band
    if outside := [
        f"{name} ({each:g} Hz)" for name, each in hertz.items() if not low <= each <= high
    ]:
        raise InputError(
            f"The band of {low:g} to {high:g} Hz leaves out {listing(outside)}. Widen it with "
            f"{option('band')} or, if those are not the frequencies, give them as in {example}."
        )
    return paradigm.replace(frequencies=tuple(hertz.items()))


def _typed(given: Frequencies, classes: list[str]) -> dict[str, float]:
    """From ``left=8.57,right=12``, or from a number for each class in turn."""
    pairs: list[tuple[str, object]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        items = given.replace(";", ",").split(",") if isinstance(given, str) else map(str, given)
        parts = [item.rpartition("=") for item in items if item.strip()]
        pairs = [(name.strip(), value) for name, _, value in parts]
    if not all(name for name, _ in pairs):
        if len(pairs) != len(classes):
            raise InputError(
                f"{option('frequencies')} has {len(pairs)} value(s) for the classes "
                f"{listing(classes)}. Give one for each, or write CLASS=HZ. Decimals take a point."
            )
        pairs = [(name or own, value) for own, (name, value) in zip(classes, pairs, strict=True)]
    found = {}
    for name, value in pairs:
        if (hertz := frequency_in(str(value), bare=True)) is None:
            raise InputError(f"Cannot read {value!r} in {option('frequencies')}. Give hertz.")
        found[find_name("class", str(name), classes)] = hertz
    return found
