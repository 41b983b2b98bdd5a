"""The second step: scan a batch's windows and keep a small state of each, so that no rows outlive the step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evalcore.errors import listing
from evalcore.job.due import Work, edges_of, merged
from evalcore.job.overlapping import THREADS, map_ahead
from evalcore.metrics.arrays import Floats, Ints, Mask, combine
from evalcore.metrics.evaluation import Recipe, summarise
from evalcore.metrics.state import Context, State
from evalcore.names import ALL, Segment
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.scan import Piece, Scan, scan
from evalcore.warehouse.selection import Scope

_NAMED_IN = {"actual": "n_unknown_labels", "predicted": "n_missing_predictions"}


@dataclass(frozen=True)
class Pulled:
    """A group is a window, or its part with one segment value. They are in window order, each whole window first."""

    windows: Ints
    """Each group's window, as an index into its batch."""
    segments: list[Segment]
    counts: Floats
    state: State
    notes: dict[int, dict[str, str]]
    approximate: bool

    @property
    def whole(self) -> Mask:
        return np.array([column == ALL for column, _ in self.segments])


def reduce_scans(recipe: Recipe, scans: Sequence[tuple[int, Scan]], context: Context) -> Pulled:
    """Each scan comes with the index of its first window."""
    windows, segments, counts, states = [], list[Segment](), [], []
    notes: dict[int, dict[str, str]] = {}

    def reduce(piece: Piece) -> tuple[Ints, list[Segment], Floats, State]:
        return piece.windows, piece.segments, piece.counts, summarise(recipe, piece.sample, context)

    for first, found in scans:
        for at, parts, rows, state in map_ahead(reduce, found.pieces, THREADS, ahead=THREADS):
            windows.append(at + first)
            segments += parts
            counts.append(rows)
            states.append(state)
        for column, count in _NAMED_IN.items():
            for index, values in enumerate(found.strange.get(column, ()), first):
                if values:
                    notes.setdefault(index, {})[count] = _named(values)
    order = np.concatenate(windows).argsort(kind="stable")
    state = combine(lambda arrays: np.concatenate(arrays)[order], states)
    approximate = any(found.approximate for _, found in scans)
    pulled = Pulled(
        np.concatenate(windows)[order],
        [segments[at] for at in order],
        np.concatenate(counts)[order],
        state,
        notes,
        approximate,
    )
    its_whole_window = np.flatnonzero(pulled.whole)[np.cumsum(pulled.whole) - 1]
    return replace(pulled, state=_probabilities_by_window(state, its_whole_window))


def _named(values: Counter[str]) -> str:
    return listing([value[:60] for value in sorted(values, key=lambda value: (-values[value], value))], 5)


def _probabilities_by_window(state: State, whole: Ints) -> State:
    """Scores of 0 to 100 are not probabilities, even in a segment where all happen to be below 1."""
    calibration = state.calibration and replace(state.calibration, probabilities=state.calibration.probabilities[whole])
    return replace(
        state,
        calibration=calibration,
        challenger=state.challenger and _probabilities_by_window(state.challenger, whole),
    )


def pull_windows(feed: Feed, work: Sequence[Work], care: Scope, context: Context) -> Pulled | None:
    """None where no window needs a scan."""
    starts = [each.start for each in work]
    scans = []
    for start, end in merged(each.span for each in work if each.scan):
        inside = [each for each in work if start <= each.start < end]
        scope = replace(care, edges=edges_of(inside))
        scans.append((starts.index(start), scan(feed, scope, context.classes, sum(each.rows for each in inside))))
    return reduce_scans(feed.monitor.model_kind.recipe, scans, context) if scans else None
