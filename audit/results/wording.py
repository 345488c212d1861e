"""How conditions and measures are named wherever a person reads them."""

from ..cells import Condition
from .rows import Row

MEASURE_NAMES = {
    "rca": "Accuracy",
    "bca": "Balanced accuracy",
    "fooling_rate": "Fooling rate",
    "target_rate": "Target rate",
    "target_rate_others": "Target rate of other classes",
}
CHARACTER_MEASURES = {
    "character_accuracy": "Accuracy of characters",
    "character_fooling_rate": "Characters changed",
    "attacker_score": "Attacker's score",
    "itr": "ITR",
    "attacker_itr": "Attacker's ITR",
    "auc": "AUC",
}


def accuracy_name(is_speller: object) -> str:
    """What a decoder is judged on."""
    return "accuracy of characters" if is_speller else "balanced accuracy"


def an_accuracy(is_speller: object, value: float) -> str:
    if is_speller:
        return f"{percent(value)} of its characters right"
    return f"a balanced accuracy of {percent(value)}"


def aim(condition: Condition) -> str:
    if condition.config.spells:
        return f"spelling {condition.config.spell or 'any text'}"
    return "any wrong class" if condition.target is None else f"towards {condition.target}"


def details_of(condition: Condition) -> list[str]:
    """An attack's variant, its source and its place, where those are not the usual."""
    config = condition.config
    parts = [
        condition.variant,
        f"crafted on {condition.crafted_on}" if condition.is_transfer else "",
        "through a substitute" if config.queries and not config.is_black_box else "",
        "" if condition.is_as_crafted else "replayed on the stream",
    ]
    return list(filter(None, parts))


def attack_name(condition: Condition) -> str:
    name = "the worst adaptive attack" if condition.is_adaptive else condition.attack
    return ", ".join([name, *details_of(condition)])


def describe(condition: Condition) -> str:
    return f"{attack_name(condition)}, {aim(condition)}, {condition.budget}"


def microvolts(value: float) -> str:
    """With two figures, or one decimal from 1 upwards."""
    decimals = 1 + sum(value < step for step in (0.995, 0.0995))
    return f"{value:.{decimals}f} \N{MICRO SIGN}V"


def size_of(row: Row) -> str:
    """A row's budget. A mean's differs from subject to subject, so it is their range."""
    least, most = microvolts(row.least_max_uv), microvolts(row.max_uv)
    return most if least == most else f"{least.split()[0]} to {most}"


def whose_size(row: Row) -> str:
    """Who gets the top of that range. Empty if there is no range."""
    return (
        "" if size_of(row) == microvolts(row.max_uv) else f"most for subject {row.max_uv_subject}"
    )


def percent(share: float) -> str:
    """Rounding never turns nearly all into all, or a few into none."""
    rounded = round(100 * share)
    return f"{min(max(rounded, 1), 99) if 1e-9 < share < 1 - 1e-9 else rounded}%"
