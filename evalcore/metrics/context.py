"""What the metrics need to know besides the rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from evalcore.metrics.score_reference import ScoreReference


@dataclass(frozen=True)
class MetricContext:
    classes: tuple[str, ...] = ()
    """For a binary model, the negative class and then the positive one. A regression has none."""
    score_references: tuple[ScoreReference, ...] = ()
    """The baseline's reference for each score column."""
    costs: Mapping[str, float] | None = None
    n_label_ages: int = 1
    """How many values of `Entries.label_age` lie within `label_delay`."""
    missing_is_negative: bool = False
