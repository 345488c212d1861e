"""The three EEG networks of Liu et al. 2021 (arXiv 1912.01171) and their exact fast forms.

Shapes use B for a batch of windows, C for channels, T for samples and K for classes. Windows are
preprocessed, so their unit is each channel's spread.
"""

from .base import Folded, Network, Prepared, Trainer
from .deep import DeepCNN
from .eegnet import EEGNet
from .fronts import Fronts
from .shallow import ShallowCNN

MODELS: dict[str, type[Network]] = {"eegnet": EEGNet, "shallow": ShallowCNN, "deep": DeepCNN}

__all__ = [
    "MODELS",
    "DeepCNN",
    "EEGNet",
    "Folded",
    "Fronts",
    "Network",
    "Prepared",
    "ShallowCNN",
    "Trainer",
]
