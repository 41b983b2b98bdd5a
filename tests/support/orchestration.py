"""One simulated scenario for every way of starting the job, and a reader of Prefect's records."""

import httpx
import numpy as np
import sqlalchemy as sa

from support.programs import wait_until
from support.simulation import binary
from support.workspace import BASELINE

PASSWORD, TOKEN = "hunter2-p4ss", "t0ken-in-query"


def scenario_rows():
    """A model that falls on day 38."""
    rng = np.random.default_rng(5)
    rows = binary(rng, [600] * 45, auc=[0.9] * 38 + [0.7] * 7)
    return rows.assign(country=rng.choice(["de", "fr"], len(rows)))


def fill_scenario(workspace):
    workspace.add(scenario_rows(), name="fraud", baseline=BASELINE, label_delay=0, segments=["country"])
    return workspace


def load_table(url, rows, name="payments", schema=None):
    rows.to_sql(name, sa.create_engine(url, poolclass=sa.NullPool), schema=schema, index=False)


def leaky_url(postgres_url):
    """The driver refuses it. It holds a password and a token."""
    return postgres_url.replace("postgres@", f"nobody:{PASSWORD}@") + f"?token={TOKEN}"


class PrefectApi:
    def __init__(self, address):
        self.url = f"{address}/api"

    def call(self, path, method="POST", **body):
        return httpx.request(method, f"{self.url}/{path}", json=body, timeout=60).raise_for_status().json()

    def last_flow_run(self):
        return self.call("flow_runs/filter", sort="START_TIME_DESC", flow_runs={"start_time": {"is_null_": False}})[0]

    def of_run(self, kind, run):
        return self.call(f"{kind}/filter", flow_runs={"id": {"any_": [run["id"]]}})

    def summary(self, run):
        [text] = [each["data"] for each in self.of_run("artifacts", run) if each["type"] == "markdown"]
        return text

    def task_runs(self, run, until):
        """They are recorded in the background; `until` is the name of the last one."""

        def ended():
            found = {each["name"]: each for each in self.of_run("task_runs", run)}
            return found.get(until, {}).get("end_time") and found

        return wait_until(ended, until, interval=0.3)

    def deployment(self, name):
        return self.call(f"deployments/name/{name}", "GET")

    def start(self, name, **parameters):
        return self.call(f"deployments/{self.deployment(name)['id']}/create_flow_run", parameters=parameters)

    def final_state(self, run):
        def state():
            found = self.call(f"flow_runs/{run['id']}", "GET")["state"]
            return found["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and found

        return wait_until(state, "the run's end", timeout=180, interval=0.5)
