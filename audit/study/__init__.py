"""What a study asks for, its recordings and their splits. All is checked before any work."""

from .data import Data, load_data
from .file import decoder_study, read_study
from .given import DecoderFile
from .records import AttackChoice, Budget, DecoderChoice, Effort, Gate, Queries, Recipe, Study
from .splits import Split, Stretch, make_splits

__all__ = [
    "AttackChoice",
    "Budget",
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
    "decoder_study",
    "load_data",
    "make_splits",
    "read_study",
]
