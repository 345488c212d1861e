"""All that a study writes: the report, its figures and tables, and the data behind them."""

from .folder import OutputFolder
from .record import summary, to_json
from .write import write_outputs

__all__ = ["OutputFolder", "summary", "to_json", "write_outputs"]
