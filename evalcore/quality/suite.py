"""A Great Expectations suite over the profile of the windows: a row a window, so its cost does not grow with rows."""

import os
import threading
from collections.abc import Sequence
from typing import Any

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

import numpy as np
import pandas as pd
from great_expectations import ExpectationSuite
from great_expectations.core.batch import Batch
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.core.expect_column_pair_values_a_to_be_greater_than_b import (
    ExpectColumnPairValuesAToBeGreaterThanB,
)
from great_expectations.expectations.expectation import (
    ColumnMapExpectation,
    ColumnPairMapExpectation,
    MulticolumnMapExpectation,
)
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl, list_registered_expectation_implementations
from great_expectations.validator.validator import Validator

from evalcore.checks.data import DataBounds, Outcome, outcomes
from evalcore.checks.summary import Summary
from evalcore.config.monitor import OwnExpectation
from evalcore.errors import InputError, nearest
from evalcore.metrics.arrays import Mask
from evalcore.verdict import Held

_PER_ROW = (ColumnMapExpectation, ColumnPairMapExpectation, MulticolumnMapExpectation)
_ONE_AT_A_TIME = threading.Lock()  # Great Expectations keeps state in its modules


def validate(bounds: DataBounds, summaries: Sequence[Summary], own: Sequence[OwnExpectation]) -> list[list[Outcome]]:
    """Per window, the outcome of each built-in expectation and then of the user's own."""
    profile = pd.DataFrame([summary.profile for summary in summaries], dtype=float)
    users = {_name(each): _configuration(each, list(profile.columns)) for each in own}
    if len(users) < len(own):
        raise InputError("`expectations`: two have one name. Give each its own `name`.")
    suite = {}
    for name, bound in bounds.checks.items():
        profile[f"{name}_larger"], profile[f"{name}_smaller"] = bound.larger, bound.smaller
        suite[name] = ExpectColumnPairValuesAToBeGreaterThanB(
            column_A=f"{name}_larger",
            column_B=f"{name}_smaller",
            or_equal=True,
            ignore_row_if="either_value_is_missing",
        ).configuration
    failed = _failures(profile, suite | users)
    found = outcomes(bounds, failed, summaries)
    for expectation in own:
        for at, window in enumerate(found):
            window.append(_own_outcome(expectation, profile.iloc[at], failed[_name(expectation)][at]))
    return found


def _name(expectation: OwnExpectation) -> str:
    return expectation.name or ":".join([expectation.type, *expectation.columns])[:200]


def _configuration(expectation: OwnExpectation, columns: list[str]) -> ExpectationConfiguration:
    per_row = [
        name
        for name in list_registered_expectation_implementations()
        if issubclass(get_expectation_impl(name), _PER_ROW)
    ]
    if expectation.type not in per_row:
        raise InputError(
            f"`expectations`: '{expectation.type}' is not an expectation that judges each row, and here a row is a "
            f"window. {nearest(expectation.type, per_row)}"
        )
    for column in set(expectation.columns) - set(columns):
        raise InputError(f"`expectations`: a window's profile has no column '{column}'. It has: {', '.join(columns)}.")
    try:
        return get_expectation_impl(expectation.type)(**expectation.kwargs).configuration
    except Exception as error:  # each expectation raises a type of its own
        raise InputError(f"`expectations`: {expectation.type}: {' '.join(str(error).split())}") from None


def _failures(profile: pd.DataFrame, suite: dict[str, ExpectationConfiguration]) -> dict[str, Mask]:
    for name, configuration in suite.items():
        configuration.meta = {"check": name}  # results come back in another order
    # No data context: making one would replace the process's current one, which may be the user's.
    with _ONE_AT_A_TIME:
        validator = Validator(PandasExecutionEngine(), batches=[Batch(data=profile)])  # type: ignore[arg-type]
        validator.metrics_calculator.show_progress_bars = False
        expectations = ExpectationSuite("evalcore", expectations=list(suite.values()))
        options: dict[str, Any] = {"result_format": {"result_format": "COMPLETE"}, "catch_exceptions": True}
        results = validator.graph_validate(expectations.expectation_configurations, runtime_configuration=options)
    failed = {}
    for result in results:
        assert result.expectation_config is not None
        name = result.expectation_config.meta["check"]
        if "element_count" not in result.result:
            problems = [result.exception_info, *result.exception_info.values()]
            said = next(
                each["exception_message"] for each in problems if hasattr(each, "get") and each.get("exception_message")
            )
            raise InputError(f"`expectations`: {name} could not be run: {said}")
        failed[name] = np.isin(profile.index, result.result.get("unexpected_index_list") or [])
    return failed


def _own_outcome(expectation: OwnExpectation, window: "pd.Series[float]", fails: bool) -> Outcome:
    name, values = _name(expectation), window[expectation.columns]
    if not fails:
        return Outcome(name, None, "undefined in this window") if values.isna().any() else Outcome(name, True)
    seen = ", ".join(f"{column} = {value:,.6g}" for column, value in values.items())
    return Outcome(
        name, False, f"{name} failed with {seen}", Held.ALL if expectation.blocks else Held.NONE, expectation.blocks
    )
