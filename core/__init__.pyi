from .eeg.recording import Chunk as Chunk, Event as Event, Recording as Recording
from .eeg.speller import Flash as Flash, Speller as Speller
from .eeg.template import (
    DEFAULT_XI as DEFAULT_XI,
    Inject as Inject,
    Template as Template,
    Timing as Timing,
)
from .errors import (
    InputError as InputError,
    find_name as find_name,
    listing as listing,
    option as option,
    unknown as unknown,
)
from .progress import (
    Progress as Progress,
    RateNote as RateNote,
    in_parts as in_parts,
    silent as silent,
)
from .registry import Registry as Registry
from .reprs import Result as Result, Summarised as Summarised, Unlisted as Unlisted
from .settings import Settings as Settings
