"""SQL that casts a source's columns for their roles, whatever types they were logged in."""

import struct
from dataclasses import dataclass

import sqlalchemy as sa

from evalcore.core.features import FeatureKind
from evalcore.core.names import NULL
from evalcore.warehouse.dialects.base import FRACTIONAL, NUMERIC, ColumnType, Dialect, Sql, number
from evalcore.warehouse.relation import Relation

_SYNONYMS = {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}
_LARGEST_INTEGER, _LARGEST_FLOAT32, _LARGEST_DOUBLE = 9e18, 3.4e38, 1e308  # a little less, which every parser takes


@dataclass(frozen=True)
class ColumnCasts:
    relation: Relation
    dialect: Dialect
    has_classes: bool

    def number(self, name: str) -> Sql:
        """Cast to a double, with NULL for NaN and the infinities."""
        value = self.dialect.as_double(self.relation[name], self.relation.types[name])
        return sa.type_coerce(sa.case((sa.func.abs(value) <= number(_LARGEST_DOUBLE), value)), sa.Double)

    def threshold(self, name: str, threshold: float) -> Sql:
        """Round a threshold to the column's own precision: a 32-bit 0.7 is a little under the double 0.7."""
        if self.relation.types[name] == "float32" and abs(threshold) < _LARGEST_FLOAT32:
            [threshold] = struct.unpack("f", struct.pack("f", threshold))
        return number(threshold)

    def outcome(self, name: str) -> Sql:
        """Give a class as it was logged or, for a regression, a number."""
        if not self.has_classes:
            return self.number(name)
        return self.dialect.as_text(self.relation[name]) if self.relation.types[name] == "text" else self.relation[name]

    def comparable_outcome(self, name: str) -> Sql:
        """Normalize a label, so that it is NULL where there is none and equal for two spellings of one."""
        if self.relation.types[name] in (*NUMERIC, "boolean") or not self.has_classes:
            return self.number(name)
        text = sa.func.lower(sa.func.trim(self.dialect.as_text(self.relation[name])))
        return sa.case({**_SYNONYMS, "": sa.null(), "nan": sa.null()}, value=text, else_=text)

    def _without_nan(self, name: str) -> Sql:
        value = self.relation[name]
        return sa.case((self.number(name).is_not(None), value)) if self.relation.types[name] in FRACTIONAL else value

    def segment(self, name: str) -> Sql:
        return sa.func.coalesce(self.dialect.as_text(self._without_nan(name)), NULL, type_=sa.String)

    def feature(self, name: str, kind: FeatureKind) -> Sql:
        """Cast a feature to a double or to text, with NULL where it is missing. A boolean is `true` or `false`."""
        if kind == "numeric":
            return self.number(name)
        if self.relation.types[name] == "boolean":
            value = self.number(name)
            return sa.type_coerce(sa.case((value > 0, "true"), (value == 0, "false")), sa.String)
        return sa.type_coerce(self.dialect.as_text(self._without_nan(name)), sa.String)

    def identifier(self, name: str) -> Sql:
        """Cast an id to a key that is equal only for equal ids, and NULL for NaN."""
        return self.dialect.as_id(self._without_nan(name), self.relation.types[name])

    def join_key(self, name: str, other: ColumnType) -> Sql:
        """Cast an id for a join with a column of type `other`: to an integer if both hold numbers, else to text."""
        value, kind = self.relation[name], self.relation.types[name]
        if kind == other:
            return self.identifier(name)
        if kind in FRACTIONAL:
            whole = self.dialect.whole(value)
            fits = sa.func.abs(self.number(name)) < number(_LARGEST_INTEGER)
            value = sa.case((fits, sa.case((whole == value, whole))))
        if kind in NUMERIC and other in NUMERIC:
            return value
        # pandas writes whole numbers as 12.0 in a column that has gaps.
        ended = sa.func.trim(self.dialect.as_text(value), type_=sa.String) + "|"
        return self.dialect.as_id(sa.func.replace(ended, ".0|", "|"), "text")
