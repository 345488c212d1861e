"""Image classifiers: small networks trained here, and pretrained ones through transformers."""

from .classifier import Classifier
from .networks import NETWORKS, build_network
from .pretrained import Pretrained
from .training import train

__all__ = ["NETWORKS", "Classifier", "Pretrained", "build_network", "train"]
