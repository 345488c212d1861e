"""All that a study found, and its forms as JSON and as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

from ...core import Summarised, find_name, listing
from ...core.measures import Estimate
from ..cells import Condition, Output
from ..engine import StudyRun, environment
from ..evaluation_result import STATES
from ..study import Study, StudyData
from .breaking import BreakingPoint
from .comparisons import Comparison, what_the_tests_show
from .defences import DefenceResult, best_defences
from .gates import Check
from .inclusion import Screening, cohorts_of
from .proofs import DecoderProof
from .rows import Baseline, Decided, Row, as_columns, condition_fields, smallest_budgets
from .verdict import Verdict
from .wording import CHARACTER_MEASURES, MEASURE_NAMES

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Results(Summarised):
    """What ``run_study`` found.

    Attributes:
        verdict: The outcome, with its headline, its reason and the next steps.
        breaking_points: One for each subject of each decoder that is above chance.
        proofs: What is proven of each decoder, or why nothing is.
        screenings: Whether each subject meets the inclusion rule, if the study has one.
        baselines: Each decoder's measures with nothing added.
        rows: For each condition, the means over subjects and then each subject.
        defences: Each defended decoder and its twin, under the worst adaptive attack.
        comparisons: The paired tests over subjects.
        checks: Each gate on each row that it judges.
        notes: What reading and training set aside.
    """

    study: Study
    data: StudyData
    run: StudyRun
    screenings: Sequence[Screening]
    baselines: Sequence[Baseline]
    rows: Sequence[Row]
    decided: Mapping[Row, Decided]
    analyses: Mapping[Condition, Output]  # of the templates that the report draws
    breaking_points: Sequence[BreakingPoint]
    proofs: Sequence[DecoderProof]
    defences: Sequence[DefenceResult]
    comparisons: Sequence[Comparison]
    checks: Sequence[Check]
    verdict: Verdict
    notes: Sequence[str]

    @property
    def cohorts(self) -> dict[str, tuple[str, ...]]:
        """The subjects of each kind of mean: those `included` by a rule, if any are, and `all`."""
        return cohorts_of(self.study, self.screenings)

    @property
    def leading(self) -> str:
        """The kind of mean that the verdict and the figures show."""
        return next(iter(self.cohorts))

    @property
    def distinct_means(self) -> list[str]:
        """The leading kind, and `all` if that is over more subjects."""
        return list(self.cohorts)[: len(set(self.cohorts.values()))]

    @property
    def means(self) -> list[Row]:
        """The rows that are the leading means over subjects."""
        leading = self.leading
        return [row for row in self.rows if row.mean_of == leading]

    @property
    def tests_summary(self) -> str:
        """What the paired tests of the leading means show. Empty if there are none."""
        leading = self.leading
        return what_the_tests_show([each for each in self.comparisons if each.mean_of == leading])

    @property
    def frequencies(self) -> dict[str, float]:
        """The hertz of each class that is a flickering target."""
        specs = (spec for own in self.data.specs.values() for spec in own.values())
        return {name: hertz for spec in specs for name, hertz in spec.frequencies.items()}

    @property
    def caveat(self) -> str:
        """What must stay with a figure that is taken out of the report. Empty for real data."""
        facts = {
            "Simulated EEG.": self.data.simulated,
            "Shuffled labels.": self.study.shuffle_labels,
        }
        return " ".join(text for text, holds in facts.items() if holds)

    def proven(self, row: Row) -> Estimate | None:
        """The least accuracy that any signal within a row's budget can leave, if that is proven."""
        return next((each.by_row[row] for each in self.proofs if row in each.by_row), None)

    def proof_lines(self) -> list[list[str]]:
        """For a terminal: each proven budget of the leading means, with its accuracies."""
        brackets = (each for proof in self.proofs for each in proof.budgets)
        several = len(self.study.protocols) > 1
        return [each.line(several) for each in brackets if each.row.mean_of == self.leading]

    def _facts(self) -> dict[str, object]:
        return {
            "Study": self.study.title,
            "Verdict": self.verdict.headline,
            "Decoders": listing(each.name for each in self.study.decoders),
            "Subjects": len(self.data.subjects),
            "Note": self.caveat or None,
            "First error": next((each.error for each in self.run.failures), None),
        }

    def summary(self) -> dict[str, Any]:
        """The verdict and how it came about, without the rows: what ``audit --json`` prints."""
        best = best_defences(self.defences)
        return {
            "title": self.study.title,
            "verdict": self.verdict.outcome,
            "headline": self.verdict.headline,
            "reason": self.verdict.reason,
            "remedy": self.verdict.remedy or None,
            "caution": self.verdict.caution or None,
            "breaking_points": [each.model_dump() for each in self.breaking_points],
            "proofs": [each.model_dump() for each in self.proofs],
            "next_steps": [f"{title}. {text}" for title, text in self.verdict.next_steps],
            "simulated": self.data.simulated,
            "shuffled_labels": self.study.shuffle_labels,
            "inclusion": self._inclusion(),
            "decoders": [each.model_dump() for each in self.baselines],
            "defences": [each.model_dump() | {"best": each in best} for each in self.defences],
            "comparisons": [each.model_dump() for each in self.comparisons],
            "gates": [each.model_dump() for each in self.checks],
            "failures": [{"cell": each.cell, "error": each.error} for each in self.run.failures],
            "cells": {
                "computed": self.run.n_computed,
                "reused": self.run.n_reused,
                "failed": len(self.run.failures),
                "skipped": self.run.n_skipped,
                "cpu_seconds": round(self.run.cpu_seconds, 1),
            },
        }

    def _inclusion(self) -> dict[str, Any] | None:
        if not (rule := self.study.inclusion):
            return None
        return rule.model_dump() | {"subjects": [each.model_dump() for each in self.screenings]}

    def to_json(self) -> dict[str, Any]:
        """Every figure: the content of results.json."""
        smallest = smallest_budgets(self.rows, self.study.rate)
        return {
            "format": FORMAT_VERSION,
            **self.summary(),
            "classes": self.study.classes,
            "frequencies": self.frequencies or None,
            "intervals": self.study.interval_over(len(self.cohorts[self.leading])),
            "rows": [{"row": n, **row.model_dump()} for n, row in enumerate(self.rows, 1)],
            "smallest_budgets": [each.model_dump() for each in smallest],
            "notes": self.notes,
            "versions": environment(),
            "seeds": self.study.seeds,
            "recordings": [
                {"subject": subject, "name": each.name, "sha256": each.digest, "n_times": each.stop}
                for subject, sources in self.data.sources.items()
                for each in sources
            ],
            "decoder_files": [
                {"subject": subject, "decoder": name, "name": file.name, "sha256": file.digest}
                for subject, files in self.data.files.items()
                for name, file in files.items()
            ],
            "study": self.study.text,
        }

    def records(self) -> list[dict[str, Any]]:
        """Each row as flat values, under the headings of summary.csv."""
        records = []
        included = {each.subject: each.included for each in self.screenings}
        is_speller = self.study.paradigm.speller is not None
        names = MEASURE_NAMES | CHARACTER_MEASURES if is_speller else MEASURE_NAMES
        for number, row in enumerate(self.rows, 1):
            record = {"row": number, "subject": row.subject, **condition_fields(row.condition)}
            if isinstance(record["electrodes"], tuple):
                record["electrodes"] = " ".join(record["electrodes"])
            record |= {"n_test_trials": row.n_trials, "valid": row.valid}
            record |= {"max_uv": row.max_uv, "spr_db": row.spr_db}
            for state, name in product(STATES, names):
                record |= as_columns(f"{state}_{name}", getattr(row, state).get(name))
            if row.speller:
                record["spell"] = record.pop("spell", None)
                record |= row.speller.model_dump(include={"n_characters", "n_left_out", "n_texts"})
            record |= {
                "mean_of": row.mean_of,
                "n_subjects": len(row.subjects) or 1,
                "included": included.get(row.subject or ""),
                "max_uv_subject": row.max_uv_subject,
                "least_max_uv": row.least_max_uv,
            }
            records.append(record | as_columns("proven", self.proven(row)))
        return records

    def sheets(self) -> dict[str, list[dict[str, Any]]]:
        """The lines of summary.csv, comparisons.csv and inclusion.csv, by those names' stems."""
        return {
            "summary": self.records(),
            "comparisons": [each.record() for each in self.comparisons],
            "inclusion": [each.model_dump() for each in self.screenings],
        }

    def to_frame(self, table: str = "summary") -> "DataFrame":
        """A pandas data frame with the rows and columns of one of the CSV files.

        Args:
            table: `summary`, `comparisons` or `inclusion`.
        """
        from pandas import DataFrame

        sheets = self.sheets()
        return DataFrame(sheets[find_name("table", table, sheets)])
