"""One scan of a run of windows, handed over piece by piece as samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evalcore.errors import EvalcoreError
from evalcore.metrics.arrays import Floats, Ints, Mask
from evalcore.metrics.sample import Entries, Sample
from evalcore.names import ALL, WHOLE, Segment
from evalcore.warehouse.binning import Binner
from evalcore.warehouse.cells import Cells
from evalcore.warehouse.decoding import Decoder, Rows
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.segments import by_segment, segment_codes
from evalcore.warehouse.selection import CHALLENGER, Scope, Selector
from evalcore.warehouse.session import Session, connect

MOST_EXACT_ROWS, MOST_EXACT_VALUES = 5_000_000, 30_000_000
"""A window with more rows, or more rows times columns, is binned."""
_PIECE_ROWS = 150_000  # small enough to stay in the processor's cache


@dataclass(frozen=True)
class Piece:
    """Some groups of a scan: whole windows, or their parts by one segment column."""

    windows: Ints
    segments: list[Segment]
    counts: Floats
    sample: Sample


@dataclass(frozen=True)
class Scan:
    pieces: Iterator[Piece]
    """Whole windows come before their segments."""
    strange: dict[str, list[Counter[str]]]
    approximate: bool = False


def columns_per_row(feed: Feed) -> int:
    source = feed.monitor.predictions
    outputs = [len(output.scores or "1") for output in (source, source.challenger) if output]
    return sum(outputs) + bool(source.weight) + 2 * len(feed.monitor.segments)


def scan(feed: Feed, scope: Scope, classes: Sequence[str], rows: int) -> Scan:
    """`rows` is how many the survey counted."""
    with connect(feed.url) as session:
        large = rows > MOST_EXACT_ROWS or rows * columns_per_row(feed) > MOST_EXACT_VALUES
        scanner = _Scanner(session, feed, scope, classes)
        result = scanner.binned() if large and len(scope.edges) <= 2 else scanner.exact()
    careless = not (scope.repeated_ids and scope.repeated_labels)
    if careless and scanner.rows_seen != rows:
        # Rows or labels came after the survey, and may be repeats.
        return scan(feed, replace(scope, repeated_ids=True, repeated_labels=True), classes, rows)
    return result


class _Scanner:
    def __init__(self, session: Session, feed: Feed, scope: Scope, classes: Sequence[str]) -> None:
        self._session, self._monitor, self._classes = session, feed.monitor, classes
        self._selection = Selector(feed, session.dialect, scope).select()
        self._windows = max(len(scope.edges) - 1, 1)
        self._missing_is_negative: Mask | None = None
        if self._monitor.labels and self._monitor.labels.missing == "negative":
            waited = (
                scope.now is not None and scope.edges and np.array(scope.edges[1:]) + self._monitor.delay <= scope.now
            )
            self._missing_is_negative = waited if isinstance(waited, np.ndarray) else np.ones(self._windows, bool)
        self.rows_seen = 0

    def _decode(self, cells: Cells) -> tuple[Rows, Decoder]:
        self.rows_seen = int((cells.entries if cells.rows is None else cells.rows).sum())
        decoder = Decoder(cells, self._classes, self._windows)
        return decoder.rows(self._missing_is_negative), decoder

    def exact(self) -> Scan:
        selection = self._selection
        cells = self._session.dialect.fetch(self._session, selection.keys, selection.numbers | selection.segments)
        rows, decoder = self._decode(cells)
        segments = [segment_codes(cells.values[name]) for name in selection.segments]

        def pieces() -> Iterator[Piece]:
            starts = rows.groups.starts
            cuts = np.unique([0, *np.searchsorted(starts, np.arange(0, starts[-1], _PIECE_ROWS)), self._windows])
            for first, last in pairwise(cuts.tolist()):
                part = rows.slice(first, last)
                yield Piece(np.arange(first, last), [WHOLE] * (last - first), part.counts(), part.sample())
                for column, (codes, values) in zip(self._monitor.segments, segments, strict=True):
                    cut, windows, names = by_segment(part, codes[starts[first] : starts[last]], values)
                    if names:
                        yield Piece(windows + first, [(column, name) for name in names], cut.counts(), cut.sample())

        return Scan(pieces(), decoder.strange)

    def binned(self) -> Scan:
        binner, pieces, lossless = Binner(self._session, self._selection), list[Piece](), True
        segments = zip(self._monitor.segments, map(binner.capped, self._selection.segments.values()), strict=True)
        for column, segment in [(ALL, None), *segments]:
            views: dict[str, Piece] = {}
            for name in binner.columns or [""]:
                bins = binner.fetch(name, segment)
                rows, decoder = self._decode(
                    _as_champion(bins.cells) if name.startswith(CHALLENGER + "score") else bins.cells
                )
                windows, names = np.zeros(1, np.intp), [ALL]
                if segment is not None:
                    rows, windows, names = by_segment(rows, *segment_codes(bins.cells.values["segment_0"]))
                views[name] = Piece(windows, [(column, value) for value in names], rows.counts(), rows.sample())
                lossless &= bins.lossless
                if not pieces and len(views) == 1:
                    strange = decoder.strange
            pieces.append(_joined(views, has_scores=bool(self._classes)))
        return Scan(iter(pieces), strange, approximate=not lossless)


def _as_champion(cells: Cells) -> Cells:
    """So that the challenger's scores are masked by its own gaps."""
    names = cells.keys.column_names
    keys = cells.keys.drop_columns([name for name in names if name == "scored"])
    return replace(
        cells, keys=keys.rename_columns({f"{CHALLENGER}scored": "scored"} if f"{CHALLENGER}scored" in names else {})
    )


def _joined(views: dict[str, Piece], has_scores: bool) -> Piece:
    """One sample from a view per binned column. The first view also gives the classes of both models."""
    first, *others = views.values()
    if any(view.segments != first.segments for view in others):
        raise EvalcoreError("the source changed while a large window was being read")

    def scored(prefix: str) -> tuple[Entries, ...]:
        return tuple(view.sample.scored[0] for name, view in views.items() if name.startswith(f"{prefix}score_"))

    challenger = first.sample.challenger
    if not has_scores:
        challenger = others[0].sample if others else None
    elif challenger:
        challenger = replace(challenger, scored=scored(CHALLENGER))
    return replace(
        first,
        sample=Sample(first.sample.outcomes, scored(""), challenger and replace(challenger, binned=True), binned=True),
    )
