"""All that perturbs: crafting templates, and adding them to a stream."""

from .attacks import ATTACKS, Attack, Auto, DeepFool, Search, Tlm, noise_like
from .blanks import Goal, on_stream
from .crafting import craft, craft_many
from .export import write_template
from .render import Renderer, add_template

__all__ = [
    "ATTACKS",
    "Attack",
    "Auto",
    "DeepFool",
    "Goal",
    "Renderer",
    "Search",
    "Tlm",
    "add_template",
    "craft",
    "craft_many",
    "noise_like",
    "on_stream",
    "write_template",
]
