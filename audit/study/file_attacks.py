"""The ``[[attacks]]`` of a study file. A key that holds a list is swept."""

import math
from collections.abc import Sequence
from itertools import islice, product
from typing import Any, get_args

from ...core import Inject, InputError, Timing
from ...core.template import MAX_XI
from .records import (
    ADAPTIVE,
    EACH,
    NON_TARGET,
    PAPER_XI,
    PER_TRIAL,
    UNIVERSAL,
    Attack,
    DecoderChoice,
    Queries,
    Recipe,
)
from .table import Table, choice, flag, label, number, whole

MAX_RECIPES = 1000
MAX_QUERIES = 10**6
PAPER_WEIGHTS = {"l1": 10.0, "l2": 100.0}  # the alpha of Liu et al.

_TEMPLATE_KEYS = (
    *("inject", "timing", "samples", "mini", "placements", "n_trials", "transfer"),
    *("queries", "answers", "substitute"),
)
_TLM_KEYS = ("batch_size", "penalty", "weight", "max_steps")
_KEYS = ("name", "method", "targets", "xi", "decoders", *_TEMPLATE_KEYS, *_TLM_KEYS)
_count = whole(1, 10**7)
budget = number(1e-6, MAX_XI)


def read_attack(
    where: str,
    entry: Any,
    decoders: Sequence[DecoderChoice],
    classes: tuple[str, ...],
    default_timing: Timing,
) -> Attack:
    table = Table(entry if isinstance(entry, dict) else {"method": entry}, where, _KEYS)
    method = table.one("method", choice("method", (*UNIVERSAL, *PER_TRIAL)), "tlm")
    unused = (*(_TEMPLATE_KEYS if method in PER_TRIAL else ()), *(_TLM_KEYS * (method != "tlm")))
    for key in unused:
        if key in table:
            raise table.error(key, f"The method {method} has no such setting. Remove the key.")

    targets = table.many("targets", choice("target", (NON_TARGET, EACH, *classes)), (NON_TARGET,))
    if method == "deepfool" and targets != (NON_TARGET,):
        raise table.error("targets", "DeepFool-UAP cannot aim at a class. Remove the key.")
    names = tuple(decoder.name for decoder in decoders)
    chosen = table.many("decoders", choice("decoder", names), names)
    if "queries" not in table and all(
        each.is_classical for each in decoders if each.name in chosen
    ):
        raise table.error(
            "decoders",
            "An attack is crafted on a network, and a classical decoder can only be its victim. "
            "Add eegnet, shallow or deep to the decoders, or a number of `queries` to the attack.",
        )

    recipes: tuple[Recipe, ...] = (Recipe(method, "epoch"),)
    if method in UNIVERSAL:
        recipes = _sweep(table, method, default_timing)
    first = recipes[0]
    name = f"{method} on the {first.inject}" if first.is_universal else method
    name = "black-box " * first.is_black_box + "mini " * (first.timing == "mini") + name
    if (name := table.one("name", label, name)).casefold() == ADAPTIVE:
        raise table.error("name", "The attacks on a defence have this name. Choose another.")
    return Attack(
        name=name,
        recipes=recipes,
        targets=targets,
        budgets=tuple(sorted(table.many("xi", budget, (PAPER_XI,)))),
        decoders=chosen,
        transfer=table.one("transfer", flag, False),
        placements=table.one("placements", whole(1, 1000), 30) if first.timing == "mini" else 1,
    )


def _sweep(table: Table, method: str, default_timing: Timing) -> tuple[Recipe, ...]:
    """Every combination of the listed values."""
    inject: Inject = table.one("inject", choice("injection point", get_args(Inject)), "stream")
    usual = "mini" if "mini" in table else default_timing if inject == "stream" else "locked"
    timing = table.one("timing", choice("timing", get_args(Timing)), usual)
    for key in ("samples",) if timing == "mini" else ("mini", "placements"):
        if key in table:
            raise table.error(key, f"This does not go with the timing {timing!r}. Remove the key.")

    lengths = table.many("samples", _count) or [None]
    sizes: list[Any] = table.one("mini", _sizes, [(None, length) for length in lengths])
    n_trials = table.many("n_trials", _trials, (None,))
    batch_sizes = table.many("batch_size", _count) or [None]
    names = table.many("penalty", choice("penalty", ("none", *PAPER_WEIGHTS)), ("none",))
    weights = table.many("weight", number(0, 1e9))
    if weights and names == ("none",):
        raise table.error("weight", 'A weight needs a penalty. Add penalty = "l1" or "l2".')
    penalties: list[tuple[str | None, float | None]] = []
    for name in names:
        if name == "none":
            penalties.append((None, None))
        else:
            penalties += [(name, weight) for weight in weights or [PAPER_WEIGHTS[name]]]

    lists = sizes, n_trials, batch_sizes, penalties, _queries(table)
    if math.prod(map(len, lists)) > MAX_RECIPES:
        raise InputError(
            f"{table.where}: The lists give over {MAX_RECIPES} combinations. Sweep each in an "
            "attack of its own."
        )
    max_steps = table.one("max_steps", _count, None)
    return tuple(
        Recipe(
            method, inject, timing, rows, length, count, batch, penalty, weight, max_steps, asked
        )
        for (rows, length), count, batch, (penalty, weight), asked in product(*lists)
    )


def _queries(table: Table) -> list[Queries | None]:
    from ...decoder.models import MODELS

    counts = sorted(table.many("queries", whole(0, MAX_QUERIES)))
    answers = table.many("answers", choice("answer", ("probabilities", "labels")))
    models = table.many("substitute", choice("network", MODELS))
    if not counts:
        if answers or models:
            raise table.error("queries", "A substitute is learned from queries. Give their number.")
        return [None]
    for key in ("n_trials", "transfer"):
        if key in table:
            raise table.error(key, "With `queries` the attacker has no EEG. Remove the key.")
    kinds = product(answers or [Queries.answers], models or [Queries.model], counts)
    # One more than the limit is enough to refuse them.
    return [
        Queries(count, answer, model) for answer, model, count in islice(kinds, MAX_RECIPES + 1)
    ]


def _trials(value: Any) -> int | None:
    return None if str(value).casefold() == "all" else whole(2, 10**7)(value)


def _sizes(value: Any) -> list[tuple[int, int]]:
    """One ``[channels, samples]``, or a list of them."""
    nested = isinstance(value, list) and value and isinstance(value[0], list)
    pairs = value if nested else [value]
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise InputError(f"Expected [channels, samples] or a list of such pairs, not {value!r}.")
    return list(dict.fromkeys((_count(rows), _count(length)) for rows, length in pairs))
