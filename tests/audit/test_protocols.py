"""Leaving one run or session out."""

import pytest

from neurojam.audit import check_study, read_study
from neurojam.audit.study import load_data, make_splits
from neurojam.audit.study.protocols import session_in
from neurojam.core import InputError

FILES = [f"sub-1_ses-{session}_run-{run}_raw.fif" for session in "ab" for run in (1, 2)]


@pytest.fixture(scope="module")
def split_study(write_study, toy_recording, save_recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    for seed, name in enumerate(FILES):
        save_recording(toy_recording(20 + seed, n_trials=16), folder / name)

    def read(top, recordings="'*.fif'", more=""):
        changes = ("folds = 3", ""), ('"data/ann_*_raw.fif"', recordings)
        return read_study(write_study(*changes, top=top, more=more), data=folder)

    return read


@pytest.mark.parametrize(
    ("path", "session"),
    [
        ("bids/sub-01/ses-Pre/eeg/sub-01_ses-Pre_task-a_eeg.edf", "pre"),
        ("mne_data/neurojam/set/subject-1/session-2_run-03_raw.fif", "2"),
        ("session-9/S1/Session_01/run1.edf", "1"),
        ("courses-2020/sessions/doses-a.edf", None),
    ],
)
def test_a_path_may_name_its_session(path, session):
    assert session_in(path) == session


@pytest.mark.parametrize(
    ("protocol", "recordings", "tested"),
    [
        ("run", "'*.fif'", [[0], [1], [2], [3]]),
        ("Session", "'*.fif'", [[0, 1], [2, 3]]),
        ("session", f"{{ mon = '{FILES[0]}', 2 = ['{FILES[1]}', '*-b_*'] }}", [[0], [1, 2, 3]]),
    ],
)
def test_each_is_tested_once_and_whole_by_a_decoder_from_the_others(
    split_study, protocol, recordings, tested
):
    study = split_study(f"protocol = '{protocol}'", recordings)
    data = load_data(study)
    digests = [each.digest for each in data.subjects["ann"]]
    splits, shown = make_splits(study, data), check_study(study)["splits"]
    for split, own, counts in zip(splits, tested, shown, strict=True):
        assert [digests.index(each.digest) for each in split.test] == own
        known = {digests.index(each.digest) for each in split.training + split.validation}
        assert known == set(range(4)) - set(own)
        others = 16 * (4 - len(own))
        found = counts["n_training"], counts["n_validation"], counts["n_test"]
        assert found == (others * 3 / 4, others / 4, 16 * len(own))


def test_a_screening_session_trains_and_is_never_tested(split_study):
    study = split_study("protocol = 'session'\ninclusion = { first = 'Session' }")
    found = check_study(study)
    (split,) = found["splits"]
    assert (split["tested"], split["n_training"], split["n_validation"]) == ("session b", 24, 8)
    assert found["screening_trials"] == {"ann": 32}


@pytest.mark.parametrize(
    ("top", "recordings", "message"),
    [
        ("protocol = 'session'", "'*-a_*'", r"subjects\.ann: .* only session a, and two sessions"),
        ("protocol = 'run'", f"'{FILES[0]}'", r"subjects\.ann: .* only run 1 \(sub-1"),
        ("protocol = 'session'", "['*run-1*', '*run-2*']", "in time order"),
        ("protocol = 'run'\nfolds = 4", "'*.fif'", "folds: Each run or session is one fold"),
        ("protocol = 'run'", "{ monday = [] }", "The list is empty"),
        ("protocol = 'run'", "{}", "The list is empty"),
        ("inclusion = {}", f"'{FILES[0]}'", r"inclusion\.first, for subject ann: .* only run 1"),
        ("inclusion = { first = 64 }", "'*.fif'", "none would be left to test on"),
        ("inclusion = { first = 3 }", "'*.fif'", "screening trials hold . of the class"),
        ("inclusion = { first = 'runs' }", "'*.fif'", r"inclusion\.first: .* mean 'run'"),
        ("inclusion = { first = 0.5 }", "'*.fif'", r"inclusion\.first: .*number of trials"),
        ("inclusion = { at_least = 60 }", "'*.fif'", r"inclusion\.at_least: "),
    ],
)
def test_what_cannot_be_split_says_why(split_study, top, recordings, message):
    with pytest.raises(InputError, match=message):
        check_study(split_study(top, recordings))


def test_paths_that_name_no_session_are_told_how_to(write_study):
    with pytest.raises(InputError, match=r"session of run 1 .* is not known.* day1 = "):
        check_study(read_study(write_study(("folds = 3", "protocol = 'session'"))))
