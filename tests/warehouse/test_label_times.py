"""When each window's labels were given."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from evalcore.core.label_ages import label_ages
from evalcore.warehouse import scan
from evalcore.warehouse.label_times import label_times
from support.scanning import labels_in
from support.simulation import START, binary, day


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("kind", ["instant", "date", "text"])
def test_each_row_counts_once_on_the_day_of_its_first_label(load, source, rows, kind, by_class):
    lag = rows.id % 5 - 1
    first = rows[["id", "label"]].assign(at=rows.ts + pd.to_timedelta(lag, unit="D"))
    labels = pd.concat([first[5:], first[5:30].assign(at=first["at"] + pd.Timedelta("1D"))])
    labels = labels.assign(at=labels["at"].dt.date) if kind == "date" else labels
    settings = labels_in(load(labels, at=kind), time="at")
    found = source(load(rows.drop(columns="label")), {"id": "id", "actual": None}, now=day(9), labels=settings)
    days = [found.monitor.calendar.instant(day(number)) for number in range(4)]
    counts = found.ask(partial(label_times, periods=days, by_class=by_class))
    window = (rows.ts - START).dt.days
    expected = zip(window, (window + lag).clip(0), rows.label.astype(str) if by_class else [None] * 120, strict=True)
    assert {count[:3]: count.rows for count in counts} == Counter(key for key in list(expected)[5:] if key[1] < 3)


@pytest.mark.parametrize(("repeated", "binned"), [(False, False), (True, False), (False, True)])
def test_a_scan_gives_each_labels_age_and_the_same_fingerprints(load, source, rng, monkeypatch, repeated, binned):
    lags = [-1, 0, 3, 16, 17, 19, 20, 21, 900, np.nan]
    rows = binary(rng, [len(lags)]).assign(score=np.arange(len(lags)) / 16)
    labels = rows[["id", "label"]].assign(at=rows.ts + pd.to_timedelta(lags, unit="D"))
    if repeated:
        labels = pd.concat([labels, labels[2:4].assign(at=rows.ts[2:4])])
    settings = {"labels": labels_in(load(labels), time="at"), "label_delay": "20d"}
    found = source(load(rows), {"id": "id", "actual": None}, (day(0), day(1)), **settings)
    fingerprints = found.fingerprints()
    found.scan_range = replace(found.scan_range, with_label_ages=True)
    monkeypatch.setattr(scan, "MOST_EXACT_ROWS", 2 if binned else 100)
    scanned = found.scan(fingerprint=True)
    [entries] = next(scanned.chunks).sample.scored
    ages = [*label_ages(found.monitor.calendar, found.monitor.delay), "too late"]
    by_score = [ages[index] for index in entries.label_age[entries.score.argsort()]]
    assert by_score == [0, 0, 3, 16, 19, 19, 20, "too late", "too late", 20]
    assert scanned.fingerprints == fingerprints
