"""What would let a model score well on the test rows and not in use. No test label is read."""

from collections.abc import Sequence

from bandgate.checks import Check
from bandgate.data.dataset import Dataset
from bandgate.data.table import Table
from bandgate.leaks.drift import check_drift
from bandgate.leaks.identifiers import check_identifiers, check_shared_groups
from bandgate.leaks.outcome import check_outcome, find_suspects
from bandgate.leaks.repeats import check_repeats
from bandgate.study import Study

__all__ = ["leak_checks"]


def leak_checks(study: Study, tables: Sequence[Table], dataset: Dataset) -> list[Check]:
    """The checks on a dataset whose own checks passed. Only `leaks` can fail."""
    return [
        *check_outcome(find_suspects(study, tables[0], dataset), study.allow),
        check_identifiers(tables[0].frame, dataset.encoding.names),
        *check_shared_groups(study, tables, dataset),
        check_repeats(dataset),
        check_drift(dataset),
    ]
