"""How outcomes followed from the outputs in the baseline, and how much better another relation fits some current rows.

The baseline's relation is allowed one shift for all current rows, so that a new base rate is no slice's fault. Each
period has a shift of its own too, as far as the baseline's periods differ. A slice is thus judged beside the other rows
of the same day.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

from evalcore.diagnosis.bins import BinnedFeature
from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.dependence import one_thread
from evalcore.metrics.arrays import Floats, Ints, Mask

_MOST_FITTED_ROWS = 20_000
_KNOTS = (0.1, 0.5, 0.9)
_NEWTON_STEPS = 3
_MOST_CATEGORIES = 255  # that scikit-learn takes
_LARGEST_RESIDUAL = 10.0
"""In mean absolute errors. An outlier beyond this counts no more."""


class Relation(ABC):
    """The baseline's relation, applied to every row of a comparison of labelled rows."""

    def __init__(self, comparison: Comparison) -> None:
        outputs = comparison.outputs.modelled
        self.value, self.actual = outputs.value, np.nan_to_num(outputs.actual)
        self.before, self.now, self.is_current = comparison.before, comparison.now, comparison.is_current
        self.weight, self.periods = comparison.weight, comparison.periods

    @abstractmethod
    def scores(self) -> Floats:
        """The score statistics of the simplest departures, shaped (row, departure). Each usually has a mean of 0."""

    @abstractmethod
    def log_ratio(self, rows: Mask, covariate: Floats | None = None) -> Floats:
        """Fit another relation to the current ones of these rows, and return every row's log-likelihood ratio for it.

        `covariate` is shaped like the outputs, and the other relation may use it beside them.
        """


def relation_of(comparison: Comparison, recoded: Collection[str] = ()) -> Relation:
    """The relation for this kind of model. It does without `recoded` features, whose values now mean other things."""
    if comparison.outputs.n_classes:
        return _Classification(comparison)
    return _Regression(comparison, [each for each in comparison.features if each.name not in recoded])


def _thinned(weight: Floats) -> Ints:
    rows = np.flatnonzero(weight)
    return rows[:: -(-len(rows) // _MOST_FITTED_ROWS) or 1]


def _spline_basis(value: Floats, rows: Ints) -> Floats:
    """A standardised output, and hinges at some of its quantiles."""
    value = (value - value[rows].mean()) / (value[rows].std() or 1)
    return np.column_stack([value, *(np.maximum(value - knot, 0) for knot in np.quantile(value[rows], _KNOTS))])


def _log_odds(design: Floats, actual: Floats, weight: Floats) -> Floats:
    """Fit a logistic regression to the rows that have weight, and return the log-odds of all."""
    rows = _thinned(weight)
    positives, total = weight[rows] @ actual[rows], weight[rows].sum()
    if np.ptp(actual[rows]) == 0 if len(rows) else True:
        return np.full(len(actual), np.log((positives + 0.5) / (total - positives + 0.5)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # a rough fit only loses some power
        model = LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(design[rows], actual[rows], weight[rows])
    log_odds: Floats = design @ model.coef_[0] + model.intercept_[0]
    return log_odds


class _Classification(Relation):
    """A logistic calibration of each class's score. Another relation has its own intercepts and slopes."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison)
        self._log_odds = np.column_stack(list(map(self._calibrated, self.value.T, self.actual.T)))
        self._log_likelihood = self._fit_of(self._log_odds)

    def _calibrated(self, value: Floats, actual: Floats) -> Floats:
        basis = _spline_basis(value, _thinned(self.before))
        log_odds = self._shifted(_log_odds(basis, actual, self.before), actual)
        effects = self._period_effects(log_odds, actual)
        if effects.any():  # scores that are high on bad days say less within a day than the first fit took them to
            beside = _log_odds(np.column_stack([basis, effects]), actual, self.before)
            log_odds = self._shifted(beside, actual)
            return log_odds + self._period_effects(log_odds, actual)
        return log_odds

    def _shifted(self, log_odds: Floats, actual: Floats) -> Floats:
        """With the current rows at their own base rate."""
        log_odds, rows = log_odds.clip(-12, 12), np.flatnonzero(self.now)
        weight = self.now[rows]
        positives = np.clip(weight @ actual[rows], 0.01 * weight.min(), weight.sum() - 0.01 * weight.min())
        shift = brentq(lambda by: weight @ expit(log_odds[rows] + by) - positives, -50, 50, xtol=1e-3)
        shifted: Floats = log_odds + shift * self.is_current
        return shifted

    def _period_effects(self, log_odds: Floats, actual: Floats) -> Floats:
        """By penalised quasi-likelihood."""
        effects = np.zeros(len(actual))
        for _ in range(_NEWTON_STEPS):
            probability = expit(log_odds + effects)
            information = probability * (1 - probability)
            effects = self.periods.effects(actual - probability + information * effects, information, self.weight)
        return effects

    def _fit_of(self, log_odds: Floats) -> Floats:
        fit: Floats = log_expit(log_odds * (2 * self.actual - 1)).sum(1)
        return fit

    def scores(self) -> Floats:
        probability = expit(self._log_odds)
        variance = probability * (1 - probability) * self.before[:, None]
        residual, centre = self.actual - probability, (variance * self._log_odds).sum(0) / variance.sum(0)
        return np.column_stack([residual, (residual * (self._log_odds - centre)).sum(1)])

    def log_ratio(self, rows: Mask, covariate: Floats | None = None) -> Floats:
        design = np.stack([self._log_odds, *([] if covariate is None else [covariate])], axis=2)
        columns = zip(design.swapaxes(0, 1), self.actual.T, strict=True)
        log_odds = np.column_stack([_log_odds(each, actual, self.now * rows) for each, actual in columns])
        return self._fit_of(log_odds) - self._log_likelihood


class _Regression(Relation):
    """Laplace errors, whose centre and scale follow the prediction. Another relation has its own of both.

    The scale also follows the features. Otherwise a group that was always noisy would fit any wider relation well.
    """

    def __init__(self, comparison: Comparison, features: list[BinnedFeature]) -> None:
        super().__init__(comparison)
        basis, error = _spline_basis(self.value[:, 0], _thinned(self.before)), (self.actual - self.value)[:, 0]
        error = error - _least_squares(basis, error, self.before)
        typical = np.average(np.abs(error), weights=self.before) or np.average(np.abs(error), weights=self.now) or 1
        self._scale = np.maximum(_least_squares(basis, np.abs(error), self.before), typical / 10)
        self._scale *= _noise(features, np.abs(error) / self._scale, self.before)
        centres = [np.median(error[side > 0]) for side in (self.before, self.now)]
        error = (error - np.where(self.is_current, centres[1], centres[0])) / self._scale
        error = error.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        self._error = error - self.periods.effects(error, np.ones(len(error)), self.weight)
        self._prediction = basis[:, 0]

    def scores(self) -> Floats:
        return np.column_stack([self._error, np.abs(self._error) - 1, self._error * self._prediction])

    def log_ratio(self, rows: Mask, covariate: Floats | None = None) -> Floats:
        # Errors are in units of the baseline's scale, but a new bias or noise may be as large in quiet rows as in any.
        unit, weight = 1 / self._scale[:, None], self.now * rows
        design = unit * np.column_stack(
            [np.ones(len(unit)), self._prediction, *([] if covariate is None else [covariate])]
        )
        distance = np.abs(self._error - _least_squares(design, self._error, weight))
        scale = np.maximum(_least_squares(unit, distance, weight), max(np.average(distance, weights=weight) / 4, 0.1))
        ratio: Floats = np.abs(self._error) - distance / scale - np.log(scale)
        return ratio


def _noise(features: list[BinnedFeature], distance: Floats, weight: Floats) -> Floats:
    """How far off rows with such features usually are, by a few small trees that cannot fit single rows."""
    if not features:
        return np.ones(len(distance))
    rows, bins = _thinned(weight), np.column_stack([each.codes for each in features])
    trees = HistGradientBoostingRegressor(
        loss="gamma",
        max_iter=8,
        learning_rate=0.5,
        max_leaf_nodes=4,
        min_samples_leaf=max(100, len(rows) // 100),
        categorical_features=[not each.is_continuous and each.n_bins <= _MOST_CATEGORIES for each in features],
        early_stopping=False,
        random_state=0,
    )
    with one_thread():
        noise: Floats = trees.fit(bins[rows], distance[rows].clip(0.05, _LARGEST_RESIDUAL), weight[rows]).predict(bins)
    return noise


def _least_squares(design: Floats, target: Floats, weight: Floats) -> Floats:
    rows = _thinned(weight)
    fitted: Floats = LinearRegression().fit(design[rows], target[rows], weight[rows]).predict(design)
    return fitted
