"""Trains a braindecode EEGNet and a pyRiemann pipeline with no help from neurojam.

    python make_models.py S042R06.edf S042R10.edf

It writes eegnet.pt, its export eegnet.onnx, riemann.joblib and their description input.toml into
the current folder. It needs braindecode and onnxscript.
"""

import json
import sys
from pathlib import Path

import joblib
import mne
import numpy as np
import torch
from braindecode.models import EEGNet
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

CHANNELS = [
    *("Fz", "Fc3", "Fc1", "Fcz", "Fc2", "Fc4", "C5", "C3", "C1", "Cz", "C2", "C4", "C6"),
    *("Cp3", "Cp1", "Cpz", "Cp2", "Cp4", "P1", "Pz", "P2", "Poz"),
]
N_TIMES = 320

trials, labels = [], []
for path in sys.argv[1:]:
    raw = mne.io.read_raw(path, preload=True).rename_channels(lambda name: name.strip("."))
    raw.pick(CHANNELS).filter(8, 30)
    epochs = mne.Epochs(raw, event_id=["T1", "T2"], tmin=0.5, tmax=3.5, baseline=None)
    trials.append(epochs.get_data(units="uV"))
    labels.append(epochs.events[:, 2] == epochs.event_id["T2"])
# Several windows from each trial, since there are only 30.
starts = range(0, 161, 16)
X = np.concatenate([np.concatenate(trials)[..., start : start + N_TIMES] for start in starts])
y = np.tile(np.concatenate(labels), len(starts)).astype(int)

pipeline = make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
joblib.dump(pipeline.fit(X, y), "riemann.joblib")

torch.manual_seed(0)
net = EEGNet(n_chans=len(CHANNELS), n_outputs=2, n_times=N_TIMES, batch_norm_momentum=0.1)
inputs, targets = torch.tensor(X).float(), torch.tensor(y)
optimiser = torch.optim.Adam(net.parameters(), 5e-3)
for _ in range(250):
    batch = torch.randint(len(inputs), (32,))
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(net(inputs[batch]), targets[batch]).backward()
    optimiser.step()
torch.save(net.eval().state_dict(), "eegnet.pt")
torch.onnx.export(net, (inputs[:2],), "eegnet.onnx", dynamic_shapes=[{0: "batch"}])

Path("input.toml").write_text(f"""\
channels = {json.dumps(CHANNELS)}
sfreq = 160
band = [8, 30]
filter = "fir"
window = [1, 3]
unit = "uV"
classes = ["fists", "feet"]
events = {{ T1 = "fists", T2 = "feet" }}
arguments = {{ n_chans = {len(CHANNELS)}, n_outputs = 2, n_times = {N_TIMES} }}
""")
