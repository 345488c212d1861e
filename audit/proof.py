"""``prove``: the budget within which no signal at all can turn each trial."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from ..core import Inject, InputError, Result, Summarised, Unlisted, find_name, option
from ..core.eeg.spelling import Characters
from ..core.measures import Estimate, measure, share
from ..jammer import Goal
from ..streamer import Recordings, as_recordings
from .evaluation import evaluate, trial_windows
from .evaluation_result import Evaluation

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..decoder import Decoder

Radii = NDArray[np.float64]  # (2, ..., n): as xi, and as microvolts on every channel


def within(radii: Radii, size: float, in_uv: bool) -> NDArray[np.bool_]:
    """Which are proven at a budget, shape (..., n)."""
    return radii[int(in_uv)] >= size


def proven_measures(
    labels: np.ndarray, proven: NDArray[np.bool_], overlap: int
) -> dict[str, Estimate]:
    """``rca`` and ``bca``, if every trial that is not ``proven`` (..., n_trials) went wrong."""
    codes = np.unique(labels, return_inverse=True)[1]
    return measure(codes, np.where(proven, codes, -1), overlap=overlap)


class Proof(Summarised, Result):
    """For each trial, the largest budget within which no signal can turn its right decision.

    Attributes:
        form: `linear` or `band-power`. The first is exact at the decoder's own sampling rate: there
            a larger budget does turn the trial. Otherwise it may.
        inject: Where the signal is added.
        evaluation: The clean one of the same trials, with its ``trials`` and ``warnings``.
        radii: Shape (2, n_trials): as xi, and as microvolts on every channel. They are 0 for a
            trial that is decided wrongly.
        character_radii: For a speller, the same for each whole character, shape (2, n_characters).
    """

    form: str
    inject: Inject
    evaluation: Unlisted[Evaluation]
    radii: Unlisted[Radii]
    character_radii: Unlisted[Radii | None] = None

    @property
    def valid(self) -> bool:
        """Whether the shares say anything about new trials: not on training data, for one."""
        return self.evaluation.valid

    def proven(self, xi: float | None = None, budget_uv: float | None = None) -> NDArray[np.bool_]:
        """Which trials (n_trials,) no signal within a budget can turn.

        Args:
            xi: The most that is added, as a share of each channel's spread.
            budget_uv: In place of ``xi``: the same microvolts on every channel.
        """
        return within(self.radii, *_budget(xi, budget_uv))

    def measures(
        self, xi: float | None = None, budget_uv: float | None = None
    ) -> dict[str, Estimate]:
        """The ``rca``, ``bca`` and a speller's ``character_accuracy`` that no attack can go below.

        Args:
            xi: The most that is added, as a share of each channel's spread.
            budget_uv: In place of ``xi``: the same microvolts on every channel.
        """
        labels = np.array([trial.label for trial in self.evaluation.trials])
        found = proven_measures(labels, self.proven(xi, budget_uv), self.evaluation.overlap)
        if self.character_radii is not None:
            proven = within(self.character_radii, *_budget(xi, budget_uv))
            found["character_accuracy"] = share(proven)
        return found

    def to_frame(self) -> "DataFrame":
        """The rows of ``Evaluation.to_frame``, with ``proven_xi`` and ``proven_uv``."""
        return self.evaluation.to_frame().assign(proven_xi=self.radii[0], proven_uv=self.radii[1])

    def _about(self) -> dict[str, Any]:
        xi, microvolts = self.radii.tolist()
        return {"valid": self.valid, "proven_xi": xi, "proven_uv": microvolts}

    def _facts(self) -> dict[str, object]:
        xi, microvolts = np.quantile(self.radii, 0.5, axis=1, method="lower")
        return {
            "form": self.form,
            "added to": f"the {self.inject}",
            "trials": len(self.evaluation.trials),
            "half are proven up to": f"xi {xi:.3g}, or {microvolts:.3g} \N{MICRO SIGN}V",
            "warnings": " ".join(self.evaluation.warnings) or None,
        }


def _budget(xi: float | None, budget_uv: float | None) -> tuple[float, bool]:
    goal = Goal(xi=xi, budget_uv=budget_uv)
    if not (size := goal.xi or goal.budget_uv):
        raise InputError(f"Give a budget: {option('xi')} or {option('budget_uv')}.")
    return size, goal.xi is None


def prove(decoder: "Decoder", recordings: Recordings, *, inject: Inject = "stream") -> Proof:
    """Find for each trial how large a signal must be, at least, to turn its right decision.

    The signal may have any waveform, may be made for that trial alone, and may have begun at any
    earlier time. Training data raises no error, so check ``valid`` before trusting the shares.

    Args:
        decoder: A linear or a band-power decoder.
        recordings: Held-out recordings, as ``evaluate`` takes them.
        inject: Whether the signal is added to the raw `stream`, or to each preprocessed `epoch`.

    Returns:
        Each trial's budget, and from those the share that is proven at any budget.

    Raises:
        InputError: There is no proof for this decoder, or the recordings do not fit it.
    """
    from ..decoder import NoProof, Prover

    place: Any = find_name("place", inject, get_args(Inject))
    given = as_recordings(recordings)
    evaluation = evaluate(decoder, given)
    windows = [list(chain(*trial_windows(decoder, each))) for each in given]
    try:
        prover = Prover(decoder, place)
        radii = np.hstack(list(map(prover.trials, given, windows)))
    except NoProof as reason:
        raise InputError(
            f"There is no proof for this decoder: {reason}. The models bandpower and linear have "
            "one. For any other, `audit` shows what attacks achieve."
        ) from None
    characters = None
    if speller := decoder.spec.speller:
        flashes: Sequence = [[window.flash for window in own] for own in windows]
        firsts = [rows.start for rows in Characters.of(speller, flashes, decoder.spec.sfreq).rows]
        characters = np.hstack(list(map(prover.characters, given, windows)))[:, firsts]
    return Proof(
        form=prover.form,
        inject=place,
        evaluation=evaluation,
        radii=radii,
        character_radii=characters,
    )
