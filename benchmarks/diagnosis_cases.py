"""The cases of `diagnosis.py`: rows of a few shapes, a model fitted to them, and a fault planted in the later days."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

KINDS = ("binary", "multiclass", "regression")
START = pd.Timestamp("2026-01-05", tz="UTC")
TRAINING_DAYS, BASELINE_DAYS, LATER_DAYS, ROWS_A_DAY = 14, 28, 14, 1000
DAYS = TRAINING_DAYS + BASELINE_DAYS + LATER_DAYS
LEAST_HARM, TRIES = 0.05, 12
"""A fault is planted again, elsewhere, until it adds this share to the model's error."""
IGNORED = {"app_version": "categorical", "latency_ms": "numeric"}
_SPARE = 4
"""Simulated days have so many times the rows that are kept, so that a change of mix needs no copies."""


@dataclass(frozen=True)
class Shape:
    """Rows with `day`, `label` and the model's inputs, each of which is `numeric` or `categorical`."""

    rows: pd.DataFrame
    inputs: dict[str, str]

    def of_type(self, wanted):
        return [name for name, each in self.inputs.items() if each == wanted]


def numbers(rng, kind):
    """Six measurements that share two factors, and a site. Each day moves the factors a little."""
    day = np.repeat(np.arange(DAYS), _SPARE * ROWS_A_DAY)
    factors = rng.standard_normal((len(day), 2)) + rng.normal(0, 0.08, (DAYS, 2))[day]
    values = factors @ rng.uniform(0.3, 0.8, (2, 6)) + 0.7 * rng.standard_normal((len(day), 6))
    values /= values.std(axis=0)
    site = rng.choice(5, len(day), p=[0.35, 0.2, 0.15, 0.15, 0.15])
    rows = pd.DataFrame({f"x{at}": np.exp(0.5 * x + 3) if at % 2 else 50 + 10 * x for at, x in enumerate(values.T)})
    rows = rows.round(2).assign(site=np.array(list("ABCDE"))[site])
    terms = np.column_stack([values[:, :4], 0.5 * values[:, 0] * values[:, 1]])
    signal = terms @ rng.standard_normal((5, 3)) + rng.normal(0, 0.8, (5, 3))[site]
    label = _outcomes(rng, kind, signal, is_hard=site == 3)
    return Shape(rows.assign(day=day, label=label), dict.fromkeys(rows, "numeric") | {"site": "categorical"})


def categories(rng, kind):
    """Sixteen categories of 3 to 40 values, half of them coded as integers, and an amount. Some go together."""
    day = np.repeat(np.arange(DAYS), _SPARE * ROWS_A_DAY)
    codes, columns, signal = [], {}, np.zeros((len(day), 3))
    for at, size in enumerate([4, 6, 12, 5, 40, 8, 3, 20] * 2):
        shares = 1 / np.arange(1, size + 1) * rng.lognormal(0, 0.08, (DAYS, size))
        code = np.concatenate([rng.choice(size, _SPARE * ROWS_A_DAY, p=each / each.sum()) for each in shares])
        code = np.where(rng.random(len(day)) < 0.4, codes[-1] % size, code) if at % 3 == 2 else code
        codes.append(code)
        columns[f"c{at}"] = (
            rng.permutation(size)[code] + 100 if at % 2 else np.array([f"k{each}" for each in range(size)])[code]
        )
        signal += rng.normal(0, 0.75**at, (size, 3))[code]
    amount = rng.standard_normal(len(day))
    label = _outcomes(rng, kind, signal + 0.7 * np.outer(amount, [1, -1, 0]), is_hard=codes[0] == 2)
    rows = pd.DataFrame(columns).assign(amount=np.exp(amount + 3).round(2), day=day, label=label)
    return Shape(rows, dict.fromkeys(columns, "categorical") | {"amount": "numeric"})


def _outcomes(rng, kind, signal, is_hard):
    """Outcomes that follow the signal, with four times the noise where the rows are hard."""
    signal, noise = 2.2 * (signal - signal.mean(axis=0)) / signal.std(axis=0), np.where(is_hard, 4, 1)
    if kind == "multiclass":
        return (signal + noise[:, None] * rng.gumbel(size=signal.shape)).argmax(axis=1)
    outcome = signal[:, 0] + noise * rng.logistic(size=len(signal))
    return (outcome > 1.5).astype(int) if kind == "binary" else 30 + outcome


def real(path, zone):
    """A file's days, drawn in random order. Its one column of times gives the day, and `label` is 0 or 1."""
    rows = pd.read_parquet(path).dropna(subset="label")
    [time] = rows.select_dtypes("datetimetz")
    day = pd.factorize(rows.pop(time).dt.tz_convert(zone).dt.date)[0]
    numeric = rows.select_dtypes("number")
    inputs = {name: "numeric" if name in numeric else "categorical" for name in rows if name != "label"}
    rows = rows.astype({name: float if each == "numeric" else str for name, each in inputs.items()} | {"label": int})

    def draw(rng, _kind):
        drawn = rows.assign(day=rng.permutation(day.max() + 1)[day])
        return Shape(drawn[drawn.day < DAYS].sort_values("day", kind="stable", ignore_index=True), inputs)

    return draw


class Model:
    """Gradient boosting, fitted to the first days. A category that it has not seen counts as missing."""

    def __init__(self, rng, shape, kind):
        rows = _capped(shape.rows[shape.rows.day < TRAINING_DAYS])
        self.kind, self.inputs = kind, shape.inputs
        self.known = {name: pd.Index(rows[name].dropna().unique()) for name in shape.of_type("categorical")}
        estimator = HistGradientBoostingRegressor if kind == "regression" else HistGradientBoostingClassifier
        is_category = [name in self.known for name in shape.inputs]
        self.fitted = estimator(
            max_iter=40, max_leaf_nodes=12, learning_rate=0.2, categorical_features=is_category, random_state=0
        ).fit(self._encoded(rows), rows.label)
        rows = rows.sample(4000, random_state=0)
        errors = {name: self.error(rows.assign(**{name: rng.permutation(rows[name])})) for name in shape.inputs}
        self.by_importance = sorted(errors, key=errors.get, reverse=True)

    def _encoded(self, rows):
        codes = {name: known.get_indexer(rows[name]) for name, known in self.known.items()}
        return rows[list(self.inputs)].assign(**codes).to_numpy(float)  # a negative code is missing

    def scored(self, rows):
        if self.kind == "regression":
            return rows.assign(pred=self.fitted.predict(self._encoded(rows)))
        scores = self.fitted.predict_proba(self._encoded(rows))
        columns = {"score": scores[:, 1]} if self.kind == "binary" else {f"p{at}": p for at, p in enumerate(scores.T)}
        return rows.assign(pred=scores.argmax(axis=1), **columns)

    def error(self, rows):
        """One minus ROC AUC, one minus accuracy, or the mean absolute error."""
        rows = self.scored(rows)
        if self.kind == "binary":
            return 1 - roc_auc_score(rows.label, rows.score)
        return (rows.label != rows.pred).mean() if self.kind == "multiclass" else (rows.label - rows.pred).abs().mean()


def _capped(rows):
    return rows.groupby("day").head(ROWS_A_DAY)


@dataclass(frozen=True)
class Truth:
    """What was planted: its kind as evalcore names it, its columns, and a pandas query for a slice or a mix."""

    kind: str | None = None
    columns: tuple[str, ...] = ()
    query: str | None = None


class Planter:
    """Each method takes the later rows, and returns them with a fault, and the truth about it."""

    def __init__(self, rng, shape, model):
        self.rng, self.shape, self.model = rng, shape, model

    def _input(self, wanted=None):
        """One of the three inputs of that type that the model depends on most."""
        names = [name for name in self.model.by_importance if wanted in (None, self.shape.inputs[name])]
        return str(self.rng.choice(names[:3]))

    def _conditions(self, rows, least, most):
        """Each test of one column that between these shares of the rows pass, as a column and a query."""
        for name, each in self.shape.inputs.items():
            if each == "categorical":
                shares = rows[name].value_counts(normalize=True)
                found = [f"{name} == {value!r}" for value in shares.index[shares.between(least, most)].tolist()]
            else:
                low, high = rows[name].quantile([share := self.rng.uniform(least, most), 1 - share])
                found = [f"{name} < {low}", f"{name} > {high}"]
            yield from ((name, query) for query in found if least <= rows.eval(query).mean() <= most)

    def _condition(self, rows, least, most, apart_from=None):
        found = [each for each in self._conditions(rows, least, most) if each[0] != apart_from]
        return found[self.rng.integers(len(found))]

    def _some(self, rows, least):
        return self.rng.random(len(rows)) < self.rng.uniform(least, 1)

    def _broken(self, rows, name, values):
        return rows.assign(**{name: values}), Truth("input", (name,))

    def missing(self, rows):
        name = self._input()
        return self._broken(rows, name, rows[name].mask(self._some(rows, 0.2)))

    def missing_in_part(self, rows):
        name = self._input()
        return self._broken(rows, name, rows[name].mask(rows.eval(self._condition(rows, 0.15, 0.4, name)[1])))

    def renamed(self, rows):
        name = self._input("categorical")
        values, commonest = rows[name], rows[name].value_counts().index[: self.rng.integers(1, 4)]
        new = values + (1000 if pd.api.types.is_numeric_dtype(values) else "_v2")
        return self._broken(rows, name, values.mask(values.isin(commonest), new))

    def stuck(self, rows):
        name = self._input()
        return self._broken(rows, name, rows[name].mask(self._some(rows, 0.4), self.rng.choice(rows[name].dropna())))

    def rescaled(self, rows):
        name = self._input("numeric")
        return self._broken(rows, name, rows[name] * self.rng.choice([0.01, 1 / 2.54, 1.609, 100]))

    def shuffled(self, rows):
        name = self._input()
        return self._broken(rows, name, self.rng.permutation(rows[name]))

    def _slice(self, rows, *conditions):
        """The outcomes in the slice are dealt out again at random."""
        columns, queries = zip(*conditions, strict=True)
        inside, label = rows.eval(query := " and ".join(queries)).to_numpy(), rows.label.to_numpy(copy=True)
        label[inside] = self.rng.permutation(label[inside])
        return rows.assign(label=label), Truth("slice", columns, query)

    def slice_of_one(self, rows):
        return self._slice(rows, self._condition(rows, 0.08, 0.25))

    def slice_of_two(self, rows):
        """Each condition keeps at most half of the rows that the other does, so that neither is the slice alone."""
        first = self._condition(rows, 0.2, 0.45)
        second = self._condition(rows.query(first[1]), 0.2, 0.45, first[0])
        if rows.query(second[1]).eval(first[1]).mean() > 0.5:
            return self.slice_of_two(rows)
        return self._slice(rows, first, second)

    def mix(self, rows):
        """The rows on which the model was always weakest become 60% of the traffic."""
        few = _capped(rows)
        name, query = max(self._conditions(few, 0.1, 0.3), key=lambda each: self.model.error(few.query(each[1])))
        inside = rows.eval(query)
        kept = inside | (self.rng.random(len(rows)) < inside.mean() / (1 - inside.mean()) * 0.4 / 0.6)
        return rows[kept], Truth("mix", (name,), query)

    def healthy(self, rows):
        return rows, Truth()


FAULTS: dict[str, Callable] = {
    "Input missing": Planter.missing,
    "Input missing in one group": Planter.missing_in_part,
    "Categories renamed": Planter.renamed,
    "Input stuck": Planter.stuck,
    "Input in another unit": Planter.rescaled,
    "Input joined to the wrong rows": Planter.shuffled,
    "Slice of one column": Planter.slice_of_one,
    "Slice of two columns": Planter.slice_of_two,
    "Harder mix": Planter.mix,
    "Healthy": Planter.healthy,
}


def make_case(rng, draw, kind, fault):
    """The scored rows, their features' types, the truth and the harm; or None if the fault never harms this model."""
    shape = draw(rng, kind)
    model, day = Model(rng, shape, kind), shape.rows.day - TRAINING_DAYS
    baseline, later = _capped(shape.rows[day.between(0, BASELINE_DAYS - 1)]), shape.rows[day >= BASELINE_DAYS]
    usual = model.error(_capped(later))
    for _ in range(TRIES):
        planted, truth = FAULTS[fault](Planter(rng, shape, model), later)
        planted = _capped(planted)
        if (harm := model.error(planted) / usual - 1) >= LEAST_HARM or truth.kind is None:
            rows = _with_harmless_drift(rng, model.scored(pd.concat([baseline, planted], ignore_index=True)))
            return rows, shape.inputs | IGNORED, truth, harm
    return None


def _with_harmless_drift(rng, rows):
    """Add times, and two logged columns that the model never sees. Both change some day after the baseline."""
    day = rows.pop("day") - TRAINING_DAYS
    released, slower = (day >= BASELINE_DAYS + rng.integers(7) for _ in IGNORED)
    return rows.assign(
        ts=START + pd.to_timedelta(day * 86400 + rng.integers(86400, size=len(rows)), "s"),
        app_version=np.array(["4.1", "4.2", "5.0"])[rng.integers(2, size=len(rows)) + released],
        latency_ms=rng.lognormal(4 + 0.4 * slower, 0.5).round(),
    ).sort_values("ts", ignore_index=True)
