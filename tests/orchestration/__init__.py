"""A package, so that its shared Prefect server ends with it."""
