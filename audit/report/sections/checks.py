"""The gates, and the cells that failed."""

from ...results import Results
from ..blocks import Entry, Section, Table

_TONES = {"failed": "bad", "invalid": "doubt", "inconclusive": "doubt", "passed": "good"}
_OPEN_ROWS = 12


def gates(results: Results) -> Section:
    checks = sorted(results.checks, key=lambda check: list(_TONES).index(check.state))
    rows: list[list[Entry | str]] = [
        [Entry(each.state, tone=_TONES[each.state]), each.gate.name, each.case, each.message]
        for each in checks
    ]
    header, caption = ["Result", "Gate", "Case", "Measured"], "The gates, with the worst first."
    blocks = [Table("gates", caption, header, rows[:_OPEN_ROWS], 4)] if rows else []
    if len(rows) > _OPEN_ROWS:
        blocks.append(Table("gates all", caption, header, rows, 4, f"All {len(rows)} checks"))
    intro = (
        "A gate is a limit that the study sets. It holds only if the whole 95% interval is on the "
        "safe side, so too little data cannot pass. Nor can an attack that did less than noise, or "
        "a decoder that masks its gradient. Unless a gate names its attacks, the decoder also "
        "meets auto, the strongest that there is here."
    )
    return Section("Gates", intro, blocks)


def failures(results: Results) -> Section:
    run = results.run
    rows = [[each.cell, each.error] for each in run.failures]
    intro = (
        f"These steps ended in an error, and {run.n_skipped} more could not run without them. "
        "The rest of the study went on. Running it again retries only what is missing."
    )
    blocks = [Table("failures", "The failed steps.", ["Step", "Error"], rows, 2)] if rows else []
    return Section("What failed", intro, blocks)
