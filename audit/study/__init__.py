"""What a study asks for, its recordings and their splits. All is checked before any work."""

from .data import Data, load_data
from .file import read_study
from .given import DecoderFile
from .records import Attack, DecoderChoice, Effort, Gate, Queries, Recipe, Study
from .splits import Split, Stretch, make_splits

__all__ = [
    "Attack",
    "Data",
    "DecoderChoice",
    "DecoderFile",
    "Effort",
    "Gate",
    "Queries",
    "Recipe",
    "Split",
    "Stretch",
    "Study",
    "load_data",
    "make_splits",
    "read_study",
]
