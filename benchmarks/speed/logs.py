"""Simulated prediction logs, written a day at a time so that any size fits in memory."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, softmax

FIRST_DAY = date(2024, 1, 1)
SEGMENTS = {"country": 30, "product": 15, "channel": 5}
NUMERIC_FEATURES, CATEGORICAL_FEATURES = [f"x{index}" for index in range(15)], [f"c{index}" for index in range(5)]
FEATURES = NUMERIC_FEATURES + CATEGORICAL_FEATURES
_ROWS_AT_ONCE = 500_000


def day(number):
    return (FIRST_DAY + timedelta(number)).isoformat()


def binary(rng, rows):
    label = rng.random(rows) < 0.1
    score = expit(1.8 * rng.normal(1.8 * label) - 3.8)
    return {"score": score, "pred": (score >= 0.2).astype(int), "label": label.astype(int)}


def segmented(rng, rows):
    values = {name: np.array([f"{name} {index}" for index in range(count)]) for name, count in SEGMENTS.items()}
    return binary(rng, rows) | {
        name: pa.array(names).take(rng.integers(0, len(names), rows)) for name, names in values.items()
    }


def with_features(rng, rows):
    """The outcome depends on five of the numbers and on one of the categories."""
    numbers = rng.standard_normal((len(NUMERIC_FEATURES), rows)).round(3)
    codes = rng.integers(0, 12, (len(CATEGORICAL_FEATURES), rows))
    score, names = expit(0.8 * numbers[:5].sum(0) + (codes[0] < 3) - 3), pa.array(list("abcdefghijkl"))
    return {
        "score": score,
        "pred": (score >= 0.2).astype(int),
        "label": (rng.random(rows) < score).astype(int),
        **dict(zip(NUMERIC_FEATURES, numbers, strict=True)),
        **dict(zip(CATEGORICAL_FEATURES, map(names.take, codes), strict=True)),
    }


def multiclass(classes, with_scores=True):
    def columns(rng, rows):
        label, evidence = rng.integers(0, classes, rows), rng.standard_normal((rows, classes))
        evidence[np.arange(rows), label] += 3
        scores = {f"p{index}": score for index, score in enumerate(softmax(3 * evidence, axis=1).T)}
        return {"pred": evidence.argmax(1), "label": label} | (scores if with_scores else {})

    return columns


def regression(rng, rows):
    signal = rng.normal(100, 20, rows)
    return {"pred": signal, "label": signal + rng.normal(0, 5, rows)}


def write(path: Path, columns, rows, days):
    """So many rows, evenly over so many days, unless the file is there already."""
    if path.exists():
        return path
    rng, writer, draft = np.random.default_rng(rows), None, path.with_suffix(".part")
    for first in range(0, rows, _ROWS_AT_ONCE):
        ids = np.arange(first, min(first + _ROWS_AT_ONCE, rows))
        seconds = ids * (days * 86400) // rows + (FIRST_DAY - date(1970, 1, 1)).days * 86400
        table = pa.table(
            {"id": ids, "ts": pa.array(seconds * 10**6, pa.timestamp("us", "UTC")), **columns(rng, len(ids))}
        )
        writer = writer or pq.ParquetWriter(draft, table.schema)
        writer.write_table(table)
    writer.close()
    return draft.rename(path)
