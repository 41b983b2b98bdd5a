"""A numeric feature's mean in a window, given only where it tells nothing of a few rows."""

import math
from collections.abc import Mapping

from evalcore.core.privacy import LEAST_NAMED_ROWS, may_be_named
from evalcore.warehouse.feature_counts import LARGEST_SUMMED, MISSING, FeatureCounter, Tally


def mean_of(tally: Tally) -> float | None:
    """The mean, unless it would tell of a few rows. Its digits give one row to 1% of the range at best."""
    if tally.present < LEAST_NAMED_ROWS or tally.total >= LARGEST_SUMMED * tally.present or _may_single_out(tally):
        return None
    if step := (max(tally.extremes) - min(tally.extremes)) / tally.present:
        return round(tally.total / tally.present, 1 - math.floor(math.log10(step)))
    return tally.extremes[0] if may_be_named(tally.present, tally.rows) else None


def count_most_alike(counter: FeatureCounter, found: Mapping[str, list[Tally]]) -> None:
    """Count the commonest value of those features whose bins leave it open whether a mean may be given."""
    numeric = [name for name in found if counter.sources.features[name] == "numeric"]
    for name, counted in counter.most_alike([name for name in numeric if any(map(_may_single_out, found[name]))]):
        for tally, each in zip(found[name], counted or (), strict=False):
            tally.most_alike = each.most_alike


def _may_single_out(tally: Tally) -> bool:
    """Whether all but a few rows may share a value, so that the mean would give the sum of those few.

    Equal values share a bin, so the fullest bin stands in for the commonest value where that was not counted.
    """
    if tally.present < LEAST_NAMED_ROWS or min(tally.extremes) == max(tally.extremes):
        return False
    alike = tally.most_alike or max(rows for code, rows in tally.counts.items() if code != MISSING)
    return tally.present - alike < LEAST_NAMED_ROWS
