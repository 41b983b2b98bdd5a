"""One monitor's settings."""

import hashlib
import json
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from evalcore.calendar import DAY, Calendar
from evalcore.classes import declared_classes, spelling
from evalcore.config.base import Duration, Settings, Zone, parse_duration
from evalcore.config.sources import BaselineSource, Label, Labels, Output, Predictions
from evalcore.errors import listing
from evalcore.kinds import KINDS, Kind, KindName
from evalcore.secrecy import SecretUrl

MOST_CLASSES = 300
MOST_SEGMENTS = 10
_NAMED_WINDOWS = ("hour", "day", "week", "month")


def _window(given: object) -> str | timedelta:
    if given in _NAMED_WINDOWS:
        return str(given)
    try:
        length = parse_duration(given)
    except ValueError:
        raise ValueError(f"'{given}' is not hour, day, week, month or a length such as 15m") from None
    seconds = length.total_seconds()
    if seconds < 60 or seconds % 60 or (DAY % seconds and seconds % DAY):
        raise ValueError("a window is whole minutes that divide a day, or a whole number of days")
    return length


Window = Annotated[
    str | timedelta,
    BeforeValidator(_window),
    WithJsonSchema({"anyOf": [{"enum": list(_NAMED_WINDOWS)}, {"type": "string", "pattern": r"^\d+ ?[mhdw]$"}]}),
]


class Limit(Settings):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Costs(Settings):
    false_positive: float = Field(ge=0, allow_inf_nan=False)
    false_negative: float = Field(ge=0, allow_inf_nan=False)


class OwnExpectation(Settings):
    """A Great Expectation on the profile of each window."""

    type: str
    """Its name, such as `expect_column_values_to_be_between`."""
    kwargs: dict[str, Any] = {}
    name: str | None = Field(default=None, max_length=100)
    """The check's name in the tables. Default: the type and the column."""
    blocks: bool = False
    """Whether a window that fails it is blocked."""


class Monitor(Settings):
    kind: KindName = "binary"
    predictions: Predictions
    labels: Labels | None = None
    """Where the outcomes are, if not beside the predictions."""
    positive: Label | None = None
    """Binary: the class that the score speaks for. Not needed for 0/1 and booleans."""
    classes: list[Label] | None = Field(default=None, max_length=MOST_CLASSES)
    """Multi-class: every class. Binary: the two, where other values occur too."""
    label_delay: Duration = timedelta(days=30)
    """How long labels and late rows can take."""
    window: Window = "day"
    """`hour`, `day`, `week` (from Monday), `month`, or a length such as `15m`."""
    timezone: Zone = "UTC"
    """The zone of the windows, of the dates in this file, and of the schedule."""
    start: str | None = None
    """Where runs begin. Default: the end of the baseline period, else the first prediction."""
    segments: list[str] = Field(default=[], max_length=MOST_SEGMENTS)
    """Columns whose values are each measured and checked on their own."""
    baseline: BaselineSource | None = None
    """What healthy looks like. With none, only data checks and limits can alert."""
    costs: Costs | None = None
    """Binary: the money that each kind of error costs."""
    limits: dict[str, Limit] = {}
    """Fixed limits per metric, beside the comparison with the baseline."""
    expectations: list[OwnExpectation] = []
    """Great Expectations of your own, on each window's profile."""
    false_alarms_per_year: float = Field(default=2, gt=0, allow_inf_nan=False)
    """The budget over all of this monitor's metrics, classes, segments and data checks."""
    page_on: list[str] | None = None
    """The metrics whose fall is critical. The default depends on the kind."""
    least_effect: dict[str, Annotated[float, Field(ge=0)]] = {}
    """Per metric, the smallest change that matters, in its own units."""
    schedule: str = "15 * * * *"
    """When `evalcore serve` and Airflow run it, as a cron expression."""
    notify: list[str] = []
    """The channels that are told of its incidents."""
    remind_every: Duration | None = None
    """How often to repeat an open incident. Default: never."""
    heartbeat: SecretUrl | None = None
    """A URL to call after each run that succeeds, for a service that notices silence."""
    owner: str | None = None
    """Who answers for the model; shown in alerts."""
    runbook: str | None = Field(default=None, pattern="^https?://")
    """A link to show in alerts."""

    @field_validator("segments", "notify", "page_on")
    @classmethod
    def _each_once(cls, names: list[str] | None) -> list[str] | None:
        return names and list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        kind, predictions = self.model_kind, self.predictions
        self._check_output("predictions", predictions)
        if predictions.challenger:
            self._check_output("predictions.challenger", predictions.challenger)
        binary_only = {
            "positive": self.positive is not None,
            "costs": self.costs,
            "baseline.counts": self.baseline and self.baseline.counts,
            "labels.missing": self.labels and self.labels.missing == "negative",
        }
        unfit = [key for key, given in binary_only.items() if given and not kind.has_positive]
        if unfit := unfit + ["classes"] * bool(self.classes and not kind.has_classes):
            raise ValueError(f"`{unfit[0]}` does not apply to a {kind.name} monitor")
        if self.classes and len(declared_classes(self.classes)) != 2 and kind.has_positive:
            raise ValueError("a binary monitor has two `classes`. For more, set `kind: multiclass`.")
        return self

    def _check_output(self, key: str, output: Output) -> None:
        kind = self.model_kind
        for name in Output.model_fields:
            if getattr(output, name) is not None and name not in kind.outputs:
                raise ValueError(f"`{key}.{name}` does not apply to a {kind.name} monitor, which takes {kind.needs}")
        if not (output.predicted or output.scores or (output.score and output.threshold is not None)):
            raise ValueError(f"`{key}` needs {kind.needs}")
        classes = self.known_classes
        if output.scores and sorted(map(str, map(spelling, output.scores))) != sorted(
            map(str, map(spelling, classes or ()))
        ):
            raise ValueError(f"`{key}.scores` needs one column for each of the classes: {listing(classes or ())}")

    @model_validator(mode="after")
    def _has_labels_and_dates(self) -> Self:
        if (self.labels is None) == (self.predictions.actual is None):
            raise ValueError("say where the outcomes are: either `predictions.actual` or `labels`")
        if self.labels and not self.predictions.id:
            raise ValueError("`labels` are joined on `predictions.id`, which is missing")
        if self.start:
            self.calendar.instant(self.start)
        if (period := self.baseline_period) and period[0] >= period[1]:
            raise ValueError("`baseline.end` must be after `baseline.start`")
        return self

    @property
    def model_kind(self) -> Kind:
        return KINDS[self.kind]

    @property
    def calendar(self) -> Calendar:
        return Calendar.of(self.window, self.timezone)

    @property
    def delay(self) -> int:
        return int(self.label_delay.total_seconds())

    @property
    def known_classes(self) -> tuple[str, ...] | None:
        """The classes that the settings list, outright or as the keys of `scores`."""
        listed = self.classes or self.predictions.scores
        return declared_classes(listed) if listed else None

    @property
    def baseline_period(self) -> tuple[int, int] | None:
        if self.baseline and self.baseline.start and self.baseline.end:
            return self.calendar.instant(self.baseline.start), self.calendar.instant(self.baseline.end)
        return None

    def digest(self, *keys: str) -> str:
        # Without defaults, so that a release that adds a setting changes no stored digest.
        settings = self.model_dump(mode="json", include=set(keys), exclude_defaults=True)
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def definition(self) -> str:
        """Changes with every setting that changes a window's numbers, or which of them the checks keep."""
        measured = self.digest(
            "kind", "predictions", "labels", "positive", "classes", "label_delay", "window", "timezone", "segments",
            "costs", "page_on",
        )  # fmt: skip
        return hashlib.sha256(" ".join([measured, *sorted(self.limits)]).encode()).hexdigest()[:16]

    @property
    def rule(self) -> str:
        """Changes with every setting that changes only the verdicts."""
        return self.digest("limits", "expectations", "false_alarms_per_year", "least_effect")
