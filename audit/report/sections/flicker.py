"""Each flickering target by its frequency: how well it is told, and how easily it is forced."""

from ...results import Results, Row
from ...results.rows import grouped
from ...results.wording import attack_name, microvolts, percent
from ..blocks import DASH, Block, Entry, Line, Section, Table, decoder_entry, direct, shown
from ..figures import whose_trials

_HEADER = (
    *("Decoder", "Attack", "Target", "Frequency", "Template", "Told rightly, nothing added"),
    *("Target rate", "Of other classes' trials", "Noise"),
)
_OPEN_ROWS = 24


def flicker(results: Results) -> Section:
    hertz = results.frequencies
    rows = [row for row in direct(results.means) if hertz and row.condition.target is not None]
    blocks: list[Block] = []
    for protocol, own in grouped(rows, lambda c: c.protocol).items():
        lines: list[Line] = []
        for alike in grouped(own, lambda c: (c.decoder, c.attack, c.variant, c.budget)).values():
            alike.sort(key=lambda row: hertz.get(str(row.condition.target), 0))
            lines += [_line(results, row) for row in alike]
        caption = (
            "The attacks towards each target. A template's length is the mean over folds and "
            f"subjects. Noise is on other classes' trials too. {whose_trials(results, protocol)}"
        )
        folded = f"All {len(lines)} targets and budgets" if len(lines) > _OPEN_ROWS else ""
        blocks.append(Table(f"frequencies {protocol}", caption, _HEADER, lines, 3, folded))
    intro = (
        "The decoder listens for each target's frequency and its harmonics. A repeating template "
        "has power only at the harmonics of its period, so unless the study fixes its length, each "
        "target gets a period that holds its frequency."
    )
    return Section("Can each frequency be forced?", intro, blocks)


def _line(results: Results, row: Row) -> Line:
    target = str(row.condition.target)
    hertz = results.frequencies.get(target)
    number = results.study.classes.index(target)
    decisions = row.confusion["clean"][number]
    return [
        decoder_entry(row),
        Entry(attack_name(row.condition), microvolts(row.max_uv)),
        target,
        f"{hertz:g} Hz" if hertz else "none",
        f"{row.period_s:.3g} s" if row.period_s else DASH,
        percent(decisions[number] / decisions.sum()) if decisions.any() else DASH,
        shown(row.attacked["target_rate"]),
        shown(row.attacked.get("target_rate_others")),
        shown(row.noise.get("target_rate_others")),
    ]
