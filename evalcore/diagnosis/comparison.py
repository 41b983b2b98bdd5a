"""The baseline's rows and the current ones side by side, as the search for causes sees them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from evalcore.diagnosis.bins import BinnedFeature, bin_feature
from evalcore.diagnosis.dependence import Surrogate, made_from_outputs
from evalcore.diagnosis.leaks import unexplained
from evalcore.diagnosis.outputs import Outputs
from evalcore.diagnosis.periods import Periods
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats, Mask


class Inputs:
    """The features of both samples, the baseline's rows first. The surrogate is fitted only if it is needed."""

    def __init__(self, frame: pd.DataFrame, segments: frozenset[str], outputs: Outputs, is_current: Mask) -> None:
        self._segments = segments
        self.frame, self._outputs, self._is_current = frame, outputs, is_current
        self.binned: dict[str, BinnedFeature] = {
            str(name): bin_feature(str(name), column, is_current) for name, column in frame.items()
        }

    @cached_property
    def surrogate(self) -> Surrogate:
        # A segment may have been made from the score. As a constant, it can take no input's importance.
        inputs = self.frame.assign(**dict.fromkeys(self._segments & set(self.binned), 0.0))
        return Surrogate(inputs, self._outputs.modelled.value, ~self._is_current)

    def likeliest(self, features: list[BinnedFeature], most: int) -> list[BinnedFeature]:
        """At most so many of the features: those that by themselves say most of the baseline's outputs.

        This takes a count of each. The surrogate's importance takes a pass of its trees, which is too slow for many.
        """
        return features if len(features) <= most else sorted(features, key=lambda each: self._left[each.name])[:most]

    @cached_property
    def _left(self) -> dict[str, float]:
        """The part of the variance of the baseline's outputs that each feature leaves."""
        outputs = list(self._outputs.modelled.value[~self._is_current].T)
        return {name: unexplained(each.coarse[~self._is_current], outputs) for name, each in self.binned.items()}


@dataclass(frozen=True)
class Comparison:
    """Both samples, the baseline's rows first. Each cause that is found is taken out of the outputs or the weights."""

    inputs: Inputs
    outputs: Outputs
    periods: Periods
    is_current: Mask
    weight: Floats
    """With a mean of 1 on each side at first. It is 0 for a row that has been set aside."""
    broken: tuple[str, ...] = ()
    """The features that have been taken out of the outputs."""

    @classmethod
    def of(cls, baseline: Rows, current: Rows) -> "Comparison":
        derived = made_from_outputs(baseline)
        shared = [name for name in baseline.features if name in current.features and name not in derived]
        frame = pd.DataFrame(
            {name: _joined(baseline.features[name], current.features[name]) for name in shared},
            index=range(len(baseline) + len(current)),
        )
        arrays = {
            name: np.concatenate([getattr(baseline, name), getattr(current, name)])
            for name in ("scores", "predicted", "actual", "period")
        }
        weight = np.concatenate([side.weight / side.weight.mean() for side in (baseline, current)])
        is_current = np.arange(len(weight)) >= len(baseline)
        outputs = Outputs.of(
            Rows(frame, baseline.n_classes, weight=weight, segments=current.segments, **arrays), ~is_current
        )
        periods = Periods.of(baseline.period, current.period)
        return cls(Inputs(frame, current.segments, outputs, is_current), outputs, periods, is_current, weight)

    @property
    def features(self) -> list[BinnedFeature]:
        """Those that have not been found broken."""
        return [feature for name, feature in self.inputs.binned.items() if name not in self.broken]

    @property
    def before(self) -> Floats:
        """The weights, with 0 for the current rows."""
        return self.weight * ~self.is_current

    @property
    def now(self) -> Floats:
        """The weights, with 0 for the baseline's rows."""
        return self.weight * self.is_current

    @property
    def labelled(self) -> "Comparison":
        return self.only(~np.isnan(self.outputs.actual[:, 0]))

    def only(self, rows: Mask) -> "Comparison":
        return replace(self, weight=self.weight * rows)

    def since(self, period: int) -> "Comparison":
        """Without the current rows before a period."""
        return self.only(~self.is_current | (self.periods.index >= period))

    def start_of(self, period: int) -> int | None:
        """The time of a current period, unless it is the first."""
        return int(self.periods.starts[period]) if period > self.periods.first_current else None

    def share_of(self, rows: Mask) -> tuple[float, float]:
        """The share of the baseline's rows that these are, and of the current rows."""
        return float(self.before @ rows / self.before.sum()), float(self.now @ rows / self.now.sum())

    def without(self, name: str) -> "Comparison":
        """With the outputs that the model would give, on both sides, if this feature told it nothing."""
        value = self.inputs.surrogate.without([*self.broken, name])
        return replace(self, outputs=self.outputs.with_values(value, ~self.is_current), broken=(*self.broken, name))

    def in_current_mix(self, rows: Mask) -> "Comparison":
        """With the baseline reweighted, so that these rows have the share there that they have now."""
        before, now = self.share_of(rows)
        factor = np.where(rows, now / before, (1 - now) / (1 - before))
        return replace(self, weight=np.where(self.is_current, self.weight, self.weight * factor))


def _joined(before: "pd.Series[float]", now: "pd.Series[float]") -> "pd.Series[float]":
    """One feature of both samples. If it is a number on one side only, it is text on both."""
    if (before.dtype == np.float64) != (now.dtype == np.float64):
        before, now = (side.astype("string") for side in (before, now))  # type: ignore[assignment]
    return pd.concat([before, now], ignore_index=True)
