"""Where the real data lies. docs/results/index.md describes the folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from . import Skip

# If the variable is not set, the error for a missing file shows its name.
ROOT = Path(os.environ.get("NEUROJAM_TEST_DATA", "$NEUROJAM_TEST_DATA")).resolve()
EEG, IMAGES = ROOT / "eeg", ROOT / "images"
EVENTS = {"T1": "fists", "T2": "feet"}  # of PhysioNet's runs 6, 10 and 14


def or_skip(path: Path) -> Path:
    if not path.exists():
        name = path.relative_to(ROOT)
        raise Skip(f"NEUROJAM_TEST_DATA does not name a folder that holds {name}")
    return path


def imagery_runs(subject: int, numbers: Sequence[int] = (6, 10, 14)) -> list[Path]:
    """By default two runs to train and craft on, and one to test on."""
    return [EEG / f"eegmmidb/S{subject:03}/S{subject:03}R{n:02}.edf" for n in numbers]


def p300_runs(subject: int) -> list[Path]:
    """One to train and craft on, and one to test on. So are those below."""
    return [EEG / f"p300_gtec/S{subject}_{part}_raw.fif" for part in ("train", "test")]


def speller_runs(subject: int) -> list[Path]:
    return [EEG / f"p300_speller/sub{subject:02}_{part}_raw.fif" for part in ("train", "test")]


def ssvep_runs(subject: int) -> list[Path]:
    return [EEG / f"ssvep_exo/sub{subject:02}_run{run}_raw.fif" for run in (1, 2)]
