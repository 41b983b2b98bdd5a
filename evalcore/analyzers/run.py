"""Runs the analyzers: from rows to their states, and from those to metrics and table rows."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from evalcore.analyzers.base import CLASSIFIERS, Analysis, States, Tables, analyzers_for
from evalcore.analyzers.estimated_error import EstimatedErrorAnalyzer
from evalcore.metrics.arrays import Ints, Mask
from evalcore.metrics.context import MetricContext
from evalcore.metrics.sample import Entries, Sample
from evalcore.metrics.score_reference import ScoreReference, fit_score_reference
from evalcore.metrics.scores import ScoreColumn
from evalcore.metrics.table import MetricTable, MetricTableBuilder


def _score_columns(kind: str, sample: Sample) -> list[tuple[Entries, int | None]]:
    """Return each score column with the class that it speaks for. A regression has its predictions, and no class."""
    if kind in CLASSIFIERS:
        return list(zip(sample.scored, sample.scored_classes, strict=True))
    return [(replace(sample.outcomes, score=sample.outcomes.predicted), None)]


def fit_score_references(kind: str, baseline: Sample) -> tuple[ScoreReference, ...]:
    """Describe each score column of the baseline: its bins for drift, and its calibration."""
    references = tuple(fit_score_reference(*column) for column in _score_columns(kind, baseline))
    return references if kind in CLASSIFIERS else (EstimatedErrorAnalyzer(kind).fit(references[0], baseline.outcomes),)


# A metric comes out undefined as 0/0, so NumPy's warnings are off here and in `compute_metrics`.
@np.errstate(all="ignore")
def compute_states(kind: str, sample: Sample, context: MetricContext, labelled_only: bool = False) -> States:
    """Reduce the rows with every analyzer that applies, or with only those that need labels."""
    analyzers = [each for each in analyzers_for(kind) if each.needs_labels or not labelled_only]
    analyzers = [each for each in analyzers if each.applies(sample, context)]
    columns: dict[Any, list[Any]] = {each: [] for each in analyzers if each.needs_scores}
    for index, (entries, positive) in enumerate(_score_columns(kind, sample) if columns else ()):
        column = ScoreColumn(entries, positive, context.score_references[index] if context.score_references else None)
        for analyzer, states in columns.items():
            states.append(analyzer.column_state(column, context))
        del column  # frees its sorted copies before more rows are sorted
    return States(kind, {type(each): each.compute_state(sample, columns.pop(each, []), context) for each in analyzers})


def align_segments(states: States, whole: Ints) -> States:
    """Call `Analyzer.align_segments` on every state."""
    return States(states.kind, {type(each): each.align_segments(state, whole) for each, state in states.items()})


def add_metrics(table: MetricTableBuilder, analysis: Analysis) -> None:
    for analyzer, state in analysis.states.items():
        section = table.section(needs_labels=analyzer.needs_labels, uses_predicted_class=analyzer.uses_predicted_class)
        analyzer.add_metrics(section, state, analysis)


@np.errstate(all="ignore")
def compute_metrics(analysis: Analysis, empty: Mask) -> MetricTable:
    """Compute every metric of every group. `empty` marks the groups that have no rows at all."""
    table = MetricTableBuilder(len(empty)).undefined_where(empty, "no rows")
    add_metrics(table, analysis)
    return table.build(check for analyzer, _ in analysis.states.items() for check in analyzer.checks)


@np.errstate(all="ignore")
def table_rows(analysis: Analysis, whole: Ints) -> Tables:
    """Collect every analyzer's rows for the reporting tables. `whole` lists the groups that are whole windows."""
    tables: Tables = defaultdict(list)
    for analyzer, state in analysis.states.items():
        analyzer.add_table_rows(tables, state, analysis, whole)
    return tables
