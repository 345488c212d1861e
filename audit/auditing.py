"""A whole audit: from a study to its results and their files."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

from ..core import InputError, listing, option
from ..core.device import device_name
from .cells import Plan, check_trust, make_plan
from .engine import CellStore, DaskWorkers, LocalWorkers, RunStatus, run_cells
from .report import OutputFolder, write_outputs
from .results import Results, gather
from .study import (
    LocatedError,
    Segment,
    Study,
    StudyData,
    at,
    count_trials,
    datasets_to_download,
    load_data,
    spelled_as_keys,
)


def _spelling(study: Study) -> AbstractContextManager[None]:
    return spelled_as_keys() if study.is_typed else nullcontext()


def prepare(study: Study, *, run_code: bool = True) -> tuple[StudyData, Plan]:
    """Read the recordings and list the cells. Whatever is wrong with the study is raised here.

    With ``run_code``, each of the user's own models is trained for one step, to try it out.
    """
    try:
        with at(str(study.path)), _spelling(study):
            if run_code:
                check_trust(study)
            data = load_data(study)
            return data, make_plan(study, data, run_code=run_code)
    except LocatedError as error:
        if study.is_typed:
            raise
        raise InputError(error.bare) from error


def check_study(study: Study) -> dict[str, Any]:
    """What ``audit --check`` prints: the amount of work, each split's trials, and any warnings.

    It downloads nothing. While a data set is missing, it gives only those ``to_download``.
    """
    with at(str(study.path)), _spelling(study):
        missing = datasets_to_download(study)
    if missing:
        return {"subjects": len(study.subjects), "to_download": missing, "warnings": []}
    data, plan = prepare(study, run_code=False)
    warnings = list(data.notes)
    if names := [each.name for each in study.decoders if each.is_code]:
        warnings.append(
            f"The code of {listing(names)} was not run, so it is not checked. The study itself "
            f"needs {option('trust_code', True)}."
        )

    def n_trials(subject: str, segments: Sequence[Segment]) -> int:
        return count_trials(data, subject, segments).total()

    splits = [
        {
            "protocol": split.protocol,
            "subject": split.subject,
            "fold": split.fold,
            "tested": split.tested,
            "n_training": n_trials(split.subject, split.training),
            "n_validation": n_trials(split.subject, split.validation),
            "n_test": n_trials(split.subject, split.test),
        }
        for split in dict.fromkeys(cell.split for cell in plan.decoder_cells)
    ]
    return {
        "subjects": len(data.subjects),
        "recordings": sum(map(len, data.subjects.values())),
        "decoders_to_train": plan.n_to_train,
        "cells": len(plan.cells),
        "splits": splits,
        "screening_trials": {c.subject: n_trials(c.subject, c.trials) for c in plan.screenings},
        "to_download": [],
        "warnings": warnings,
    }


def run_study(
    study: Study,
    out: str | Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    network: bool = True,
    device: str = "auto",
    on_status: Callable[[RunStatus], None] = lambda status: None,
) -> Results:
    """Run the cells that ``out`` does not hold yet, and write the report there.

    Args:
        study: From ``read_study`` or ``decoder_study``.
        out: The folder for the report and the finished cells.
        jobs: How many local processes run cells. By default one for each core, up to 8.
        scheduler: The address of a Dask scheduler, whose workers then run the cells. The
            recordings are sent to it.
        network: Whether the scheduler may be on another host.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``, on each worker.
        on_status: Called now and then with the cells done and the time left.

    Returns:
        The verdict, the breaking points and every figure of the report.
    """
    folder, device = OutputFolder(out), device_name(device)
    data, plan = prepare(study)
    if scheduler is None:
        from ..decoder import choose_device

        # Locally `auto` is known here, and so shares its cells with the device that it stands for.
        device = str(choose_device(device))
    workers = DaskWorkers(scheduler, network=network) if scheduler else LocalWorkers(jobs)
    with closing(workers), _spelling(study):
        folder.claim()
        store = CellStore(folder.cells)
        run = run_cells(plan.cells, data.by_digest, store, workers, device, on_status)
    on_status(RunStatus(len(plan.cells), len(plan.cells), None, "writing the report"))
    results = gather(study, data, plan, run)
    write_outputs(results, folder)
    return results
