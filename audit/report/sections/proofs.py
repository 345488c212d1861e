"""What is proven: the least accuracy that any signal can leave, beside what the attacks left."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from ...drawing import CLEAN, JAMMED, MUTED, share_axis, with_legend, wrap, wrapped_grid
from ...results import Results
from ...results.breaking import BreakingPoint
from ...results.proofs import (
    NO_PROOF,
    Bracket,
    DecoderProof,
    LowerLimit,
    at_least,
    own_budget,
    rounded_down,
)
from ...results.wording import accuracy_name, aim, attack_name, microvolts
from ...study import PROTOCOLS
from ..blocks import (
    DASH,
    Block,
    Entry,
    Line,
    Section,
    Table,
    Terms,
    decoder_entry,
    shown,
    size_entry,
)
from ..figures import budget_axis, picture, subject_entry, whose_trials

_PROVEN = "#00785a"
_OPEN_ROWS = 16
_PLACES = {"stream": "raw stream", "epoch": "epochs"}


def proofs(results: Results) -> Section:
    blocks: list[Block] = []
    proven = [each for each in results.proofs if each.form and not each.contradictions]
    if turned := [[text] for each in results.proofs for text in each.contradictions]:
        caption = "Attacks that turned proven decisions. This is a fault, and should be reported."
        blocks.append(Table("proofs contradicted", caption, ["What happened"], turned))
    for protocol in results.study.protocols:
        if own := [each for each in proven if each.protocol == protocol]:
            blocks += [*_figure(results, own), *_budgets(results, own), *_limits(results, own)]
    reasons = {each.decoder: each.reason for each in results.proofs if each.reason}
    if reasons:
        meanings = [(name, f"There is no proof, since {why}.") for name, why in reasons.items()]
        blocks.append(Terms(meanings))
    intro = (
        "An attack shows only what can be done. For a linear or a band-power decoder, a bound also "
        "shows what cannot: a trial is proven if no signal within the budget can turn its right "
        "decision, even one that is made for that trial alone. So the worst case lies between the "
        "proven accuracy and the attacked one. The proof is about these test trials, and the "
        "intervals say how far it carries to new ones."
    )
    if not proven and not turned:
        intro = f"Only linear and band-power decoders have a proof. Of any other: {NO_PROOF}"
    return Section("What is proven?", intro, blocks)


def _budgets(results: Results, proofs: Sequence[DecoderProof]) -> list[Table]:
    protocol, accuracy = proofs[0].protocol, accuracy_name(results.study.paradigm.speller)
    brackets = [bracket for each in proofs for bracket in each.budgets]
    header = ["Decoder", "Added to", "Strongest attack", "Budget", "Clean", "Attacked", "Proven"]
    caption = f"The {accuracy} under the attack that left least, and the least that any can leave."
    tables = []
    for mean_of in results.distinct_means:
        lines = [_line(each) for each in brackets if each.row.mean_of == mean_of]
        whose = whose_trials(results, protocol, mean_of=mean_of)
        name = (
            f"proofs {protocol}" if mean_of == results.leading else f"proofs {protocol} {mean_of}"
        )
        tables.append(Table(name, f"{caption} {whose}", header, lines, 3))
    if len(results.study.subjects) > 1:
        lines = [
            [subject_entry(results, each.row.subject), *_line(each)]
            for each in brackets
            if each.row.subject
        ]
        name, title = f"proofs {protocol} by subject", "Subject by subject"
        tables.append(Table(name, caption, ["Subject", *header], lines, 4, title))
    return [table for table in tables if table.rows]


def _line(bracket: Bracket) -> Line:
    row, condition = bracket.row, bracket.row.condition
    budget = own_budget(row)
    return [
        decoder_entry(row),
        _PLACES[condition.added_to],
        Entry(attack_name(condition), aim(condition)),
        size_entry(row, "on every channel" if budget.in_uv else str(budget)),
        *map(shown, (row.accuracy("clean"), row.accuracy("attacked"), bracket.proven)),
    ]


def _limits(results: Results, proofs: Sequence[DecoderProof]) -> list[Table]:
    def upper(point: BreakingPoint | None, *, with_xi: bool) -> Entry:
        if point is None:
            return Entry(DASH)
        if point.max_uv is None:
            return Entry(f"not up to {microvolts(point.largest_uv)}")
        return Entry(microvolts(point.max_uv), f"xi {point.xi:.3g}" if with_xi else "")

    lines: list[Line] = [
        [
            Entry(proof.decoder, str(proof.form)),
            subject_entry(results, limit.subject),
            Entry(at_least(limit.max_uv), f"xi {rounded_down(limit.xi):g}"),
            upper(limit.point, with_xi=True),
            at_least(limit.uniform_uv),
            upper(limit.point and limit.point.uniform, with_xi=False),
        ]
        for proof in proofs
        for limit in proof.breaking_points
    ]
    protocol = proofs[0].protocol
    header = ["Decoder", "Subject", "Holds up to", "Broken at", "Holds, even", "Broken, even"]
    caption = (
        "The true breaking point lies between the budget up to which the decoder is proven to "
        "hold, and that at which an attack broke it. A budget xi is given by the channel that gets "
        "most, and an even one is the same on every channel. "
        f"{PROTOCOLS[protocol].capitalize()}."
    )
    folded = f"All {len(lines)} limits" if len(lines) > _OPEN_ROWS else ""
    table = Table(f"proven breaking points {protocol}", caption, header, lines, 2, folded)
    return [table] if lines else []


def _figure(results: Results, proofs: Sequence[DecoderProof]) -> list[Block]:
    weakest = [
        min(limits, key=lambda limit: limit.uniform_uv)
        for each in proofs
        if (limits := [limit for limit in each.breaking_points if limit.point])
    ]
    if not weakest:
        return []
    protocol, several = proofs[0].protocol, len(results.study.subjects) > 1
    accuracy = accuracy_name(results.study.paradigm.speller)
    caption = (
        f"The {accuracy} against the budget xi on the raw stream, by the channel that gets most, "
        f"{PROTOCOLS[protocol]}. The worst case lies in the grey band."
    )
    if several:
        caption += " Each decoder is shown on the subject for whom least is proven."
    return [picture(results, _curves(weakest, accuracy, several), f"proofs {protocol}", caption)]


def _curves(limits: Sequence[LowerLimit], accuracy: str, name_subjects: bool) -> Figure:
    figure, axes = wrapped_grid(len(limits), 2.8, sharey=True)
    for panel, limit in zip(axes.flat, limits, strict=False):
        point = limit.point
        assert point is not None
        sizes, proven = zip(*limit.curve, strict=True)
        attacked = [left.value for _, left in point.curve]
        panel.fill_between(sizes, proven, attacked, color=MUTED, alpha=0.15, linewidth=0)
        panel.plot(sizes, attacked, color=JAMMED, linewidth=1.8, label="attack")
        panel.plot(sizes, proven, "--", color=_PROVEN, linewidth=1.8, label="proven")
        panel.axhline(point.threshold, color=CLEAN, ls=":", linewidth=1.2, label="broken below")
        budget_axis(panel, sizes)
        panel.grid(visible=True, axis="y")
        whose = f"\n{wrap(f'subject {limit.subject}')}" if name_subjects else ""
        panel.set_title(wrap(point.decoder) + whose)
    for panel in axes[:, 0]:
        share_axis(panel, accuracy.capitalize())
    return with_legend(figure, 3)
