import errno
import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import mne
import numpy as np
import pytest
from scipy.io import savemat

from extras import needs_moabb
from neurojam.audit import read_study
from neurojam.audit.study import load_data
from neurojam.core import InputError
from neurojam.decoder import PARADIGMS
from neurojam.streamer import check_dataset, datasets, load_dataset, read_recording

pytestmark = pytest.mark.filterwarnings("ignore:Montage name:FutureWarning")  # MOABB's, from MNE


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and no network."""

    def offline(*arguments, **options):
        raise ConnectionError("no route to the host")

    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setenv("MOABB_DOWNLOAD_PROVIDER", "upstream")
    monkeypatch.delenv("MNE_DATASETS_EEGBCI_PATH", raising=False)
    monkeypatch.setattr("pooch.Pooch.fetch", offline)
    monkeypatch.setattr("pooch.HTTPDownloader.__call__", offline)
    return tmp_path


def test_physionet_from_the_cache(cache, real_eeg):
    folder = cache / "MNE-eegbci-data/files/eegmmidb"
    folder.mkdir(parents=True)
    (folder / "1.0.0").symlink_to(real_eeg / "eegmmidb")
    reports = []
    dataset = load_dataset("physionet", progress=lambda done, note: reports.append(done))
    assert [path.name for path in dataset.training] == ["S042R06.edf", "S042R10.edf"]
    assert [path.name for path in dataset.held_out] == ["S042R14.edf"]
    assert (dataset.events, reports[-1]) == ({"T1": "fists", "T2": "feet"}, 1)
    assert "classes: fists, feet | training: S042R06.edf, S042R10.edf" in repr(dataset)
    assert load_dataset("PhysioNet:2:4,8").events == {"T1": "left", "T2": "right"}


@needs_moabb
def test_moabb_is_converted_once_and_its_last_session_is_held_out(monkeypatch):
    dataset = load_dataset("fake:2")
    assert (dataset.paradigm, list(dataset.events)) == ("mi", ["fake1", "fake2", "fake3"])
    assert [path.name[:9] for path in dataset.held_out] == ["session-2"] * 2
    recording = read_recording(dataset.training[0])
    assert recording.simulated
    assert recording.event_counts() == dict.fromkeys(dataset.events, 8)
    assert recording.data.std() == pytest.approx(20, rel=0.05)
    with pytest.raises(InputError, match="Did you mean 'BNCI2014_001'"):
        load_dataset("BNCI2014-001")
    with pytest.raises(InputError, match="subjects 1, 2, 3, 4, 6, 7, 8, 9, not 5"):
        load_dataset("epfl-p300:5")
    with pytest.raises(InputError, match="cvep data set, and only imagery, P300 and SSVEP"):
        load_dataset("Thielen2015")
    with pytest.raises(InputError, match="no frequencies: they are north, east"):
        load_dataset("Chen2017SingleFlicker")
    dataset.held_out[0].unlink()
    assert load_dataset("fake:2").held_out[0].is_file()

    monkeypatch.setitem(sys.modules, "moabb.datasets", None)
    assert load_dataset("FakeDataset:2") == dataset
    with pytest.raises(InputError, match='pip install "moabb'):
        load_dataset("bci-iv-2a")


@pytest.fixture
def download(cache, monkeypatch):
    """Names the file that MOABB's loaders get in place of any download."""

    def at(name):
        monkeypatch.setattr("moabb.datasets.download.data_dl", lambda *_, **__: str(cache / name))
        return cache / name

    return at


@needs_moabb
def test_an_ssvep_set_has_its_own_window_after_its_own_triggers(download):
    data = np.random.default_rng(0).normal(0, 1e-5, (2, 6000))
    data[1] = np.bincount([100, 1500, 3000, 4500], [2, 4, 3, 1], 6000)
    info = mne.create_info(["Oz", "STI 014"], 256, ["eeg", "stim"])
    mne.io.RawArray(data, info, verbose="error").save(download("run_raw.fif"), verbose="error")
    dataset = load_dataset("Kalunga2016")
    assert (dataset.paradigm, dataset.window) == ("ssvep", (2, 4))
    assert list(dataset.events.values()) == ["13", "17", "21", "rest"]
    cues = ((100, "13"), (1500, "17"), (3000, "21"), (4500, "rest"))
    assert read_recording(dataset.held_out[0]).events == cues


@pytest.fixture
def made_up(monkeypatch):
    """Gives one of MOABB's sets a run of 100 Hz with triggers at these samples."""

    def give(name, triggers=(1000, 2000)):
        kind = getattr(import_module("moabb.datasets"), name)

        def runs(self, subject):
            codes = [np.ravel(code)[0] for code in self.event_id.values() if code != 0]
            data = np.random.default_rng(0).normal(0, 1e-5, (2, 3000))
            data[1] = np.bincount(triggers, np.resize(codes[:2], len(triggers)), 3000)
            info = mne.create_info(["Cz", "STI 014"], 100, ["eeg", "stim"])
            return {"1": {"0": mne.io.RawArray(data, info, verbose="error")}}

        monkeypatch.setattr(kind, "_get_single_subject_data", runs)

    return give


def cues_of(dataset):
    return [cue.sample for cue in read_recording(dataset.held_out[0]).events]


@pytest.mark.parametrize(
    ("name", "cues", "window"),
    [
        ("BNCI2014_001", [1200, 2200], None),  # Its trigger is the start of the trial.
        ("BNCI2020_001", [1000, 2000], None),
        ("Kojima2024A", [1000, 2000], None),
        ("ErpCore2021_ERN", [1000, 2000], (0, 0.2)),
        ("Huebner2017", [1000, 2000], (0, 0.7)),
        ("Kaneshiro2015", [1000, 2000], (0, 0.496)),
        ("Kaya2018", [1000, 2000], (0, 1)),
    ],
)
@needs_moabb
def test_cues_sit_on_the_stimulus_and_windows_end_with_the_trial(made_up, name, cues, window):
    made_up(name)
    dataset = load_dataset(name)
    assert (cues_of(dataset), dataset.window) == (cues, window)


@needs_moabb
def test_a_short_trial_is_counted_from_its_late_cue(made_up, monkeypatch):
    """As in Nieto2022, which MOABB 1.5 lacks."""
    made_up("BNCI2014_001")
    interval = property(lambda self: [1.0, 3.5], lambda self, value: None)
    monkeypatch.setattr("moabb.datasets.BNCI2014_001.interval", interval, raising=False)
    dataset = load_dataset("BNCI2014_001")
    assert (cues_of(dataset), dataset.window) == ([1100, 2100], (0, 2.5))


@needs_moabb
def test_a_cue_whose_time_moabb_has_lost_is_left_out(made_up):
    made_up("BNCI2020_001", (50, 1000, 2000))
    assert cues_of(load_dataset("BNCI2020_001")) == [1000, 2000]


def test_the_usual_windows_are_those_of_the_paradigms():
    usual = {name: PARADIGMS[name].window[1] for name in ("mi", "p300", "speller")}
    assert usual == datasets._USUAL_END_S


@needs_moabb
def test_a_study_keeps_its_window_within_the_trial(made_up, tmp_path):
    made_up("Kaya2018", range(100, 2900, 200))
    events = list(load_dataset("Kaya2018").events)
    text = f"paradigm = 'mi'\nevents = {events}\nsubjects.S1 = 'dataset:Kaya2018'\n"
    (study := tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=r"end 1 s after their cue.*window.*\[0.0, 1.0\]"):
        load_data(read_study(study))
    study.write_text(text + "window = [0.0, 1.0]")
    assert sum(map(len, load_data(read_study(study)).trials.values())) == 14


@pytest.mark.parametrize(
    ("name", "early", "window"),
    [("Kojima2024A", 50, None), ("Kaya2018", 0, (0, 1)), ("BNCI2014_001", 0, None)],
)
@needs_moabb
def test_a_first_conversion_is_redone_only_if_its_cues_were_early(
    made_up, monkeypatch, name, early, window
):
    made_up(name)
    right = load_dataset(name)
    cues, path = cues_of(right), right.held_out[0]
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw.annotations.onset[raw.annotations.onset > 0] -= early / 100
    raw.save(path, overwrite=True, verbose="error")
    listed = json.loads(path.with_name("dataset.json").read_text())
    old = {key: listed[key] for key in ("paradigm", "labels", "sessions")}
    path.with_name("dataset.json").write_text(json.dumps(old))

    assert check_dataset(name)[1] == (not early)
    if name == "BNCI2014_001":
        monkeypatch.setitem(sys.modules, "moabb.datasets", None)
    dataset = load_dataset(name)
    assert (cues_of(dataset), dataset.window) == (cues, window)


def refusal(name, pattern):
    with pytest.raises(InputError, match=pattern) as refused:
        load_dataset(name)
    return re.search(pattern, str(refused.value)).groups()


def test_physionet_is_found_where_the_message_says_to_copy_it(cache, monkeypatch):
    monkeypatch.setenv("MNE_DATASETS_EEGBCI_PATH", str(cache / "own"))
    (cache / "own").mkdir()
    names, folder = refusal("physionet", r"no route to the host\. Check .* copy (.*) into (.*)\.$")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names.split(", "):
        Path(folder, name).touch()
    assert load_dataset("physionet").held_out == [Path(folder, "S042R14.edf")]


@needs_moabb
@pytest.mark.filterwarnings("ignore:Setting non-standard config")  # MOABB 1.5's, from MNE
def test_a_set_of_moabb_is_found_where_the_message_says_to_copy_it(cache):
    pattern = r"lists to (.*)\. The missing file is (.*), and a copy of it belongs at (.*)"
    folder, url, path = refusal("BNCI2015_003", pattern)
    assert re.fullmatch(r"https?://.*/s1\.mat", url)
    eeg, codes, is_target = flashes(12)
    run = np.vstack([np.arange(len(codes)) / 256, eeg.T, codes, is_target])
    savemat(path, {"s1": {"train": run, "test": run}})
    dataset = load_dataset("BNCI2015_003")
    assert dataset.held_out[0].parent == Path(folder)
    shutil.rmtree(Path(path).parent)
    assert load_dataset("BNCI2015_003") == dataset


@needs_moabb
def test_terms_are_accepted_by_the_user_alone(cache, made_up, monkeypatch):
    made_up("Shin2017A")
    (program,) = refusal("Shin2017A:3", r'accept its licence terms.* python -c "(.*)" once')

    def fetch(url, known_hash, fname, path, **_):
        with ZipFile(Path(path, fname), "w") as archive:
            archive.writestr("subject 03/with occular artifact/cnt.mat", "")

    monkeypatch.setattr("moabb.datasets.bbci_eeg_fnirs.retrieve", fetch)
    refusal("Shin2017A:3", "(terms)")
    exec(program, {})
    assert cues_of(load_dataset("Shin2017A:3")) == [1000, 2000]


def test_a_full_disk_is_not_blamed_on_the_network(monkeypatch):
    def fill(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pooch.Pooch.fetch", fill)
    assert refusal("physionet", r"device\. (.*) to a folder") == ("Set MNE_DATA",)


def flashes(n_codes):
    """EEG (n_times, 8), and each sample's code and whether it is a target, both (n_times,)."""
    codes = np.outer([0, *range(1, n_codes + 1), 0], np.arange(20) < 12).ravel()
    return np.random.default_rng(0).normal(0, 10, (len(codes), 8)), codes, np.isin(codes, (2, 9))


def check_speller(dataset, groups):
    assert (dataset.paradigm, dataset.window) == ("speller", None)
    assert dataset.events == {"Target": "Target", "NonTarget": "NonTarget"}
    assert read_recording(dataset.held_out[0]).events == tuple(
        (20 * code, f"{'Target' if code in (2, 9) else 'NonTarget'}/{group}")
        for code, group in enumerate(groups, 1)
    )


ROWS, COLUMNS = ([f"{kind}{number}" for number in range(1, 7)] for kind in ("row", "col"))


@pytest.mark.parametrize(
    ("name", "described", "groups"),
    [
        ("BNCI2014_008", ROWS + COLUMNS, ROWS + COLUMNS),
        ("BNCI2014_009", COLUMNS + ROWS, COLUMNS + ROWS),
        ("BNCI2014_008", list("abcdefghijkl"), ROWS + COLUMNS),
    ],
)
@needs_moabb
def test_a_speller_has_the_rows_and_columns_that_its_file_names(download, name, described, groups):
    eeg, codes, is_target = flashes(12)
    run = {
        "X": np.tile(eeg, 2),
        "y": (codes > 0) * (1 + is_target),
        "y_stim": codes,
        "channels": np.array(mne.channels.make_standard_montage("biosemi16").ch_names, object),
        "classes": np.array(["NonTarget", "Target"], object),
        "classes_stim": np.array([each.title() for each in described], object),
        **{"age": "56", "gender": "male", "ALSfrs": "13", "onsetALS": "spinal"},
    }
    savemat(download("A01.mat"), {"data": [run, run] if name == "BNCI2014_009" else run})
    check_speller(load_dataset(name), groups)


@pytest.mark.parametrize(
    "groups", [COLUMNS + ROWS, [f"item/{key}" for key in "ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789_"]]
)
@needs_moabb
def test_a_speller_that_was_cached_with_no_codes_opens_and_gains_them(
    download, monkeypatch, groups
):
    eeg, codes, is_target = flashes(len(groups))
    run = np.vstack([np.arange(len(codes)) / 256, eeg.T, codes, is_target])
    savemat(download("s1.mat"), {"s1": {"train": run, "test": run}})
    listing = load_dataset("BNCI2015_003").held_out[0].with_name("dataset.json")
    listed = json.loads(listing.read_text())
    old = {"paradigm": "p300", "labels": listed["labels"], "sessions": listed["sessions"]}
    listing.write_text(json.dumps(old))
    with monkeypatch.context() as without_moabb:
        without_moabb.setitem(sys.modules, "moabb.datasets", None)
        assert load_dataset("BNCI2015_003").paradigm == "p300"
    check_speller(load_dataset("BNCI2015_003"), groups)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("physionet:110", "1 to 109"),
        ("physionet:1:4,6", "one task"),
        ("physionet:first", "NAME:SUBJECT"),
    ],
)
def test_what_cannot_be_had(name, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(name)
