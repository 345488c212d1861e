"""Join the Kaggle BCI Challenge's sessions with their classes, for ern.toml.

python convert_ern.py DOWNLOADS FOLDER
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

from neurojam.streamer import read_recording, write_recording

SFREQ = 200
CLASSES = {"0": "error", "1": "correct"}  # Kaggle's bad and good feedback
NOT_EEG = ("Time", "EOG", "FeedBackEvent")


def read_classes(path: Path) -> dict[str, list[str]]:
    """Each session's classes in time order. A row is named as in S02_Sess01_FB001."""
    classes = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: row["IdFeedBack"]):
            classes[row["IdFeedBack"].rpartition("_")[0]].append(CLASSES[row["Prediction"]])
    return classes


def convert(source: Path, classes: list[str], out: Path) -> None:
    with source.open(encoding="utf-8-sig", newline="") as file:
        names = next(csv.reader(file))
        columns = dict(zip(names, np.loadtxt(file, delimiter=",").T, strict=True))
    feedbacks = np.flatnonzero(columns["FeedBackEvent"]).tolist()
    if len(feedbacks) != len(classes):
        raise SystemExit(
            f"{source} has {len(feedbacks)} feedbacks, and TrainLabels.csv {len(classes)} for it. "
            "Download both again."
        )
    eeg = [name for name in names if name not in NOT_EEG]
    microvolts = np.stack([columns[name] for name in eeg])
    events = list(zip(feedbacks, classes, strict=True))
    recording = read_recording(microvolts, sfreq=SFREQ, unit="uV", names=eeg, events=events)
    write_recording(recording, out, overwrite=True)
    print(f"{out}: {len(classes)} feedbacks, {classes.count('error')} errors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, help="Holds TrainLabels.csv and the sessions.")
    parser.add_argument("folder", type=Path, help="Gets a folder of FIF files for each subject.")
    arguments = parser.parse_args()
    labels = arguments.downloads / "TrainLabels.csv"
    if not labels.is_file():
        raise SystemExit(f"There is no {labels}. Download it from Kaggle.")
    for name, classes in read_classes(labels).items():
        if not (source := next(arguments.downloads.rglob(f"Data_{name}.csv"), None)):
            raise SystemExit(f"There is no Data_{name}.csv. Unpack train.zip beside {labels}.")
        subject, _, session = name.partition("_Sess")
        convert(source, classes, arguments.folder / subject / f"session-{int(session)}_raw.fif")


if __name__ == "__main__":
    main()
