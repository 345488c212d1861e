"""The attacks side by side: on epochs, replayed on the stream, and crafted for the stream."""

from collections import Counter

from ...results import Results
from ...results.words import attack_name
from ...study.records import shown_budget
from ..blocks import Section
from ..drawing import picture, success_bars
from .choose import grouped, setting


def stream(results: Results) -> Section:
    rows = [r for r in results.means if r.condition.is_direct and not r.condition.variant]
    blocks = []
    on_epochs = any(not row.condition.is_as_crafted for row in results.means)
    title = "Epochs against the stream" if on_epochs else "The attacks side by side"
    for protocol, own in grouped(rows, lambda c: c.protocol).items():
        tried = {(row.condition.attack, row.condition.budget) for row in own}
        uses = Counter(budget for _, budget in tried)
        shown = shown_budget(each for each, count in uses.items() if count == max(uses.values()))
        chosen = [row for row in own if row.condition.budget == shown]
        if len({(row.condition.attack, row.condition.added_to) for row in chosen}) > 1:
            figure = success_bars(chosen, lambda row: attack_name(row.condition))
            caption = f"Each attack at {shown}. {setting(results, protocol)}"
            blocks.append(picture(results, figure, f"{title} {protocol}", caption))
    intro = (
        "Published attacks are added to epochs: trials that are already filtered and cut out, "
        "inside the decoder's software. An attacker outside it can only add to the raw stream, "
        "where the pattern passes through the decoder's filter and may overlap its neighbours."
    )
    if on_epochs:
        intro += " So each template made for epochs is also replayed, unchanged, on the stream."
    return Section(title, intro, blocks)
