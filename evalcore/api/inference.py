"""The kind of model and its classes, where the caller has not said."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from evalcore.api.columns import Coded
from evalcore.classes import binary_classes, declared_classes, several_classes, spelling
from evalcore.config.monitor import MOST_CLASSES
from evalcore.errors import InputError
from evalcore.kinds import BINARY, MULTICLASS, Kind

_ROWS_TO_TELL_BY = 2000
_MOST_WHOLE_CLASSES = 20
_MOST_VALUES = 1000


def _numbers(values: Collection[Any]) -> list[float] | None:
    """The distinct values that are not missing, or None if one is text."""
    try:
        return [float(plain) for plain in set(map(spelling, values)) if plain]
    except ValueError:
        return None


def has_fractions(column: "pd.Series[Any]") -> bool:
    """Whether it holds measurements, not classes."""
    numbers = _numbers(column.dropna().iloc[:_ROWS_TO_TELL_BY].unique()) or []
    return any(number % 1 > 0 for number in numbers)


def kind_of_values(actual: Coded, predicted: Coded) -> Kind:
    """For predictions with no fractions. Many whole numbers may be classes or counts, so they are refused."""
    values = [*actual.values, *predicted.values]
    if len(values) <= 2 * _MOST_VALUES:
        found = len({*actual.names, *predicted.names})
        if found <= 2:
            return BINARY
        if found <= _MOST_WHOLE_CLASSES or _numbers(values) is None:
            return MULTICLASS
    raise InputError("so many different values may be classes or amounts: set `kind` to multiclass or regression")


def classes_of(
    kind: Kind, positive: object | None, declared: Sequence[object] | None, actual: Coded, predicted: Coded | None
) -> tuple[str, ...]:
    for key, column in (("actual", actual), ("predicted", predicted)):
        if column and len(column.values) > _MOST_VALUES:
            raise InputError(
                f"`{key}` holds {len(column.values) - 1:,} different values, too many for classes. "
                "Give probabilities as `score`, and for amounts set `kind` to regression."
            )
    found = actual.names, predicted.names if predicted else {}
    if kind.has_positive:
        if declared and len(declared) != 2:
            raise InputError("a binary model has two `classes`. For more, set `kind` to multiclass.")
        return binary_classes(positive, declared, *found)
    classes = declared_classes(declared) if declared else several_classes(*found)
    if len(classes) > MOST_CLASSES:
        raise InputError(f"there are {len(classes):,} classes, and the most is {MOST_CLASSES}")
    return classes
