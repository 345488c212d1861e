"""What the other packages share. Importing this needs only NumPy and safetensors."""

from .errors import InputError
from .progress import Progress
from .recording import Chunk, Event, Recording
from .template import Inject, Template, Timing

__all__ = ["Chunk", "Event", "Inject", "InputError", "Progress", "Recording", "Template", "Timing"]
