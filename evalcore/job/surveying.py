"""What planning asks the warehouse about windows: their sizes, their fingerprints, and whether their rows are gone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from evalcore.calendar import Span
from evalcore.job.due import Work, merged
from evalcore.reporting.ledger import Stored
from evalcore.warehouse import survey
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.fingerprints import fingerprints
from evalcore.warehouse.selection import Scope
from evalcore.warehouse.session import Session

_ROWS_PER_SEARCH_FOR_REPEATS = 16_000_000
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Surveyor:
    session: Session
    feed: Feed
    now: int | None

    def _per_window(self, spans: Iterable[Span], ask: Callable[[Scope], Sequence[Answer]]) -> dict[int, Answer]:
        """Asks once for each run of neighbouring windows."""
        answers: dict[int, Answer] = {}
        for span in merged(spans):
            edges = self.feed.monitor.calendar.edges(*span)
            answers |= zip(edges[:-1], ask(Scope(edges, self.now)), strict=True)
        return answers

    def sizes(self, spans: Iterable[Span]) -> dict[int, int]:
        return self._per_window(spans, lambda scope: survey.window_sizes(self.session, self.feed, scope))

    def fingerprints(self, spans: Iterable[Span], to_the_row: bool = True) -> dict[int, str]:
        """`to_the_row` also notices a row that is replaced from a later window, but takes a search for repeated ids."""
        session, feed = self.session, self.feed

        def ask(scope: Scope) -> list[str]:
            as_logged = replace(scope, repeated_ids=False, repeated_labels=False)
            return fingerprints(session, feed, survey.least_care(session, feed, scope) if to_the_row else as_logged)

        return self._per_window(spans, ask)

    def purged_until(self, due: Mapping[int, Work], stored: Sequence[Stored]) -> int | None:
        """The end of the stored windows whose rows a retention policy has removed, wholly or in part."""
        spans = merged(work.span for work in due.values())
        filled = [each for each in stored if each.n_predictions]
        replaced = (
            each for start, end in spans for each in filled if start < each.window_end and each.window_start < end
        )
        oldest = next(replaced, None)
        if oldest is None or not self._has_shrunk(oldest, due):
            return None
        span = survey.time_span(self.session, self.feed)
        if span is None:
            return filled[-1].window_end
        gone = [each for each in filled if each.window_end <= span[0]]
        cut = next((each for each in filled if each.window_start < span[0] < each.window_end), None)
        # With no other sign of a purge, fewer rows under a new definition are that definition's doing.
        if cut and (gone or cut.definition == self.feed.monitor.definition) and self._has_shrunk(cut, due):
            return cut.window_end
        return gone[-1].window_end if gone else None

    def _has_shrunk(self, window: Stored, due: Mapping[int, Work]) -> bool:
        work = due.get(window.window_start)
        if work and work.span == window.span:
            return work.rows < window.n_predictions
        return survey.window_sizes(self.session, self.feed, Scope(window.span, None))[0] < window.n_predictions

    def cares(self, batches: Sequence[Sequence[Work]]) -> list[Scope]:
        """For each batch, whether it needs the queries that handle repeated ids. Several batches share one search."""
        sharing: dict[int, list[Sequence[Work]]] = {}
        for batch, total in zip(batches, accumulate(sum(work.rows for work in each) for each in batches), strict=True):
            sharing.setdefault(max(total - 1, 0) // _ROWS_PER_SEARCH_FOR_REPEATS, []).append(batch)
        found = []
        for group in sharing.values():
            care = Scope([], self.now)
            if filled := [work for batch in group for work in batch if work.rows]:
                care = survey.least_care(self.session, self.feed, Scope([filled[0].start, filled[-1].end], self.now))
            found += [care] * len(group)
        return found
