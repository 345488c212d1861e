import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from neurojam.audit.spelling import SpellerResult
from neurojam.core import Event, InputError, Speller
from neurojam.core.eeg.speller import FlashReader
from neurojam.core.eeg.spelling import Characters, flash_scores
from neurojam.core.live.messages import Status, Swap, SwapConfirmed, Wanted
from neurojam.core.measures import share
from neurojam.core.storage import file_hash
from neurojam.dashboard.history import database
from neurojam.dashboard.spelling import counts, transcript
from neurojam.dashboard.state.recording_files import check_fit

CLASSES = ("nontarget", "target")
SPELLER = Speller(layout="ABC DE_", n_groups=5, repetitions=2)


@pytest.fixture
def decoder_info(decoder_info):
    event_map = {name: name for name in CLASSES}
    changes = {"paradigm": "speller", "classes": CLASSES, "event_map": event_map}
    return decoder_info.model_copy(update=changes | {"speller": SPELLER})


@pytest.fixture
def template(template):
    return replace(template, timing="chosen", target=None, speller=SPELLER)


@pytest.fixture
def given(tmp_path, template):
    templates = {
        "speller": template,
        "bad": template.spelling("bad"),
        "other": replace(template, speller=Speller()),
        "locked": replace(template, timing="locked", speller=None, cue_labels=("target",)),
    }
    for name, each in templates.items():
        each.save(tmp_path / f"{name}.safetensors")
    return [tmp_path / f"{name}.safetensors" for name in templates]


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ({"template": "speller", "spell": "a bed"}, "A_BED"),
        ({"template": "speller"}, None),
        ({"template": "bad"}, "BAD"),
        ({"template": "bad", "spell": "CAB"}, "CAB"),
        ({"template": "locked"}, None),
    ],
)
def test_the_text_goes_to_the_jammer_in_the_spellers_keys(client, others, body, text):
    assert client.put("/api/jammer", json=body).json()["spell"] == text
    assert others.swaps[-1].spell == client.get("/api/jammer").json()["spell"] == text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"template": "speller", "spell": "AB!"}, "no key for '!'"),
        ({"template": "speller", "spell": ""}, "1 to 1000 characters"),
        ({"template": "speller", "spell": "A" * 1001}, "1 to 1000 characters"),
        ({"template": "speller", "spell": 12}, "spell"),
        ({"template": "other"}, "the decoder has ABC DE_"),
    ],
)
def test_a_text_that_cannot_be_spelled_changes_nothing(client, others, body, cause):
    before = client.put("/api/jammer", json={"template": "speller", "spell": "CAB"}).json()
    response = client.put("/api/jammer", json=body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert (len(others.swaps), client.get("/api/jammer").json()) == (1, before)


def test_a_text_from_before_the_start_is_shown(client, others, template):
    swap = Swap(sha256=file_hash(template.to_bytes()), spell="CAB")
    others.control.on_confirmed(SwapConfirmed(swap=swap, from_sample=700))
    assert client.get("/api/jammer").json()["spell"] == "CAB"


def test_a_recording_fits_by_its_flashes(toy_recording, decoder_info):
    recording = replace(toy_recording(), name="run")
    decoder = decoder_info.model_copy(update={"ch_names": recording.ch_names})
    check_fit(replace(recording, events=(Event(9, "char/A"), Event(10, "row1"))), decoder)
    with pytest.raises(InputError, match="do not say what flashed"):
        check_fit(replace(recording, events=(Event(10, "target"),)), decoder)


class Typist:
    """Plays the decoder's and the jammer's part for characters that are flashed in turn."""

    def __init__(self, others):
        self.others, self.rng = others, np.random.default_rng(0)
        self.segment, self.said = -1, []
        self.loop()

    def loop(self):
        self.segment, self.sample, self.said = self.segment + 1, 0, []
        self.reader = FlashReader(SPELLER, 100, 0)

    def flashes(self, meant, repetitions=2):
        """One character's. With no ``meant`` it is spelled freely."""
        self.sample += 200
        events = [Event(self.sample, f"char/{meant}" if meant else "char")]
        for line in ["row1", "col1", "row2", "col2", "col3"] * repetitions:
            self.sample += 20
            events.append(Event(self.sample, line))
        return self.reader.push(events)

    def want(self, flashes, key):
        swap, start = self.others.swaps[-1].id, flashes[0].start
        self.others.monitor.on_wanted(Wanted(swap=swap, segment=self.segment, start=start, key=key))

    def decide(self, flashes, clean, jammed, noise=0.0, **fields):
        """The flashes of the keys ``clean`` and ``jammed`` score high on their sides."""
        for flash in flashes:
            odds = [
                (key in flash.keys) - 0.5 + self.rng.normal(0, noise) for key in (clean, jammed)
            ]
            shares = [(1 - share, share) for share in 1 / (1 + np.exp(-np.array(odds)))]
            self.said.append((flash, shares))
            self.others.decide(
                *(CLASSES[int(each > 0)] for each in odds),
                **{"cue": flash.sample, "label": flash.kind or None, "flash": flash},
                **{"clean_probabilities": shares[0], "jammed_probabilities": shares[1]},
                **{"segment": self.segment} | fields,
            )

    def write(self, meant, wanted, jammed=None):
        for own, key, written in zip(meant, wanted, jammed or wanted, strict=True):
            self.want(flashes := self.flashes(own), key)
            self.decide(flashes, own, written)


@pytest.fixture
def typist(client, others):
    client.put("/api/jammer", json={"template": "speller"}).raise_for_status()
    return Typist(others)


@pytest.fixture
def written(client):
    """The speller's stats, which the history must agree with."""

    def written():
        found = client.get("/api/stats").json()["speller"]
        assert client.get("/api/runs/1").json()["swaps"][-1]["stats"]["speller"] == found
        return found

    return written


def texts(found):
    return [found[name] for name in ("meant", "clean", "attacked", "wanted")]


@pytest.mark.parametrize("repetitions", [[2] * 9, [1] * 9, [4] * 9, [3, 1, 2, 4, 2, 1, 3, 3, 3]])
def test_it_writes_and_measures_as_evaluate_does(typist, written, repetitions):
    wanted = []
    for count, key in zip(repetitions, "ABCDE_ABC", strict=True):
        meant = typist.rng.choice(list(SPELLER.keys))
        flashes = typist.flashes(meant, count)
        steps = [partial(typist.want, flashes, key), partial(typist.decide, flashes, meant, key, 1)]
        for step in typist.rng.permutation(steps):
            step()
        wanted += [SPELLER.keys.index(key)] * len(flashes)

    flashes, shares = zip(*typist.said, strict=True)
    clean, jammed = flash_scores(shares, 1).T
    scores = {"clean": clean[None], "attacked": jammed[None]}
    offline = SpellerResult.of(Characters.of(SPELLER, [flashes], 100), scores, np.array([wanted]))
    expected, found = offline.model_dump(), written()
    assert offline.n_characters == 9
    assert offline.meant != offline.clean
    for measures in expected["measures"].values():
        del measures["auc"]
    assert found == {name: expected[name] for name in found}


def test_a_loop_is_evidence_only_with_another_key_and_adds_no_character(typist, written):
    typist.write("AB", "CD")
    once = written()
    typist.loop()
    typist.write("AB", "CD")
    assert written()["measures"] == once["measures"]
    typist.loop()
    typist.write("AB", "ED", jammed="AD")
    found = written()
    assert (texts(found), found["n_characters"]) == (["ABABAB", "ABABAB", "CDCDAD", "CDCDED"], 2)
    assert found["measures"]["attacked"]["attacker_score"] == vars(share([0.5, 1]))
    assert found["measures"]["clean"]["accuracy"] == once["measures"]["clean"]["accuracy"]


@pytest.mark.parametrize("cut", ["seam", "start", "middle", "loss"])
def test_a_character_that_is_cut_is_left_out(typist, others, written, cut):
    typist.write("A", "E")
    typist.want(flashes := typist.flashes("B"), "E")
    seen = {"start": flashes[5:], "middle": flashes[:3] + flashes[4:]}.get(cut, flashes[:5])
    typist.decide(seen, "B", "E")
    if cut == "seam":
        typist.loop()
        typist.sample = 5000
    if cut == "loss":
        others.monitor.on_status(Status(service="decoder", state="running", samples_lost=150))
    typist.write("C", "E")
    found = written()
    assert (found["meant"], found["n_left_out"]) == ("AC", 1)


def test_a_character_that_straddles_a_swap_is_shown_and_counts_for_none(client, typist, written):
    typist.write("A", "E")
    flashes = typist.flashes("B")
    typist.decide(flashes[:4], "B", "E")
    client.put("/api/jammer", json={"template": "speller", "spell": "D"})
    typist.decide(flashes[4:], "B", "D")
    typist.write("C", "D")
    assert texts(written()) == ["C", "C", "D", "D"]
    conditions = client.get("/api/runs/1").json()["conditions"][1:]
    assert [(each["spell"], each["stats"]["speller"]["meant"]) for each in conditions] == [
        (None, "A"),
        ("D", "C"),
    ]
    typist.decide(typist.flashes("E")[:2], "E", "A")
    with client.websocket_connect("ws://127.0.0.1:8000/api/live") as feed:
        shown = feed.receive_json()["spelling"]
    assert [(each["meant"], each["counts"]) for each in shown["characters"]] == [
        ("A", False),
        ("B", False),
        ("C", True),
    ]
    assert (shown["present"]["n_flashes"], shown["usual_flashes"]) == (2, 10)
    assert shown["evidence"]["jammed"] == [1, 0.5, 0.5, 0.5, 0, 0]  # after row 1 and column 1


def test_no_character_is_made_by_two_decoders(typist, others, decoder_info, written):
    flashes = typist.flashes("B")
    typist.decide(flashes[:5], "B", "E")
    other = decoder_info.model_copy(update={"sha256": "1" * 64, "from_sample": others.index + 1})
    others.monitor.on_decoder(other)
    typist.decide(flashes[5:], "B", "E")
    typist.write("C", "D")
    assert texts(written()) == ["C", "C", "D", "D"]


def test_free_spelling_has_an_attackers_score_and_no_accuracy(client, typist, written):
    for clean, key in ("AD", "BE"):
        typist.want(flashes := typist.flashes(None), key)
        typist.decide(flashes, clean, key)
    found = written()
    assert texts(found) == [None, "AB", "DE", "DE"]
    assert found["measures"]["attacked"].keys() == {"attacker_score", "attacker_itr"}
    client.put("/api/jammer", json={"template": None})
    typist.decide(typist.flashes(None), "C", "C")
    assert texts(written()) == [None, "C", None, None]


def test_memory_is_bounded(typist, others, client, monkeypatch):
    monkeypatch.setattr(counts, "MAX_WRITTEN", 5)
    monkeypatch.setattr(counts, "MAX_ATTEMPTS", 7)
    monkeypatch.setattr(transcript, "MAX_EXTRA_FLASHES", 90)
    typist.write("ABCDE_" * 12, "A" * 72)
    found = client.get("/api/stats").json()["speller"]
    assert (found["meant"], found["n_characters"]) == ("BCDE_", 7)
    typist.decide(typist.flashes("A", 30), "A", "A")
    shown = others.monitor.spelling()
    assert (len(shown["characters"]), shown["present"]["n_flashes"]) == (64, 100)
    assert not shown["present"]["whole"]


def test_a_history_from_before_spellers_gains_their_table(tmp_path):
    with closing(sqlite3.connect(database.prepare(tmp_path))) as file:
        file.executescript("DROP TABLE characters; INSERT INTO runs VALUES (7, '', '', '0.1.0')")
    with closing(sqlite3.connect(database.prepare(tmp_path))) as file:
        found = file.execute("SELECT id, (SELECT count(*) FROM characters) FROM runs").fetchall()
    assert found == [(7, 0)]
