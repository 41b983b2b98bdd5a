"""How a model's output depends on each feature, learned by a surrogate: boosted trees fitted to the logged outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from evalcore.diagnosis.leaks import Leaks, bins_of
from evalcore.diagnosis.outputs import Outputs
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Ints, Mask

_MOST_FITTED_ROWS, _MOST_FITTED_VALUES = 16_000, 1_000_000
_MOST_PROBED_ROWS, _MOST_PROBED_VALUES = 3_000, 150_000
_MOST_PREDICTED_VALUES = 3_000_000
_MOST_CATEGORIES = 250  # scikit-learn takes 255
_LEAST_ROWS = 50
_GOOD_FIT, _FAIR_FIT = 0.8, 0.5
_SURE_Z = 2.5
_RARE_TAIL = 0.005


def feature_importance(rows: Rows) -> dict[str, float]:
    """For each feature, the share of the variance of the model's output that is lost without it."""
    importance = dict.fromkeys(map(str, rows.features), 0.0)
    if len(rows) < _LEAST_ROWS:
        return importance
    inputs = rows.features.drop(columns=made_from_outputs(rows))
    effects = _fitted(rows, inputs).effects([str(name) for name in inputs])
    return importance | {name: effect.importance for name, effect in effects.items()}


def made_from_outputs(rows: Rows) -> list[str]:
    """The features that only repeat the model's output, as its percentile or a risk band does.

    Such a column would take the importance of the real inputs, and follow any of them that broke. An input that
    overrules the others, as a blocklist's flag does, repeats the output too. But then they cannot give what it adds.
    """
    leaks, features = Leaks(rows), rows.features
    repeating = [str(name) for name, each in features.items() if each.nunique() > 1 and leaks.are_repeated_by(each)]
    if len(repeating) in (0, len(features.columns)):
        return []
    others = _fitted(rows, features.drop(columns=repeating))
    return [name for name in repeating if others.fit_between(bins_of(features[name])) >= _FAIR_FIT]


def _fitted(rows: Rows, inputs: pd.DataFrame) -> "Surrogate":
    is_baseline = np.ones(len(rows), bool)
    return Surrogate(inputs, Outputs.of(rows, is_baseline).modelled.value, is_baseline)


@dataclass(frozen=True)
class Effect:
    """What shuffling one feature does to the output of some of the baseline's rows."""

    rows: Ints
    change: Floats
    """The output less the output with another row's value, shaped (row, column)."""
    importance: float
    """The share of the outputs' variance that the feature is sure to explain, in rows that the fit has not seen."""

    def by_bin(self, codes: Ints, n_bins: int) -> Floats:
        """The feature's main effect: the mean change in each of its bins, shaped (bin, column)."""
        sizes = np.bincount(codes[self.rows], minlength=n_bins) + 1  # a nearly empty bin is shrunk toward no effect
        return np.column_stack([np.bincount(codes[self.rows], each, n_bins) / sizes for each in self.change.T])


class Surrogate:
    """Stands in for the model, which we never have. It is fitted on some baseline rows, and probed on others."""

    def __init__(self, features: pd.DataFrame, outputs: Floats, is_baseline: Mask) -> None:
        self._names, self._outputs = [str(name) for name in features], outputs
        self._is_text = [column.dtype != np.float64 for _, column in features.items()]
        self._inputs = np.column_stack([_encoded(column, is_baseline) for _, column in features.items()])
        order = np.random.default_rng(0).permutation(np.flatnonzero(is_baseline))
        n_probed = min(len(order) // 4, _MOST_PROBED_ROWS, _MOST_PROBED_VALUES // len(self._names))
        self._probed = order[:n_probed]
        fitted = order[n_probed:][: min(_MOST_FITTED_ROWS, _MOST_FITTED_VALUES // len(self._names))]
        # scikit-learn cannot bin a column that has no values.
        self._inputs[:, np.isnan(self._inputs[fitted]).all(0)] = 0
        self._variance = float(outputs[is_baseline].var(0).sum()) or 1.0
        self._effects: dict[str, Effect] = {}
        self._without: dict[tuple[str, ...], Floats] = {}
        with one_thread():
            self._trees = [self._booster().fit(self._inputs[fitted], column[fitted]) for column in outputs.T]
        self._usual = self._predict(self._inputs[self._probed])

    def _booster(self) -> HistGradientBoostingRegressor:
        return HistGradientBoostingRegressor(
            max_iter=50, learning_rate=0.25, categorical_features=self._is_text, early_stopping=False, random_state=0
        )

    def _predict(self, inputs: Floats) -> Floats:
        with one_thread():
            return np.column_stack([trees.predict(inputs) for trees in self._trees])

    @property
    def fit(self) -> float:
        """The share of the outputs' variance that it explains, in rows that it was not fitted to."""
        return 1 - float(((self._outputs[self._probed] - self._usual) ** 2).sum(1).mean()) / self._variance

    def fit_between(self, bins: Ints) -> float:
        """Likewise, the share that it reproduces of the differences between the mean outputs of some bins of rows."""
        bins = bins[self._probed]
        logged, fitted = (each - each.mean(0) for each in (self._outputs[self._probed], self._usual))
        means = np.column_stack([np.bincount(bins, each)[bins] for each in logged.T]) / np.bincount(bins)[bins, None]
        return float((means * fitted).sum() / ((means * logged).sum() or np.inf))

    def effect(self, name: str) -> Effect:
        """Permutation importance, row by row."""
        return self.effects([name])[name]

    def effects(self, names: list[str]) -> dict[str, Effect]:
        """Of several features. They share calls of the trees, each of which has a fixed cost for every column."""
        new, probed = [name for name in names if name not in self._effects], self._inputs[self._probed]
        at_once = max(_MOST_PREDICTED_VALUES // probed.size, 1)
        for some in (new[start : start + at_once] for start in range(0, len(new), at_once)):
            copies = np.tile(probed, (len(some), 1, 1))
            for copy, column in zip(copies, map(self._names.index, some), strict=True):
                copy[:, column] = np.roll(copy[:, column], 1)  # the rows are in random order
            outputs = np.split(self._predict(copies.reshape(-1, probed.shape[1])), len(some))
            self._effects |= zip(some, map(self._effect_of, outputs), strict=True)
        return {name: self._effects[name] for name in names}

    def _effect_of(self, shuffled: Floats) -> Effect:
        logged = self._outputs[self._probed]
        # Trees also fit noise where some of the model's inputs are not listed, so it is their error that must rise.
        # It is halved, because it holds both the loss of a row's own value and the harm of the one in its place.
        rise = ((logged - shuffled) ** 2 - (logged - self._usual) ** 2).sum(1) / 2 / self._variance
        importance = max(float(rise.mean() - _SURE_Z * rise.std() / np.sqrt(len(rise))), 0.0)
        return Effect(self._probed, self._usual - shuffled, importance)

    def without(self, names: list[str]) -> Floats:
        """Every row's output if these features held a typical value, and so told the model nothing."""
        if (key := tuple(names)) not in self._without:
            self._without[key] = self._predict_without(names)
        return self._without[key]

    def _predict_without(self, names: list[str]) -> Floats:
        inputs, is_familiar = self._inputs.copy(), np.ones(len(self._inputs), bool)
        for column in map(self._names.index, names):
            known = inputs[self._probed, column]
            known = known[~np.isnan(known)] if not np.isnan(known).all() else np.zeros(1)
            low, middle, high = np.quantile(known, [_RARE_TAIL, 0.5, 1 - _RARE_TAIL])
            is_familiar &= (low <= inputs[:, column]) & (inputs[:, column] <= high)
            inputs[:, column] = 0 if self._is_text[column] else middle
        # The residual of a row with a value unlike the baseline's is mostly that value's own effect, which the trees
        # cannot know. That does not hold if they fit poorly, as when inputs of the model are not among the features.
        kept: Floats = self._residuals * (is_familiar | (self.fit < _GOOD_FIT))[:, None]
        return self._predict(inputs) + kept

    @property
    def explained(self) -> Floats:
        """The part of every row's output that the features explain."""
        return self._outputs - self._residuals

    @cached_property
    def _residuals(self) -> Floats:
        """The part of the outputs that the features do not explain, such as a fallback score."""
        return self._outputs - self._predict(self._inputs)


def _encoded(column: "pd.Series[float]", is_baseline: Mask) -> Floats:
    """A number as it is, and a category as its rank by frequency in the baseline. Rare and unseen ones are NaN."""
    if column.dtype == np.float64:
        return np.asarray(column, np.float64)
    index, distinct = pd.factorize(column)
    counts = np.bincount(index[is_baseline] + 1, minlength=len(distinct) + 1)[1:]
    frequent = np.argsort(-counts, kind="stable")[: min(_MOST_CATEGORIES, np.count_nonzero(counts > 1))]
    ranks = np.full(len(distinct) + 1, np.nan)
    ranks[frequent] = np.arange(len(frequent))
    return ranks[index]


def one_thread() -> threadpool_limits:
    """OpenMP's threads spin while they wait, which on a busy worker is many times slower than one thread."""
    return threadpool_limits(1, "openmp")
