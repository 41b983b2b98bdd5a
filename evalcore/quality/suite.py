"""The data checks as a Great Expectations suite. It runs on a table with one row for each window, and is cheap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evalcore.checks.data import DataBounds, DataCheckResult, data_check_results
from evalcore.checks.summary import WindowSummary, profile_column
from evalcore.config.monitor import OwnExpectation
from evalcore.core.errors import InputError, nearest
from evalcore.core.features import FEATURE_FIGURES, profile_name
from evalcore.core.verdict import Held
from evalcore.metrics.arrays import Floats
from evalcore.quality.worker import failing_rows

_BUILT_IN = "evalcore: "  # keeps our expectations apart from the user's, which may be named for their types
_ACROSS_ROWS = {
    "expect_column_value_z_scores_to_be_less_than",
    "expect_column_values_to_be_decreasing",
    "expect_column_values_to_be_increasing",
    "expect_column_values_to_be_unique",
    "expect_compound_columns_to_be_unique",
}
"""These judge a row by the others, which here are whichever windows happen to be in one batch."""
NOT_ALONE = "it compares windows with each other, and each window is judged alone"


def compares_windows(expectation: OwnExpectation) -> bool:
    """Whether its verdict on a window would depend on the other windows, so that it can give none."""
    return expectation.type in _ACROSS_ROWS


def validate(
    bounds: DataBounds, summaries: Sequence[WindowSummary], own: Sequence[OwnExpectation], features: Sequence[str] = ()
) -> list[list[DataCheckResult]]:
    """For each window, return the result of each built-in data check and then of each of the user's expectations."""
    names = [each.check_name for each in own]
    if len(set(names)) < len(own) or set(names) & set(bounds.checks):
        raise InputError("`expectations`: two checks have one name. Give each its own `name`.")
    columns: dict[str, Floats] = {name: profile_column(summaries, name) for name in _read_by(own, summaries, features)}
    checks: dict[str, tuple[str, dict[str, Any]]] = {}
    for bound in (bound for check in bounds.checks.values() for bound in check):
        # An expectation costs the same however few windows it has to judge, so one that has none is left out.
        if not all(np.isnan(values).all() for values in bound.learned.values()):
            columns |= {name: profile_column(summaries, name) for name in bound.observed} | bound.learned
            checks[_BUILT_IN + bound.expectation] = bound.expectation, bound.arguments
    for each in own:
        checks[each.check_name] = each.type, {"severity": "critical" if each.blocks else "warning"} | each.kwargs
    failed = {name: set(rows) for name, rows in failing_rows(columns, checks).items()} if checks else {}
    built_in = {name.removeprefix(_BUILT_IN): rows for name, rows in failed.items() if name not in names}
    results = data_check_results(bounds, built_in, summaries)
    for expectation in own:
        for index, (window, summary) in enumerate(zip(results, summaries, strict=True)):
            window.append(_own_result(expectation, summary.profile, index in failed[expectation.check_name]))
    return results


def _read_by(own: Sequence[OwnExpectation], summaries: Sequence[WindowSummary], features: Sequence[str]) -> list[str]:
    """Return the profile's columns that the user's expectations may read, and refuse any that it does not have.

    Of the features' thousands of columns only those that are named are taken, unless an expectation can read others.
    """
    if not own:
        return []
    # These are not taken from the profiles: a window that was stored before a feature was added lacks its columns.
    of_features = [profile_name(name, figure) for name in features for figure in FEATURE_FIGURES]
    general = [name for name in summaries[0].profile | summaries[-1].profile if "." not in name]
    named = [column for each in own for column in each.columns]
    for column in sorted(set(named) - {*general, *of_features}):
        raise InputError(
            f"`expectations`: a window's profile has no column '{column}'. {_hint(column, general, features)}"
        )
    reads_others = any(not each.columns or each.kwargs.get("row_condition") for each in own)
    return general + (of_features if reads_others else named)


def _hint(column: str, general: Sequence[str], features: Sequence[str]) -> str:
    """Suggest the nearest column, and say which there are."""
    close = nearest(column, [*general, *(profile_name(name, FEATURE_FIGURES[0]) for name in features)])
    if column in features:
        close = f"Did you mean '{profile_name(column, FEATURE_FIGURES[0])}'?"
    listed = [*general, *(profile_name("FEATURE", figure) for figure in FEATURE_FIGURES if features)]
    return (f"{close} " if close.startswith("Did") else "") + f"It has: {', '.join(listed)}."


def _own_result(expectation: OwnExpectation, profile: Mapping[str, float | None], fails: bool) -> DataCheckResult:
    name, values = expectation.check_name, {column: profile.get(column) for column in expectation.columns}
    if compares_windows(expectation):
        return DataCheckResult(name, None, NOT_ALONE)
    # The library skips a NULL in one column unless NULL is what it tests for, but fails a NULL among several.
    if None in values.values() and not (fails and (len(values) == 1 or "ignore_row_if" in expectation.kwargs)):
        return DataCheckResult(name, None, "undefined in this window")
    if not fails:
        return DataCheckResult(name, True)
    seen = ", ".join(f"{column} = {'NULL' if value is None else f'{value:,.6g}'}" for column, value in values.items())
    holds = Held.ALL if expectation.blocks else Held.NONE
    expected = f". Expected: {description}" if (description := expectation.kwargs.get("description")) else ""
    return DataCheckResult(name, False, f"{name} failed with {seen}{expected}", holds, expectation.blocks)
