"""Reading recordings: one module for each format, behind ``read_recording``."""

from .bids import expand_folder
from .reading import read_recording
from .source import Reading, split_source, with_options

__all__ = ["Reading", "expand_folder", "read_recording", "split_source", "with_options"]
