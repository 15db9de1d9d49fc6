"""Prefect flows and the command line."""

import bandgate_tasks  # noqa: F401  (it turns telemetry off before any flow imports Prefect)
