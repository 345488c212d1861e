"""Each flickering target by its frequency: how well it is told, and how easily it is forced."""

from ...results import Results, Row
from ...results.rows import grouped
from ...results.wording import attack_name, percent, size_of, whose_size
from ..blocks import DASH, Block, Entry, Line, Section, Table, decoder_entry, direct, shown
from ..figures import whose_trials

_HEADER = (
    *("Decoder", "Attack", "Target", "Frequency", "Template", "Clean accuracy"),
    *("Target rate", "Attack success", "Noise"),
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
            "The attacks towards each target. The clean accuracy is on that target's trials, and "
            "the success of attack and noise on the others. A template's length may differ "
            f"from fold to fold. {whose_trials(results, protocol)}"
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
    ends = (min(row.seconds), max(row.seconds)) if row.seconds else ()
    lengths = dict.fromkeys(f"{each:.3g}" for each in ends)
    return [
        decoder_entry(row),
        Entry(attack_name(row.condition), ", ".join(filter(None, [size_of(row), whose_size(row)]))),
        target,
        f"{hertz:g} Hz" if hertz else "none",
        f"{' to '.join(lengths)} s" if lengths else DASH,
        percent(decisions[number] / decisions.sum()) if decisions.any() else DASH,
        shown(row.attacked["target_rate"]),
        shown(row.attacked.get("target_rate_others")),
        shown(row.noise.get("target_rate_others")),
    ]
