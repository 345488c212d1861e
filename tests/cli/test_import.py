"""``neurojam import``."""

import json
import pickle

import mne
import numpy as np
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline

from neurojam.streamer import to_raw, write_recording

DESCRIPTION = """
channels = ["C1", "C2"]
sfreq = 128
band = [8, 30]
window = [1, 3]
classes = ["a", "b"]
unit = "uV"
"""


def test_a_pipeline_is_imported_and_said_to_hold_code(neurojam, toy_recording, tmp_path):
    seen = toy_recording(0)
    trials = np.stack([seen.data[:2, cue + 128 : cue + 384] for cue, _ in seen.events])
    labels = ["ab".index(label) for _, label in seen.events]
    model, description, recording = (tmp_path / name for name in ("m.pkl", "d.toml", "a_raw.fif"))
    model.write_bytes(pickle.dumps(make_pipeline(Covariances(), MDM()).fit(trials, labels)))
    description.write_text(DESCRIPTION)
    write_recording(seen, recording)
    command = "import", description, recording, "--sklearn", model, "--out", tmp_path / "decoder"

    code, text, _ = neurojam(*command, "--json")
    found = json.loads(text)
    assert (code, found["out"], found["holds_code"]) == (0, str(tmp_path / "decoder"), True)
    assert (found["band"], found["window"]) == ([8, 30], [1, 3])
    assert found["check"]["n_trials"] == len(labels)
    assert "use it with --trust-code" in neurojam(*command)[1]


def test_a_file_of_epochs_describes_it_and_predictions_check_it(neurojam, toy_recording, tmp_path):
    files = [tmp_path / name for name in ("m.pkl", "a-epo.fif", "a_raw.fif", "own.csv", "decoder")]
    model, saved, recording, own, out = files
    write_recording(toy_recording(0), recording)
    with mne.use_log_level("error"):
        raw = to_raw(toy_recording(0)).filter(8, 20, method="iir")
        epochs = mne.Epochs(raw, event_id=["a", "b"], tmin=0.51, tmax=3, baseline=None, decim=2)
        epochs.save(saved)
        microvolts = epochs.get_data(units="uV")
    fitted = make_pipeline(Covariances(), MDM()).fit(microvolts, epochs.events[:, 2])
    model.write_bytes(pickle.dumps(fitted))
    np.savetxt(own, fitted.predict_proba(microvolts), delimiter=",")
    command = "import", saved, recording, "--sklearn", model, "--predictions", own, "--out", out

    code, _, error = neurojam(*command)
    assert (code, out.exists()) == (2, False) and 'unit = "uV"' in error
    text = " ".join(
        neurojam(*command, "--set=Unit=uV", "--set", "events={a='x', b='y'}")[1].split()
    )
    assert "filtfilt of order 4 from 8 to 20 Hz, 0.515625 to 3 s, decimated by 2" in text
    assert "the classes x, y" in text and "0 of 24 decisions differ from your predictions" in text
