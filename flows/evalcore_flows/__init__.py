"""The ways to start the job: Prefect flows, Airflow DAGs and the command line."""
