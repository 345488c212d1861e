"""All that classifies: preprocessing, networks and training."""

from .decoder import Decoder
from .spec import DecoderSpec
from .training import train
from .windows import Window, Windower

__all__ = ["Decoder", "DecoderSpec", "Window", "Windower", "train"]
