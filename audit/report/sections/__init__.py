"""The report's sections. Each is a function that makes a ``Section`` from a study's results."""

from collections.abc import Callable

from ...results import Results
from ..blocks import Section
from .attacks import black_box, stream, sweeps, transfer
from .comparisons import comparisons, inclusion
from .defences import defences
from .flicker import flicker
from .guide import guide, provenance
from .measures import budgets, confusion, tables
from .proofs import proofs
from .speller import speller
from .templates import hidden, templates
from .verdict import breaking_points, decoders, failures, gates, next_steps

SECTIONS: tuple[Callable[[Results], Section], ...] = (
    failures,
    speller,
    breaking_points,
    proofs,
    gates,
    guide,
    inclusion,
    decoders,
    comparisons,
    flicker,
    budgets,
    defences,
    stream,
    transfer,
    black_box,
    sweeps,
    confusion,
    templates,
    hidden,
    tables,
    provenance,
    next_steps,
)
