"""Great Expectations as a run's validator. It takes seconds to import, so that waits for a use."""

from collections.abc import Mapping
from functools import partial
from importlib import metadata
from pathlib import Path

import pandas as pd

from bandgate.core.checks import Check
from bandgate.data.roles import Table
from bandgate.state.store import source_digest
from bandgate.steps.prepare import Validator
from bandgate.study import Study
from bandgate_tasks.startup import importing


def great_expectations(frames: Mapping[Path, pd.DataFrame] | None = None) -> Validator:
    """Its cached results hold until the library, this package or a type in the `frames` changes.

    Those are the caller's DataFrames, by the files that hold their cells but not their types.
    """
    version = f"{metadata.version('great-expectations')} {source_digest(__file__)}"
    if frames:
        import joblib

        version += joblib.hash([list(frame.dtypes) for frame in frames.values()])
    return Validator(partial(_inspect, frames or {}), version)


def _inspect(frames: Mapping[Path, pd.DataFrame], study: Study, table: Table) -> list[Check]:
    with importing():
        from bandgate_tasks.expectations import inspect

    return inspect(study, table, frames.get(table.path.resolve()))
