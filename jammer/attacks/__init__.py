"""The attacks on EEG, one a file, and the registry from which every interface takes them."""

from collections.abc import Collection, Mapping
from typing import Any

from ...core import InputError
from ...core.errors import find_name, unknown
from .auto import Auto
from .base import Aim, Attack, Found, TemplateAttack, TrialAttack
from .deepfool import DeepFool
from .noise import Noise, noise_like
from .per_trial import Fgsm, Pgd
from .search import Search
from .tlm import Tlm

__all__ = [
    "ATTACKS",
    "Aim",
    "Attack",
    "Auto",
    "DeepFool",
    "Fgsm",
    "Found",
    "Noise",
    "Pgd",
    "Search",
    "TemplateAttack",
    "Tlm",
    "TrialAttack",
    "method_with",
    "noise_like",
    "template_attack",
    "template_attacks",
]

# The first is the default.
ATTACKS: dict[str, type[Attack]] = {
    kind.name: kind for kind in (Auto, Tlm, Search, DeepFool, Noise, Fgsm, Pgd)
}


def template_attacks() -> dict[str, type[TemplateAttack]]:
    return {name: kind for name, kind in ATTACKS.items() if issubclass(kind, TemplateAttack)}


def method_with(settings: Collection[str]) -> type[Attack]:
    """The first attack that has these settings: `auto` for none, and `tlm` for a penalty."""
    for kind in ATTACKS.values():
        if kind.settings().keys() >= set(settings):
            return kind
    known = dict.fromkeys(name for kind in ATTACKS.values() for name in kind.settings())
    for name in settings:
        if name not in known:
            raise unknown("setting", name, known)
    raise InputError(f"No method has all of the settings {', '.join(settings)}. Name the method.")


def template_attack(
    method: str | None, settings: Mapping[str, Any] | None = None
) -> TemplateAttack:
    """The attack called ``method`` with these settings. With no name, ``method_with`` chooses."""
    settings, known = settings or {}, template_attacks()
    name = method_with(settings).name if method is None else method
    return known[find_name("method", name, known)].with_settings(settings)
