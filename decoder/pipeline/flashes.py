"""The checks on a speller's recording, before it is trained on or tested."""

from ...core import InputError, Recording, Speller, listing, option
from ...core.eeg.spelling import by_character, possible_keys
from ...core.eeg.tags import TARGET


def check_flashes(speller: Speller, recording: Recording, *, strict: bool = False) -> None:
    """Refuse flashes that do not fit the layout, or that say nothing of what was meant.

    A character outside the layout is refused only if ``strict``.
    """
    name, rows = recording.name, " ".join(speller.layout)
    speller.check_labels(recording.event_counts(), name)
    flashes = speller.flashes(recording)
    for own in (flashes[each] for each in by_character(flashes)):
        meant, possible = own[0].meant, possible_keys(speller, own)
        where = f"the character at {own[0].start / recording.sfreq:.1f} s of {name}"
        if meant and not speller.key(meant):
            if strict:
                raise InputError(
                    f"A marker calls {where} {meant!r}, which is not in the layout {rows}. Give "
                    f"the rows of keys with {option('layout')}."
                )
        elif not possible:
            raise InputError(
                f"No key agrees with the target flashes of {where}. If they belong to several "
                "characters, mark the start of each with an event such as char/W. Else check "
                f"the codes, and that the layout is {rows}."
            )
        elif meant and meant not in possible:
            raise InputError(
                f"A marker calls {where} {meant!r}, but its target flashes light {possible[0]!r} "
                f"in the layout {rows}. Train with the right {option('layout')}, and check that "
                "rows and columns are not swapped."
            )
    if not any(flash.kind == TARGET for flash in flashes):
        raise InputError(
            f"Nothing in {name} says what the person meant: its events are "
            f"{listing(recording.event_counts())}. Tag the flashes, as in target/row4 and "
            "nontarget/col2, or mark the start of each character with an event such as char/W."
        )
