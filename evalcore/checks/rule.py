"""A monitor's settings as checks: what is watched, and each watch's part of the false-alarm budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from evalcore.calendar import DAY, WEEK, YEAR, Calendar
from evalcore.checks.shapes import Divergence, Ordering, Shape, shape_of
from evalcore.checks.spread import MEMORY
from evalcore.config.monitor import Monitor
from evalcore.errors import InputError, nearest
from evalcore.metrics.figures import Figures, Key
from evalcore.names import ALL

BALANCE, DRIFT, MIX = "mcnemar", "score_psi", "predicted_share"
ESTIMATED, ESTIMATE_ERROR = "estimated_", "_estimate_error"
DATA_SHARE = 0.1
"""The part of the budget that the data checks spend."""

_MOST_PER_WINDOW = 0.02  # two a year would be one month in six
_MOST_LOOKBACK = 3000
_LEAST_EFFECT = {
    # Absolute, and relative to the metric's `Shape.scale`: for a share that is nearly the change in its log-odds.
    "roc_auc": (0.005, 0.1),
    "roc_auc_macro": (0.005, 0.1),
    "recall": (0.02, 0.1),
    "specificity": (0.001, 0.15),
    "mae": (0.0, 0.05),
    "rmse": (0.0, 0.05),
    "bias": (0.0, 0.1),
    BALANCE: (0.02, 0.3),
    MIX: (0.0, 0.4),
    DRIFT: (0.3, 0.0),  # of its square root
}
_SHAPES = {DRIFT: Divergence(), "roc_auc": Ordering(0, 1)}
_EXPLAINING = ("prevalence", "recall", "specificity")


@dataclass(frozen=True)
class Watch:
    """One check: a metric against its baseline, for every segment and class."""

    name: str
    keys: list[Key]
    shape: Shape
    worse: Literal[-1, 0, 1]
    least: tuple[float, float]
    weight: float
    pages: bool
    needs_labels: bool


@dataclass(frozen=True)
class Rule:
    monitor: Monitor
    watches: list[Watch]
    trust: dict[str, Watch]
    """For each watch of an estimate, the watch of that estimate's error."""
    keys: list[Key]
    """The figures that a window's summary keeps."""
    limited: Mapping[str, list[Key]] = field(default_factory=dict)

    @cached_property
    def calendar(self) -> Calendar:
        return self.monitor.calendar

    @property
    def budget(self) -> float:
        """The chance of a false alarm that one window may spend."""
        return min(
            self.monitor.false_alarms_per_year * self.calendar.length / YEAR,
            _MOST_PER_WINDOW * max(self.monitor.false_alarms_per_year / 2, 1),
            0.5,
        )

    @property
    def spans(self) -> list[int]:
        """How many recent windows are pooled."""
        return [1, 2, 3, 4, 6, 8, 12, 16, 24, 32] + [48, 72, 128] * (self.calendar.length < DAY)

    @property
    def delay_windows(self) -> int:
        return min(-(-self.monitor.delay // self.calendar.length), _MOST_LOOKBACK)

    @property
    def lookback(self) -> int:
        """How many earlier windows a verdict can depend on."""
        traffic = 5 * WEEK // self.calendar.length + MEMORY
        return max(2 * MEMORY + 3 + self.delay_windows, traffic)


def make_rule(monitor: Monitor, catalogue: Figures) -> Rule:
    """`catalogue` has every figure that the monitor can give."""
    keys_of: dict[str, list[Key]] = {}
    for key in catalogue.keys:
        keys_of.setdefault(key[0], []).append(key)
    kind = monitor.model_kind
    paging = [*kind.pages, BALANCE] if monitor.page_on is None else monitor.page_on

    def watch(name: str, metric: str, weight: float, needs_labels: bool = True) -> Watch:
        keys = [(metric, ALL)] if (metric, ALL) in catalogue.columns else keys_of[metric]
        definition = catalogue.metrics[catalogue.columns[keys[0]]]
        plain = name.removeprefix(ESTIMATED).removesuffix(ESTIMATE_ERROR)
        least = _LEAST_EFFECT.get(plain, (0.005 * (definition.range[1] == 1), 0.1))
        if name.endswith(ESTIMATE_ERROR):
            least = (0.01, 0.0)
        if name in monitor.least_effect:
            least = (monitor.least_effect[name] ** (0.5 if name == DRIFT else 1), 0.0)
        worse: Literal[-1, 0, 1] = -1 if definition.better == "higher" else 1 if definition.better else 0
        shape = _SHAPES.get(name.removeprefix(ESTIMATED)) or shape_of(definition.range)
        return Watch(name, keys, shape, worse, least, weight, name in paging, needs_labels)

    comparable = [name for name in keys_of if name in catalogue.comparable and not name.endswith(ESTIMATE_ERROR)]
    _require_known("page_on", monitor.page_on or [], [*comparable, BALANCE, DRIFT])
    _require_known("limits", list(monitor.limits), list(keys_of))
    weights = {name: 2.0 for name in paging if name != BALANCE} | kind.pages
    estimates = [ESTIMATED + name for name in kind.headline if name + ESTIMATE_ERROR in keys_of]
    weights = dict.fromkeys((*estimates, DRIFT, MIX), 0.2) | weights
    watches = [watch(name, name, weight, needs_labels(name)) for name, weight in weights.items() if name in keys_of]
    if "fn_share" in keys_of:
        watches.append(watch(BALANCE, "fn_share", 1.0))
    _require_known("least_effect", list(monitor.least_effect), [each.name for each in watches])
    errors = {name: name.removeprefix(ESTIMATED) + ESTIMATE_ERROR for name in estimates}
    trust = {name: watch(error, error, 0) for name, error in errors.items()}
    limited = {name: keys_of[name] for name in monitor.limits}
    paired = [name for name in keys_of if name.startswith("challenger_") and name.endswith(("_difference", "_p"))]
    extra = [*kind.tolls, *_EXPLAINING, *limited, *(name.removeprefix(ESTIMATED) for name in estimates)]
    keys = [key for each in (*watches, *trust.values()) for key in each.keys]
    keys += [key for name in extra for key in keys_of.get(name, ())]
    keys += [(name, ALL) for name in paired if (name, ALL) in catalogue.columns]
    return Rule(monitor, watches, trust, list(dict.fromkeys(keys)), limited)


def needs_labels(metric: str) -> bool:
    return not metric.startswith((ESTIMATED, "score_", MIX))


def _require_known(key: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"`{key}`: this monitor has no metric '{name}' that fits here. {nearest(name, known)}")
