from .attacks import (
    NOISE_EVERY as NOISE_EVERY,
    AdaptiveCell as AdaptiveCell,
    LadderCell as LadderCell,
)
from .base import Cell as Cell, Context as Context, Output as Output
from .conditions import Condition as Condition, gated_conditions as gated_conditions
from .decoders import DecoderCell as DecoderCell
from .memo import Memo as Memo
from .own_models import check_trust as check_trust
from .plan import (
    Measurement as Measurement,
    Plan as Plan,
    after_needs as after_needs,
    make_plan as make_plan,
)
from .proof import ProofCell as ProofCell
