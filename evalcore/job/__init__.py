"""The steps of a run, and their order. The command line, Prefect and Airflow only wrap these."""
