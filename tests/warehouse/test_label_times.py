"""When each window's labels were given."""

from collections import Counter
from functools import partial

import pandas as pd
import pytest

from evalcore.warehouse.label_times import label_times
from support.scanning import labels_in
from support.simulation import START, day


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
