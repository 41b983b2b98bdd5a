"""Copy this file into Airflow's DAGs folder, with evalcore.yaml beside it."""

from pathlib import Path

from evalcore_flows.airflow import build_dags

dags = build_dags(Path(__file__).with_name("evalcore.yaml"))
