"""Spellers and SSVEP in a study, on a toy speller of nine keys."""

import csv
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from neurojam.audit import decoder_study, evaluate, read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.report import OutputFolder, write_outputs
from neurojam.audit.report.sections.flicker import flicker
from neurojam.audit.results.breaking import Rung, breaking_point
from neurojam.audit.results.spelling import combined
from neurojam.audit.study import make_splits
from neurojam.core import Event, InputError, Recording
from neurojam.core.measures import Estimate, mean_over_trials
from neurojam.decoder import from_sklearn, train
from neurojam.jammer import Tlm, craft
from neurojam.streamer import simulate

pytestmark = pytest.mark.slow

LAYOUT, KEYS = "ABC DEF GH=", "ABCDEFGH="
GROUPS = [f"{line}{number}" for line, number in product(("row", "col"), (1, 2, 3))]
CODES = {str(code): group for code, group in enumerate(GROUPS, 1)}
TRAINED = f"""
paradigm = "speller"
layout = "{LAYOUT}"
events = {{ {", ".join(f'{code} = "{group}"' for code, group in CODES.items())} }}
decoders = "classical"
folds = 3
breaking_point = false
subjects = {{ ann = "coded_raw.fif" }}
"""
GIVEN = """
paradigm = "speller"
decoders = "decoder.safetensors"
folds = 1
breaking_point = false
subjects = { ann = ["train_raw.fif", "test?_raw.fif"] }
"""


def toy_speller(text, seed, *, coded=False, pause=256):
    """Three repetitions of six flashes a character. Each marker comes early in its pause."""
    rng = np.random.default_rng(seed)
    data = 5 * rng.standard_normal((3, 256 + len(text) * (18 * 16 + pause)))
    events, sample = [], 128
    for key in text:
        row, column = divmod(KEYS.index(key), 3)
        events.append(Event(sample - 100, f"char/{key}"))
        for group in np.concatenate([rng.permutation(6) for _ in range(3)]):
            is_target = group in (row, 3 + column)
            if is_target:
                data[0, sample + 32 : sample + 48] += 6 * np.hanning(16)
            tags = f"{'target' if is_target else 'nontarget'}/{GROUPS[group]}"
            events.append(Event(sample, str(group + 1) if coded else tags))
            sample += 16
        sample += pause
    events.sort(key=lambda event: event.sample)
    return Recording("toy", data.astype(np.float32), 128.0, ("Cz", "Pz", "Oz"), tuple(events))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, save_recording):
    """Recordings, of which test2 ends inside a character, and a decoder with its template."""
    root = tmp_path_factory.mktemp("speller")
    save_recording(toy_speller("BEACH=FADED", 0), root / "train_raw.fif")
    save_recording(toy_speller("FACE=", 1), root / "test1_raw.fif")
    save_recording(toy_speller("HEAD", 2).crop(0, 2000), root / "test2_raw.fif")
    save_recording(toy_speller("CABBAGE=FED", 3, coded=True), root / "coded_raw.fif")
    decoder = train(root / "train_raw.fif", layout=LAYOUT, model="classical")
    decoder.save(root / "decoder.safetensors")
    template = craft(decoder, root / "train_raw.fif", xi=0.4, method=Tlm(max_steps=20))
    template.save(root / "template.safetensors")
    return root, decoder, template


@pytest.fixture(scope="module")
def study_file(folder):
    def write(text):
        (path := folder[0] / "study.toml").write_text(text)
        return path

    return write


@pytest.fixture(scope="module")
def given(study_file, run_here):
    attacks = """attacks = [
        { name = "any", template = "template.safetensors" },
        { name = "one", template = "template.safetensors", spell = "bad" },
    ]"""
    return run_here(study_file(GIVEN + attacks))[0]


def test_runs_are_left_out_and_characters_screened_beside_a_decoders_file(study_file, run_here):
    text = GIVEN.replace("folds = 1", "protocol = 'run'\ninclusion = { first = 4 }")
    results, _ = run_here(study_file(f"{text}attacks = {{ template = 'template.safetensors' }}"))
    (screening,) = results.screenings
    assert (screening.included, screening.n_trials) == (True, 4 * 18)
    assert [row.speller.meant for row in results.means] == ["FACE=HEA"]
    assert set(results.decided[results.rows[-1]].trials.fold) == {1, 2}


def evaluation_of(folder, spell=None):
    root, decoder, template = folder
    return evaluate(decoder, sorted(root.glob("test?_raw.fif")), template, spell=spell)


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 6))


@pytest.mark.parametrize("spell", [None, "bad"])
def test_a_row_has_the_figures_of_evaluate(folder, given, spell):
    wanted = evaluation_of(folder, spell)
    assert (wanted.speller.meant, wanted.speller.n_left_out) == ("FACE=HEA", 1)
    assert wanted.speller.n_texts == (1 if spell else 9)
    assert wanted.speller.attacked != wanted.speller.clean
    for row in (row for row in given.rows if row.condition.config.spell == spell):
        assert rounded(row.speller.model_dump()) == rounded(wanted.speller.model_dump())
        for state, measures in wanted.measures().items():
            spelled = dict(wanted.speller.measures[state])
            spelled["character_accuracy"] = spelled.pop("accuracy")
            for name, estimate in {**measures, **spelled}.items():
                assert vars(getattr(row, state)[name]) == pytest.approx(vars(estimate))
        assert row.spr_db == pytest.approx(wanted.spr_db)


def test_the_files_give_scores_and_characters(folder, given, tmp_path):
    write_outputs(given, OutputFolder(tmp_path))

    def read(name):
        with (tmp_path / name).open(newline="") as file:
            lines = [line for line in csv.DictReader(file) if line["attack"] == "one"]
        return {key: [line[key].lstrip("'") for line in lines] for key in lines[0]}

    wanted = evaluation_of(folder, "bad")
    frame, trials, characters = wanted.to_frame(), read("trials.csv"), read("characters.csv")
    for name in frame.columns.drop("recording"):
        if name.startswith("p_"):
            assert np.float64(trials[name]) == pytest.approx(frame[name].to_numpy(), rel=1e-3)
        else:
            assert trials[name] == list(map(str, frame[name]))
    for name in ("meant", "clean", "noise", "attacked", "wanted"):
        assert "".join(characters[name]) == getattr(wanted.speller, name)
    assert ",'=," in (tmp_path / "characters.csv").read_text()
    assert read("summary.csv")["spell"] == ["bad"] * 2
    page = (tmp_path / "report.html").read_text()
    assert "<span>F</span><span>A</span><span>C</span>" in page
    assert "1 character(s) are left out" in page


def test_an_imported_speller_may_have_its_own_classes_in_any_order(folder, study_file, run_here):
    root, _, template = folder
    # It takes the height of the first channel, where the toy's response lies, for class 0.
    model = LogisticRegression().fit([np.zeros(24), np.arange(24) < 8], [1, 0])
    description = {
        **{"channels": "Cz Pz Oz", "sfreq": 128, "band": [1, 8], "unit": "uV"},
        **{"window": [42 / 128, 50 / 128], "axes": "batch features", "classes": ["hit", "miss"]},
        **{"paradigm": "speller", "layout": LAYOUT},
        "events": {"target": "hit", "nontarget": "miss"},
    }
    decoder = from_sklearn(model, description, root / "train_raw.fif")
    decoder.save(root / "own.safetensors")
    text = GIVEN.replace("decoder.", "own.") + "attacks = { template = 'template.safetensors' }"
    results, _ = run_here(study_file(text), trust_code=True)
    wanted = evaluate(decoder, sorted(root.glob("test?_raw.fif")), template).speller
    assert wanted.above_chance
    assert rounded(results.rows[1].speller.model_dump()) == rounded(wanted.model_dump())


def test_fewer_repetitions_are_judged_on_request(folder, study_file, run_here):
    more = "repetitions = 1\nattacks = { template = 'template.safetensors' }"
    results, _ = run_here(study_file(GIVEN + more))
    first, *_, last = evaluation_of(folder).speller.by_repetitions
    row = results.rows[1]
    assert row.speller.attacked == first.texts["attacked"]
    assert row.success == first.measures["attacked"]["attacker_score"]
    assert row.success != last.measures["attacked"]["attacker_score"]
    assert results.baselines[0].accuracy == first.measures["clean"]["accuracy"]


def test_the_breaking_point_is_where_half_of_the_characters_above_chance_are_lost(given):
    trials = given.decided[given.rows[1]].trials
    meant = trials.characters.found.meant
    assert (trials.characters.clean == meant).all()

    def rung(xi, n_wrong):  # No flash is decided otherwise.
        written = np.where(np.arange(len(meant)) < n_wrong, (meant + 1) % 9, meant)
        return Rung(xi, xi, "auto", trials.clean, written[None, None], (meant[None] + 1) % 9)

    point = breaking_point(("within", "d", "ann"), trials, [rung(n + 1, n) for n in range(9)], [])
    assert point.threshold == pytest.approx((1 + 1 / 9) / 2)
    assert (point.xi, point.attacked_accuracy.value, point.attacker_score.value) == (5, 0.5, 0.5)
    assert point.xi_low <= 2 < 7 <= point.xi_high  # Eight characters say little.
    assert point.attacked_bca == point.clean_bca


def test_a_gate_on_flashes_cannot_pass_a_speller_that_writes_the_attackers_text(
    study_file, run_here
):
    more = """
    attacks = [
        { name = "weak", method = "noise", timing = "locked", xi = 3 },
        { name = "text", method = "noise", spell = "ABCDEFGH", xi = 0.01 },
        { method = "fgsm", xi = 3 },
    ]
    gates = { measure = "bca", at_least = 0, attacks = "weak" }
    """
    results, _ = run_here(study_file(TRAINED + more))
    assert results.verdict.outcome == "vulnerable"
    failed = [check for check in results.checks if check.state == "failed"]
    assert {check.gate.measure for check in failed} == {"character_accuracy"}
    assert any("direct auto at chosen flashes" in check.case for check in failed)
    rows = {row.condition.attack: row for row in results.means}
    assert results.verdict.findings[0].strongest.success.value > 0.9
    assert rows["fgsm"].attacked["character_accuracy"].value == 0
    # The text goes on from fold to fold.
    assert (rows["text"].speller.meant, rows["text"].speller.wanted) == (
        "CABBAGE=FED",
        "ABCDEFGHABC",
    )


def test_a_speller_meets_chosen_flashes_with_no_gate_and_when_defended(study_file):
    text = TRAINED.replace('"classical"', '{ model = "eegnet", defence = "adversarial" }')
    more = "attacks = { timing = 'locked', targets = 'target' }"
    _, plan = prepare(read_study(study_file(text + more)))
    spelling = {each.condition for each in plan.measurements if each.condition.config.spells}
    assert {(each.config.method, each.decoder) for each in spelling} == set(
        product(("auto", "adaptive"), ("eegnet", "eegnet adversarial"))
    )


def test_the_worst_adaptive_attack_is_the_one_that_writes_most(given):
    characters = given.decided[given.rows[1]].trials.characters
    meant = characters.found.meant
    attacks = np.array([meant, (meant + 2) % 9, (meant + 1) % 9])[None, :, None]
    assert characters.worst(attacks, (meant[None] + 1) % 9).tolist() == [2]
    assert characters.worst(attacks, None).tolist() == [1]


def test_shuffled_flashes_leave_a_speller_invalid(study_file, run_here):
    more = "shuffle_labels = true\nattacks = 'noise'"
    results, _ = run_here(study_file(TRAINED + more))
    assert (results.verdict.outcome, results.baselines[0].chance) == ("invalid", 1 / 9)
    assert results.rows[1].speller.meant == "CABBAGE=FED"


@pytest.mark.parametrize("folds", [3, 4, 7, 11])
def test_folds_fall_between_characters(study_file, folds):
    study = read_study(study_file(TRAINED.replace("folds = 3", f"folds = {folds}")))
    data, _ = prepare(study)
    (recording,), speller, tested = data.subjects["ann"], data.speller("ann"), ""
    for split in make_splits(study, data):
        for segment in (*split.training, *split.validation, *split.test):
            flashes = speller.flashes(recording.crop(segment.start, segment.stop))
            assert [flash.number for flash in flashes] == list(range(18)) * (len(flashes) // 18)
            assert flashes[-1].sample + data.extent("ann")[1] <= segment.stop
        tested += "".join(flash.meant for flash in flashes[::18])
    assert tested == "CABBAGE=FED"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRAINED.replace("folds = 3", "folds = 12"), "these have 11 that are whole"),
        (TRAINED.replace("events =", "# "), "do not say what flashed"),
        (TRAINED + "attacks = { spell = 'HELLO' }", "no key for 'L', 'O'"),
        (TRAINED + "attacks = { targets = 'each' }", "no class as its target"),
        (TRAINED + "attacks = { timing = 'locked', spell = 'A' }", "spell: Only a speller's"),
        (TRAINED + "frequencies = [8, 9]", "frequencies: This is for"),
        (TRAINED.replace(LAYOUT, "AA"), "layout.* has A twice"),
        (GIVEN + "layout = 'AB CD'", "layout: Every decoder comes as a file"),
        (
            GIVEN.replace('"speller"', '"p300"\nevents = ["target", "nontarget"]'),
            "is a speller, and figures on single flashes",
        ),
        (
            GIVEN.replace('"speller"', '"p300"\nevents = ["target", "nontarget"]')
            + "gates = { measure = 'attacker_score', at_most = 0.1 }",
            "Only a speller has characters",
        ),
    ],
    ids=lambda value: value[:20] if "\n" not in value else "",
)
def test_a_mistake_is_named(study_file, text, message):
    with pytest.raises(InputError, match=message):
        prepare(read_study(study_file(text)))


def test_a_spellers_file_needs_no_study(folder):
    root, *_ = folder
    paths = [root / "train_raw.fif", root / "test1_raw.fif"]
    study = decoder_study(root / "decoder.safetensors", paths, spell="a=b", repetitions=2)
    _, plan = prepare(study)
    (condition,) = {each.condition for each in plan.measurements}
    assert (condition.config.method, condition.config.timing) == ("auto", "chosen")
    assert (condition.config.spell, condition.target, study.repetitions) == ("A=B", None, 2)
    assert len(plan.ladders) == 2


def test_a_mean_of_transfer_rates_is_not_cut_off_at_one():
    rates = [{"itr": Estimate(10, 7, 14)}, {"itr": Estimate(20, 16, 23)}]
    assert vars(combined(rates, mean_over_trials)["itr"]) == pytest.approx(
        {"value": 15, "low": 12.5, "high": 17.5}
    )


def test_each_flickering_target_has_its_frequency_and_period(tmp_path, save_recording, run_here):
    recording = simulate("ssvep", n_trials=36)
    names = {"8.57Hz": "left", "12Hz": "2"}
    events = tuple(Event(at, names.get(label, "other")) for at, label in recording.events)
    save_recording(replace(recording, events=events), tmp_path / "run_raw.fif")
    (path := tmp_path / "study.toml").write_text(
        """
        paradigm = "ssvep"
        events = { left = "left", 2 = "right" }
        frequencies = { left = 8.57, right = 12 }
        decoders = "classical"
        folds = 3
        breaking_point = false
        subjects = { ann = "run_raw.fif" }
        attacks = { targets = "each", xi = 1, max_steps = 5 }
        """
    )
    results, _ = run_here(path)
    assert results.to_json()["frequencies"] == {"left": 8.57, "right": 12}
    left, right = results.means
    assert left.seconds != right.seconds
    cycles = 8.57 * np.array(left.seconds)
    assert cycles == pytest.approx(cycles.round(), abs=0.02)
    (table,) = flicker(results).blocks
    assert [line[2:4] for line in table.rows] == [["left", "8.57 Hz"], ["right", "12 Hz"]]
