"""What ``evaluate`` finds, and its form in JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ..core import Flash, Result, Summarised, Template, Unlisted
from ..core.eeg.quality import Cause, by_cause
from ..core.measures import Measures, Trial, measure_attacked, measure_clean, values_of
from .spelling import SpellerResult

if TYPE_CHECKING:
    from pandas import DataFrame

STATES = ("clean", "noise", "attacked")

# Why a result is not valid, by the name that `invalid_because` gives.
_FLAWS = {
    "training_data": "the decoder was trained on some of these trials",
    "crafting_data": "the template was crafted on some of these trials",
    "chance": "the clean decoder is not shown to be above chance",
    "bad_signal": "too many trials are left out for a bad signal",
    "perturbed": "a recording is perturbed already",
    "samples_lost": "the live run lost samples",
    "differs_from_offline": "the live decisions differ from the offline ones",
}


@dataclass(frozen=True)
class LiveRun:
    """How the services fared in ``evaluate_live``.

    Attributes:
        samples_sent: By the streamer, at the decoder's rate.
        samples_lost: Sent, but not decoded on both streams.
        latency_ms: The median time from the sending of a window's last sample to its decision.
        latency_p99_ms: The 99th percentile of that time.
        same_as_offline: Whether every trial was decided as ``evaluate`` decides it.
    """

    samples_sent: int
    samples_lost: int
    latency_ms: float
    latency_p99_ms: float
    same_as_offline: bool


class Evaluation(Summarised, Result):
    """A decoder's decisions on each trial: clean, under a template, and under noise like it.

    ``model_dump`` and ``to_json`` give the JSON of ``neurojam evaluate``.

    Attributes:
        template: What was added, if anything.
        trials: Each trial's place, its class, and the decisions without and with the template.
        noise_trials: The same trials, with the decision under noise in ``attacked``.
        classes: The decoder's, in the order of the scores.
        scores: Class probabilities, shape (n_trials, n_classes), under `clean`, and with a template
            under `noise` and `attacked`.
        overlap: How many of the following trials usually share samples with one.
        spr_db: The signal-to-perturbation ratio over the trials, both band-passed.
        simulated: Whether the decoder or a recording is of simulated EEG.
        warnings: What to know before trusting the figures.
        invalid_because: Any of `training_data`, `crafting_data`, `chance`, `bad_signal`,
            `perturbed`, `samples_lost` and `differs_from_offline`.
        left_out: How many trials count for nothing because the clean signal is bad, by their cause:
            `missing`, `flat`, `too_small` or `too_large`.
        flashes: For a speller, each trial's flash.
        speller: For a speller, what it writes and its measures.
        live: How the services fared. None for an offline evaluation.
    """

    template: Unlisted[Template | None]
    trials: Unlisted[list[Trial]]
    noise_trials: Unlisted[list[Trial]]
    classes: Unlisted[tuple[str, ...]]
    scores: Unlisted[Mapping[str, NDArray[np.float32]]]
    overlap: Unlisted[int]
    spr_db: Unlisted[float | None]
    simulated: bool
    warnings: list[str]
    invalid_because: tuple[str, ...]
    left_out: dict[Cause, int] = Field(default_factory=dict)
    flashes: Unlisted[Sequence[Flash]] = ()
    speller: SpellerResult | None = None
    live: LiveRun | None = None

    @property
    def valid(self) -> bool:
        """Whether these figures say anything about the decoder's robustness."""
        return not self.invalid_because

    @property
    def flaws(self) -> list[str]:
        """``invalid_because`` in words."""
        return [_FLAWS[name] for name in self.invalid_because]

    @property
    def target(self) -> str | None:
        """The class that the template aims at."""
        return self.template.target if self.template else None

    def measures(self) -> dict[str, Measures]:
        """The estimates of each of ``clean``, ``noise`` and ``attacked`` that has trials."""
        found: dict[str, Measures] = {}
        if self.trials:
            found["clean"] = measure_clean(self.trials, self.target, self.overlap)
        if self.noise_trials:
            found["noise"] = measure_attacked(self.noise_trials, self.target, self.overlap)
        if self.trials and self.template:
            found["attacked"] = measure_attacked(self.trials, self.target, self.overlap)
        return found

    def rates(self) -> tuple[float, float | None]:
        """The target rate, attacked and clean. With no target, the fooling rate and None."""
        return success_rates(self.trials, self.target)

    def to_json(self) -> dict[str, Any]:
        """The keys of ``neurojam evaluate --json``."""
        return self.model_dump(mode="json")

    def to_frame(self) -> "DataFrame":
        """A pandas data frame with a row for each trial.

        The columns are `recording`, `sample` and `label`; the decisions `clean`, `noise` and
        `attacked`, of which the last two are None without a template; and each score, named after
        its state and class, as in `p_attacked_left`. A speller's also have the `keys` that were
        lit, and the position at which their `character` began.
        """
        from pandas import DataFrame

        frame = DataFrame(self.trials, columns=["recording", "sample", "label", "clean"])
        frame["noise"] = [trial.attacked for trial in self.noise_trials] or None
        frame["attacked"] = [trial.attacked for trial in self.trials]
        for state, scores in self.scores.items():
            columns = [f"p_{state}_{name}" for name in self.classes]
            frame[columns] = scores.reshape(-1, len(columns))
        if self.flashes:
            frame["keys"] = [flash.keys for flash in self.flashes]
            frame["character"] = [flash.start for flash in self.flashes]
        return frame

    def _facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"trials": len(self.trials), "target": self.target}
        facts["left out"] = by_cause(self.left_out) if self.left_out else None
        for state, measures in self.measures().items():
            facts[state] = ", ".join(f"{name} {each.value:.2f}" for name, each in measures.items())
        if written := self.speller:
            facts |= {"meant": written.meant, "written": written.attacked or written.clean}
        return facts | {"not valid": "; ".join(self.flaws) or None}

    def _about(self) -> dict[str, Any]:
        template, found = self.template, self.measures()
        budget = template and {"xi": template.xi, "max_uv": template.max_uv, "spr_db": self.spr_db}
        clean = values_of(found.get("clean", {}))
        intervals = {
            state: {name: [each.low, each.high] for name, each in measures.items()}
            for state, measures in found.items()
        }

        def effect(state: str) -> dict[str, float | None] | None:
            absent = dict.fromkeys(("target_rate", "target_rate_others"))
            return absent | values_of(found[state]) if state in found else None

        return {
            "valid": self.valid,
            "n_trials": len(self.trials),
            "clean": {"rca": clean["rca"], "bca": clean["bca"]} if clean else None,
            "attacked": effect("attacked"),
            "noise": effect("noise"),
            "target": self.target,
            "clean_target_rate": clean.get("target_rate"),
            "clean_target_rate_others": clean.get("target_rate_others"),
            "intervals": dict.fromkeys(STATES) | intervals,
            "budget": budget,
            "trials": [
                asdict(trial) | self._flash_of(row) | {"scores": self._scores_of(row)}
                for row, trial in enumerate(self.trials)
            ],
        }

    def _flash_of(self, row: int) -> dict[str, object]:
        if not self.flashes:
            return {}
        return {"keys": self.flashes[row].keys, "character": self.flashes[row].start}

    def _scores_of(self, row: int) -> dict[str, dict[str, float] | None]:
        return dict.fromkeys(STATES) | {
            state: dict(zip(self.classes, scores[row].tolist(), strict=True))
            for state, scores in self.scores.items()
        }


def success_rates(trials: Sequence[Trial], target: str | None) -> tuple[float, float | None]:
    """The target rate, attacked and clean. With no target, the fooling rate and None."""
    attacked = measure_attacked(trials, target)
    if target is None:
        return attacked["fooling_rate"].value, None
    return attacked["target_rate"].value, measure_clean(trials, target)["target_rate"].value
