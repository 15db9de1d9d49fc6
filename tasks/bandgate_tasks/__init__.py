"""Prefect tasks, and the adapters to Great Expectations and MLflow."""
