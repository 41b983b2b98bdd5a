"""The check_data step: hold each window's profile to the data checks and to the user's own expectations."""

from dataclasses import dataclass, field

from evalcore.checks.data import DataCheckResult, data_bounds
from evalcore.checks.summary import WindowSummary
from evalcore.job.aggregation.feature_figures import with_feature_figures
from evalcore.job.aggregation.profiles import profiles
from evalcore.job.load_history import WindowHistory
from evalcore.job.pull import PullResult
from evalcore.job.windows.batches import Batch
from evalcore.metrics.arrays import Floats
from evalcore.quality.suite import validate


@dataclass(frozen=True)
class DataQuality:
    results: list[list[DataCheckResult]] = field(repr=False)
    """For each window of the batch, what each check found."""
    profiles: list[WindowSummary] = field(repr=False)
    """The batch's windows. Those that were just scanned have no metrics yet."""
    pending_labels: Floats = field(repr=False)
    """The labels still to come as a share of the rarest class, for the earlier windows and then the batch's."""


def check_data(batch: Batch, pulled: PullResult, history: WindowHistory, now: int) -> DataQuality:
    fresh = profiles(pulled.aggregates, batch.edges, now - batch.monitor.delay) if pulled.aggregates else {}
    fresh = with_feature_figures(fresh, pulled.features, history.replaced, batch.baseline)
    windows = [fresh.get(index) or history.stored[index] for index in range(len(batch.windows))]
    bounds = data_bounds(batch.policy, batch.baseline, [*history.summaries, *windows], history.verdicts)
    results = validate(bounds, windows, batch.monitor.expectations, batch.monitor.features)
    return DataQuality(results, windows, bounds.pending)
