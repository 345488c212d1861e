"""All that perturbs: crafting templates, and adding them to a stream."""

from .crafting import craft, craft_many, on_stream
from .noise import noise_like
from .render import Renderer
from .settings import DeepFool, Goal, Tlm

__all__ = ["DeepFool", "Goal", "Renderer", "Tlm", "craft", "craft_many", "noise_like", "on_stream"]
