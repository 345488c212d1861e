import tomllib
from dataclasses import replace
from pathlib import Path

import jsonschema_rs
import numpy as np
import pytest
from hypothesis import given, strategies as st

from neurojam.audit import read_study
from neurojam.audit.auditing import prepare
from neurojam.audit.study import load_data, make_splits, study_schema
from neurojam.audit.study.blocks import Blocks
from neurojam.cli.options import as_flag
from neurojam.core import Event, InputError, Recording
from neurojam.core.errors import spelled
from neurojam.decoder import AdversarialTraining

TOML_FILES = sorted((Path(__file__).parents[2] / "examples").rglob("*.toml"))
EXAMPLES = [path for path in TOML_FILES if path.name != "pyproject.toml"]
BOB = ("[subjects]", "[subjects]\nbob = 'data/bob_1_raw.fif'")
GATE = "[[gates]]\nmeasure = "


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds", "fold", r"Unknown key 'fold'\. Did you mean 'folds'"),
        ("targets", "target", r"attacks\[1\]: Unknown key 'target'\. Did you mean 'targets'"),
        ('"eegnet"', '"egnet"', r"decoders\[1\]\.model: .* Did you mean 'eegnet'"),
        ('targets = "left"', 'targets = "lef"', r"attacks\[1\]\.targets: .* Did you mean 'left'"),
        ('paradigm = "mi"', "", "paradigm: This key is missing"),
        ("folds = 3", "folds = true", "folds: .* Give a number"),
        ("folds = 3", "folds = 3\nFOLDS = 4", "given twice"),
        ("folds = 3", "folds = 40", "No whole trial is left"),
        ("folds = 3", "protocol = 'cross'", "protocol: This needs at least two subjects"),
        ("[0.01, 3.0]", "0,2", "not valid TOML.*line 17"),
        ("[0.01, 3.0]", "[nan]", r"attacks\[1\]\.xi: .* finite number"),
        ("[0.01, 3.0]", "[]", "The list is empty"),
        ("[0.01, 3.0]", "[" * 5000, "not valid TOML"),
        ("[subjects]", "[subjects]\nseeds = [1]", "Move it above"),
        ("ann_*", "anne_2", r"subjects\.ann: There is no recording.*mean 'ann_2_raw\.fif'"),
        ("data/ann_*", "$NO_SUCH_FOLDER/ann_*", "NO_SUCH_FOLDER is not set"),
        ("[subjects]", "[subjects]\ntwin = 'data/ann_2_raw.fif'", "count twice"),
        ('a = "left"', 'aa = "left"', r"events: Unknown event 'aa'\. Did you mean 'a'"),
        ('"right"', '"LEFT"', "at least two classes"),
        ("folds = 3", "channels = ['C1', 'Cz']", "`channels` needs Cz"),
        ("max_steps = 25", "method = 'deepfool'", "cannot aim at a class"),
        ("max_steps = 25", "method = 'pgd'\ntiming = 'free'", "pgd has no such setting"),
        ("folds = 3", "folds = 1", "1 if every decoder comes as a file"),
        ("max_steps = 25", "budget_uv = 2", "in place of xi"),
        ("max_steps = 25", "method = 'auto'\nmax_steps = 25", "auto has no such setting"),
        ("max_steps = 25", "rounds = 0", r"attacks\[1\]: `rounds` cannot be 0"),
        ("max_steps = 25", "rounds = 2\npenalty = 'l1'", "No method has all of the settings"),
        ("max_steps = 25", "electrodes = ['C1', 'Oz']", "electrodes needs Oz"),
        ("max_steps = 25", "electrodes = [2, 5]", "from 1 to 4 electrodes"),
        ("max_steps = 25", "template = 'mine.safetensors'", "file settles this"),
        ("max_steps = 25", "mini = [5, 10]", r"attacks\[1\]: A mini template of 5 channels"),
        ("max_steps = 25", "n_trials = [4, 25]", "leaves only 24 trials"),
        ("max_steps = 25", "answers = 'labels'", r"attacks\[1\]\.queries: .* Give their number"),
        ("max_steps = 25", "queries = 9\nn_trials = 4", "the attacker has no EEG"),
        ("max_steps = 25", "transfer = True", "true and false are in lower case"),
        ("max_steps = 60", "defence = 'peer'", r"decoders\[1\]\.defence: .* mean 'peers'"),
        ("max_steps = 60", "file = 'mine.safetensors'", "is trained already"),
        ('"classical"', "'none.safetensors'", "Cannot read the decoder"),
        ("folds = 3", "adaptive = { round = 3 }", "adaptive: Unknown key 'round'"),
        ("max_steps = 25", "weight = 3", 'needs a penalty. Add penalty = "l1"'),
        ("max_steps = 25", "max_steps = 25\nsettings = { max_steps = 3 }", "given twice"),
        ("max_steps = 25", "mini = [3]", r"attacks\[1\]\.mini: Expected \[channels, samples\]"),
        ("max_steps = 25", "mini = [3, 9]\ntiming = 'free'", "not go with the timing 'free'"),
        ("max_steps = 25", "electrodes = ['C1', 2]", "Expected names, lists of names or numbers"),
        ("max_steps = 25", "electrodes = 0", r"attacks\[1\]\.electrodes: .* or equal to 1"),
        ("max_steps = 25", r'template = "a\u0000"', r"attacks\[1\]\.template: Expected some text"),
        ("[0.01, 3.0]", "'0.2'", r"attacks\[1\]\.xi: .* Only text goes in quotes"),
        ("max_steps = 25", "placements = 3", r"attacks\[1\]\.placements: .* Remove the key"),
        ("max_steps = 25", "queries = 9\nsubstitute = 'classical'", "classical is no network"),
        ("max_steps = 25", f"{GATE}'bca'", r"gates\[1\]\.at_least: This key is missing"),
        ("max_steps = 25", "[[gates]]\nat_most = 0.5", r"gates\[1\]\.measure: This key is missing"),
        ("max_steps = 25", f"{GATE}'clean_bca'\nat_least = 0.7\nxi = 3", "No attack plays a part"),
        ("max_steps = 60", "xi = 0.3", r"decoders\[1\]\.xi: This is a setting of a defence"),
        ("max_steps = 60", "defence = 'peers', xi = 0.3", "peers has no such setting"),
        ("max_steps = 60", "defence = 'adversarial', xi = 0", r"decoders\[1\]: xi is a share"),
        ('model = "eegnet", ', "", r"decoders\[1\]\.model: This key is missing"),
        ("folds = 3", "seeds = [1, true]", r"seeds\[2\]: .* valid integer"),
        ("folds = 3", "shuffle_labels = 'no'", "shuffle_labels: .* valid boolean"),
        ("folds = 3", "band = [30, 8]", "band: .* the smaller first"),
        ("folds = 3", "band = [8, 70]", "sampling rate above 140 Hz.* `PATH::resample="),
        ("max_steps = 25", f"batch_size = {list(range(1, 1002))}", "over 1000 combinations"),
        ("max_steps = 25", "[[attacks]]\nname = 'Stream'", "Two are called"),
        ("max_steps = 25", f"{GATE}'bca'\nat_most = 0.5", r"gates\[1\]\.at_most: .* at_least"),
        (
            "max_steps = 25",
            f"{GATE}'bca'\nat_least = 70",
            r"gates\[1\]\.at_least: .* 70\. It should be less than or equal to 1",
        ),
        ("max_steps = 25", f"{GATE}'bca'\nat_least = 0.7\nxi = 0.2", "No attack uses xi 0.2"),
        ("max_steps = 25", f"{GATE}'bca'\nat_least = 0.7\ntargets = 'right'", "never fail"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_before_any_work(write_study, old, new, message):
    path = write_study((old, new))
    with pytest.raises(InputError, match=message) as caught:
        prepare(read_study(path))
    assert str(caught.value).startswith(str(path))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-8", "\r")])
def test_a_study_may_be_typed_and_saved_in_other_ways(write_study, encoding, newline):
    clean = read_study(write_study())
    path = write_study(
        ('paradigm = "mi"', 'Paradigm = " MI"'),
        ('{ a = "left", b = "right" }', '"A = left, B=right"'),
        ("[[attacks]]", "[Attacks]"),
        ('targets = "left"', 'TARGETS = ["Left", "left"]'),
        ("[0.01, 3.0]", "[3, 0.01]"),
        ('"classical"', '"Classical"'),
        ("folds = 3", "folds = 3.0"),
        ('"data/ann_*_raw.fif"', "['data\\ann_2_raw.fif', 'data/ann_10_raw.fif']"),
    )
    path.write_text(path.read_text(), encoding, newline=newline)
    typed = read_study(path)
    for name in ("paradigm", "attacks", "decoders", "folds", "classes"):
        assert getattr(typed, name) == getattr(clean, name)
    first, second = ([r.digest for r in load_data(s).subjects["ann"]] for s in (clean, typed))
    assert first == second


def test_paths_start_from_the_file_a_variable_or_the_option(
    write_study, toy_files, tmp_path, monkeypatch
):
    text = write_study().read_text().split("\n", 1)[1]
    (toy_files / "beside.toml").write_text(text)
    (tmp_path / "variable.toml").write_text("data = '${TOYS}'" + text)
    monkeypatch.chdir(tmp_path)
    studies = [read_study(toy_files / "beside.toml"), read_study("variable.toml", data=toy_files)]
    monkeypatch.setenv("TOYS", str(toy_files))
    for study in (*studies, read_study("variable.toml")):
        names = [source.name for source in load_data(study).sources["ann"]]
        assert names == ["data/ann_2_raw.fif", "data/ann_10_raw.fif"]


def test_lists_are_swept_and_each_point_is_named(write_study):
    sweep = "penalty = ['none', 'L1']\nn_trials = [8, 'all']\nmini = [2, 30]"
    (attack,) = read_study(write_study(("max_steps = 25", sweep))).attacks
    assert [attack.variant(config) for config in attack.configs] == [
        "8 trials, no penalty",
        "8 trials, L1, weight 10",
        "all trials, no penalty",
        "all trials, L1, weight 10",
    ]
    assert (attack.configs[0].timing, attack.placements) == ("mini", 30)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_well_formed(path, tmp_path):
    assert read_study(path, data=tmp_path).attacks
    jsonschema_rs.validate(study_schema(), tomllib.loads(path.read_text()))


@pytest.mark.parametrize(
    "change",
    [
        ("folds", "fold"),
        ('"mi"', '"mu"'),
        ("3.0]", "300]"),
        ("max_steps = 25", "steps_max = 25"),
        ("folds = 3", "folds = 300"),
    ],
)
def test_the_schema_finds_mistakes(write_study, change):
    jsonschema_rs.validate(study_schema(), tomllib.loads(write_study().read_text()))
    with pytest.raises(jsonschema_rs.ValidationError):
        jsonschema_rs.validate(study_schema(), tomllib.loads(write_study(change).read_text()))


def test_the_options_of_the_audit_are_spelled_as_its_caller_does(write_study):
    path = write_study(("data/ann_*", "nowhere/ann_*"))
    with spelled(as_flag), pytest.raises(InputError, match="its `data` key or --data"):
        prepare(read_study(path))
    with pytest.raises(InputError, match="its `data` key or `data`"):
        prepare(read_study(path))


def test_a_hardened_decoder_has_its_settings_and_gains_a_twin(write_study):
    path = write_study(("max_steps = 60", "Defence = 'Adversarial', XI = 0.3"))
    twin, hardened, _ = read_study(path).decoders
    assert (twin.name, hardened.name) == ("eegnet", "eegnet adversarial")
    assert (twin.hardening(), hardened.hardening()) == (None, AdversarialTraining(xi=0.3))
    assert twin.is_twin_of(hardened)


def test_the_filter_and_window_reach_the_trained_decoders(write_study, run_here):
    decoders = ('[{ model = "eegnet", max_steps = 60 }, "classical"]', "'classical'")
    attack = ("max_steps = 25", "method = 'noise'")
    results, computed = run_here(
        write_study(decoders, attack, top="band = [8, 60]\nmains = 60\nwindow = [0.5, 2]")
    )
    trained = computed[0].load(results.run.output(computed[0]), "cpu").spec.preprocessing
    assert (trained.band, trained.rejected, trained.window) == ((8, 60), (60,), (0.5, 2))
    assert trained == results.data.specs["ann"]["classical"].preprocessing


def test_the_real_studies_fit_the_recordings(real_eeg):
    paths = [path for path in EXAMPLES if path.parent.name == "public"]
    assert paths
    for path in paths:
        data, plan = prepare(read_study(path, data=real_eeg))
        assert plan.cells
        assert not data.simulated


@given(
    gaps=st.lists(st.lists(st.integers(0, 60), min_size=1, max_size=25), min_size=1, max_size=3),
    reach=st.integers(1, 40),
    n_blocks=st.integers(3, 6),
)
def test_blocks_share_no_sample_and_lose_only_trials_on_a_cut(gaps, reach, n_blocks):
    recordings = []
    for number, each in enumerate(gaps):
        cues = np.cumsum(each).tolist()
        data = np.full((1, cues[-1] + reach), number, np.float32)
        recordings.append(Recording("r", data, 1.0, ("C",), tuple(Event(c, "a") for c in cues)))
    lead = reach // 3  # A window may start before its cue.
    trials = {r.digest: [Event(cue + lead, "a") for cue, _ in r.events] for r in recordings}
    blocks = Blocks(recordings, trials, (-lead, reach - lead), n_blocks)
    parts = [blocks.segments(each) for each in ({0}, {1}, range(2, n_blocks))]
    for recording, own_gaps in zip(recordings, gaps, strict=True):
        own = [each for part in parts for each in part if each.digest == recording.digest]
        uses = np.zeros(recording.n_times, int)
        for segment in own:
            uses[segment.start : segment.stop] += 1
        assert uses.max() <= 1
        kept = [any(s.start <= c <= s.stop - reach for s in own) for c, _ in recording.events]
        assert all(kept) or min(own_gaps[1:]) < reach


def test_five_folds_are_three_to_one_to_one_and_test_each_trial_once(write_study):
    study = read_study(write_study(BOB, ("folds = 3", "protocol = ['within', 'cross']")))
    data = load_data(study)
    owners = {r.digest: (name, r) for name, own in data.subjects.items() for r in own}

    def trials(segments):
        return [
            (owners[each.digest][0], each.digest, cue)
            for each in segments
            for cue, _ in owners[each.digest][1].crop(each.start, each.stop).events
        ]

    tested = {"within": [], "cross": []}
    for split in make_splits(study, data):
        parts = [trials(each) for each in (split.training, split.validation, split.test)]
        tested[split.protocol] += parts[2]
        assert len({trial for part in parts for trial in part}) == sum(map(len, parts))
        known = {subject for part in parts[:2] for subject, _, _ in part}
        if split.protocol == "within":
            assert known == {split.subject}
            np.testing.assert_allclose([len(part) for part in parts], [21.6, 7.2, 7.2], atol=1)
        else:
            assert split.subject not in known
            assert [len(part) for part in parts] == [27, 9, 36]
    assert [len(set(each)) for each in tested.values()] == [len(tested["within"])] * 2 == [72, 72]


def test_a_class_that_one_subject_lacks_is_found(write_study, toy_recording, save_recording):
    recording = toy_recording(7)
    path = write_study()
    lacking = replace(recording, events=tuple(e for e in recording.events if e.label == "a"))
    save_recording(lacking, path.parent / "cy_raw.fif")
    line = f"[subjects]\ncy = '{path.parent / 'cy_raw.fif'}'"
    with pytest.raises(InputError, match=r"subjects\.cy: The class 'right' has 0 trial"):
        prepare(read_study(write_study(("[subjects]", line))))


def test_a_perturbed_recording_is_refused(write_study, toy_recording):
    jammed = replace(toy_recording(7), perturbed=True)
    study = read_study(write_study()).model_copy(update={"subjects": {"ann": (jammed,)}})
    with pytest.raises(InputError, match=r"template was added to toy7.* under \[\[attacks\]\]"):
        prepare(study)


def test_reading_options_pass_through_and_bad_spans_are_counted(
    write_study, run_here, toy_recording, save_recording, tmp_path
):
    import mne

    recording = toy_recording(3, n_trials=48, sfreq=256.0, strength=12.0)
    save_recording(recording, tmp_path / "plain_raw.fif")
    raw = mne.io.read_raw(tmp_path / "plain_raw.fif", verbose="error")
    raw.annotations.append(0.0, 60.0, "BAD_cable")  # the first 13 trials
    raw.save(tmp_path / "marked_raw.fif", verbose="error")
    source = f"'{tmp_path}/mark*.fif::resample=128'"
    path = write_study(('"data/ann_*_raw.fif"', source), ("max_steps = 60", "max_steps = 5"))
    results, _ = run_here(path)
    assert not results.run.failures
    assert results.data.subjects["ann"][0].sfreq == 128
    assert {row.n_trials for row in results.rows} == {35}
    assert any(note.startswith("marked_raw.fif: 13 trial(s)") for note in results.notes)
