"""A speller's flashes from the columns of an event table."""

import numpy as np
import pandas as pd
import pytest

from neurojam.core import InputError
from neurojam.streamer import read_recording, write_recording

LAYOUT = ("ABC", "DEF", "G1_")
LINES = {f"row{n + 1}": row for n, row in enumerate(LAYOUT)}
LINES |= {f"col{n + 1}": "".join(row[n] for row in LAYOUT) for n in range(3)}
EEG = np.random.default_rng(0).normal(0, 20, (2, 4000))


def spell(groups=LINES, text="BEE1", pause=200, seed=0):
    """A row for each flash at 100 Hz, with all that a program might know of it."""
    rng, rows, sample = np.random.default_rng(seed), [], 50
    for number, char in enumerate(text):
        order = np.concatenate([rng.permutation(list(groups)) for _ in range(3)])
        for place, group in enumerate(map(str, order)):
            kind = "target" if char in groups[group] else "nontarget"
            rows.append((sample, kind, group, char, number, place))
            sample += int(rng.integers(12, 16))
        sample += pause
    return pd.DataFrame(rows, columns=["sample", "kind", "group", "char", "number", "place"])


def line(flashes, kind, other="", first=1):
    return [int(g[3]) - 1 + first if g.startswith(kind) else other for g in flashes.group]


def lines(flashes, other="", first=1):
    return {kind: line(flashes, kind, other, first) for kind in ("row", "col")}


def tagged(flashes, markers=False):
    events = [(f.sample, f"{f.kind}/{f.group}") for f in flashes.itertuples()]
    if markers:
        events += [(f.sample - 1, f"char/{f.char}") for f in flashes.itertuples() if not f.place]
    return tuple(sorted(events))


@pytest.fixture
def read(tmp_path):
    def events(flashes, order=slice(None), **columns):
        table = pd.DataFrame({"onset": flashes["sample"] / 100, **columns})
        table.iloc[order].to_csv(tmp_path / "events.csv", index=False)
        return read_recording(EEG, sfreq=100, event_table=tmp_path / "events.csv").events

    return events


F = spell()
IS_TARGET = F.kind == "target"


@pytest.mark.parametrize(
    "columns",
    [
        {"label": F.kind, **lines(F)},
        {"trial_type": F.kind.replace("nontarget", "Non-Target"), **lines(F, 0)},
        {"label": IS_TARGET.astype(int), **lines(F, "", first=0)},
        {"target": IS_TARGET.astype(float), **lines(F, -1, first=0)},
        {"Is Target": IS_TARGET, "Row": line(F, "row", "n/a"), "Column": line(F, "col", "n/a")},
        {"event": "flash", "is_target": np.where(IS_TARGET, "Yes", "no"), **lines(F)},
        {"label": F.group, "target": IS_TARGET},
        {"label": F.kind, "code": F.index % 6 + 1, "trial": F.index // 6, **lines(F)},
    ],
)
def test_rows_and_columns(read, columns):
    assert read(F, **columns) == tagged(F)


@pytest.mark.parametrize(
    ("pause", "columns"),
    [
        (200, {"char": F.char}),
        (200, {"target": F.char, "trial": F.index // 6}),
        (0, {"target_char": F.char, "trial": F.number + 1}),
        (0, {"letter": F.char, "character": F.number}),
        (0, {"character": F.char.where(F.place == 0)}),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_each_character_gets_a_marker_also_a_doubled_one(read, pause, columns, seed):
    flashes = spell(pause=pause, seed=seed)
    order = np.random.default_rng(seed).permutation(len(flashes))
    found = read(flashes, order, label=flashes.kind, **lines(flashes), **columns)
    assert found == tagged(flashes, markers=True)


def test_a_pause_between_repetitions_starts_no_character(read):
    flashes = spell(pause=300)
    flashes["sample"] += 100 * (flashes.index // 6)
    found = read(flashes, label=flashes.kind + "/" + flashes.group, char=flashes.char)
    assert found == tagged(flashes, markers=True)


KEYS = {f"items/{key}": key for key in "".join(LAYOUT)}
SETS = {f"items/{''.join(sorted(keys))}": keys for keys in LINES.values()}


@pytest.mark.parametrize(
    ("groups", "name", "write"),
    [(KEYS, "item", str), (KEYS, "letter", str), (SETS, "items", " ".join), (SETS, "items", list)],
)
def test_single_keys_and_any_groups(read, groups, name, write):
    flashes = spell(groups)
    columns = {"label": flashes.kind, name: [write(groups[group]) for group in flashes.group]}
    assert read(flashes, **columns) == tagged(flashes)
    assert read(flashes, **columns, target_char=flashes.char) == tagged(flashes, markers=True)


def test_a_row_with_a_column_names_one_key(read):
    keys = {f"col{c + 1}/row{r + 1}": LAYOUT[r][c] for r in range(3) for c in range(3)}
    flashes = spell(keys)
    columns = {"col": flashes.group.str[3], "row": flashes.group.str[-1]}
    assert read(flashes, label=flashes.kind, **columns) == tagged(flashes)


def test_a_code_stays_a_code(read):
    flashes = spell({f"code{n}": keys for n, keys in enumerate(LINES.values(), 1)}, "BEAD")
    codes = flashes.group.str[4:]
    assert read(flashes, label=flashes.kind, StimulusCode=codes) == tagged(flashes)
    found = read(flashes, code=codes, target=flashes.kind == "target", char=flashes.char)
    assert found == tagged(flashes, markers=True)


def test_a_label_that_may_be_a_code_for_the_class_is_kept(read):
    found = read(F, label=IS_TARGET + 1, **lines(F))
    assert set(found) == {
        (f.sample, label)
        for f in F.itertuples()
        for label in (f.group, str(1 + (f.kind[0] == "t")))
    }


def test_flashes_need_no_class(read):
    expected = [(at, label.split("target/")[-1]) for at, label in tagged(F, markers=True)]
    assert list(read(F, **lines(F), char=F.char)) == expected


def test_a_target_column_stands_for_the_label(read):
    assert read(F, is_target=IS_TARGET, block=1) == tuple(zip(F["sample"], F.kind, strict=True))
    with pytest.raises(InputError, match="needs a header"):
        read(F, target=F.index, block=1)


RNG = np.random.default_rng(1)
SIDES = RNG.choice(["left", "right"], len(F))


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (SIDES, {"row": F.index, "item": F.index % 4, "letter": F.char}),
        (SIDES, {"target": IS_TARGET, "code": F.index % 6 + 1}),
        (F.kind, {"row": F.index % 3 + 1}),
        (F.kind, {"row": RNG.integers(1, 4, len(F)), "column": RNG.integers(1, 4, len(F))}),
        (SIDES, {"row": F.index % 2, "col": F.index // 2 % 2}),
        (F.kind, {"item": F.index}),
        (F.kind, {"item": np.repeat(list("KLMN"), 18)}),
        (F.kind, {"item": np.where(IS_TARGET, "X", "O"), "code": IS_TARGET + 1}),
        (F.kind, {"item": RNG.choice(["cat.png", "dog.png", "owl.png"], len(F))}),
        (F.kind, {"letter": np.resize(list("KLMNP"), len(F))}),
    ],
)
def test_another_task_keeps_its_labels(read, labels, columns):
    assert read(F, label=labels, **columns) == tuple(zip(F["sample"], labels, strict=True))


def test_bids_with_rows_that_are_no_flashes(tmp_path):
    path = tmp_path / "sub-01_task-spell_eeg.vhdr"
    write_recording(read_recording(EEG, sfreq=100), path)
    flashes = F.assign(trial_type=F.kind, value=F.index % 12, **lines(F, None), char=None)
    cues = F[F.place == 0].assign(trial_type="cue", sample=F["sample"] - 1)
    table = pd.concat([cues, flashes]).assign(onset=lambda rows: rows["sample"] / 100, duration=0.1)
    table = table[["onset", "duration", "trial_type", "value", "row", "col", "char"]]
    table.to_csv(tmp_path / "sub-01_task-spell_events.tsv", sep="\t", na_rep="n/a", index=False)
    expected = {*tagged(F, markers=True), *((sample, "cue") for sample in cues["sample"])}
    assert set(read_recording(path).events) == expected
