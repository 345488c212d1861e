"""All that the five registries hold, as ``neurojam list`` and the dashboard's menus show it."""

from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from ..core import InputError, Registry
from ..decoder import DEFENCES, MODELS, PARADIGMS
from ..jammer import ATTACKS, TemplateAttack
from ..streamer import READERS, upload_suffixes

REGISTRIES: dict[str, Registry[Any]] = {
    f"{each.kind}s": each for each in (ATTACKS, MODELS, PARADIGMS, DEFENCES, READERS)
}
"""Each registry by its kind: `attacks`, `models`, `paradigms`, `defences` and `readers`."""

_TRAITS = {"summary", "can_target", "needs_gradient", "is_control", "is_network", "needs_network"}
_TRAITS |= {"title", "evoked", "flicker", "band", "window", "suffixes"}


class Registered(BaseModel, extra="allow", defer_build=True):
    """One thing that is registered. Each kind adds its traits, as an attack does `can_target`."""

    name: str = Field(description="What a command or a request calls it.")
    title: str = ""
    summary: str = ""
    settings: dict[str, Any] = Field(default={}, description="The JSON Schema of each setting.")
    package: str = Field(description="The package that added it.")
    error: str | None = Field(default=None, description="Why it cannot be loaded.")


def list_registered(kind: str) -> list[Registered]:
    """Describe all of one kind, the plugins that fail to load included.

    It loads that kind's plugins, and for `models` torch.

    Args:
        kind: A key of ``REGISTRIES``.
    """
    registry, found = REGISTRIES[kind], []
    for name in registry:
        entry = partial(Registered, name=name, package=registry.package(name))
        try:
            found.append(entry(**_traits(kind, registry[name])))
        except InputError as error:
            found.append(entry(error=str(error)))
        except Exception as error:  # A plugin's fault must hide no other entry.
            found.append(entry(error=f"It cannot be described: {error!r}. Mend its package."))
    return found


def _traits(kind: str, item: Any) -> dict[str, Any]:
    traits = {trait: getattr(item, trait) for trait in sorted(_TRAITS) if hasattr(item, trait)}
    if kind in ("attacks", "defences"):
        traits["settings"] = item.model_json_schema()["properties"]
    if kind == "attacks":
        traits["makes_template"] = issubclass(item, TemplateAttack)
    if kind == "paradigms":
        traits["layout"] = item.speller.layout if item.speller else ()
    if kind == "readers":
        traits["uploads"] = [each for each in item.uploads if each in upload_suffixes()]
    return traits
