from .attacks import (
    ADAPTIVE as ADAPTIVE,
    OWN as OWN,
    AttackChoice as AttackChoice,
    AttackConfig as AttackConfig,
    Budget as Budget,
    Queries as Queries,
    shown_budget as shown_budget,
)
from .data import StudyData as StudyData, load_data as load_data
from .file import (
    decoder_study as decoder_study,
    read_study as read_study,
    study_schema as study_schema,
)
from .made_elsewhere import DecoderFile as DecoderFile
from .schema import (
    AdaptiveBudget as AdaptiveBudget,
    DecoderChoice as DecoderChoice,
    Gate as Gate,
    Study as Study,
)
from .spellers import characters_of as characters_of
from .splits import Segment as Segment, Split as Split, make_splits as make_splits
from .tables import LocatedError as LocatedError, at as at, spelled_as_keys as spelled_as_keys
