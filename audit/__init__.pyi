from .analysis import (
    SpectralComparison as SpectralComparison,
    compare_spectra as compare_spectra,
    scalp_position as scalp_position,
)
from .auditing import check_study as check_study, prepare as prepare, run_study as run_study
from .breaking import find_breaking_point as find_breaking_point
from .breaking_curve import BreakingCurve as BreakingCurve
from .demo.assets import DemoAssets as DemoAssets
from .demo.goals import first_goals as first_goals
from .demo.own import prepare_own as prepare_own
from .demo.split import (
    Part as Part,
    hold_out as hold_out,
    split_for as split_for,
    unseen_parts as unseen_parts,
)
from .demo.training import prepare_demo as prepare_demo
from .diagnosis import diagnose as diagnose
from .evaluation import evaluate as evaluate
from .evaluation_result import Evaluation as Evaluation, LiveRun as LiveRun, Trial as Trial
from .live import evaluate_live as evaluate_live
from .proof import Proof as Proof, prove as prove
from .registered import (
    REGISTRIES as REGISTRIES,
    Registered as Registered,
    list_registered as list_registered,
)
from .results import Results as Results
from .spelling import SpellerResult as SpellerResult
from .study import (
    PROTOCOLS as PROTOCOLS,
    Study as Study,
    decoder_study as decoder_study,
    read_study as read_study,
    study_schema as study_schema,
)
from .study.splits import MIN_TRAINING_TRIALS as MIN_TRAINING_TRIALS
from .twins import twin_difference as twin_difference, why_no_training as why_no_training
from .workflows import (
    CraftingResult as CraftingResult,
    DecoderResult as DecoderResult,
    Inspection as Inspection,
    TrainingOptions as TrainingOptions,
    craft_and_score as craft_and_score,
    inspect_recording as inspect_recording,
    retrain as retrain,
    train_and_validate as train_and_validate,
    training_data as training_data,
)
