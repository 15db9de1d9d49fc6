"""Checks on a study's data that no expectation on single values raises, and its assumptions."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bandgate.core.checks import Check, Status
from bandgate.core.errors import listing
from bandgate.data.dataset import Fold, Splitter
from bandgate.data.encoding import LARGEST, MAX_CODES, MIN_CATEGORY_ROWS, Encoding
from bandgate.data.folds import SPLITS, Assignment, describe_split
from bandgate.data.hashing import identifier_hashes
from bandgate.data.loading import feature_columns
from bandgate.data.roles import Table
from bandgate.io.cells import counted, first, is_text, is_time, plain_typography
from bandgate.io.column_names import name_key
from bandgate.io.column_types import ColumnType, TimeType
from bandgate.study import Layout, Study
from bandgate.study.quantities import format_duration
from bandgate.validation.pool_size import LEAST_IN_FOLD, LEAST_POSITIVES

_FALSE_GAP_RATE = 0.01
_DAYS_CHECKED_UP_TO = 28
_SAMPLED, _MOST_NAMED = 20_000, 24
_MONTH = "(?i:jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep|oct|nov|dec|[a-z]+(ber|uary))"
_MEASURE = (
    r"[^\d.]{0,4}[\d,' ]*\d([.,]\d+[^\d.]{0,8}| ?[a-z]{1,8})"  # USD 12.50, 36 months, 5kg
    r"|[^:]*\d:\d\d(:\d\d)?[^:]*(:00)?|\d\d?h\d\d"  # anything with a clock
    rf"|(.*[^A-Za-z])?{_MONTH}[-/. ,]*\d.*|\d\d?/\d{{4}}|\d\d\.[01]\d\.\d\d"
    r"|(19|20)\d\d-?([QWM]\d\d?|\d{4}T\d+Z?|\d\d-\d\d.*|年.*)"
)
_SEARCH_SPLITS = {
    "train": "the search's training",
    "validation": "its validation",
    "test": "the test, over all folds,",
}


def check_fold(study: Study, fold: Fold) -> list[Check]:
    """Whether a fold's rows can be encoded, trained on and tested."""
    tables, data = fold.tables, fold.tables[0]
    checks = [check_gaps(tables, study.time)] if study.time else []
    checks.append(check_finite(tables, feature_columns(study, data.reading)))
    if study.test:
        checks += check_test_file(data, tables[1], fold.assignment.copied, study.time)
        checks += check_shared_owners(data, tables[1], study)
    checks += [*check_repeated(fold), check_splits(fold, study)]
    if len(fold.rows["train"]):
        checks.append(check_features(fold.encoding, data.frame, study.read.text))
    return checks


def check_gaps(tables: Sequence[Table], time: str) -> Check:
    """Flag months, weeks or days without positives, if chance is unlikely to explain them."""
    days = np.concatenate([table.frame[time].to_numpy("datetime64[D]") for table in tables])
    labels = np.concatenate([table.labels for table in tables])
    daily = pd.Series(labels).groupby(days.view(np.int64)).agg(["size", "sum"])
    dates = pd.DatetimeIndex(daily.index.to_numpy().astype("datetime64[D]"))
    units = {"month": ("M", "%Y-%m"), "week": ("W", "week of %Y-%m-%d")}
    if len(daily) <= _DAYS_CHECKED_UP_TO:
        units["day"] = ("D", "%Y-%m-%d")
    for unit, (frequency, pattern) in units.items():
        periods = daily.groupby(dates.to_period(frequency).start_time).sum()
        expected = periods["size"] * labels.mean()
        empty = (periods["sum"] == 0) & (expected >= np.log(len(periods) / _FALSE_GAP_RATE))
        if empty.any():
            message = (
                f"{counted(empty.sum(), unit)} had no positives, where about "
                f"{expected[empty].sum():,.0f} would be usual: "
                f"{listing(periods.index[empty].strftime(pattern))}. Coverage is undefined there. "
                "If their labels are missing or late, drop those rows or set `label_delay`."
            )
            return Check("gaps", Status.WARN, message, observed=int(empty.sum()), required=0)
    return Check("gaps", Status.PASS, "No period lacks positives beyond what chance explains.")


def check_finite(tables: Sequence[Table], features: Sequence[str]) -> Check:
    """Infinite values pass range and not-null expectations, and break training."""
    for table in tables:
        columns = (table.frame[name] for name in features)
        numbers = (c for c in columns if not (is_text(c) or is_time(c)))
        if bad := [column.name for column in numbers if (column.abs() > LARGEST).any()]:
            place = table.reading.locate(first(table.frame[bad[0]].abs() > LARGEST))
            message = (
                f"{table.path.name} has values that are infinite or beyond {LARGEST:.1e} in "
                f"{listing(bad)}, first at {place}. Correct them, `exclude` the column, or read "
                "them as missing with `read: {missing: [inf]}`."
            )
            return Check("finite", Status.FAIL, message, observed=len(bad), required=0)
    return Check("finite", Status.PASS, "No feature holds an infinite value.")


def check_features(encoding: Encoding, frame: pd.DataFrame, codes: Sequence[str]) -> Check:
    """Say which columns tell the training rows apart, and why the others were dropped."""
    count, reasons = len(encoding.features), dict.fromkeys(encoding.dropped.values())
    dropped = "".join(
        f" Dropped {listing(n for n, why in encoding.dropped.items() if why == reason)} "
        f"({reason} in the training rows)."
        for reason in reasons
    )
    if not count:
        message = f"No column can be a feature.{dropped} Add columns, or shorten `exclude`."
        return Check("features", Status.FAIL, message, observed=0, required=1)
    message = f"{counted(count, 'feature')}, {len(encoding.text_columns):,} of them text.{dropped}"
    said = len(message)
    if quantities := [name for name in encoding.text_columns if _all_decimals(frame[name])]:
        message += (
            f" In {listing(quantities)}, decimals are stored as text, and count as categories. "
            "If they are quantities, store them as numbers."
        )
    settled = set(map(name_key, (*codes, *quantities)))
    texts = (name for name in encoding.text_columns if name_key(name) not in settled)
    if unread := [name for name in texts if _seem_measured(frame[name])]:
        message += (
            f" In {listing(unread)}, the values look like quantities or times in an unknown "
            "notation, and count as categories. Write them as plain numbers or as 08:30, or set "
            "`read.date_format`. If they are codes, list the column under `read.text`."
        )
    if late := [name for name, known in encoding.types.items() if _wraps_around(known)]:
        message += (
            f" In {listing(late)}, two-digit years were read as 1969 to 2068, and some fall after "
            "2050. If they are a century older, export the years with four digits."
        )
    if respelt := [name for name in encoding.text_columns if _has_respellings(frame[name])]:
        message += (
            f" In {listing(respelt)}, values that differ only in letter case or spaces, no-break "
            "ones included, are learnt as separate categories. If they are one, spell them alike."
        )
    status = Status.WARN if dropped or message[said:] else Status.PASS
    return Check("features", status, message, observed=count)


def _has_respellings(column: pd.Series) -> bool:
    """Among the values that are common enough for a code. A rarer one borrows a common one's."""
    counts = column.value_counts(sort=False).nlargest(MAX_CODES)
    common = pd.Series(counts.index[counts >= MIN_CATEGORY_ROWS], dtype="str")
    return not plain_typography(common.str.casefold()).is_unique


def _seem_measured(column: pd.Series) -> bool:
    """Whether the values are many, and most are a number with a unit, a date or a duration."""
    values = pd.Series(column.iloc[:: len(column) // _SAMPLED + 1].dropna().unique(), dtype="str")
    return len(values) > _MOST_NAMED and bool(values.str.fullmatch(_MEASURE).mean() > 0.5)


def _wraps_around(known: ColumnType) -> bool:
    return isinstance(known, TimeType) and known.short_years and (known.years or (0, 0))[1] > 2050


def _all_decimals(column: pd.Series) -> bool:
    codes = column.dropna().head(MAX_CODES).astype("str")
    numbers = all(re.fullmatch(r"-?\d+(\.\d+)?", code) for code in codes)
    return numbers and any("." in code for code in codes)


def check_repeated(fold: Fold) -> Iterator[Check]:
    """Say how many test rows were left out as copies of earlier rows. Some must be left."""
    if not (count := fold.assignment.repeated):
        return
    left = fold.rows["test"]
    message = (
        f"{count:,} of the {count + len(left):,} test rows repeat a row that is trained or "
        "validated on, and would reward a model's memory. They are left out"
    )
    enough = left.positives >= LEAST_POSITIVES
    message += "." if enough else f", which leaves {left.positives:,} positives."
    message += " Keep one row for each case, or name the case as `group` and split without `time`."
    message += " `id` must name a row, and not a customer." if fold.tables[0].layout.id else ""
    yield Check("test-repeats", Status.WARN if enough else Status.FAIL, message, count, required=0)


def check_splits(fold: Fold, study: Study) -> Check:
    """Every split needs rows of both classes. It says what the late labels have cost."""
    splits, late = fold.rows, study.label_delay or study.label_time
    names = _SEARCH_SPLITS if study.folds else dict(zip(SPLITS, SPLITS, strict=True))
    sizes = "; ".join(
        f"{names[name]} has {len(rows):,} rows and {rows.positives:,} positives"
        for name, rows in splits.items()
    )
    into = f" into {study.folds} folds" if study.folds else ""
    cost = _late_labels(fold, study)
    message = f"Split {describe_split(study)}{into}: {sizes}.{cost}"
    fewest = min(splits[name].positives for name in ("train", "validation"))
    if cost and fewest < (LEAST_IN_FOLD if study.folds else LEAST_POSITIVES):
        remedy = "Add older rows, shorten `split.test`, or check `label_delay`."
        return Check("split", Status.FAIL, f"{message} That leaves too few positives. {remedy}")
    if not all(0 < rows.positives < len(rows) for rows in splits.values()):
        remedy = " Each part needs both classes. Change `split`, or add rows."
        return Check("split", Status.FAIL, message + remedy)
    if late and fold.assignment.start is None:
        message += (
            " The test rows do not follow the others, so training uses labels that were not yet "
            "known when they began. Test on later rows."
        )
        return Check("split", Status.WARN, message)
    return Check("split", Status.PASS, message)


def _late_labels(fold: Fold, study: Study) -> str:
    told, window = "", "each test window" if study.folds else "the test"
    if len(gap := fold.assignment.gap) and (delay := fold.tables[0].label_delay):
        told += (
            f" A gap of the label delay, {format_duration(delay)}, before {window} "
            f"leaves out {len(gap):,} rows{' before the first' if study.folds else ''}, whose "
            "labels could not have been known when it began."
        )
    labels, learnt = fold.tables[0].labels, ("train", "validation")
    unknown = sum(labels[fold.positions[n]].sum() - fold.rows[n].positives for n in learnt)
    if unknown:
        told += (
            f" By `label_time`, {counted(unknown, 'earlier positive')} became known after the test "
            "began. Such rows are learnt as negatives."
        )
    return told


def check_fold_positives(splitter: Splitter) -> list[Check]:
    """Whether each part of every fold has positives. If not, how many folds would do."""
    if not (count := splitter.study.folds):
        return []

    def thinnest(assignments: Sequence[Assignment]) -> tuple[int, str]:
        def rarer_class(assignment: Assignment, split: str) -> int:
            labels = splitter.labels(assignment, split)
            return min(int(labels.sum()), int((~labels).sum()))

        return min(
            (rarer_class(each, split), f"{split} rows of {f'fold {at}' if at else 'the search'}")
            for at, each in enumerate(assignments)
            for split in SPLITS
        )

    fewest, where = thinnest(splitter.assignments)
    if fewest >= LEAST_IN_FOLD:
        message = f"Each part of the {count} folds has at least {fewest:,} rows of each class."
        return [Check("folds", Status.PASS, message, fewest, LEAST_IN_FOLD)]
    fewer = (k for k in range(count - 1, 1, -1) if thinnest(splitter.assign(k))[0] >= LEAST_IN_FOLD)
    enough = next(fewer, None)
    remedy = f"Set `folds: {enough}`" if enough else "Fewer folds would not do. Remove `folds`"
    message = (
        f"There are too few positives for {count} folds: the {where} have {fewest:,} of the rarer "
        f"class, and it takes {LEAST_IN_FOLD}. {remedy}, or add rows."
    )
    return [Check("folds", Status.FAIL, message, fewest, LEAST_IN_FOLD)]


def check_test_file(data: Table, test: Table, copied: int, time: str | None) -> Iterator[Check]:
    """A `test:` file should hold new rows, and later ones. `copied` rows of the data are in it."""
    if copied:
        message = (
            f"{copied:,} of the {len(data.frame):,} rows of {data.path.name} are in "
            f"{test.path.name} too. They are left out of training and validation, since a test on "
            "rows that a model has seen rewards memory. Remove them from one file."
        )
        yield Check("test-overlap", Status.WARN, message, observed=copied, required=0)
    else:
        message = f"No row of {test.path.name} is a copy of a row of {data.path.name}."
        yield Check("test-overlap", Status.PASS, message, observed=0)
    if time and (early := int((test.frame[time] < data.frame[time].max()).sum())):
        message = (
            f"{early:,} rows of {test.path.name} are older than the newest row of "
            f"{data.path.name}, so the models learn from their future. Test on later rows."
        )
        yield Check("test-order", Status.WARN, message, observed=early, required=0)


def check_shared_owners(data: Table, test: Table, layout: Layout) -> Iterator[Check]:
    """Without times, nothing shows that a group's test rows came after its training rows."""
    if layout.time or not (owner := layout.group or layout.entity):
        return
    known, tested = (identifier_hashes(table.frame[owner]) for table in (data, test))
    if shared := int(pd.Series(tested).isin(known).sum()):
        message = (
            f"{shared:,} of the {len(tested):,} rows of {test.path.name} share their {owner!r} "
            f"with rows of {data.path.name}, which rewards a model for recognising them. Unless "
            "they are later rows, remove them from one file."
        )
        yield Check("test-groups", Status.WARN, message, observed=shared, required=0)


_RANDOM_LABELLING = (
    "The labelled positives are taken to be a random sample of all positives. If they were found "
    "by an earlier model or rule, the verdict favours arms that resemble it."
)
_COVARIATE_SHIFT = (
    "The target is taken to differ from the source only in how common each kind of row is "
    "(pure covariate shift), so that equal rows are equally likely to be positive in both."
)


def assumptions(*, unlabeled: bool, target: bool) -> list[Check]:
    """What a verdict of this kind takes on trust, or nothing for an ordinary study."""
    stated = [_RANDOM_LABELLING] * unlabeled + [_COVARIATE_SHIFT] * target
    message = " ".join([*stated, "The data cannot test this."])
    return [Check("assumptions", Status.PASS, message)] if stated else []
