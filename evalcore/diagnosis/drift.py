"""The features whose distribution has changed beyond chance, and whether the traffic has changed with them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, rel_entr

from evalcore.core.causes import Condition
from evalcore.diagnosis.bins import IS_NULL, UNSEEN, BinnedFeature
from evalcore.diagnosis.comparison import Comparison
from evalcore.metrics.arrays import Array, Floats, shares

_FALSE_DRIFT = 0.01
_TESTS_PER_FEATURE = 30
"""A feature's conditions overlap so much that they count as about this many independent tests."""
_WEEK, _FEW_PERIODS = 7, 3
_MOST_WITNESSES = 40
_MOST_REWEIGHTING, _LEAST_SUPPORT = 15.0, 0.85
"""Traffic that has only shifted is, for this share of its rows, the baseline's with no weight above the first."""
_SURE_ERROR, _SURE_Z = 0.3, 6.0
"""With a greater standard error, a slope cannot tell 0 from 1. So many below 1, a change of traffic is ruled out."""
_LEAST_MIX_SHARE, _LEAST_RECODED = 0.02, 0.1


@dataclass(frozen=True)
class Drift:
    """One feature's change, in the current rows from the period in which it began."""

    comparison: Comparison
    feature: BinnedFeature
    first_period: int

    @cached_property
    def before(self) -> Floats:
        """The share of the baseline's rows in each bin."""
        return shares(self.feature.histogram(self.comparison.before))

    @cached_property
    def now(self) -> Floats:
        return shares(self.feature.histogram(self.comparison.now))

    @property
    def surplus(self) -> Floats:
        """The share of all rows that each bin has gained. Its sum is the total variation distance."""
        return np.maximum(self.now - self.before, 0)

    @property
    def is_recoded(self) -> bool:
        """Whether a good part of the rows have other values than the same rows would have had before."""
        return bool(self.surplus.sum() >= _LEAST_RECODED) and self.is_traffic is False

    def grown(self, least_before: float = 0) -> tuple[Condition, float]:
        """The condition whose growth best explains the change, and its log-likelihood ratio for each row."""
        before, now = self.feature.members @ self.before, self.feature.members @ self.now
        smoothed = before.clip(1e-4, 1 - 1e-4)
        ratio = rel_entr(now, smoothed) + rel_entr((1 - now).clip(0), 1 - smoothed)
        ratio = np.where((now > before) & (before >= least_before), ratio, 0)
        return self.feature.conditions[int(ratio.argmax())], float(ratio.max())

    def as_mix(self) -> tuple[Condition, float]:
        """As `grown`, among the conditions that enough of the baseline's rows pass to be reweighted."""
        return self.grown(_LEAST_MIX_SHARE)

    @cached_property
    def surest(self) -> Condition | None:
        """The condition whose growth is least like the way in which periods differ. None if all are like it.

        A few days that share their weather are far from normal in any one condition, such as a value that the baseline
        never had. So this is a G-test, in which a period counts as fewer rows the more alike they are in the feature.
        """
        comparison, members = self.comparison, self.feature.members
        periods = comparison.periods
        sums = self.feature.grouped(comparison.weight, periods.index, len(periods)) @ members.T
        weight, squares = periods.sums(comparison.weight), periods.sums(comparison.weight**2)
        is_current = np.arange(len(periods)) >= periods.first_current
        sides = [side & (weight > 0) for side in (~is_current, is_current)]
        known = sides[0] if sides[0].sum() >= _FEW_PERIODS else sides[1]
        alike = _likeness(sums[known], weight[known], squares[known])
        sizes = [
            weight[side].sum() ** 2 / (alike * (weight[side] ** 2).sum() + (1 - alike) * squares[side].sum())
            for side in sides
        ]
        before, now = (members @ self.before).clip(0, 1), (members @ self.now).clip(0, 1)
        pooled = (sizes[0] * before + sizes[1] * now) / (sizes[0] + sizes[1])
        ratio = sizes[0] * divergence(before, pooled) + sizes[1] * divergence(now, pooled)
        ratio = np.where(now > before, np.nan_to_num(ratio, posinf=0), 0)
        return self.feature.conditions[int(ratio.argmax())] if 2 * ratio.max() >= _critical_z(comparison) ** 2 else None

    @cached_property
    def factor(self) -> Floats:
        """The weight for each bin that gives the baseline this feature's present distribution, as far as it can."""
        return np.minimum(np.nan_to_num(self.now / self.before, posinf=0), _MOST_REWEIGHTING)

    def follows_from(self, other: "Drift") -> bool:
        """Whether reweighting the baseline by another feature does away with most of this one's change."""
        expected = shares(self.feature.histogram(self.comparison.before * other.factor[other.feature.codes]))
        left, whole = (np.abs(self.feature.members @ (self.now - each)).max() for each in (expected, self.before))
        return other is not self and bool(left < whole / 2)

    @property
    def is_traffic(self) -> bool | None:
        """Whether other rows are coming, rather than the same rows with other values. None if nothing tells."""
        slope, error = self._followed
        return slope > 0.5 if error < _SURE_ERROR else None

    @property
    def may_be_traffic(self) -> bool:
        slope, error = self._followed
        return slope > 0.5 or slope + _SURE_Z * error > 1

    @cached_property
    def _followed(self) -> tuple[float, float]:
        """How far the other features and the labels have followed this one, and the standard error of that.

        If the traffic has changed, the other features and the labels have moved as reweighting the baseline by this
        feature predicts. If the feature is broken they have stayed put. The slope of their real on their predicted
        moves is 1 or 0. One that fits neither, such as another broken feature, gets little weight.
        """
        comparison, before, now = self.comparison, self.comparison.before, self.comparison.now
        if self.factor @ self.before < _LEAST_SUPPORT:
            return 0.0, 0.0
        reweighted = before * self.factor[self.feature.codes]
        n_before, n_now, n_reweighted = (each.sum() ** 2 / (each**2).sum() for each in (before, now, reweighted))
        moved = information = 0.0
        for codes, among in _witnesses(comparison, self.feature):
            usual, seen, predicted = (shares(np.bincount(codes, each * among)) for each in (before, now, reweighted))
            if not np.isfinite(usual + seen + predicted).all():
                continue
            scale = (usual + seen + predicted + 1e-3) / 3 * (1 / n_before + 1 / n_now)
            real, expected, degrees = seen - usual, predicted - usual, max(int(np.count_nonzero(usual)) - 1, 1)
            noise = degrees * max(1 / n_reweighted - 1 / n_before, 0) / (1 / n_before + 1 / n_now)
            size, product = (expected**2 / scale).sum() - noise, (real * expected / scale).sum()
            if size > noise:
                misfit = ((real - np.clip(product / size, 0, 1) * expected) ** 2 / scale).sum() / degrees
                moved += np.clip(product, -size, 2 * size) / max(misfit, 1)
                information += size / max(misfit, 1)
        return (float(moved / information), float(information**-0.5)) if information else (0.5, np.inf)


def divergence(rate: Floats, usual: Floats | float) -> Floats:
    """The Kullback-Leibler divergence of one share from another."""
    rate = rate.clip(0, 1)
    result: Floats = rel_entr(rate, usual) + rel_entr(1 - rate, 1 - usual)
    return result


def _likeness(sums: Floats, weight: Floats, squares: Floats) -> Floats:
    """For each condition, the intraclass correlation of a period's rows, from sums that are shaped (period, condition).

    The two tests for NULL have their own. The others share one, which few periods can tell better than many.
    """
    usual, noise = sums.sum(0) / weight.sum(), (squares / weight).sum() * (1 - 1 / len(weight))
    spread, variance = weight @ (sums / weight[:, None] - usual) ** 2, usual * (1 - usual)
    spread[1:-1], variance[1:-1] = spread[1:-1].sum(), variance[1:-1].sum()
    most = weight.sum() * (1 - 1 / len(weight))
    alike: Floats = np.nan_to_num((spread / variance - noise) / (most - noise), posinf=0).clip(0, 1)
    return alike


def _critical_z(comparison: Comparison) -> float:
    return float(-ndtri(_FALSE_DRIFT / (_TESTS_PER_FEATURE * max(len(comparison.features), 1))))


def _witnesses(comparison: Comparison, besides: BinnedFeature) -> list[tuple[Array, Floats | float]]:
    """The bins of the labels and of the other features, each with a factor that is 1 for the rows that have them."""
    actual = comparison.outputs.modelled.actual
    is_labelled = ~np.isnan(actual[:, 0])
    known = np.nan_to_num(actual)
    if comparison.outputs.n_classes:
        labels = (known @ np.arange(1, known.shape[1] + 1)).astype(np.intp)
    else:
        labels = np.quantile(known[:, 0], np.linspace(0.1, 0.9, 9)).searchsorted(known[:, 0])
    others = comparison.inputs.likeliest([each for each in comparison.features if each is not besides], _MOST_WITNESSES)
    return [(labels, is_labelled.astype(float)), *((each.coarse, 1.0) for each in others)]


def find_drifts(comparison: Comparison) -> list[Drift]:
    """The features of which some condition holds more often than chance and the differences between days explain.

    Those that have only moved along with the greatest change of traffic are left out.
    """
    features, periods, drifts = comparison.features, comparison.periods, []
    critical_z = _critical_z(comparison)
    for feature in features:
        members = feature.members
        if not feature.is_numeric:
            members = np.vstack([members, np.arange(feature.n_bins) == UNSEEN])
        sums = feature.grouped(comparison.weight, periods.index, len(periods)) @ members.T
        totals = periods.totals_of_sums(sums, sums, comparison.weight)
        z, _, first = totals.greatest_rise()
        if z >= critical_z:
            drifts.append(Drift(comparison.since(first), feature, first))
        elif (
            periods.first_current >= _WEEK
            and totals.z(periods.first_current, may_come_and_go=True)[IS_NULL] >= critical_z
        ):
            drifts.append(Drift(comparison, feature, periods.first_current))  # outages on some days
    by_size = sorted(drifts, key=lambda drift: -drift.grown()[1])
    root = next((drift for drift in by_size if drift.is_traffic), None)
    return [drift for drift in drifts if not (root and drift.follows_from(root))]
