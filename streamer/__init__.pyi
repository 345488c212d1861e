from .channels.roles import role_of as role_of
from .datasets import (
    Dataset as Dataset,
    check_dataset as check_dataset,
    load_dataset as load_dataset,
)
from .export import (
    companion_files as companion_files,
    is_exported_recording as is_exported_recording,
    rounding_uv as rounding_uv,
    to_raw as to_raw,
    write_recording as write_recording,
)
from .options import ReadOptions as ReadOptions
from .readers.base import Signal as Signal
from .readers.reading import (
    Recordings as Recordings,
    as_recordings as as_recordings,
    read_recording as read_recording,
)
from .readers.registry import (
    READERS as READERS,
    Reader as Reader,
    upload_suffixes as upload_suffixes,
)
from .readers.sources import Source as Source, natural_key as natural_key
from .simulation.protocols import simulate as simulate
