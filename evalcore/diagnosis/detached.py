"""Inputs whose values look as ever but belong to other rows, as after a wrong join.

Such a feature no longer moves with the other features, and its part of the output no longer predicts the outcome.
"""

from dataclasses import dataclass

import numpy as np

from evalcore.diagnosis.bins import BinnedFeature
from evalcore.diagnosis.broken_inputs import LEAST_DAMAGE
from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.likelihood import Relation
from evalcore.metrics.arrays import Floats

_MOST_FEATURES, _MOST_IMPORTANT = 40, 12
_LEAST_ASSOCIATION = 0.02
"""In nats a row. Two features that say less of each other are taken to be independent."""
_MOST_RETAINED, _CRITICAL_Z = 0.6, 4.5
"""A feature has come apart if it keeps at most this part of its associations, by this z score."""
_TIE = 0.85
_SMOOTHING = 5.0
_TRIED_IN_FULL = 2
_COST_OF_A_COVARIATE = 5.0


@dataclass(frozen=True)
class _Association:
    """The pointwise mutual information of two features, for each row."""

    of_rows: Floats
    if_independent: float
    """Its mean in the current rows, were the two shuffled against each other."""

    def __add__(self, other: "_Association") -> "_Association":
        return _Association(self.of_rows + other.of_rows, self.if_independent + other.if_independent)


def _association(one: BinnedFeature, other: BinnedFeature, fitted: Floats, now: Floats) -> _Association:
    shape = int(one.coarse.max()) + 1, int(other.coarse.max()) + 1
    cells = one.coarse.astype(np.intp) * shape[1] + other.coarse
    counts, current = (np.bincount(cells, each, shape[0] * shape[1]).reshape(shape) for each in (fitted, now))
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    information = np.log((counts + _SMOOTHING) / (expected + _SMOOTHING))
    if_independent = current.sum(1) @ information @ current.sum(0) / current.sum() ** 2
    return _Association(information.ravel()[cells], float(if_independent))


def apart_from_the_others(comparison: Comparison, features: list[BinnedFeature]) -> list[str]:
    """The feature that has most plainly lost its associations with these others, and any that tie with it.

    The associations are learned on every other period of the baseline and measured on the rest. Otherwise chance
    likenesses between features of whole days, such as the weather, would seem to be lost.
    """
    periods, is_dated = comparison.periods, comparison.periods.first_current > 1
    is_fitted = (periods.index if is_dated else np.arange(len(periods.index))) % 2 == 0
    fitted, held_out, now = comparison.before * is_fitted, comparison.before * ~is_fitted, comparison.now
    features, lost = comparison.inputs.likeliest(features, _MOST_FEATURES), dict[str, float]()
    if not (fitted.any() and held_out.any()):
        return []
    totals = {feature.name: _Association(np.zeros(len(now)), 0.0) for feature in features}
    for at, one in enumerate(features):
        for other in features[:at]:
            found = _association(one, other, fitted, now)
            if np.average(found.of_rows, weights=held_out) - found.if_independent >= _LEAST_ASSOCIATION:
                totals[one.name] += found
                totals[other.name] += found
    for name, total in totals.items():
        before, after = (np.average(total.of_rows, weights=side) - total.if_independent for side in (held_out, now))
        if before > 0 and after <= _MOST_RETAINED * before:
            z = periods.totals(-total.of_rows, held_out + now).z(periods.first_current)[0]
            lost |= {name: before - after} if z >= _CRITICAL_Z else {}
    # A sound feature loses only what it shared with the broken one, which has lost that and more.
    return [name for name, amount in lost.items() if amount >= _TIE * max(lost.values())]


def least_predictive(labelled: Comparison, relation: Relation, everywhere: Floats) -> tuple[str, float, Floats] | None:
    """The feature whose part of the output has most clearly stopped predicting the outcome.

    `everywhere` is each row's log-likelihood ratio for a plain recalibration. Returns the feature, the evidence on the
    scale of a slice's, and each row's ratio for a recalibration that may also weigh that feature's part anew.
    """
    if not labelled.features:
        return None
    surrogate, everything = labelled.inputs.surrogate, np.ones(len(everywhere), bool)
    likeliest = labelled.inputs.likeliest(labelled.features, 2 * _MOST_IMPORTANT)
    effects = {feature: surrogate.effect(feature.name) for feature in likeliest}
    important = sorted(effects, key=lambda feature: -effects[feature].importance)[:_MOST_IMPORTANT]
    ratios = {
        each.name: relation.log_ratio(everything, effects[each].by_bin(each.codes, each.n_bins)[each.codes])
        for each in important
        if effects[each].importance >= LEAST_DAMAGE
    }

    def evidence(ratio: Floats) -> float:
        in_baseline = labelled.before @ (ratio - everywhere) * labelled.now.sum() / labelled.before.sum()
        return float(labelled.now @ ratio - max(in_baseline, 0) - np.log(len(labelled.features)) - _COST_OF_A_COVARIATE)

    # So far only main effects were tried. A feature's whole part, with its interactions, takes a pass of the surrogate.
    for name in sorted(ratios, key=lambda name: -evidence(ratios[name]))[:_TRIED_IN_FULL]:
        part = labelled.outputs.modelled.value - surrogate.without([*labelled.broken, name])
        ratios[name] = max(ratios[name], relation.log_ratio(everything, part), key=evidence)
    return max(
        ((name, evidence(ratio), ratio) for name, ratio in ratios.items()), key=lambda each: each[1], default=None
    )
