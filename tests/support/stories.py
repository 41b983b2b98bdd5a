"""Simulated histories with something to show."""

import numpy as np
import pandas as pd

from support import simulation
from support.workspace import BASELINE

FALLS_ON, LABELS_END, LAST_DAY = 45, 55, 60


def add_fraud(workspace, rng, bad_country="BR", **settings):
    """One country's model fails. The last days have 4% of their labels, and those flatter it."""
    fallen = [0.9] * FALLS_ON + [0.6] * (LAST_DAY - FALLS_ON)
    countries = {"US": 0.9, "DE": 0.9, bad_country: fallen}
    parts = [simulation.binary(rng, [600] * LAST_DAY, auc).assign(country=name) for name, auc in countries.items()]
    rows = pd.concat(parts, ignore_index=True)
    late = rows.ts >= pd.Timestamp(simulation.day(LABELS_END), tz="UTC")
    early_label = (rng.random(len(rows)) < 0.045) & (rows.label == rows.pred)
    rows = rows.assign(
        id=rows.index,
        label=rows.label.mask(late & ~early_label),
        rival=np.clip(rows.score + rng.normal(0, 0.2, len(rows)), 0, 1),
    )
    challenger = {"challenger": {"score": "rival", "threshold": 0.2}}
    workspace.add(rows, challenger, "fraud", segments=["country"], baseline=BASELINE, label_delay="7d", **settings)
    return rows
