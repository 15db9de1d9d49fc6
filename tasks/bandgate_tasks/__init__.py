"""Prefect tasks, and the adapters to Great Expectations and MLflow."""

from bandgate_tasks.environment import configure_libraries

configure_libraries()
