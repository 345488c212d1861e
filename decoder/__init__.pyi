from .bounds.reach import NoProof as NoProof
from .classifier import Classifier as Classifier
from .decoder import Decoder as Decoder
from .defences.adversary import Adversary as Adversary
from .defences.base import (
    DEFENCES as DEFENCES,
    AdversarialTraining as AdversarialTraining,
    Defence as Defence,
    InputDefence as InputDefence,
    PeerRegularisation as PeerRegularisation,
)
from .defences.certified import CertifiedTraining as CertifiedTraining
from .defences.detector import Detector as Detector, DetectorScore as DetectorScore
from .device import choose_device as choose_device, why_not_the_gpu as why_not_the_gpu
from .export import ExportedGraph as ExportedGraph, export_onnx as export_onnx
from .external.description import Description as Description
from .models import MODELS as MODELS
from .models.base import Model as Model, Training as Training
from .models.network import Network as Network
from .own_code import OwnCode as OwnCode
from .paradigms import PARADIGMS as PARADIGMS, Paradigm as Paradigm, Schedule as Schedule
from .pipeline.stream import Window as Window, Windower as Windower
from .preprocessing import Preprocessing as Preprocessing
from .proving import Prover as Prover
from .spec import (
    DecoderSpec as DecoderSpec,
    Scaling as Scaling,
    Thresholds as Thresholds,
    Validation as Validation,
)
from .substitutes import ImageSubstitute as ImageSubstitute, eeg_substitute as eeg_substitute
from .training.importing import (
    from_onnx as from_onnx,
    from_sklearn as from_sklearn,
    from_torch as from_torch,
)
from .training.task import choose_task as choose_task
from .training.train import train as train
