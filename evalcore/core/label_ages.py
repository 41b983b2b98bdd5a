"""The ages at which labels are counted. A label's age is the number of windows from its row's to its own."""

from collections.abc import Sequence
from functools import cache

from evalcore.core.calendar import Calendar

EXACT_AGES = 16
"""Beyond this, ages are rounded up, by at most a fifth, so that there are few of them however short a window is."""


@cache
def label_ages(calendar: Calendar, label_delay: int) -> tuple[int, ...]:
    """List the ages in order. The last is `label_delay`, rounded up."""
    last, ages = -(-label_delay // calendar.length), [0]
    while ages[-1] < last:
        ages.append(min(ages[-1] + (1 if ages[-1] < EXACT_AGES else ages[-1] // 5), last))
    return tuple(ages)


def with_later_edges(calendar: Calendar, edges: Sequence[int], windows: int) -> list[int]:
    """Extend windows' boundaries by so many more windows."""
    # Months and the days on which the clocks change can be longer than the usual length.
    later = calendar.edges(edges[-1] + 1, edges[-1] + (windows + windows // 8 + 2) * calendar.length)
    return [*edges, *later[:windows]]
