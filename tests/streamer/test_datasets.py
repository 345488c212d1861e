import json
import sys

import mne
import numpy as np
import pytest
from scipy.io import savemat

from neurojam.core import InputError
from neurojam.streamer import load_dataset, read_recording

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
    with pytest.raises(InputError, match="needs MOABB"):
        load_dataset("bci-iv-2a")


@pytest.fixture
def download(cache, monkeypatch):
    """Names the file that MOABB's loaders get in place of any download."""

    def at(name):
        monkeypatch.setattr("moabb.datasets.download.data_dl", lambda *_, **__: str(cache / name))
        return cache / name

    return at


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
        ("physionet", "no route to the host. Check the network"),
        ("physionet:110", "1 to 109"),
        ("physionet:1:4,6", "one task"),
        ("physionet:first", "NAME:SUBJECT"),
    ],
)
def test_what_cannot_be_had(name, cause):
    with pytest.raises(InputError, match=cause):
        load_dataset(name)
