"""Simulated logs of a model with features, into which faults are planted from a day on."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from support.simulation import START, day

FEATURES = ["amount", "age", "seller", "region", "noise"]
SETTINGS = {"features": FEATURES, "baseline": {"start": day(0), "end": day(14)}}
KINDS = {
    "binary": ({}, {}),
    "multiclass": ({"scores": {name: f"p_{name}" for name in "abc"}}, {"kind": "multiclass"}),
    "regression": ({}, {"kind": "regression"}),
}


def missing_in_the_north(rows, is_late):
    return rows.amount.mask(is_late & (rows.region == "north"))


def logged(rng, fault=None, kind="binary", days=24, per_day=500, since=14):
    """`fault` is `input` (no amount in the north), `slice` (outcomes are random for one seller) or `mix`."""
    size = days * per_day
    rows = pd.DataFrame({"id": np.arange(size), "ts": START + pd.to_timedelta(np.arange(size) * 86400 // per_day, "s")})
    is_late = rows.id >= since * per_day
    rows = rows.assign(amount=rng.normal(size=size), age=rng.normal(size=size), noise=rng.normal(size=size))
    rows["region"] = rng.choice(["north", "south"], size)
    is_obrien = rng.random(size) < np.where(is_late & (fault == "mix"), 0.75, 0.25)
    rows["seller"] = np.where(is_obrien, "O'Brien", rng.choice(["Ng", "Diaz", "Okoye"], size))
    is_weak = is_obrien & (fault == "mix")

    def signal(rows):
        return (2.5 * rows.amount.fillna(0) + rows.age).to_numpy() * np.where(is_weak, 0.15, 1)

    truth = np.where(is_late & is_obrien & (fault == "slice"), rng.permutation(signal(rows)), signal(rows))
    if fault == "input":
        rows["amount"] = missing_in_the_north(rows, is_late)
    if kind == "regression":
        return rows.assign(pred=signal(rows), label=truth + rng.normal(size=size) * np.where(is_weak, 3, 1))
    if kind == "binary":
        score = expit(signal(rows))
        return rows.assign(score=score, pred=(score >= 0.5) * 1, label=(rng.random(size) < expit(truth)) * 1)
    names, slopes = np.array(list("abc")), np.array([-1, 0, 1])
    scores = softmax(np.outer(signal(rows), slopes), axis=1)
    label = names[(np.outer(truth, slopes) + rng.gumbel(size=(size, 3))).argmax(1)]
    return rows.assign(**dict(zip("p_" + names, scores.T, strict=True)), pred=names[scores.argmax(1)], label=label)


def add(workspace, rows, kind="binary", **settings):
    columns, of_kind = KINDS[kind]
    settings = {key: value for key, value in (SETTINGS | of_kind | settings).items() if value is not None}
    workspace.add(rows, columns, **settings)


def be_patient(monkeypatch):
    """A page waits for its cause however busy the machine is."""
    for name in ("PAGE_SECONDS", "ALL_PAGES_SECONDS"):
        monkeypatch.setattr(f"evalcore.job.explain.patience.{name}", 600)
