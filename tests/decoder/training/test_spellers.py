from dataclasses import replace

import pytest

from neurojam.core import Event, InputError
from neurojam.decoder import choose_task
from toy_speller import LAYOUT, speller_recording


def relabelled(recording, change):
    events = (Event(sample, change(label)) for sample, label in recording.events)
    return replace(recording, events=tuple(event for event in events if event.label))


def unmarked(recording):
    return relabelled(recording, lambda label: "" if label.startswith("char") else label)


def speller_of(recording, events=None, layout=LAYOUT):
    return choose_task([recording], "speller", events, layout=layout)[0].speller


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("between_s", [0, 0.7])
@pytest.mark.parametrize(("kind", "n_groups"), [("matrix", 6), ("single", 9), ("random", 6)])
def test_it_measures_the_speller(kind, n_groups, between_s, markers):
    recording = speller_recording("ABBE", kind=kind, between_s=between_s)
    recording = recording if markers else unmarked(recording)
    speller = speller_of(recording)
    assert (speller.n_groups, speller.repetitions, speller.interval_s) == (n_groups, 4, 0.125)
    assert sum(flash.number == 0 for flash in speller.flashes(recording)) == 4
    assert len(speller.groups) == (0 if kind == "random" else n_groups)


def test_trigger_codes_are_given_their_tags():
    recording = unmarked(speller_recording("ABE"))
    codes = {label: str(number) for number, label in enumerate(recording.event_counts())}
    coded = relabelled(recording, codes.get)
    with pytest.raises(InputError, match=r"do not say what flashed.*target/row1"):
        speller_of(coded)
    speller = speller_of(coded, {code: label for label, code in codes.items()})
    assert speller.flashes(coded) == speller_of(recording).flashes(recording)
    assert set(codes.values()) < set(speller.labels())


def test_markers_are_enough_where_there_is_no_pause():
    recording = speller_recording("ABBE", pause_s=0)
    assert speller_of(recording).gap_s is None
    with pytest.raises(InputError, match="mark the start of each"):
        speller_of(unmarked(recording))


@pytest.mark.parametrize(
    ("change", "layout", "message"),
    [
        (lambda label: label.split("/")[0], LAYOUT, "do not say what flashed"),
        (lambda label: "" if "char" in label else label.split("/")[1], LAYOUT, "person meant"),
        (lambda label: label.replace("row", "code"), LAYOUT, "which keys code1 lights"),
        (lambda label: label.replace("row1", "row0"), LAYOUT, "count from 1"),
        (str, "AB DE GH", "outside the layout"),
        (str, "ADG BEH CFI", "'B', but its target flashes light 'D'"),
        (str, "XBC DEF GHI", "'A', which is not in the layout"),
        (lambda label: "" if "char" in label else label, None, "tell all keys of the layout"),
    ],
)
def test_it_says_what_is_missing(change, layout, message):
    with pytest.raises(InputError, match=message):
        speller_of(relabelled(speller_recording("ABE"), change), layout=layout)


def test_the_same_flashes_still_make_a_plain_p300_task():
    recording = speller_recording("ABE")
    for events in (None, "nontarget,target"):
        paradigm, event_map = choose_task([recording], "p300", events)
        assert (paradigm.speller, list(event_map)) == (None, ["nontarget", "target"])
    with pytest.raises(InputError, match="is for a speller"):
        choose_task([recording], "p300", None, layout=LAYOUT)
