"""From a study's tables to a stored dataset, and the checks that come before the fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from bandgate.checks import Check, failures
from bandgate.data.dataset import Split, build_dataset, load_tables
from bandgate.data.encoding import Encoding
from bandgate.data.reading import digest
from bandgate.data.table import Table
from bandgate.judge.planning import power_check
from bandgate.judge.pool import pool_checks
from bandgate.steps.versions import versions
from bandgate.store import Ref, Store
from bandgate.study import Layout, Study

SPLITS = ("train", "validation", "test")

_CHECKS = TypeAdapter(list[Check])
_DATASET_KEYS = {*Layout.model_fields, "split", "exclude", "incumbent"}


@dataclass(frozen=True, slots=True)
class Sources:
    """The SHA-256 of each file that a study reads. Their paths play no part in any key."""

    data: str
    test: str | None
    suite: str | None


@dataclass(frozen=True, slots=True)
class StoredDataset:
    """The encoded splits in the store."""

    store: Store
    ref: Ref

    @property
    def encoding_file(self) -> Path:
        return self.store.path(self.ref) / "encoding.json"

    def encoding(self) -> Encoding:
        return Encoding.load(self.encoding_file)

    def split(self, name: str) -> Split:
        return Split.load(self.store.path(self.ref) / name)

    def checks(self) -> list[Check]:
        """What splitting and encoding found. If one of them failed, no split was stored."""
        return read_checks(self.store, self.ref)


def identify(study: Study) -> Sources:
    """Hash the study's files."""
    return Sources(
        data=digest(study.data),
        test=digest(study.test) if study.test else None,
        suite=digest(study.expect) if isinstance(study.expect, Path) else None,
    )


def validate(
    study: Study,
    sources: Sources,
    store: Store,
    inspect: Callable[[Study, Table], list[Check]],
    inspector_version: str,
) -> list[Check]:
    """What `inspect` finds in each of the study's tables."""

    def build(out: Path) -> None:
        tables = load_tables(study)
        write_checks(out, [check for table in tables for check in inspect(study, table)])

    expect = sources.suite or study.model_dump(mode="json")["expect"]
    inputs = _dataset_inputs(study, sources) | {"expect": expect, "inspector": inspector_version}
    return read_checks(store, store.ensure("validate", inputs, build))


def prepare(study: Study, sources: Sources, store: Store) -> StoredDataset:
    """Split the tables, and encode them with what the training rows show."""

    def build(out: Path) -> None:
        dataset = build_dataset(study, load_tables(study))
        write_checks(out, dataset.checks)
        if failures(dataset.checks):
            return
        dataset.encoding.save(out / "encoding.json")
        for name, split in dataset.splits.items():
            (out / name).mkdir()
            split.save(out / name)

    return StoredDataset(store, store.ensure("prepare", _dataset_inputs(study, sources), build))


def check_pools(study: Study, dataset: StoredDataset) -> list[Check]:
    """Whether each split can support the budget and, if so, what lift the test rows can show."""
    splits = {name: dataset.split(name).rows for name in SPLITS}
    checks = pool_checks(splits, study.budget)
    if failures(checks):
        return checks
    return checks + power_check(splits["test"], study.budget, study.gate)


def write_checks(directory: Path, checks: Sequence[Check]) -> None:
    (directory / "checks.json").write_bytes(_CHECKS.dump_json(list(checks)))


def read_checks(store: Store, ref: Ref) -> list[Check]:
    return _CHECKS.validate_json((store.path(ref) / "checks.json").read_bytes())


def _dataset_inputs(study: Study, sources: Sources) -> dict[str, object]:
    settings = study.model_dump(mode="json", include=_DATASET_KEYS)
    return {"study": settings, "data": sources.data, "test": sources.test, "code": versions()}
