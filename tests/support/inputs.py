"""Simulated rows whose outcome depends on their features, and a model that scores them as they are logged."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from evalcore.diagnosis.rows import Rows

DAY = 86_400
REGIONS = {"north": 0.6, "central": -0.5, "south": 0.0, "O'Neill": 0.2}
N_CLASSES = {"binary": 2, "multiclass": 3, "regression": 0}


def features(rng, size):
    """The outcome depends on `amount`, `age`, `region` and `channel`. It does not on `visits` and `browser`."""
    wealth = rng.standard_normal(size)
    return pd.DataFrame(
        {
            "amount": np.exp(3 + 0.5 * wealth + 0.8 * rng.standard_normal(size)).round(2),
            "age": (45 + 7 * wealth + 10 * rng.standard_normal(size)).round(),
            "region": rng.choice(list(REGIONS), size, p=[0.35, 0.3, 0.25, 0.1]),
            "channel": np.where(wealth + rng.standard_normal(size) > 0.9, "phone", "web"),
            "visits": rng.poisson(np.exp(1.5 + 0.3 * wealth)).astype(float),
            "browser": rng.choice(list("abc"), size),
        }
    )


def _signals(frame):
    """Two signals, which a missing or unknown value does not move. On the phone they are weak."""
    amount, age = np.nan_to_num(np.log(frame.amount) - 3), np.nan_to_num((frame.age - 45) / 12)
    region = frame.region.map(REGIONS).fillna(0).to_numpy(float)
    strength = np.where(frame.channel == "phone", 0.3, 1.0)
    return strength * (1.5 * amount - 0.9 * age + 1.5 * region), strength * (1.2 * age - amount)


def _outputs(kind, frame):
    first, second = _signals(frame)
    if kind == "regression":
        return 50 + 10 * first[:, None]
    return expit(first - 1)[:, None] if kind == "binary" else softmax(np.c_[first, second, 0 * first], axis=1)


def rows_of(rng, kind, true, logged=None, first_day=0, days=14):
    """The outcomes follow from the `true` features, and the scores from the `logged` ones."""
    logged, size = (true if logged is None else logged).reset_index(drop=True), len(true)
    expected, outputs = _outputs(kind, true), _outputs(kind, logged)
    if kind == "regression":
        noise = np.where(true.channel == "phone", 8, 3) * rng.standard_t(5, size)
        scores, predicted, actual = outputs[:, :0], outputs[:, 0], expected[:, 0] + noise
    elif kind == "binary":
        scores, predicted, actual = outputs, outputs[:, 0] >= 0.4, rng.random(size) < expected[:, 0]
    else:
        scores, predicted, actual = outputs, outputs.argmax(1), (rng.random((size, 1)) > expected.cumsum(1)).sum(1)
    period = (20_000 + first_day + np.arange(size) * days // size) * DAY
    return Rows(logged, N_CLASSES[kind], scores, predicted * 1.0, actual * 1.0, np.ones(size), period)
