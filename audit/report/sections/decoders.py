"""The decoders with nothing added."""

from collections.abc import Sequence

from ...results import Baseline, Results
from ...results.words import percent
from ..blocks import Entry, Section, Table, shown

_HEADER = (
    *("Decoder", "Protocol", "Subject", "Trials", "Accuracy", "Balanced accuracy", "Guessing"),
    "Better than guessing?",
)
_OPEN_ROWS = 16


def decoders(results: Results) -> Section:
    caption = "Clean accuracy over all folds. p is from a permutation test of balanced accuracy."
    own = [each for each in results.baselines if each.subject]
    blocks = [Table("clean", caption, _HEADER, _rows(own), 3)]
    if len(results.study.subjects) > 1:
        means = [each for each in results.baselines if each.subject is None]
        blocks = [
            Table("clean", caption, _HEADER, _rows(means), 3),
            Table("clean by subject", caption, _HEADER, _rows(own), 3, "Subject by subject"),
        ]
        if weak := [each for each in own if not each.above_chance][:_OPEN_ROWS]:
            caption = "Where a decoder is no better than guessing."
            blocks.insert(1, Table("clean at chance", caption, _HEADER, _rows(weak), 3))
    intro = (
        "An attack means something only on a decoder that works. Wherever one is no better than "
        "guessing, its results are marked \u201cnot valid\u201d."
    )
    return Section("Do the decoders work?", intro, blocks if own else [])


def _rows(baselines: Sequence[Baseline]) -> list[list[Entry | str]]:
    return [
        [
            each.decoder,
            f"{each.protocol}-subject",
            each.subject or "mean of all",
            str(each.n_trials),
            shown(each.measures["rca"]),
            shown(each.measures["bca"]),
            percent(each.chance),
            Entry(
                "yes" if each.above_chance else "no",
                f"p = {each.p_value:.3f}" if each.p_value >= 0.001 else "p < 0.001",
                "good" if each.above_chance else "doubt",
            ),
        ]
        for each in baselines
    ]
