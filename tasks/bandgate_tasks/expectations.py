"""Great Expectations: a suite from the study, run on every row, and its results as checks.

Results are put in our own words, because the library's quote the failing values.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as gxe
from great_expectations.core import ExpectationValidationResult
from great_expectations.core.suite_parameters import build_suite_parameters
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import SuiteParameterError

from bandgate.core.checks import Check, Status, failures
from bandgate.core.errors import BandgateError, suggest
from bandgate.data.roles import Table
from bandgate.io.cells import is_text, is_time
from bandgate.study import Expectation, Study
from bandgate.study.files import read_text
from bandgate_tasks.users_frame import UsersFrame

_EXPECT = "expect"
_REMEDY = "Correct the data, or the study's `expect`."
_AS_CODE = (
    "a row_condition is given as text, which pandas would run as code. Build it from `Column` "
    "objects instead."
)
_OF_TYPES = ("expect_column_values_to_be_of_type", "expect_column_values_to_be_in_type_list")


def inspect(study: Study, table: Table, given: pd.DataFrame | None = None) -> list[Check]:
    """The table's own checks, then one for each unmet expectation, or one that all were met.

    `given` is the table as the user gave it, if that was as a DataFrame.
    """
    with _logging_off():
        suite = _load_suite(study.expect) if isinstance(study.expect, Path) else None
        expectations = [*_of_roles(study), *_of_rules(study, table.frame)]
        results = _validate(_concerned(table.frame, expectations), expectations)
        findings = [_judge(each, table.path, table.frame, blank=Status.FAIL) for each in results]
        if suite:
            own = UsersFrame.read(table.path, study) if given is None else UsersFrame.of(given)
            findings += _run_suite(suite, own, table)
    unmet, count = set(filter(None, findings)), len(findings)
    if unmet:
        # Where both find one fault, the table's own check says it better: it names the line.
        explained = {check.name for check in failures(table.checks)}
        rest = [check for check in unmet if not explained & {check.name, "rows"}]
        return [*table.checks, *sorted(rest, key=lambda check: check.message)]
    met = f"{table.path.name} meets all {count} expectations, in {len(table.frame):,} rows."
    return [*table.checks, Check("expectations", Status.PASS, met, count, count)]


def _of_roles(study: Study) -> Iterator[gxe.Expectation]:
    """What the study's roles imply. `check` names the table's own check of the same thing."""
    labels = {"check": "labels"}
    yield gxe.ExpectTableRowCountToBeBetween(min_value=1, meta={"check": "rows"})
    if study.no_label is None:
        yield gxe.ExpectColumnValuesToNotBeNull(column=study.label, meta=labels)
        yield gxe.ExpectColumnUniqueValueCountToBeBetween(
            column=study.label, min_value=2, meta=labels
        )
    for role in ("time", "group", "entity", "weight", "amount"):
        if (column := getattr(study, role)) is None:
            continue
        if role != "amount":  # which a negative row need not have
            yield gxe.ExpectColumnValuesToNotBeNull(column=column, meta={"check": role})
        if role in ("weight", "amount"):
            yield gxe.ExpectColumnValuesToBeBetween(
                column=column, min_value=0, strict_min=role == "weight", meta={"check": role}
            )


def _of_rules(study: Study, frame: pd.DataFrame) -> Iterator[gxe.Expectation]:
    if isinstance(study.expect, Path):
        return
    for column, rule in study.expect.items():
        yield from _of_rule(column, rule, as_text=column not in frame or is_text(frame[column]))


def _of_rule(column: str, rule: Expectation, *, as_text: bool) -> Iterator[gxe.Expectation]:
    common: dict[str, Any] = {"column": column, "mostly": rule.mostly}
    if rule.not_null:
        yield gxe.ExpectColumnValuesToNotBeNull(**common)
    if rule.unique:
        yield gxe.ExpectColumnValuesToBeUnique(**common)
    if rule.min is not None or rule.max is not None:
        yield gxe.ExpectColumnValuesToBeBetween(min_value=rule.min, max_value=rule.max, **common)
    if rule.values:
        allowed = list(rule.values) if as_text else _as_numbers(rule.values)
        yield gxe.ExpectColumnValuesToBeInSet(value_set=allowed, **common)


def _as_numbers(values: tuple[str, ...]) -> list[float]:
    """The values as a column of numbers holds them, in double and in single precision."""
    truths = pd.Series(values).str.lower().replace({"true": "1", "false": "0"})
    numbers = pd.to_numeric(truths, errors="coerce").dropna().astype("float64")
    return sorted({*numbers, *numbers.astype("float32").astype("float64")})


def _run_suite(suite: list[gxe.Expectation], own: UsersFrame, table: Table) -> list[Check | None]:
    """On the user's own frame. What needs more parsing is tried on the table as we read it."""
    numbered = [each.copy(update={"meta": {"at": at}}) for at, each in enumerate(suite)]
    findings, again = [], []
    for result in _validate(own.frame, numbered):
        assert result.expectation_config and result.expectation_config.meta
        if _needs_parsing(result, own, table.frame):
            again.append(numbered[result.expectation_config.meta["at"]])
        else:
            findings.append(_judge(result, table.path, own.frame, blank=Status.WARN))
    parsed = _validate(table.frame, again) if again else []
    return findings + [_judge(each, table.path, table.frame, blank=Status.WARN) for each in parsed]


def _needs_parsing(
    result: ExpectationValidationResult, own: UsersFrame, ours: pd.DataFrame
) -> bool:
    """It could not be evaluated, or asks the type of dates, which pandas leaves as text."""
    assert result.expectation_config is not None
    kind, column = result.expectation_config.type, result.expectation_config.kwargs.get("column")
    is_date = column in own.inferred and column in ours and is_time(ours[column])
    return not result.success and (not result.result or (is_date and kind in _OF_TYPES))


def _load_suite(path: Path) -> list[gxe.Expectation]:
    try:
        stored = json.loads(read_text(path))
        written = stored["expectations"]
        conditions = [item["kwargs"].get("row_condition") for item in written]
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError, AttributeError):
        raise BandgateError(
            f"{path}: this is not a Great Expectations suite in JSON. Save one with "
            "`json.dump(suite.to_json_dict(), file)`."
        ) from None
    if not written:
        raise BandgateError(f"{path}: the suite is empty, so it would pass anything. Fill it.")
    if any(map(_runs_code, conditions)):
        raise BandgateError(f"{path}: {_AS_CODE}")
    parameters = stored.get("suite_parameters") or {}
    return [
        _load_expectation(item, parameters, f"{path}, expectation {n}")
        for n, item in enumerate(written, 1)
    ]


def _load_expectation(
    item: dict[str, Any], parameters: dict[str, Any], where: str
) -> gxe.Expectation:
    """One at a time, because a suite drops an expectation that it does not know, and passes."""
    try:
        arguments, _ = build_suite_parameters(item["kwargs"], parameters)
        item = item | {"id": None, "kwargs": arguments}
        loaded = gx.ExpectationSuite(name="one", expectations=[item]).expectations
    except SuiteParameterError:
        raise BandgateError(
            f"{where}: a $PARAMETER has no value. Give it one in the suite's `suite_parameters`."
        ) from None
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise BandgateError(f"{where}: it is not valid ({reason}). Correct it.") from None
    if _runs_code(arguments.get("row_condition")):
        raise BandgateError(f"{where}: {_AS_CODE}")
    if not loaded:
        raise BandgateError(
            f"{where}: Great Expectations knows no {item.get('type')!r} with these arguments. "
            "Correct or remove it."
        )
    return loaded[0].copy(update={"meta": {}})


def _runs_code(condition: Any) -> bool:
    if not isinstance(condition, dict):
        return bool(condition)
    nested = condition.get("conditions") or []
    return "pass_through_filter" in condition or any(map(_runs_code, nested))


def _concerned(frame: pd.DataFrame, expectations: list[gxe.Expectation]) -> pd.DataFrame:
    """The columns that are looked at, since the library hashes and copies all that it is given."""
    named = {getattr(expectation, "column", None) for expectation in expectations}
    return frame[[name for name in frame if name in named]]


def _validate(
    frame: pd.DataFrame, expectations: list[gxe.Expectation]
) -> list[ExpectationValidationResult]:
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(config, mode="ephemeral")
    asset = context.data_sources.add_pandas("study").add_dataframe_asset("table")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    suite = gx.ExpectationSuite(name="study", expectations=expectations)
    return batch.validate(suite, result_format="BASIC").results


def _judge(
    result: ExpectationValidationResult, path: Path, frame: pd.DataFrame, *, blank: Status
) -> Check | None:
    """None if the expectation was met by some rows. The library also passes one that met none.

    `blank` is the status of one that passed only because its column holds no value.
    """
    config, counts = result.expectation_config, result.result
    assert config is not None
    rows, column = counts.get("element_count"), config.kwargs.get("column")
    status = Status.FAIL if config.severity == "critical" else Status.WARN
    if column is not None and column not in frame:
        finding = f"there is no column {column!r}. {suggest(column, frame)}"
    elif not result.success:
        finding = f"{_wanted(config.type, config.kwargs)}, but {_found(result, frame)}."
    elif rows == 0:
        status, finding = Status.WARN, f"{_wanted(config.type, config.kwargs)} applied to no row."
    elif rows and counts.get("missing_count") == rows:
        status = blank if status is Status.FAIL else status
        finding = f"{_wanted(config.type, config.kwargs)}, but the column is blank throughout."
    else:
        return None
    name = (config.meta or {}).get("check", _EXPECT)
    remedy = _REMEDY if name == _EXPECT else "Correct the data."
    return Check(name, status, f"{path.name}: {finding} {remedy}")


def _wanted(kind: str, arguments: dict[str, Any]) -> str:
    hidden = ("batch_id", "column", "row_condition", "result_format")
    shown = ", ".join(f"{k}={v!r:.80}" for k, v in sorted(arguments.items()) if k not in hidden)
    column = f" for {arguments['column']!r}" if "column" in arguments else ""
    return f"{kind.replace('_', ' ')}{column}" + (f" ({shown})" if shown else "")


def _found(result: ExpectationValidationResult, frame: pd.DataFrame) -> str:
    assert result.expectation_config is not None
    if count := result.result.get("unexpected_count"):
        return f"{count:,} of {result.result['element_count']:,} rows do not meet that"
    if result.result:
        return "the table does not meet that"
    if (column := result.expectation_config.kwargs.get("column")) is None:
        return "that cannot be evaluated on this table"
    kind = "text" if is_text(frame[column]) else "times" if is_time(frame[column]) else "numbers"
    return f"that cannot be evaluated on this column, which holds {kind}"


@contextmanager
def _logging_off() -> Iterator[None]:
    """The library logs a traceback for each fault that is reported here as a sentence."""
    logger = logging.getLogger("great_expectations")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
