"""How many decisions an import changes, for the ways in which people make their epochs.

python -m benchmarks.importing
"""

from collections.abc import Callable, Iterator

import mne
from pyriemann.estimation import XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from neurojam.audit import evaluate
from neurojam.decoder import from_sklearn

from . import Row
from .real_data import p300_runs
from .tables import grouped, printed, write_table

SUBJECTS = (1, 2, 3)
COPIED = {
    **{"sfreq": 250, "band": [1, 20], "filter": "fir", "window": [-0.1, 0.8], "decimate": 4},
    **{"n_times": 57, "unit": "V", "classes": ["nontarget", "target"], "paradigm": "p300"},
}
AS_A_SLICE = COPIED | {"decimate_from": "window"}

Way = Callable[[mne.io.BaseRaw], mne.Epochs]


def _cut(raw: mne.io.BaseRaw, method: str = "fir", **options: object) -> mne.Epochs:
    raw.filter(1, 20, method=method)
    return mne.Epochs(raw, tmin=-0.1, tmax=0.8, preload=True, **options)


# Each way's epochs, and the descriptions that are tried beside the Epochs themselves.
WAYS: dict[str, tuple[Way, dict[str, dict]]] = {
    "`decim=4`": (
        lambda raw: _cut(raw, decim=4, baseline=None),
        {
            "a description, as a slice": AS_A_SLICE,
            "a description, as MNE": COPIED | {"decimate_from": "cue"},
        },
    ),
    "`decim=4` and a baseline": (
        lambda raw: _cut(raw, decim=4),
        {
            "a description, as a slice": AS_A_SLICE
            | {"baseline": [-0.1, 0], "baseline_rate": "model"}
        },
    ),
    "An IIR filter, `decim=4`": (lambda raw: _cut(raw, "iir", decim=4), {}),
    "`resample(64)`": (lambda raw: _cut(raw).resample(64), {}),
    "One channel as the reference, cropped": (
        lambda raw: _cut(
            raw.set_eeg_reference(raw.ch_names[:1]).drop_channels(raw.ch_names[0]), decim=4
        ).crop(0.1),
        {},
    ),
}


def measure() -> Iterator[Row]:
    for subject in SUBJECTS:
        seen, unseen = p300_runs(subject)
        for name, (way, descriptions) in WAYS.items():
            epochs, test = (way(mne.io.read_raw(each, preload=True)) for each in (seen, unseen))
            steps = XdawnCovariances(3, estimator="oas"), TangentSpace(), LogisticRegression()
            model = make_pipeline(*steps).fit(epochs.get_data(), epochs.events[:, 2])
            names = {code: label for label, code in epochs.event_id.items()}
            own = [names[code] for code in model.predict(test.get_data())]
            given = {
                key: each | {"channels": epochs.ch_names} for key, each in descriptions.items()
            }
            for route, each in (given | {"the Epochs": epochs}).items():
                trials = evaluate(from_sklearn(model, each, seen), unseen).trials
                differ = sum(trial.clean != label for trial, label in zip(trials, own, strict=True))
                yield {"way": name, "route": route, "subject": subject, "differ": differ}


def main() -> None:
    mne.set_log_level("error")
    rows = printed(measure())
    table: list = [["Epochs made with", "Imported with", *(f"Subject {each}" for each in SUBJECTS)]]
    for key, own in grouped(rows, "way", "route").items():
        table.append([*key, *(row["differ"] for row in own)])
    write_table("importing", "python -m benchmarks.importing", table)


if __name__ == "__main__":
    main()
