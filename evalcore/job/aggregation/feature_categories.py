"""A categorical feature's values, sorted into those that the baseline names, its rare ones, and unseen ones."""

from collections import Counter
from dataclasses import replace

from evalcore.checks.features import FeatureCounts, FeatureReference
from evalcore.core.privacy import LEAST_NAMED_ROWS, least_named_rows, may_be_named
from evalcore.warehouse.feature_counts import MISSING, Tally

MOST_CATEGORIES = 1000
"""A column with more values in the baseline is like an id: only its commonest values are followed."""
_LONGEST_NAMED = 200
_SURELY_NOT_RARE = 5
"""A category with this many times the share that a rare one could have had is taken not to have been among them."""


def with_categories(reference: FeatureReference, tally: Tally) -> FeatureReference:
    """The reference with the categories of the baseline's tally."""
    values = _categories(tally)
    ranked = sorted(values, key=lambda value: (-values[value], value))
    named = [value for value in ranked if _can_be_named(value, values[value], tally.rows)]
    counts, present = [values[value] for value in named], tally.present
    reference = replace(reference, categories=named, counts=[*counts, present - sum(counts)], rare_categories=None)
    if values.total() < present:
        return reference
    return replace(reference, rare_categories=len(values) - len(named), singletons=list(values.values()).count(1))


def rare_categories(tally: Tally, reference: FeatureReference) -> frozenset[str] | None:
    """The categories that the reference does not name, from a new read of its rows; None if some of them are gone.

    A reload may have rewritten those rows, and a value that it has made common is not one that the baseline knew.
    """
    values = _categories(tally)
    found = frozenset(values.keys() - reference.categories - _surely_unseen(values, tally.rows, reference).keys())
    return found if len(found) >= (reference.rare_categories or 0) else None


def in_categories(
    counts: FeatureCounts, tally: Tally, reference: FeatureReference, rare: frozenset[str] | None
) -> FeatureCounts:
    """Where the baseline's rare categories are not known, only one far too common to be among them is unseen."""
    values = _categories(tally)
    is_constant = len(values) == 1
    named = [values.pop(category, 0) for category in reference.categories]
    others = counts.present - sum(named)
    is_exact = rare is not None or reference.rare_categories == 0
    if is_exact:
        others_seen = sum(values.pop(category) for category in (rare or frozenset()) & values.keys())
        outside = others - others_seen
    else:
        values = _surely_unseen(values, counts.rows, reference)
        outside = values.total()
    commonest = next((value for value, rows in values.most_common(1) if _can_be_named(value, rows, counts.rows)), None)
    return replace(
        counts,
        layout=reference.layout,
        counts=[*named, others],
        outside=outside,
        commonest_unseen=commonest,
        is_lower_bound=bool(others) and not is_exact,
        is_constant=is_constant,
    )


def _surely_unseen(values: Counter[str], total: int, reference: FeatureReference) -> Counter[str]:
    """Those of these values, of `total` rows, that are far too common for the reference to have left them unnamed.

    A text that cannot be stored is unnamed however common it is, so it may have had all the rows of the last bin.
    """

    def is_too_common(value: str, rows: int) -> bool:
        unnamed_rows = reference.counts[-1]
        most_before = min(least_named_rows(reference.rows), unnamed_rows) if _can_be_stored(value) else unnamed_rows
        return rows >= max(_SURELY_NOT_RARE * most_before / reference.rows * total, LEAST_NAMED_ROWS)

    return Counter({value: rows for value, rows in values.items() if is_too_common(value, rows)})


def _categories(tally: Tally) -> Counter[str]:
    """The rows of each value. The spellings of a boolean are one, as a file and a warehouse may differ in them."""
    found = Counter[str]()
    for value, rows in tally.counts.items():
        if value != MISSING:
            found[value.lower() if value.lower() in ("true", "false") else value] += rows
    return found


def _can_be_named(category: str, rows: int, total: int) -> bool:
    return may_be_named(rows, total) and _can_be_stored(category)


def _can_be_stored(category: str) -> bool:
    return len(category) <= _LONGEST_NAMED and "\0" not in category
