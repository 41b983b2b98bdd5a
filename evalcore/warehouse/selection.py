"""The canonical SELECT: a row per logged prediction, with its window, its label and clean numbers."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalcore.classes import spelling
from evalcore.config.sources import Output
from evalcore.names import NULL
from evalcore.warehouse.dialects.base import Dialect, Select, Sql, number
from evalcore.warehouse.feed import Feed
from evalcore.warehouse.relation import Relation

CHAMPION, CHALLENGER = "", "challenger_"
_ALIKE = {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}


@dataclass(frozen=True)
class Scope:
    """Which rows to read, and how much care they need."""

    edges: Sequence[int]
    """Window boundaries; empty for a source with no time column, which is one window."""
    now: int | None
    """Later rows and labels do not exist."""
    repeated_ids: bool = True
    repeated_labels: bool = True


@dataclass(frozen=True)
class Selection:
    keys: dict[str, Sql]
    """Few distinct values. `slot`, the window's index, comes first."""
    numbers: dict[str, Sql]
    segments: dict[str, Sql]


class Selector:
    def __init__(self, feed: Feed, dialect: Dialect, scope: Scope) -> None:
        self.feed, self.dialect, self.scope, self.monitor = feed, dialect, scope, feed.monitor

    @property
    def horizon(self) -> int:
        """How much later a row with the same id replaces an earlier one."""
        return self.monitor.delay + self.monitor.calendar.length

    def in_range(self, look_ahead: bool = False) -> list[Sql]:
        timeline, edges, now = self.feed.timeline, self.scope.edges, self.scope.now
        if timeline is None:
            return []
        end = edges[-1] + self.horizon * look_ahead
        return [timeline.between(edges[0], end), *([timeline.until(now)] if now is not None and now < end else [])]

    def slot(self) -> Sql:
        return self.feed.timeline.window(self.scope.edges) if self.feed.timeline else sa.literal(0) + 0

    def prediction_ids(self) -> Select:
        """The ids among which a repeat would matter."""
        identifier = self.feed.predictions[str(self.monitor.predictions.id)]
        return self.feed.predictions.select(identifier).where(identifier.is_not(None), *self.in_range(look_ahead=True))

    def select(self) -> Selection:
        rows = self._predictions()
        columns: dict[str, Sql] = {name: column for name, column in rows.c.items() if name not in ("pid", "inside")}
        select = sa.select().select_from(rows)
        if self.feed.labels:
            labels = self._latest_labels() if self.scope.repeated_labels else self.labels().subquery("labels")
            select = sa.select().select_from(rows.outerjoin(labels, rows.c.pid == labels.c.pid))
            columns |= {name: labels.c[name] for name in ("actual", "conflict") if name in labels.c}
        if "inside" in rows.c:
            select = select.where(rows.c.inside == 1)
        canonical = (
            select.add_columns(*[column.label(name) for name, column in columns.items()]).subquery("canonical").c
        )
        numbers = {name: column for name, column in canonical.items() if isinstance(column.type, sa.Double)}
        segments = {name: column for name, column in canonical.items() if name.startswith("segment_")}
        keys = {name: column for name, column in canonical.items() if name not in numbers and name not in segments}
        return Selection(dict(keys), dict(numbers), dict(segments))

    def _predictions(self) -> sa.Subquery:
        source, relation, timeline = self.monitor.predictions, self.feed.predictions, self.feed.timeline
        columns = {"slot": sa.type_coerce(self.slot(), sa.Integer), **self._output(CHAMPION, source)}
        if source.challenger:
            columns |= self._output(CHALLENGER, source.challenger)
        if source.actual:
            columns["actual"] = self._outcome(relation, source.actual)
        if source.weight:
            columns["weight"] = self._number(relation, source.weight)
        for index, name in enumerate(self.monitor.segments):
            value = relation[name]
            value = (
                sa.case((self._number(relation, name).is_not(None), value))
                if relation.types[name] == "number"
                else value
            )
            columns[f"segment_{index}"] = sa.func.coalesce(self.dialect.as_text(value), NULL, type_=sa.String)
        if self.feed.labels:
            columns["pid"] = self._join_key(relation, str(source.id))
        careful = bool(source.id) and self.scope.repeated_ids
        if careful:
            columns["replaced"] = self._replaced()
            if timeline:
                columns["inside"] = sa.case((timeline.before(self.scope.edges[-1]), 1), else_=0)
        labelled = [column.label(name) for name, column in columns.items()]
        return relation.select(*labelled).where(*self.in_range(look_ahead=careful)).subquery("predictions")

    def _replaced(self) -> Sql:
        """1 where the same id is logged again, soon enough."""
        source, relation, timeline = self.monitor.predictions, self.feed.predictions, self.feed.timeline
        identifier, seconds = relation[str(source.id)], timeline.seconds if timeline else number(0)
        # Repeats at one instant are put in an order of their own, so that every run keeps the same one.
        order = [timeline.time] if timeline else []
        for name in relation.names:
            if name not in (source.id, source.time):
                order += [sa.case((relation[name].is_(None), 0), else_=1), relation[name]]
        following = sa.func.lead(seconds).over(partition_by=identifier, order_by=order[:13])
        return sa.case((sa.and_(identifier.is_not(None), following - seconds <= self.horizon), 1), else_=0)

    def _number(self, relation: Relation, name: str) -> Sql:
        """A double, or NULL for NaN and the infinities."""
        value = self.dialect.as_double(relation[name], relation.types[name])
        return sa.type_coerce(sa.case((sa.func.abs(value) <= number(sys.float_info.max), value)), sa.Double)

    def _outcome(self, relation: Relation, name: str) -> Sql:
        return relation[name] if self.monitor.model_kind.has_classes else self._number(relation, name)

    def _output(self, prefix: str, output: Output) -> dict[str, Sql]:
        """A class that is derived from scores comes as `code`, its index among the classes."""
        relation, names = self.feed.predictions, [output.score] if output.score else []
        if output.scores:
            by_class = {spelling(label): name for label, name in output.scores.items()}
            names = [by_class[spelling(label)] for label in self.monitor.known_classes or ()]
        scores = [self._number(relation, name) for name in names]
        columns = {f"{prefix}score_{index}": score for index, score in enumerate(scores)}
        complete = sa.and_(sa.true(), *[score.is_not(None) for score in scores])
        if len(scores) > 1:
            columns[f"{prefix}scored"] = sa.case((complete, 1), else_=0)
        if output.predicted:
            columns[f"{prefix}predicted"] = self._outcome(relation, output.predicted)
        elif output.threshold is not None:
            threshold = number(output.threshold)
            columns[f"{prefix}code"] = sa.case((scores[0] >= threshold, 1), (scores[0] < threshold, 0), else_=-1)
        else:
            highest = sa.case(
                *[(score, index) for index, score in enumerate(scores)], value=self.dialect.greatest(scores)
            )
            columns[f"{prefix}code"] = sa.case((complete, highest), else_=-1)
        return columns

    def id_types(self) -> tuple[str, str]:
        assert self.feed.labels and self.monitor.labels
        return self.feed.predictions.types[str(self.monitor.predictions.id)], self.feed.labels.types[
            self.monitor.labels.id
        ]

    def _join_key(self, relation: Relation, name: str) -> Sql:
        """Ids of unlike types meet as text."""
        types, value = set(self.id_types()), relation[name]
        if len(types) == 1 or types == {"integer", "number"}:
            return value
        if relation.types[name] == "number":
            value = sa.cast(self._number(relation, name), sa.BigInteger)
        text = sa.func.trim(self.dialect.as_text(value), type_=sa.String)
        # pandas writes whole numbers as 12.0 in a column that has gaps.
        return sa.case((text.like("%.0"), sa.func.substr(text, 1, sa.func.length(text) - 2)), else_=text)

    def _comparable_label(self) -> Sql:
        """NULL for no label, and equal for two spellings of one."""
        assert self.feed.labels and self.monitor.labels
        relation, name = self.feed.labels, self.monitor.labels.actual
        if relation.types[name] in ("integer", "number", "boolean") or not self.monitor.model_kind.has_classes:
            return self._number(relation, name)
        text = sa.func.lower(sa.func.trim(self.dialect.as_text(relation[name])))
        return sa.case({**_ALIKE, "": sa.null(), "nan": sa.null()}, value=text, else_=text)

    def labels(self, of_these_rows: bool = False) -> Select:
        assert self.feed.labels and self.monitor.labels
        relation, source, timeline = self.feed.labels, self.monitor.labels, self.feed.label_timeline
        key = self._join_key(relation, source.id)
        select = relation.select(key.label("pid"), self._outcome(relation, source.actual).label("actual"))
        select = select.where(self._comparable_label().is_not(None))
        if timeline and self.scope.now is not None:
            select = select.where(sa.or_(timeline.time.is_(None), timeline.until(self.scope.now)))
        if of_these_rows:
            ours = self._join_key(self.feed.predictions, str(self.monitor.predictions.id))
            select = select.where(key.in_(self.feed.predictions.select(ours).where(*self.in_range()).correlate(None)))
        return select

    def _latest_labels(self) -> sa.Subquery:
        """One label an id: the latest, unless the latest disagree."""
        select, timeline = self.labels(of_these_rows=True), self.feed.label_timeline
        select = select.add_columns(self._comparable_label().label("alike"))
        if timeline:
            newest_first = sa.func.coalesce(timeline.seconds, number(-1e18)).desc()
            place = sa.func.rank().over(partition_by=select.selected_columns.pid.element, order_by=newest_first)
            select = select.add_columns(place.label("place"))
        found = select.subquery("found").c
        actual = self.dialect.as_text(found.actual) if self.monitor.model_kind.has_classes else found.actual
        conflict = sa.case((sa.func.min(found.alike) == sa.func.max(found.alike), 0), else_=1)
        latest = sa.select(found.pid, sa.func.min(actual).label("actual"), conflict.label("conflict")).group_by(
            found.pid
        )
        return (latest.where(found.place == 1) if timeline else latest).subquery("labels")
