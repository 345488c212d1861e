"""The report's sections, one a file. Each makes a ``Section`` from a study's results."""

from collections.abc import Callable

from ...results import Results
from ..blocks import Section
from .black_box import black_box
from .breaking import breaking_points, next_steps
from .budgets import budgets
from .checks import failures, gates
from .confusion import confusion
from .decoders import decoders
from .defences import defences
from .guide import guide
from .hidden import hidden
from .provenance import provenance
from .stream import stream
from .sweeps import sweeps
from .tables import tables
from .templates import templates
from .transfer import transfer

SECTIONS: tuple[Callable[[Results], Section], ...] = (
    *(failures, breaking_points, gates, guide, decoders, budgets, defences, stream, transfer),
    *(black_box, sweeps, confusion, templates, hidden, tables, provenance, next_steps),
)
