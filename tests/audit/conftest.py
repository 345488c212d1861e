"""Small studies on toy recordings, saved as real files."""

from concurrent.futures import Future

import pytest

STUDY = """
title = "Toys"
events = { a = "left", b = "right" }
paradigm = "mi"
folds = 3
breaking_point = false
decoders = [{ model = "eegnet", max_steps = 60 }, "classical"]

[subjects]
ann = "data/ann_*_raw.fif"

[[attacks]]
name = "stream"
targets = "left"
xi = [0.01, 3.0]
max_steps = 25
"""


@pytest.fixture(scope="session")
def save_recording():
    def save(recording, path):
        import mne

        info = mne.create_info(list(recording.ch_names), recording.sfreq, "eeg")
        raw = mne.io.RawArray(recording.data * 1e-6, info, verbose="error")
        samples, labels = zip(*recording.events, strict=True)
        raw.set_annotations(mne.Annotations([s / recording.sfreq for s in samples], 0, labels))
        path.parent.mkdir(parents=True, exist_ok=True)
        raw.save(path, overwrite=True, verbose="error")

    return save


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory, toy_recording, save_recording):
    """A folder with two runs of `ann` and one of `bob` under data/."""
    root = tmp_path_factory.mktemp("toys")
    for seed, name in enumerate(["ann_2", "ann_10", "bob_1"]):
        recording = toy_recording(seed, n_trials=36 if name == "bob_1" else 18, strength=12.0)
        save_recording(recording, root / "data" / f"{name}_raw.fif")
    return root


@pytest.fixture(scope="session")
def write_study(tmp_path_factory, toy_files):
    """Writes STUDY with pairs of (old, new) text replaced, `top` before it and `more` after it."""

    def write(*changes, top="", more=""):
        text = STUDY
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        path = tmp_path_factory.mktemp("study") / "study.toml"
        path.write_text(f"data = '{toy_files}'\n{top}\n{text}\n{more}", encoding="utf-8")
        return path

    return write


class InThisProcess:
    """Workers without the seconds that a new process spends on importing torch."""

    capacity = 1

    def __init__(self):
        self.cells = []

    def submit(self, job, recordings):
        from neurojam.audit.engine.workers import execute

        self.cells.append(job.cell)
        future = Future()
        future.set_result(execute(job, *recordings))
        return future

    def check(self):
        return ""


@pytest.fixture(scope="session")
def run_here(tmp_path_factory):
    """Gives a study's results and the cells that were computed. Tests share one store."""
    import torch

    from neurojam.audit import read_study
    from neurojam.audit.auditing import prepare
    from neurojam.audit.engine import CellStore, run_cells
    from neurojam.audit.results import gather

    shared = tmp_path_factory.mktemp("cells")

    def run(path, folder=shared, on_status=lambda status: None, **options):
        study, workers = read_study(path, **options), InThisProcess()
        threads = torch.get_num_threads()
        data, plan = prepare(study)
        recordings = data.by_digest
        done = run_cells(plan.cells, recordings, CellStore(folder), workers, "cpu", on_status)
        torch.set_num_threads(threads)
        return gather(study, data, plan, done), workers.cells

    return run
