"""The cross-validation on which an inclusion rule is judged."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...decoder import Paradigm
from ..study import Segment
from .base import Cell, Context, Output


@dataclass(eq=False)
class ScreeningCell(Cell):
    """Its facts are the ``n_trials``, ``bca`` and ``p_value`` of one subject's screening trials.

    It reads no other data and has a seed of its own, so nothing else can change who is included.
    """

    subject: str
    trials: tuple[Segment, ...]
    model: str
    paradigm: Paradigm
    events: Mapping[str, str]
    band: tuple[float, float] | None
    window: tuple[float, float] | None

    def __post_init__(self) -> None:
        self.task, self.place = "judge the inclusion rule", f"subject {self.subject}"
        self.data = (self.trials,)
        self.settings = self.model, self.paradigm, self.events, self.band, self.window

    def run(self, context: Context) -> Output:
        from ...decoder import train

        decoder = train(
            context.read(self.trials),
            paradigm=self.paradigm,
            events=self.events,
            band=self.band,
            window=self.window,
            model=self.model,
            seed=0,
            device=context.device,
        )
        assert decoder.spec.validation
        facts = decoder.spec.validation.model_dump(include={"n_trials", "bca", "p_value"})
        return Output({}, facts)
