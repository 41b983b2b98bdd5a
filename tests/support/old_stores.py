"""The simulated monitors in the stores of earlier formats under tests/reporting/old_stores."""

import numpy as np

from support.operations import FORTNIGHT, days, late_labels
from support.simulation import START, binary

LAST_RUN = 22
ROWS = binary(np.random.default_rng(3), [500] * 40, [0.9] * 17 + [0.65] * 11 + [0.9] * 12)
ROWS = ROWS.assign(shop=ROWS.id % 2).drop(columns="pred")


def add_monitors(workspace, hook_url, purged_until=0):
    """`m` has an open incident, and `blind` a baseline that was frozen with no labels."""
    workspace.config["channels"] = {"hook": {"type": "webhook", "url": hook_url}}
    rows, labels = ROWS[ROWS.ts >= START + days(purged_until)].drop(columns="label"), late_labels(ROWS)
    workspace.save("labels", labels)
    workspace.save("few_labels", labels[14 * 500 :])
    for name, label_file, settings in (
        ("m", "labels.parquet", {"segments": ["shop"], "limits": {"brier": {"max": 0.5}}, "page_on": ["roc_auc"]}),
        ("blind", "few_labels.parquet", {}),
    ):
        source = {"file": label_file, "id": "id", "actual": "label", "time": "decided"}
        common = {"baseline": FORTNIGHT, "label_delay": "3d", "notify": ["hook"] * (name == "m")}
        workspace.add(rows, {"threshold": 0.2}, name, labels=source, **common, **settings)
