"""Great Expectations, run on a table with a row for each window."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.data_context.data_context.ephemeral_data_context import EphemeralDataContext
from great_expectations.data_context.types.base import DataContextConfig, InMemoryStoreBackendDefaults
from great_expectations.exceptions.exceptions import DataContextRequiredError
from great_expectations.expectations import Expectation

from evalcore.core.errors import InputError, nearest
from evalcore.quality import built_in


def _context_config() -> DataContextConfig:
    quiet: Any = {"globally": False}
    return DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(), analytics_enabled=False, progress_bars=quiet
    )


def set_current_context() -> None:
    """Give this process a current data context, in memory. Validation needs there to be one, but does not use it."""
    gx.get_context(project_config=_context_config(), mode="ephemeral")


@cache
def _batch_definition() -> BatchDefinition[Any]:
    # Built directly, because `get_context` would replace the current context, which may be the user's.
    source = EphemeralDataContext(_context_config()).data_sources.add_pandas("evalcore")
    return source.add_dataframe_asset("profile").add_batch_definition_whole_dataframe("windows")


def _classes(base: type[Expectation] = Expectation) -> dict[str, type[Expectation]]:
    """Return the expectations that this process has defined, by type: the library's, ours, and any of the user's."""
    found: dict[str, type[Expectation]] = {}
    for each in base.__subclasses__():
        found |= ({each.expectation_type: each} if each.expectation_type else {}) | _classes(each)
    return found


def judges_each_row(expectation: type[Expectation]) -> bool:
    """Whether it is about columns and takes `mostly`, which is the share of rows that must pass."""
    arguments = expectation.__fields__.keys()
    return "mostly" in arguments and not arguments.isdisjoint({"column", "column_A", "column_list"})


def knows(types: Sequence[str]) -> bool:
    """Whether every one of these expectation types is defined in this process."""
    return set(types) <= _classes().keys()


def failing_rows(
    columns: Mapping[str, Sequence[float]], checks: Mapping[str, tuple[str, dict[str, Any]]]
) -> dict[str, list[int]]:
    """For each named check, which is an expectation's type and arguments, the indexes of the rows that fail it."""
    classes = _classes()
    suite = gx.ExpectationSuite("evalcore", [_expectation(classes, name, *check) for name, check in checks.items()])
    batch = _batch_definition().get_batch({"dataframe": pd.DataFrame(columns)})
    try:
        results = batch.validate(suite, result_format="COMPLETE").results
    except DataContextRequiredError:
        set_current_context()
        return failing_rows(columns, checks)
    failing = {}
    for result in results:
        name = (result.expectation.meta or {})["check"]  # results come back in another order
        if "element_count" not in result.result:  # an expectation that raised looks like one that failed
            reports = [result.exception_info, *result.exception_info.values()]
            messages = [each.get("exception_message") for each in reports if hasattr(each, "get")]
            raise InputError(f"`expectations`: {name} could not be run: {next(filter(None, messages))}")
        failing[name] = list(result.result.get("unexpected_index_list") or [])
    return failing


def _expectation(
    classes: Mapping[str, type[Expectation]], name: str, kind: str, arguments: dict[str, Any]
) -> Expectation:
    if kind not in classes or not judges_each_row(classes[kind]):
        theirs = {kind: each for kind, each in classes.items() if each.__module__ != built_in.__name__}
        per_row = sorted(kind for kind, each in theirs.items() if judges_each_row(each))
        raise InputError(
            f"`expectations`: '{kind}' is not an expectation that judges each row, and here a row is a window. "
            + nearest(kind, per_row)
        )
    arguments = arguments | {"meta": {"check": name}}
    try:
        return classes[kind](**arguments)
    except Exception as error:  # each expectation raises a type of its own
        raise InputError(f"`expectations`: {kind}: {' '.join(str(error).split())}") from None
