"""Tells a broken input from harmless drift, and describes what is wrong with it and where."""

import math
from dataclasses import replace

import numpy as np

from evalcore.core.causes import Cause, Change, Condition, Symptom
from evalcore.core.privacy import may_be_named, rounded
from evalcore.diagnosis.bins import MISSING, RARE, UNSEEN, passing
from evalcore.diagnosis.comparison import Comparison
from evalcore.diagnosis.drift import Drift, divergence
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Mask

LEAST_DAMAGE = 0.005
"""A change matters if it takes away this share of the variance of the model's output."""
_MOST_OF_THE_CHANGE = 0.6
"""A symptom is the one that explains this much of a change."""
_LEAST_IMPUTED = 0.4
_VARIED = 0.75
"""A feature used to vary if no value had more of its rows than this."""
_CROWDED = 4.0
"""Values are out of place where most of the change lies in bins that hold this many times the rows that they did."""
_MANY_PERIODS = 7
_FAR, _FAR_SHARE = 2.0, 0.2
"""No sound input has this share of its values so many times the baseline's range away from that range's middle."""
_NEARLY_ALL, _WIDEST_PLACE = 0.9, 0.85
"""A symptom is placed in a slice that has the first share of its new rows, and at most the second of all rows."""


def damage(drift: Drift) -> float:
    """The share of the variance of the model's output that the rows which have left their bins used to give it."""
    feature, effect = drift.feature, drift.comparison.inputs.surrogate.effect(drift.feature.name)
    whole = (effect.change**2).sum(1).mean() / 2
    main = (effect.by_bin(feature.codes, feature.n_bins) ** 2).sum(1) / (whole or 1)
    in_interactions = max(1 - drift.before @ main, 0)
    return float(effect.importance * np.maximum(drift.before - drift.now, 0) @ (main + in_interactions))


def is_artefact(drift: Drift) -> bool:
    """Whether rows have gone to NULL, to new categories, or to one value that so many rows cannot really have."""
    symptom, top = _symptom(drift)[0], int(drift.surplus.argmax())
    is_spike = drift.feature.is_continuous or (drift.now[top] > _NEARLY_ALL and drift.before[top] < _VARIED)
    return bool(symptom in ("missing", "unseen") or (symptom == "stuck" and is_spike))


def is_abrupt(drift: Drift) -> bool:
    """Whether the change looks like no change of traffic, even where nothing else can tell."""
    crowded = drift.surplus[drift.now > _CROWDED * drift.before].sum()
    return is_artefact(drift) or bool(crowded > _MOST_OF_THE_CHANGE * drift.surplus.sum() and crowded > 0.5)


def is_abrupt_in_one_group(drift: Drift) -> bool:
    """Whether the change lies in one category of another feature and is abrupt there, as with one site's unit."""
    where, inputs = _place(drift.comparison, drift.feature.name, _symptom(drift)[2])[0], drift.comparison.inputs
    if not where or inputs.binned[where[0].feature].is_continuous:
        return False
    there = drift.comparison.only(passing(inputs.binned, where))
    return bool(there.before.any()) and is_abrupt(replace(drift, comparison=there))


def is_unlike_any_period(drift: Drift) -> bool:
    """Whether the change is more than the way in which the periods of a sound input differ, as with the weather.

    Over many periods, the test that found the drift has shown that.
    """
    comparison = drift.comparison
    if np.count_nonzero(comparison.periods.sums(comparison.now)) >= _MANY_PERIODS or is_artefact(drift) or drift.surest:
        return True
    if not drift.feature.is_numeric:
        return False
    before, now = _values(drift, np.ones(len(drift.feature.codes), bool))
    low, high = (before.min(), before.max()) if len(before) else (0, 0)
    far = np.count_nonzero(np.abs(now - (low + high) / 2) > _FAR * (high - low))
    return bool(far > _FAR_SHARE * len(now))


def looks_imputed(drift: Drift) -> bool:
    """Whether nearly half of the other rows have gone to the value that was commonest, as a default often is."""
    commonest = int(drift.before.argmax())
    least = max(_LEAST_IMPUTED * (1 - drift.before[commonest]), _NEARLY_ALL * drift.surplus.sum())
    return bool(drift.surplus[commonest] >= least)


def _symptom(drift: Drift) -> tuple[Symptom, Condition | None, Mask]:
    """The symptom, a condition for the rows that show it if one can be named, and those rows."""
    feature, surplus = drift.feature, drift.surplus
    most, top = _MOST_OF_THE_CHANGE * surplus.sum(), int(surplus.argmax())
    if surplus[MISSING] > most:
        return "missing", Condition(feature.name, "is null"), feature.codes == MISSING
    is_new = (drift.before == 0) & (np.arange(feature.n_bins) > RARE) & (drift.now > 0)
    if not feature.is_numeric and surplus[is_new].sum() + surplus[UNSEEN] > most:
        if surplus[UNSEEN] > surplus[is_new].sum():
            return "unseen", None, is_new[feature.codes] | (feature.codes == UNSEEN)
        shown = Condition(feature.name, "in", tuple(feature.values[at] for at in np.flatnonzero(is_new).tolist()))
        return "unseen", shown, feature.passes(shown)
    if surplus[top] > most and top in feature.values:
        return "stuck", Condition(feature.name, "in", (feature.values[top],)), feature.codes == top
    shown = drift.grown()[0]
    return "shifted", shown, feature.passes(shown)


def describe_input(drift: Drift) -> Cause:
    """The cause for a broken input, as yet without its share of any fall."""
    comparison, feature = drift.comparison, drift.feature
    symptom, shown_by, rows = _symptom(drift)
    if symptom == "shifted" and drift.surest and drift.surest.operator == "is null":
        # The other values have only moved as they do from one period to the next.
        symptom, shown_by, rows = "missing", drift.surest, feature.codes == MISSING
    where, within = _place(comparison, feature.name, rows)
    is_moved = symptom == "shifted" and feature.is_numeric
    return Cause(
        "input",
        where,
        feature.name,
        symptom,
        shown_by,
        Change(*comparison.share_of(rows)),
        within,
        median=_medians(drift, passing(comparison.inputs.binned, where)) if is_moved else None,
        since=comparison.start_of(drift.first_period),
    )


def _values(drift: Drift, rows: Mask) -> list[Floats]:
    """A numeric feature's values in some of the baseline's rows, and in those of the current ones."""
    comparison, values = drift.comparison, drift.comparison.inputs.frame[drift.feature.name].to_numpy()
    return [values[rows & (side > 0) & ~np.isnan(values)] for side in (comparison.before, comparison.now)]


def _medians(drift: Drift, rows: Mask) -> Change | None:
    sides = _values(drift, rows)
    return Change(*map(_median, sides)) if all(may_be_named(len(side), 0) for side in sides) else None


def _median(values: Floats) -> float:
    """Rounded, but less so for values that lie close together, such as air pressures, whose change would not show."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    if abs(rounded(middle) - middle) <= (high - low) / 10 or high == low:
        return rounded(middle)
    return float(round(middle, -math.floor(math.log10((high - low) / 2))))


@np.errstate(all="ignore")
def place_of_gaps(current: Rows, name: str, usual: float) -> tuple[tuple[Condition, ...], float | None]:
    """Where a feature is missing, if all that is known of the baseline is the share of rows that it was missing in."""
    is_missing = current.features[name].isna().to_numpy()
    if not may_be_named(int(is_missing.sum()), len(current)):
        return (), None
    # The same rows stand in for the baseline's, with the usual gaps spread evenly over them.
    comparison = Comparison.of(current, current)
    return _place(comparison, name, np.concatenate([np.full(len(current), usual), is_missing]))


def _place(comparison: Comparison, name: str, shown: Mask | Floats) -> tuple[tuple[Condition, ...], float | None]:
    """The condition on another feature that holds nearly all the new rows with the symptom, and its share of all."""
    best, found = 0.0, None
    before, now = comparison.before / comparison.before.sum(), comparison.now / comparison.now.sum()
    gained = (now - before) @ shown
    for feature in comparison.features:
        if feature.name == name:
            continue
        rows, with_symptom, had_rows, had_symptom = (
            feature.members @ feature.histogram(each) for each in (now, now * shown, before, before * shown)
        )
        usually = rows * np.where(had_rows > 0, had_symptom / had_rows, before @ shown)
        inside, outside = with_symptom / rows, (now @ shown - with_symptom) / (1 - rows)
        gain = rows * divergence(inside, now @ shown) + (1 - rows) * divergence(outside, now @ shown)
        # The other rows must be nearly spared, and not just be few.
        spared = 1 - (with_symptom - usually) / gained <= (1 - _NEARLY_ALL) * np.minimum(1, 2 * (1 - rows))
        gain = np.where(spared & (rows <= _WIDEST_PLACE), gain, 0)
        if (most := np.nan_to_num(gain).max()) > best:
            at = int(np.nan_to_num(gain).argmax())
            best, found = most, ((feature.conditions[at],), float(with_symptom[at] / (now @ shown)))
    return found or ((), None)
