"""What every interface says of a template that it has just crafted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core import Recording, Template
from .evaluation import evaluate

if TYPE_CHECKING:
    from ..decoder import Decoder


def crafting_summary(
    decoder: "Decoder", recordings: Sequence[Recording], template: Template
) -> dict[str, Any]:
    """What `auto` chose, and the rates on the crafting ``recordings``, which flatter a template."""
    summary = dict.fromkeys(("crafting_rate", "clean_target_rate", "crafting_bca", "clean_bca"))
    if recordings:
        evaluation = evaluate(decoder, recordings, template)
        result = evaluation.to_json()
        summary["crafting_rate"], summary["clean_target_rate"] = evaluation.rates()
        summary["crafting_bca"] = result["attacked"]["bca"]
        summary["clean_bca"] = result["clean"]["bca"]
    return summary | {key: template.origin.get(key) for key in ("chosen", "tried", "simulated")}
