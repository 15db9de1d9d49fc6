"""The one builder of judged rows, from the columns of a table or from a caller's arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.checks import Check, Status
from bandgate.core.errors import listing
from bandgate.core.rows import BLANK_SEGMENT, MAX_SEGMENTS, Rows, Segmentation
from bandgate.data.hashing import Hashes, identifier_hashes, joined, mix, plain_identifiers
from bandgate.data.reviews import Reviews
from bandgate.io.cells import counted, first, plain_typography
from bandgate.study import Layout

ROLES = ("id", "time", "group", "entity", "weight", "amount", "reviewed", "propensity")


@dataclass(frozen=True, slots=True)
class RoleColumns:
    """The columns that have a role, apart from the label, each under its user's name.

    The time is datetime64 on the wall clock, and the weight, the amount and the propensity are
    numbers. The others are compared as text. Any of them may have blanks until checked. `reviews`
    is what the label and the last two columns say together.
    """

    id: pd.Series | None = None
    time: pd.Series | None = None
    group: pd.Series | None = None
    entity: pd.Series | None = None
    weight: pd.Series | None = None
    amount: pd.Series | None = None
    reviewed: pd.Series | None = None
    propensity: pd.Series | None = None
    segments: Mapping[str, pd.Series] = field(default_factory=dict)
    reviews: Reviews | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, layout: Layout) -> Self:
        """The columns that the layout names."""
        named = {role: frame[name] for role in ROLES if (name := getattr(layout, role))}
        return cls(**named, segments={name: frame[name] for name in layout.segments})

    def checks(self, positive: NDArray[np.bool_], locate: Callable[[int], str]) -> Iterator[Check]:
        """A failed check, named after its role, for each role that some rows cannot fill."""

        def is_amount(amounts: pd.Series) -> pd.Series:
            """Only a positive's amount is ever counted, so others may be blank or refunds."""
            return ~np.isinf(amounts) & ((amounts >= 0) | ~positive)

        own_id = "Give each such row an identifier of its own"
        or_null = "blank, or a word such as NULL,"
        for role, is_good, fault, remedy in (
            ("time", pd.notna, "blank or unreadable", "Correct them, or set `read.date_format`"),
            ("id", pd.notna, or_null, own_id),
            ("group", pd.notna, "blank", own_id),
            ("entity", pd.notna, or_null, own_id),
            ("weight", lambda x: np.isfinite(x) & (x > 0), "blank or not above 0", "Correct them"),
            (
                "amount",
                is_amount,
                "no number, or negative or blank on a positive,",
                "Fill in 0 or more",
            ),
        ):
            if (column := getattr(self, role)) is not None and (bad := ~is_good(column)).any():
                message = (
                    f"The {role} {column.name!r} is {fault} in {counted(bad.sum(), 'row')}, first "
                    f"at {locate(first(bad))}. {remedy}, or drop those rows."
                )
                yield Check(role, Status.FAIL, message, observed=int(bad.sum()), required=0)
        for column in self.segments.values():
            yield from _check_segments(column)

    def take(self, kept: NDArray[np.bool_]) -> Self:
        """The same columns, of these rows."""
        named = {role: c[kept] for role in ROLES if (c := getattr(self, role)) is not None}
        return type(self)(**named, segments={n: c[kept] for n, c in self.segments.items()})

    def rows(
        self, positive: NDArray[np.bool_], *, labelled: bool, cases: Hashes | None = None
    ) -> Rows:
        """The columns as arrays. They mean something only if no check failed.

        Rows with one hash in `cases` are copies, and are put in one group.
        """
        rows = Rows(
            labels=positive,
            times=None if self.time is None else self.time.to_numpy(),
            groups=self._groups(cases),
            entities=None if self.entity is None else _codes(identifier_hashes(self.entity)),
            weights=None if self.weight is None else self.weight.to_numpy(np.float64),
            amounts=None
            if self.amount is None
            else self.amount.fillna(0).to_numpy(np.float64).clip(0),
            segments={name: _segmentation(column) for name, column in self.segments.items()},
            labelled=labelled,
            ids=None if self.id is None else identifier_hashes(self.id),
        )
        return self.reviews.on(rows) if self.reviews else rows

    def _groups(self, cases: Hashes | None) -> NDArray[np.int64] | None:
        """Copies within one day or one entity are resampled together without any group."""
        if self.group is not None:
            return _codes(joined(identifier_hashes(self.group), cases))
        if cases is None:
            return None
        units = [] if self.entity is None else [identifier_hashes(self.entity)]
        if self.time is not None:
            units.append(self.time.to_numpy().astype("datetime64[D]").view(np.uint64))
        count = len(pd.unique(cases))
        if any(len(pd.unique(mix(cases) + unit)) == count for unit in units):
            return None
        return _codes(cases)


def _codes(hashes: Hashes) -> NDArray[np.int64]:
    """Codes from 0 that do not depend on the order of the rows."""
    codes, _ = pd.factorize(hashes, sort=True)
    return np.asarray(codes, np.int64)


def _segmentation(column: pd.Series) -> Segmentation:
    """Each row's segment, whatever its letter case and spacing. Blanks form one."""
    codes, _, named = _spellings(column)
    places, names = pd.factorize(named, sort=True)
    return Segmentation(places[codes].astype(np.int64, copy=False), tuple(names))


def _check_segments(column: pd.Series) -> Iterator[Check]:
    """Fail on too many segments, and say which were spelt in several ways."""
    _, typed, named = _spellings(column)
    if (count := named[named != BLANK_SEGMENT].nunique()) > MAX_SEGMENTS:
        message = (
            f"The segment column {column.name!r} has {count:,} values, and the limit is "
            f"{MAX_SEGMENTS:,}. Name a coarser column."
        )
        yield Check("segments", Status.FAIL, message, observed=count, required=MAX_SEGMENTS)
    elif merged := sorted(set(named[named != typed])):
        message = (
            f"In {column.name!r}, values that differ only in letter case or spaces count as one "
            f"segment: {listing(merged)}. If they are different segments, rename them."
        )
        yield Check("segments", Status.WARN, message, observed=len(merged))


def _spellings(column: pd.Series) -> tuple[np.ndarray, pd.Series, pd.Series]:
    """Each row's place among the distinct values, those values, and their commonest spellings."""
    codes, stored = pd.factorize(column, use_na_sentinel=False)
    order, values = pd.factorize(pd.Series(stored).astype("str"), sort=True, use_na_sentinel=False)
    codes = order[codes]
    typed = plain_identifiers(pd.Series(values)).fillna(BLANK_SEGMENT)
    keys = plain_typography(typed.str.casefold())
    commonest_first = np.argsort(-np.bincount(codes), kind="stable")
    named = typed.iloc[commonest_first].groupby(keys).transform("first")
    return codes, typed, named.sort_index()
