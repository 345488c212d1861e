from .figure import draw_curve as draw_curve
from .settings import (
    N_TEST_IMAGES as N_TEST_IMAGES,
    TIMEOUT_S as TIMEOUT_S,
    Extraction as Extraction,
    victim_kind as victim_kind,
)
from .training import (
    CheckpointDir as CheckpointDir,
    describe as describe,
    substitute_classifiers as substitute_classifiers,
    substitute_decoders as substitute_decoders,
)
from .transfer import (
    EegJudge as EegJudge,
    ImageJudge as ImageJudge,
    held_out as held_out,
)
from .victims import model_identity as model_identity, open_victim as open_victim
from .workflow import SubstituteAudit as SubstituteAudit, audit_substitute as audit_substitute
