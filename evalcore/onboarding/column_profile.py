"""A column as `init` sees it: its name, its type, and its commonest values, which are read when first needed."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import SecretStr

from evalcore.config.inference import ID, TIME, count_fractions, finite_numbers, subject_of, words_of
from evalcore.config.sources import Source
from evalcore.warehouse.relation import Relation, column_names, describe
from evalcore.warehouse.session import connect
from evalcore.warehouse.source_stats import value_counts

COLUMNS_AT_ONCE = 250  # a file's conversion needs memory for each column, and has a fixed amount
_SAMPLE_ROWS = 100_000
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"(?i)\d{{1,4}}([/.-])\d\d?\1\d{{2,4}}|\d{{8}}T|(\d+[ -])?({_MONTH})[a-z]*[ -]\d")


@dataclass(eq=False)
class ColumnProfile:
    name: str
    url: SecretStr = field(repr=False)
    relation: Relation = field(repr=False)

    def __post_init__(self) -> None:
        self.type, self.words, self.subject = self.relation.types[self.name], words_of(self.name), subject_of(self.name)
        self.is_named_as_id = bool(ID.intersection(self.words[-1:]))

    def has_word(self, *vocabularies: set[str]) -> bool:
        return any(vocabulary.intersection(self.words) for vocabulary in vocabularies)

    @cached_property
    def sample(self) -> Counter[object]:
        """The commonest values of the first rows. A type such as JSON cannot be grouped, and has none."""
        return Counter() if self.type == "other" else self._count_values(_SAMPLE_ROWS)

    @cached_property
    def values(self) -> Counter[object]:
        """The commonest values of all rows."""
        is_complete = self.sample.total() < _SAMPLE_ROWS and len(self.sample) < 100
        return self.sample if is_complete else self._count_values(None)

    def _count_values(self, rows: int | None) -> Counter[object]:
        # A session that stayed open would hold its locks while `init` waits for an answer, or for another session.
        with connect(self.url) as session:
            return value_counts(session, self.relation, self.name, rows)

    @cached_property
    def numbers(self) -> list[float]:
        """The distinct numbers of the sample, or none if most of its values are text."""
        numbers = finite_numbers(self.sample)
        return numbers if 2 * len(numbers) > len(self.sample) else []

    @property
    def is_continuous(self) -> bool:
        return count_fractions(self.sample) > 2

    @property
    def is_probability(self) -> bool:
        return self.is_continuous and all(0 <= number <= 1 for number in self.numbers)

    @property
    def is_time(self) -> bool:
        if self.type in ("instant", "clock", "date"):
            return True
        if self.has_word(TIME) and self.numbers:
            return look_like_times(self.numbers)
        return self.type == "text" and look_like_dates(self.sample)


def look_like_times(numbers: Iterable[float]) -> bool:
    return min(filter(None, numbers), default=0) > 1e7  # 20260131, or a time since 1970; 0 is no time


def look_like_dates(texts: Collection[object]) -> bool:
    return 2 * sum(bool(_DATE.match(str(each))) for each in texts) > len(texts)


Profiles = Sequence[ColumnProfile]


def profile_columns(url: SecretStr, source: Source) -> Profiles:
    profiles = []
    with connect(url) as session:
        names = column_names(session, source)
        for start in range(0, len(names), COLUMNS_AT_ONCE):
            some = names[start : start + COLUMNS_AT_ONCE]
            relation = describe(session, source, {name: (name, "label") for name in some}, None)
            profiles += [ColumnProfile(name, url, relation) for name in some]
    return profiles


def prefer(columns: Profiles, *tests: Callable[[ColumnProfile], object]) -> Profiles:
    """Narrow the columns down by each test in turn, skipping a test that none of them passes."""
    for test in tests:
        columns = [column for column in columns if test(column)] or columns
    return columns
