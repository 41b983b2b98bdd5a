"""The examples in the page on running."""

import pandas as pd
import yaml

from support.docs import blocks
from support.operations import late_labels
from support.simulation import binary


def test_the_configuration_runs_and_the_query_lists_its_windows(workspace, rng):
    [settings], [query] = (blocks("docs/running.md", language) for language in ("yaml", "sql"))
    rows = binary(rng, [200] * 18)
    workspace.save("payments", rows.drop(columns="label"))
    workspace.save("chargebacks", late_labels(rows[rows.label == 1]))
    workspace.config |= yaml.safe_load(settings)
    workspace.run(18)
    listed = pd.read_sql(query, workspace.config["reporting"]).sort_values("window_start")
    assert list(listed.status) == ["final"] + ["provisional"] * 3
