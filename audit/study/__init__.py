"""What a study asks for, its recordings and their splits. All is checked before any work."""

from .data import Data, load_data
from .file import read_study
from .records import Attack, DecoderChoice, Gate, Recipe, Study
from .splits import Split, Stretch, make_splits

__all__ = [
    "Attack",
    "Data",
    "DecoderChoice",
    "Gate",
    "Recipe",
    "Split",
    "Stretch",
    "Study",
    "load_data",
    "make_splits",
    "read_study",
]
