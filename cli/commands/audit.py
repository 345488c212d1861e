"""``neurojam audit``."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text
from typer import Argument, Exit, Option

from ... import audit as audits
from ...core import DEFAULT_XI, InputError, listing
from ...core.progress import LINE_EVERY_S
from ...core.storage import stored_kind
from .. import options
from ..destination import check_writable
from ..output import err, report, strong, table, warn
from ..status import INVALID, report_fault

if TYPE_CHECKING:
    from ...audit.engine import RunStatus

EXIT_CODES = {"passed": 0, "measured": 0, "vulnerable": 1, "inconclusive": 1, "invalid": INVALID}
_UNITS = (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 0))  # their seconds, and from when on


def audit(
    path: Path = Argument(
        metavar="STUDY|DECODER",
        help="A study file in TOML. Or a decoder's file, followed by the recordings that it was "
        "made from and others to test on.",
    ),
    sources: options.OptionalRecordings = None,
    folder: Path | None = Option(None, "--out", help="The report's folder. A study resumes in it."),
    data: Path | None = Option(None, help="The folder that the study's recordings are under."),
    xi: list[float] = Option([], help=f"For a decoder: a budget to try. [default: {DEFAULT_XI}]"),
    budget_uv: list[float] = Option([], help="In place of --xi: microvolts on every channel."),
    spell: options.Spell = None,
    repetitions: int | None = Option(
        None, min=1, max=10_000, help="For a speller: judge it after so many. [default: all]"
    ),
    jobs: int | None = Option(
        None, min=1, max=1024, help="Local processes. [default: one a core, up to 8]"
    ),
    scheduler: str | None = Option(None, help="Run on the Dask cluster at this address."),
    network: options.OtherHosts = False,
    check: bool = Option(False, "--check", help="Check the study, show its splits, and stop."),
    seed: int | None = Option(None, **options.SEED_RANGE, help="In place of the study's seeds."),
    trust_code: options.TrustCode = False,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Find where decoders break, and write a report. A study file adds training and gates.

    Exits with 1 if a gate fails or is inconclusive, and with 3 if the evaluation is invalid.
    """
    if scheduler and jobs:
        raise InputError("--jobs is for local processes, and --scheduler for a cluster. Give one.")
    if folder and not check:
        check_writable(folder.parent if folder.is_file() else folder)
    if sources or stored_kind(path):
        if data or path.suffix.lower() == ".toml":
            raise InputError("A study names its own recordings, and --data is for a study alone.")
        study = audits.decoder_study(
            path,
            sources or (),
            xi=xi,
            budget_uv=budget_uv,
            spell=spell,
            repetitions=repetitions,
            trust_code=trust_code,
        )
    elif xi or budget_uv:
        raise InputError("A study sets its own budgets. Write xi or budget_uv under [[attacks]].")
    elif spell is not None or repetitions:
        raise InputError("A study has keys for this: repetitions, and spell under [[attacks]].")
    else:
        study = audits.read_study(path, data=data, trust_code=trust_code)
    if seed is not None:
        study = study.with_seed(seed)
    if check:
        _check(study, as_json)
        return
    if folder is None:
        raise InputError("Name a folder for the report with --out.")
    with _status_line() as on_status:
        results = audits.run_study(
            study,
            folder,
            jobs=jobs,
            scheduler=scheduler,
            network=network,
            device=device,
            on_status=on_status,
        )

    failures = results.run.failures
    warn(*results.data.notes, *(f"Could not {each.cell}. {each.error}" for each in failures))
    page = folder / "report.html"
    report(results.summary() | {"report": page}, as_json, [*_verdict(results), f"Wrote {page}"])
    if trace := next((failure.trace for failure in failures if failure.trace), None):
        raise Exit(report_fault(trace))
    raise Exit(EXIT_CODES[results.verdict.outcome])


def _check(study: "audits.Study", as_json: bool) -> None:
    found = audits.check_study(study)
    warn(*found["warnings"])
    if missing := found["to_download"]:
        line = (
            f"The study's keys and data sets are in order: {found['subjects']} subject(s). Its "
            f"recordings are not checked, since these are not downloaded yet: {listing(missing)}. "
            "The audit downloads them, and so does `neurojam dataset NAME`."
        )
        report(found, as_json, [line])
        return
    lines: list[RenderableType] = [
        f"The study is in order: {found['subjects']} subject(s), {found['recordings']} "
        f"recording(s), {found['cells']} cells, of which {found['decoders_to_train']} train a "
        "decoder."
    ]
    if screening := found["screening_trials"]:
        counts = listing(f"{count} of subject {name}" for name, count in screening.items())
        lines.append(f"The inclusion rule reads trials that are never tested: {counts}.")
    headings = ["protocol", "subject", "fold", "tested", "training", "validation", "test trials"]
    lines.append(table(headings, (list(map(str, each.values())) for each in found["splits"])))
    report(found, as_json, lines)


def describe_status(status: "RunStatus") -> str:
    text = f"{status.done} of {status.total} cells"
    if (seconds := status.seconds_left) and status.done < status.total:
        unit, size = next((unit, size) for unit, size, least in _UNITS if seconds > least)
        text += f", about {max(1, round(seconds / size))} {unit} left"
    return f"{text}: {status.note}" if status.note else text


@contextmanager
def _status_line() -> Iterator[Callable[["RunStatus"], None]]:
    """One line that is redrawn on a terminal, and a new line now and then in a log."""
    if err.is_terminal:
        with err.status("Reading the recordings") as line:
            yield lambda status: line.update(Text(describe_status(status)))
        return
    due, timed = 0.0, False

    def log(status: "RunStatus") -> None:
        nonlocal due, timed
        first_estimate = status.seconds_left is not None and not timed
        if time.monotonic() >= due or first_estimate or status.done == status.total:
            err.print(describe_status(status))
            due, timed = time.monotonic() + LINE_EVERY_S, timed or first_estimate

    yield log


def _verdict(results: "audits.Results") -> Iterator[RenderableType]:
    verdict, run = results.verdict, results.run
    yield strong(verdict.headline + (" (simulated EEG)" if results.data.simulated else ""))
    yield verdict.reason
    for finding in verdict.findings:
        protocol = audits.PROTOCOLS[finding.baseline.protocol]
        yield f"- {finding.baseline.decoder}, {protocol}. {finding.text}"
        if finding.strongest and (written := finding.strongest.speller):
            for name in ("meant", "clean", "attacked", "wanted"):
                if text := getattr(written, name):
                    yield Text(f"  {name:<9}{text}", no_wrap=True, overflow="ellipsis")
    if lines := results.proof_lines():
        yield table(["decoder", "added to", "budget", "clean", "attacked", "proven"], lines)
    yield from filter(
        None, [verdict.inclusion, results.tests_summary, verdict.caution, verdict.remedy]
    )
    for title, text in verdict.next_steps[:1]:
        yield f"Next: {title.lower()}. {text}"
    yield f"{run.n_computed} cells computed, {run.n_reused} reused."
