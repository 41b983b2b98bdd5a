"""What is kept of a feature: the baseline's reference, and each window's counts. Neither holds a rare value."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from evalcore.core.features import FeatureKind
from evalcore.core.names import OTHER
from evalcore.detection import parameters


@dataclass(frozen=True)
class FeatureCounts:
    """One feature in one window. Rows are counted without their weights."""

    kind: FeatureKind | None
    """None if it could not be read. All its rows are then missing."""
    rows: int
    missing: int
    mean: float | None = None
    zeros: int = 0
    layout: str | None = None
    """That of the reference by which the next fields were counted, if there was one."""
    counts: list[int] = field(default_factory=list)
    outside: int = 0
    """The rows of `counts` that are out of the baseline's range, or have a category that it lacks."""
    commonest_unseen: str | None = None
    """If it is common enough to name."""
    is_lower_bound: bool = False
    """Whether `outside` leaves out rare categories, because those of the baseline were not known."""
    problem: str | None = None
    """Why it could not be read, or that its column has another type than it had."""
    is_kept: bool = False
    """Whether these are the counts of an earlier read, because the source has since lost the values."""
    lost: int = 0
    """By how many values it falls short of the window's richest read."""
    is_constant: bool | None = None
    """Whether all its values are the same; None if that was not counted."""

    @property
    def present(self) -> int:
        return self.rows - self.missing


@dataclass(frozen=True)
class FeatureReference:
    """One feature in the baseline."""

    kind: FeatureKind
    rows: int
    missing: int
    counts: list[int] = field(default_factory=list)
    """The rows in each bin of `labels`. Missing values are in none."""
    edges: list[float] = field(default_factory=list)
    """Numeric: bin i holds the values from `edges[i - 1]` to below `edges[i]`. The outer two have no end."""
    low: float | None = None
    high: float | None = None
    """Numeric: round numbers between which all the values lay."""
    mean: float | None = None
    zeros: int = 0
    categories: list[str] = field(default_factory=list)
    """Categorical: those common enough to name, the commonest first. All others share one last bin."""
    rare_categories: int | None = 0
    """How many others there were; None if they were too many to count."""
    singletons: int = 0
    """How many of those had one row each."""
    importance: float | None = None
    """The share of the variance of the model's output that is lost without this feature."""

    @cached_property
    def layout(self) -> str:
        """A digest of the bins. Counts can be compared only if they have the same one."""
        bins = self.kind, self.edges, self.low, self.high, self.categories
        return hashlib.sha256(repr(bins).encode()).hexdigest()[:8]

    @property
    def labels(self) -> list[str]:
        if self.kind == "categorical":
            return [*self.categories, OTHER]
        if not (edges := [f"{edge:.15g}" for edge in self.edges]):
            return ["any number"]
        inner = [f"{low} to under {high}" for low, high in pairwise(edges)]
        return [f"under {edges[0]}", *inner, f"{edges[-1]} or more"]

    @property
    def matters(self) -> bool:
        """Whether the model depends on it enough that a fault in all its rows would be worth a warning."""
        return (self.importance or 0) >= parameters.MIN_INPUT_HARM
