"""What the demo finds out about its decoder before the page is up."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...core import Recording
from ...decoder import DEFENCES, MODELS, DecoderSpec
from ..evaluation import evaluate

if TYPE_CHECKING:
    from ...decoder import Decoder


def warnings_on(decoder: "Decoder", replayed: Sequence[Recording]) -> list[str]:
    """What to know before trusting the page. A replay that does not fit is refused."""
    warnings = decoder.spec.warnings()
    if replayed:
        names = ", ".join(dict.fromkeys(each.source.name for each in replayed))
        warnings += [f"{names}: {note}" for note in evaluate(decoder, replayed).warnings]
    return warnings


def defences_for(spec: DecoderSpec) -> list[str]:
    """Those with which it can be trained again."""
    if spec.model not in MODELS:
        return []
    return [name for name, kind in DEFENCES.usable().items() if kind.suits(MODELS[spec.model])]
