from .classifier import ImageClassifier as ImageClassifier, train as train
from .download import can_load_pretrained as can_load_pretrained, download_model as download_model
from .networks import (
    DEFAULT_NETWORK as DEFAULT_NETWORK,
    NETWORKS as NETWORKS,
    build_network as build_network,
)
from .peernets import PeerNet as PeerNet
from .pretrained import Pretrained as Pretrained
