"""All that perturbs: crafting templates, and adding them to a stream."""

from .crafting import craft, craft_many
from .noise import noise_like
from .render import Renderer
from .settings import Goal, Tlm

__all__ = ["Goal", "Renderer", "Tlm", "craft", "craft_many", "noise_like"]
