"""Whether the model is worse than in the baseline, in which metric, and how much of that a cause accounts for.

Each metric is given with its influence function: how much each row moves it. Its errors then follow from means.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evalcore.core.causes import Change, Share
from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.outputs import Outputs
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Groups, Mask
from evalcore.metrics.intervals import Z
from evalcore.metrics.sample import Entries
from evalcore.metrics.scores import ScoreColumn

Measured = tuple[float, Floats]
"""A metric's value under some weights, and each row's influence on it, which has a weighted mean of 0."""


def _mean_among(values: Floats, among: Floats, weight: Floats) -> Measured:
    """The mean of the rows for which `among` is 1."""
    total = weight @ among
    mean = weight @ (among * values) / total
    return float(mean), among * (values - mean) * weight.sum() / total


def _auc(score: Floats, actual: Floats, weight: Floats) -> Measured:
    classes = actual.astype(np.intp)
    column = ScoreColumn(Entries(Groups.of_sizes([len(score)]), classes, classes, score, None, weight, weight**2), 1)
    return float(column.labelled.ranking.auc[0]), column.auc_influence() * weight.sum()


@dataclass(frozen=True)
class Metric:
    name: str
    of_column: Callable[[Floats, Floats, Floats, Floats], Measured]
    """Takes one column's values, predicted flags and outcomes, and the weights."""
    worse: int
    """1 if a rise is a fall in quality, and -1 if a drop is."""
    critical_z: float
    """The metrics of one kind of model share a false-cause rate of about 2%, most of which goes to the first."""

    def measure(self, outputs: Outputs, weight: Floats) -> Measured:
        """The mean over the columns for which the metric is defined."""
        rows = np.flatnonzero(weight)
        columns = zip(outputs.value[rows].T, outputs.predicted[rows].T * 1.0, outputs.actual[rows].T, strict=True)
        measured = [self.of_column(*column, weight[rows]) for column in columns if len(rows)]
        measured = [each for each in measured if np.isfinite(each[0])]
        influence = np.zeros(len(weight))
        if not measured:
            return np.nan, influence
        influence[rows] = np.mean([each[1] for each in measured], axis=0)
        return float(np.mean([each[0] for each in measured])), influence


def _metrics(outputs: Outputs) -> list[Metric]:
    """The metrics that page by default for this kind of model."""

    def ranking(value: Floats, _: Floats, actual: Floats, weight: Floats) -> Measured:
        return _auc(value, actual, weight)

    def recall(_: Floats, predicted: Floats, actual: Floats, weight: Floats) -> Measured:
        return _mean_among(predicted, actual, weight)

    def specificity(_: Floats, predicted: Floats, actual: Floats, weight: Floats) -> Measured:
        return _mean_among(1 - predicted, 1 - actual, weight)

    def mae(value: Floats, _: Floats, actual: Floats, weight: Floats) -> Measured:
        return _mean_among(np.abs(value - actual), np.ones(len(value)), weight)

    def bias(value: Floats, _: Floats, actual: Floats, weight: Floats) -> Measured:
        return _mean_among(value - actual, np.ones(len(value)), weight)

    if not outputs.n_classes:
        return [Metric("mae", mae, 1, 2.2), Metric("bias", bias, 1, 3.0), Metric("bias", bias, -1, 3.0)]
    if outputs.value.shape[1] > 1:
        by_class = [Metric("balanced_accuracy", recall, -1, 2.6)]
        return [Metric("roc_auc_macro", ranking, -1, 2.2), *by_class] if outputs.has_scores else by_class
    first = Metric("roc_auc" if outputs.has_scores else "balanced_accuracy", ranking, -1, 2.2)
    return [first, Metric("recall", recall, -1, 3.0), Metric("specificity", specificity, -1, 3.0)]


@dataclass(frozen=True)
class Harm:
    """What one cause takes from a metric."""

    size: float
    relative: float
    """As a part of the baseline's error: its MAE, or one minus a metric such as ROC AUC."""
    z: float


@dataclass(frozen=True)
class Fall:
    """How far one metric has moved for the worse, in a comparison of labelled rows."""

    comparison: Comparison
    metric: Metric
    size: float
    influence: Floats
    """What each row adds to `size`, about its expected value."""
    z: float
    first_period: int
    is_real: bool
    """Whether it is beyond chance."""

    @property
    def is_main(self) -> bool:
        """Whether it is of the main metric. The others also move when a cause is taken out and the scores shrink."""
        return self.metric.name == _metrics(self.comparison.outputs)[0].name

    def share(self, repaired: Comparison, now: Floats | None = None) -> Share:
        """The part of the fall that is gone in a comparison without its cause. `now` replaces the current weights.

        The interval is by the delta method.
        """
        now = repaired.now if now is None else now
        left, influence = _difference(self.metric, repaired.outputs, repaired.before, now)
        ratio = left / self.size
        margin = Z * self._standard_error((influence - ratio * self.influence) / self.size)
        return Share(*np.nan_to_num(1 - ratio + np.array([0, -margin, margin])).clip(0, 1).tolist())

    def harm(self, repaired: Comparison) -> Harm:
        """How much of the change is gone in a comparison without a cause.

        Both comparisons have the same days, whose effects mostly cancel. So a cause's harm can be beyond chance where
        the fall is not.
        """
        left, influence = _difference(self.metric, repaired.outputs, repaired.before, repaired.now)
        usual = self.metric.measure(self.comparison.outputs, self.comparison.before)[0]
        size, error = self.size - left, self._standard_error(self.influence - influence)
        return Harm(size, float(np.divide(size, usual if self.metric.worse > 0 else 1 - usual)), float(size / error))

    def _standard_error(self, influence: Floats) -> np.float64:
        """The greater of that between rows and that between periods."""
        variance = max((influence**2).sum(), (self.comparison.periods.sums(influence) ** 2).sum())
        return np.float64(np.sqrt(variance))

    def share_of_rows(self, rows: Mask) -> Share:
        """The part of the fall that would be gone if these rows were as good as the baseline's rows of that kind."""
        comparison = self.comparison
        before, now = comparison.before, comparison.now
        return self.share(comparison, np.where(rows, before * (now @ rows) / (before @ rows), now))

    def among(self, rows: Mask) -> Change:
        """The metric in some rows."""
        sides = self.comparison.before, self.comparison.now
        return Change(*(self.metric.measure(self.comparison.outputs, side * rows)[0] for side in sides))


def _difference(metric: Metric, outputs: Outputs, before: Floats, now: Floats) -> Measured:
    (earlier, of_earlier), (later, of_later) = metric.measure(outputs, before), metric.measure(outputs, now)
    influence = of_later * now / now.sum() - of_earlier * before / before.sum()
    return metric.worse * (later - earlier), metric.worse * influence


def find_fall(comparison: Comparison) -> Fall | None:
    """The fall of the first metric that is worse beyond chance, or else of the main one. None without labels.

    A fall that begins inside the range is measured from there on.
    """
    comparison, falls = comparison.labelled, []
    for metric in _metrics(comparison.outputs):
        (earlier, of_earlier), (later, of_later) = (
            metric.measure(comparison.outputs, side) for side in (comparison.before, comparison.now)
        )
        if not np.isfinite(earlier + later):
            continue
        terms = metric.worse * np.where(comparison.is_current, later - earlier + of_later, of_earlier)
        z, _, first = comparison.periods.totals(terms, comparison.weight).greatest_rise()
        is_real = z >= metric.critical_z and (metric.name != "bias" or abs(later) > abs(earlier))
        late = comparison.since(first) if is_real else comparison
        size, influence = _difference(metric, late.outputs, late.before, late.now)
        falls.append(Fall(late, metric, size, influence, z, first if is_real else 0, is_real and size > 0))
        if falls[-1].is_real:
            return falls[-1]
    return falls[0] if falls else None


@np.errstate(all="ignore")
def is_worse(baseline: Rows, current: Rows) -> bool:
    """Whether the search would find a fall beyond chance."""
    if not (baseline.is_labelled.any() and current.is_labelled.any()):
        return False
    fall = find_fall(
        Comparison.of(*(replace(rows, features=rows.features.iloc[:, :0]) for rows in (baseline, current)))
    )
    return bool(fall and fall.is_real)
