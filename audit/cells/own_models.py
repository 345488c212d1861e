"""A user's own architectures and pipelines, which a study fits anew for each fold."""

from dataclasses import dataclass, field, replace

from ...core import InputError, listing, option
from ...decoder import OwnCode
from ..study import Split, Study, StudyData, at
from .base import Context
from .decoders import TrainCell, task_of


def check_trust(study: Study) -> None:
    if (names := [each.name for each in study.decoders if each.is_code]) and not study.trust_code:
        raise InputError(
            f"Training {listing(names)} runs code, which can do anything that you can. If you "
            f"trust whoever wrote it, add {option('trust_code', True)}."
        )


@dataclass(eq=False)
class OwnTrainCell(TrainCell):
    """It carries the code, so a worker needs no file. Its stored decoder holds code too."""

    code: OwnCode
    digest: str  # of the code
    trust_code: bool = field()  # with no default from the base class
    has_gradient: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.model = self.code
        self.settings = *self.settings, self.digest


def _try_out(cell: OwnTrainCell, data: StudyData) -> bool:
    """Whether its decoder has a gradient, from the shortest of trainings.

    So a model that cannot be trained is refused once, before any work, and not in every fold.
    """
    short = replace(cell, decoder=cell.decoder.model_copy(update={"max_steps": 1}))
    with at(f"decoders: {cell.decoder.name}"):
        decoder = short.train(Context((), data.by_digest, "cpu"))
        decoder.to_bytes()
        if cell.defence and not decoder.has_gradient:
            raise InputError(
                "It has no gradient, which the attacks on a defence need. Remove `defence`."
            )
    return decoder.has_gradient


def own_cells(
    study: Study, data: StudyData, split: Split, *, run_code: bool
) -> dict[str, OwnTrainCell]:
    """For each such decoder, by its name, the cell of one split that the others are made like."""
    cells = {}
    for choice in (each for each in study.decoders if each.is_code):
        code = choice.code(study.path.parent)
        task = task_of(study, data, split.subject, choice)
        cell = OwnTrainCell(
            split, choice, study.classes, 0, *task, code, code.digest, study.trust_code
        )
        if run_code:
            cell.has_gradient = _try_out(cell, data)
        cells[choice.name] = cell
    return cells
