from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import roc_auc_score

from neurojam.core import Event, InputError, Speller
from neurojam.core.eeg.names import match_label
from neurojam.core.eeg.speller import AttackerText, FlashReader
from neurojam.core.eeg.spelling import Characters, flash_auc, measure_spelling, transfer_rate
from neurojam.core.measures import Estimate, wilson_interval
from toy_speller import LAYOUT, SFREQ, speller_recording

SMALL = Speller(layout=LAYOUT, n_groups=6, repetitions=4)


@pytest.mark.parametrize(
    ("label", "kind", "keys"),
    [
        ("target/row2", "target", "DEF"),
        ("Row 2/Non-Target", "nontarget", "DEF"),
        ("Comment/TARGET/column_03", "target", "CFI"),
        ("target/row2/col3", "target", "F"),
        ("nontarget/item/e", "nontarget", "E"),
        ("items=IAE", "", "AEI"),
        ("target/row0", "target", ""),
        ("target/items/AZ", "target", ""),
    ],
)
def test_what_a_label_lights(label, kind, keys):
    tags = SMALL.tags(label)
    assert (tags.kind, SMALL.lit(tags.groups)) == (kind, keys)


def test_a_flash_is_also_a_plain_target_and_other_labels_are_not():
    assert match_label("Target/row4", ("target", "nontarget")) == "target"
    assert match_label("Row 4/Target", ("target", "target/row4")) == "target/row4"
    assert match_label("response/target", ("target", "nontarget")) is None


@pytest.mark.parametrize(
    "typed",
    ["ABC DEF GHI", "ABC,DEF,GHI", "ABC, DEF, GHI", "ABC/DEF/GHI", " ABC\nDEF\nGHI\n", [*LAYOUT]],
)
def test_a_layout_as_it_is_typed(typed):
    assert Speller(layout=typed).layout == LAYOUT


@pytest.mark.parametrize(
    ("typed", "message"), [("AB BC", "B twice"), ("A", "2 to 255"), (7, "rows")]
)
def test_a_bad_layout(typed, message):
    with pytest.raises(InputError, match=message):
        Speller(layout=typed)


def test_a_text_as_it_is_typed():
    assert Speller().text("Hi there") == "HI_THERE"
    with pytest.raises(InputError, match="no key for '0', '!'"):
        Speller().text("10!")
    with pytest.raises(InputError, match="1 to 1000"):
        Speller().text("")


@given(cuts=st.lists(st.integers(0, 80), max_size=10), markers=st.booleans())
def test_flashes_depend_only_on_the_events_so_far(cuts, markers):
    events = [e for e in speller_recording("AAE").events if markers or "char" not in e.label]
    whole = FlashReader(SMALL, SFREQ, 0).push(events)
    reader, edges = FlashReader(SMALL, SFREQ, 0), [0, *sorted(cuts), len(events)]
    pieces = [events[first:stop] for first, stop in pairwise(edges)]
    assert [flash for piece in pieces for flash in reader.push(piece)] == whole
    assert [flash.number for flash in whole] == [*range(24)] * 3


def test_a_marker_says_which_flashes_are_targets_and_labels_may_share_a_sample():
    events = [Event(5, "char/e"), Event(9, "row2"), Event(20, "col1"), Event(20, "target")]
    first, second = FlashReader(SMALL, SFREQ, 0).push(events)
    assert (first.kind, first.meant, second.kind, second.keys) == ("target", "E", "target", "ADG")


def test_a_character_that_is_under_way_uses_up_no_letter():
    recording = speller_recording("AAAA")
    late = recording.crop(recording.events[10].sample, recording.stop)
    text = AttackerText(SMALL, "HI")
    wanted = [(flash.number, text.key_at(flash)) for flash in SMALL.flashes(late)]
    assert [key for number, key in wanted if number == 0] == ["H", "H", "I", "H"]


def characters_of(recording, lost=()):
    flashes = [flash for n, flash in enumerate(SMALL.flashes(recording)) if n not in lost]
    return Characters.of(SMALL, [flashes], SFREQ)


def test_characters_that_are_not_whole_are_left_out():
    recording = speller_recording("ABCDE")
    cut = recording.crop(recording.events[7].sample, recording.events[-6].sample)
    for found, kept in (characters_of(cut), "BCD"), (characters_of(recording, {30, 71}), "ADE"):
        assert (found.text(found.meant), found.n_left_out) == (kept, 2)
    fewer = characters_of(speller_recording("ABC", repetitions=2))
    assert (fewer.text(fewer.meant), fewer.repetitions) == ("ABC", 2)
    outside = [Event(at, label.replace("char/B", "char/?")) for at, label in recording.events]
    assert characters_of(replace(recording, events=outside)).n_left_out == 1


def test_evidence_is_summed_over_repetitions():
    found = characters_of(speller_recording("E"))
    lit = SMALL.mask(found.flashes)
    scores = np.where(np.arange(24) < 6, 2.5 * lit[:, 0], lit[:, 4])  # A first, and then E.
    assert found.text(found.selections(scores)[:, 0]) == "AAAE"
    assert found.seconds(2) == pytest.approx(11 * 0.125 + SMALL.pause_s)


def test_the_transfer_rate_is_wolpaws():
    rate = transfer_rate(Estimate(0.9, 1 / 36, 1.0), 36, 30.0)
    assert (rate.value, rate.low, rate.high) == pytest.approx((8.376, 0, 2 * np.log2(36)), abs=1e-3)


def test_texts_add_nothing_to_the_count_of_characters():
    wanted = np.arange(36)[:, None] + np.zeros(5, int)
    score = measure_spelling(np.zeros(5), wanted, wanted, 36, 10.0)["attacker_score"]
    assert (score.value, score.low) == (1.0, wilson_interval(1.0, 5)[0])


def test_the_auc_is_scikit_learns_and_its_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    character, is_target = np.repeat(np.arange(6), 60), np.tile(np.arange(60) < 10, 6)
    covered = []
    for _ in range(300):  # Each character has a response of its own size.
        scores = rng.normal(size=360) + is_target * rng.normal(1, 0.5, 6)[character]
        found = flash_auc(is_target, scores, character)
        covered.append(found.low < 0.7475 < found.high)
    assert 0.9 < np.mean(covered) < 0.99
    tied = scores.round()
    assert flash_auc(is_target, tied, character).value == pytest.approx(
        roc_auc_score(is_target, tied)
    )


def test_a_marked_character_may_have_breaks_and_more_repetitions_than_in_training():
    recording = speller_recording("ABC", repetitions=6, between_s=1.0)
    found = characters_of(recording)
    assert (found.text(found.meant), found.repetitions) == ("ABC", 6)
    # A longer pause still ends it, where the next marker is lost.
    events = tuple(event for event in recording.events if event.label != "char/B")
    assert SMALL.flashes(replace(recording, events=events))[36].number == 0


def test_recordings_of_one_character_may_have_fewer_repetitions_than_in_training():
    each = [SMALL.flashes(speller_recording(key, repetitions=2)) for key in "ABC"]
    found = Characters.of(SMALL, [*each[:2], each[2][:-3]], SFREQ)
    assert (found.text(found.meant), found.n_left_out) == ("AB", 1)
    assert not Characters.of(SMALL, each[:1], SFREQ)
