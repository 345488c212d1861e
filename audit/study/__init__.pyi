from .attacks import (
    ADAPTIVE as ADAPTIVE,
    OWN as OWN,
    AttackChoice as AttackChoice,
    AttackConfig as AttackConfig,
    Budget as Budget,
    Queries as Queries,
    shown_budget as shown_budget,
)
from .blocks import Segment as Segment, count_trials as count_trials
from .data import NOT_TESTED as NOT_TESTED, StudyData as StudyData, load_data as load_data
from .decoder_table import DecoderChoice as DecoderChoice
from .file import (
    decoder_study as decoder_study,
    read_study as read_study,
    study_schema as study_schema,
)
from .inclusion import Inclusion as Inclusion
from .made_elsewhere import DecoderFile as DecoderFile, learned_from as learned_from
from .places import datasets_to_download as datasets_to_download
from .protocols import PROTOCOLS as PROTOCOLS
from .schema import (
    AdaptiveBudget as AdaptiveBudget,
    Gate as Gate,
    Study as Study,
)
from .spellers import characters_of as characters_of
from .splits import Split as Split, make_splits as make_splits, screening_data as screening_data
from .tables import LocatedError as LocatedError, at as at, spelled_as_keys as spelled_as_keys
