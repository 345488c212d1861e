"""All that perturbs: crafting templates, and adding them to a stream."""

from .crafting import craft, craft_many, on_stream
from .export import write_template
from .noise import noise_like
from .render import Renderer, add_template
from .settings import DeepFool, Goal, Tlm

__all__ = [
    "DeepFool",
    "Goal",
    "Renderer",
    "Tlm",
    "add_template",
    "craft",
    "craft_many",
    "noise_like",
    "on_stream",
    "write_template",
]
