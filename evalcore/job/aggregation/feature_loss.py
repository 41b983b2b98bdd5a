"""Whether a new read of the same rows has lost a feature's values, as when a reload erases or redacts them."""

from evalcore.checks.features import FeatureCounts
from evalcore.core.privacy import LEAST_NAMED_ROWS
from evalcore.store.counts import MOST_LOST_SHARE


def has_lost(before: FeatureCounts, now: FeatureCounts, most_lost: float = MOST_LOST_SHARE) -> bool:
    """Whether over that share of the values is gone, or all have been overwritten where they varied."""
    return lost_values(before, now) > most_lost * (before.present + before.lost) or _is_all_overwritten(before, now)


def lost_values(before: FeatureCounts, now: FeatureCounts) -> int:
    """How many values have been erased or overwritten since the richest read. Small losses must not add up unseen."""
    erased = min(before.present - now.present, now.missing - before.missing)
    returned = min(now.present - before.present, before.missing - now.missing)
    return max(before.lost + max(erased, 0) - max(returned, 0), 0) + _overwritten(before, now)


def _overwritten(before: FeatureCounts, now: FeatureCounts) -> int:
    """The values that several bins have lost to a single one. A repair moves them the other way, or into range."""
    if now.layout != before.layout:
        return 0
    changes = [has - had for has, had in zip(now.counts, before.counts, strict=True)]
    gains, losses = [each for each in changes if each > 0], [-each for each in changes if each < 0]
    if len(gains) != 1 or len(losses) < 2:
        return 0
    return max(min(gains[0], sum(losses)) - max(before.outside - now.outside, 0), 0)


def _is_all_overwritten(before: FeatureCounts, now: FeatureCounts) -> bool:
    """Whether all values now lie in one place (at 0, outside the baseline's, or in a bin) where many did not.

    A sound feature may have one value all day. So it is a repair, and no loss, if a value that the baseline knows
    takes the place of a single default, or of values that the baseline lacks.
    """
    if not before.present or now.present < LEAST_NAMED_ROWS:
        return False
    least = MOST_LOST_SHARE * before.present
    if not now.counts or now.layout != before.layout:  # there are no bins to compare
        varied = before.present - max(before.counts) > least if before.counts else before.is_constant is False
        return varied and bool(now.is_constant)
    has, had = ([each.zeros, each.outside, *each.counts] for each in (now, before))
    moved = max((before.present - then for rows, then in zip(has, had, strict=True) if rows == now.present), default=0)
    if not now.outside:
        was_uniform = max(had) == before.present and now.zeros < now.present
        moved = 0 if was_uniform else moved - before.outside
    return moved > least
