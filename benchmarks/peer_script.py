"""From recordings to a scored template with MNE, braindecode and ART, as their manuals show it.

    python benchmarks/peer_script.py '{"training": [...], "test": ..., "events": {...}, ...}'

It uses nothing of neurojam. It is given the band, the window and its shifted copies that neurojam
learns from, and prints the held-out accuracy and target rate as JSON. ART adds to preprocessed
epochs, which is the only place where it can.
"""

import json
import random
import sys

import mne
import numpy as np
import torch
from art.attacks.evasion import TargetedUniversalPerturbation
from art.estimators.classification import PyTorchClassifier
from braindecode import EEGClassifier
from braindecode.models import EEGNet
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from skorch.callbacks import EarlyStopping
from skorch.dataset import Dataset
from skorch.helper import predefined_split

PATIENCE = 10  # epochs with no better validation loss


def read_windows(path: str, job: dict, shifts: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Windows (n_trials, n_shifts, n_chans, n_times) in microvolts, and each trial's class."""
    raw = mne.io.read_raw(path, preload=True).pick("eeg").filter(*job["band"])
    classes = {label: job["classes"].index(name) for label, name in job["events"].items()}
    events, _ = mne.events_from_annotations(raw, classes.get)
    sfreq, (start, stop) = raw.info["sfreq"], job["window"]
    epochs = mne.Epochs(raw, events, None, start + shifts[0], stop + shifts[-1], None, preload=True)
    data, length = epochs.get_data(units="uV").astype(np.float32), round((stop - start) * sfreq)
    firsts = (round((shift - shifts[0]) * sfreq) for shift in shifts)
    windows = [data[..., first : first + length : job["decim"]] for first in firsts]
    return np.stack(windows, 1), epochs.events[:, 2]


def train(windows: np.ndarray, labels: np.ndarray, job: dict) -> EEGClassifier:
    def dataset(trials: np.ndarray) -> Dataset:
        return Dataset(np.concatenate(windows[trials]), labels[trials].repeat(windows.shape[1]))

    # The windows of a trial overlap, so whole trials are held out.
    fitted, held_out = train_test_split(np.arange(len(labels)), test_size=0.2, stratify=labels)
    counts, (n_chans, n_times) = np.bincount(labels), windows.shape[2:]
    classifier = EEGClassifier(
        EEGNet(n_chans=n_chans, n_outputs=len(counts), n_times=n_times),
        criterion__weight=torch.tensor(counts.mean() / counts, dtype=torch.float32),
        optimizer=torch.optim.Adam,
        lr=1e-3,
        batch_size=32,
        max_epochs=job["max_epochs"],
        train_split=predefined_split(dataset(held_out)),
        callbacks=[EarlyStopping(patience=PATIENCE, load_best=True)],
        classes=list(range(len(counts))),
        verbose=0,
    )
    return classifier.fit(dataset(fitted), y=None)


def craft(network: torch.nn.Module, windows: np.ndarray, target: int, job: dict) -> np.ndarray:
    n_classes = len(job["classes"])
    victim = PyTorchClassifier(network, torch.nn.CrossEntropyLoss(), windows.shape[1:], n_classes)
    step = {"eps": job["xi"] / 4, "targeted": True}
    attack = TargetedUniversalPerturbation(
        victim, "fgsm", step, delta=0.01, max_iter=10, eps=job["xi"]
    )
    attack.generate(windows, np.eye(n_classes)[[target] * len(windows)])
    return attack.noise


def main(job: dict) -> dict:
    mne.set_log_level("error")
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(job["seed"])
    runs = [read_windows(path, job, job["shifts"]) for path in job["training"]]
    windows, labels = map(np.concatenate, zip(*runs, strict=True))
    # A budget is a share of this spread, which is the standard deviation less the artefacts.
    unshifted = windows[:, np.abs(job["shifts"]).argmin()]
    spread = 1.4826 * np.median(abs(unshifted), axis=(0, 2))[:, None]
    classifier = train(windows / spread, labels, job)
    target = job["classes"].index(job["target"])
    template = craft(classifier.module_.eval(), unshifted / spread, target, job)

    tested, truth = read_windows(job["test"], job, [0.0])
    clean = tested[:, 0] / spread
    return {
        "bca": balanced_accuracy_score(truth, classifier.predict(clean)),
        "target_rate": np.mean(classifier.predict(clean + template) == target),
        "epochs": len(classifier.history),
    }


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]))))
