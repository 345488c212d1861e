"""The studies of examples/liu2021, on small files that are laid out as their data sets are."""

import json
import re
import runpy
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from extras import needs_moabb
from neurojam.audit import read_study
from neurojam.audit.study import datasets_to_download, load_data
from neurojam.core import InputError

pytestmark = [
    needs_moabb,
    pytest.mark.filterwarnings("ignore:Montage name:FutureWarning"),  # MOABB's, from MNE
]

EXAMPLES = Path(__file__).parents[2] / "examples/liu2021"
FLASHES = {"stimuli": [[1, 3, 2, 6]], "target": [[3]]}  # of one of EPFL's runs


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """The names of the files that MOABB has asked for. It gets those in the test's folder."""
    asked = []

    def download(url, *arguments, **options):
        asked.append(url.rpartition("/")[2])
        return str(tmp_path / asked[-1])

    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setenv("MOABB_DOWNLOAD_PROVIDER", "upstream")
    monkeypatch.delenv("MNE_DATASETS_EEGBCI_PATH", raising=False)
    monkeypatch.setattr("moabb.datasets.download.data_dl", download)
    monkeypatch.setattr("pooch.Pooch.fetch", lambda *_, **__: pytest.fail("It went online."))
    return asked


def study_of(name, folder, *changes):
    """The example with its first subject alone."""
    head, subjects, rest = re.split(r"(?<=\[subjects\]\n)|(?=\n\[\[)", text(name), maxsplit=2)
    typed = head.replace('["within", "cross"]', '"within"') + subjects.splitlines()[0] + rest
    for old, new in changes:
        typed = typed.replace(old, new)
    (folder / "study.toml").write_text(typed)
    return read_study(folder / "study.toml")


def text(name):
    return (EXAMPLES / f"{name}.toml").read_text()


@pytest.mark.parametrize(("name", "n_subjects"), [("mi", 9), ("p300", 8)])
def test_the_names_are_checked_with_no_download(name, n_subjects, downloads, neurojam):
    code, printed, _ = neurojam("audit", EXAMPLES / f"{name}.toml", "--check", "--json")
    assert (code, len(set(json.loads(printed)["to_download"])), downloads) == (0, n_subjects, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("2a:1", "2a:10"), r"subjects\.A01.* has the subjects 1, .*9, not 10"),
        (("bci-iv-2a", "bci-4-2a"), "Did you mean 'bci-iv-2a'"),
        (("left_hand", "lefthand"), "events.*Did you mean 'left_hand'"),
        (('2a:1"', '2a:1"\nB = "none.edf"'), "no recording at"),
    ],
)
def test_a_mistake_is_found_before_any_download(tmp_path, downloads, change, cause):
    with pytest.raises(InputError, match=cause):
        load_data(study_of("mi", tmp_path, change))
    assert not downloads


def test_physionet_is_missing_until_its_files_are_there(tmp_path):
    study = study_of("mi", tmp_path, ("dataset:bci-iv-2a:1", "Dataset:PhysioNet:1:4,8"))
    study = study.model_copy(update={"events": {"T1": "left", "T2": "right"}})
    folder = tmp_path / "MNE-eegbci-data/files/eegmmidb/1.0.0/S001"
    folder.mkdir(parents=True)
    for name in ("S001R04.edf", "S001R08.edf"):
        assert datasets_to_download(study) == ["PhysioNet:1:4,8"]
        (folder / name).touch()
    assert datasets_to_download(study) == []


def test_imagery_has_both_sessions_and_the_laboratorys_window(tmp_path, downloads):
    rng, starts = np.random.default_rng(0), 101 + 1500 * np.arange(4)  # MATLAB counts from 1.
    for name in ("A01T.mat", "A01E.mat"):
        run = {
            "fs": 250,
            "classes": np.array(["left hand", "right hand", "feet", "tongue"], object),
        }
        run |= {"age": 22, "gender": "female", "artifacts": np.zeros(4)}
        cued = {"trial": starts, "y": [1, 2, 3, 4]}
        runs = [{"trial": [], "y": []}, cued, cued]  # The first has only eye movements.
        runs = [run | each | {"X": rng.normal(0, 10, (6500, 25))} for each in runs]
        savemat(tmp_path / name, {"data": runs})
    study = study_of("mi", tmp_path)
    data = load_data(study)

    assert set(downloads) == {"A01T.mat", "A01E.mat"} and not datasets_to_download(study)
    names = [f"session-{session}_run-0{run}_raw.fif" for session in (1, 2) for run in (1, 2)]
    assert [Path(path).name for _, path in data.origins["A01"]] == names
    first, spec = data.subjects["A01"][0], data.specs["A01"]["eegnet"]
    assert (first.name, len(first.ch_names)) == (f"bnci2014001/subject-1/{names[0]}", 22)
    # The cue comes 2 s into a trial.
    assert first.events == tuple(zip(starts + 499, study.classes, strict=True))
    assert (spec.preprocessing.window, spec.n_times) == ((0.5, 2.5), 250)


def test_p300_has_the_mastoid_reference_the_offset_and_256_samples(tmp_path):
    rng = np.random.default_rng(0)
    tone = 50 * np.sin(2 * np.pi * 10 * np.arange(8192) / 2048)  # on all 34 channels
    times = [[2006, 8, 15, 11, 55, 10 + 0.5 * number] for number in range(4)]
    with zipfile.ZipFile(tmp_path / "subject1.zip", "w") as archive:
        for session in (1, 2):
            signal = np.pad(tone + rng.normal(0, 10, (34, 8192)), [(0, 0), (0, 100)])
            with archive.open(f"subject1/session{session}/eeg_1.mat", "w") as file:
                savemat(tmp_path / "run.mat", {"data": signal, "events": times, **FLASHES})
                file.write((tmp_path / "run.mat").read_bytes())
    data = load_data(study_of("p300", tmp_path))

    assert len(data.subjects["subject1"]) == 2
    first, spec = data.subjects["subject1"][0], data.specs["subject1"]["eegnet"]
    assert (first.sfreq, len(first.ch_names), spec.n_times) == (256, 32, 256)
    classes = ["nontarget", "target", "nontarget", "nontarget"]
    assert first.events == tuple(zip(102 + 128 * np.arange(4), classes, strict=True))  # from 0.4 s
    assert first.data.std() < 6  # The reference takes the tone away.


def test_error_potentials_get_their_classes_from_the_table(tmp_path, monkeypatch):
    subjects = [2, 6, 7, 11, 12, 13, 14, 16, 17, 18, 20, 21, 22, 23, 24, 26]
    assert list(read_study(EXAMPLES / "ern.toml").subjects) == [f"S{n:02}" for n in subjects]
    (tmp_path / "train").mkdir()
    rng, rows = np.random.default_rng(0), ["IdFeedBack,Prediction"]
    for session in ("S02_Sess01", "S02_Sess02"):
        feedbacks = np.isin(np.arange(1200), [100, 400, 700])
        table = np.column_stack([np.arange(1200) / 200, rng.normal(0, 10, (1200, 3)), feedbacks])
        header = "Time,Fp1,Cz,EOG,FeedBackEvent"
        np.savetxt(
            tmp_path / f"train/Data_{session}.csv", table, "%g", ",", header=header, comments=""
        )
        rows += [f"{session}_FB00{n},{label}" for n, label in enumerate([1, 0, 1], 1)]
    monkeypatch.setattr(sys, "argv", ["convert_ern.py", str(tmp_path), str(tmp_path)])

    (tmp_path / "TrainLabels.csv").write_text("\n".join(rows))
    runpy.run_path(str(EXAMPLES / "convert_ern.py"), run_name="__main__")
    _, last = load_data(study_of("ern", tmp_path)).subjects["S02"]
    assert (last.sfreq, last.ch_names) == (200, ("Fp1", "Cz"))
    assert last.events == ((100, "correct"), (400, "error"), (700, "correct"))
    np.testing.assert_allclose(last.data.T, table[:, 1:3], atol=1e-3)

    (tmp_path / "TrainLabels.csv").write_text("\n".join(rows[:-1]))
    with pytest.raises(SystemExit, match=r"has 3 feedbacks, and TrainLabels\.csv 2"):
        runpy.run_path(str(EXAMPLES / "convert_ern.py"), run_name="__main__")
