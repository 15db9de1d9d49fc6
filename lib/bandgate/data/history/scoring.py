"""History features for rows that are scored, from the earlier rows that come with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bandgate.core.errors import BandgateError
from bandgate.data.encoding import Encoding
from bandgate.data.features import read_features
from bandgate.data.findings import Finding, check_rows
from bandgate.data.history.reach import MissingHistory
from bandgate.data.history.sums import Positions
from bandgate.data.history.tables import features_of, require_times, together
from bandgate.data.history.transform import History
from bandgate.io.arrow import Records, to_frame
from bandgate.io.cells import counted
from bandgate.io.reader import Reading, read_frame
from bandgate.io.request import Request
from bandgate.io.times import TIME
from bandgate.study import ReadOptions

Given: TypeAlias = Records | str | PathLike[str]
"""Rows in memory, or the path of a table."""

_MOST_UNKNOWN = 0.01


def history_of(encoding: Encoding) -> History | None:
    """The model's history, if it uses any."""
    return next((stage for stage in encoding.transforms if isinstance(stage, History)), None)


@dataclass(frozen=True, slots=True)
class ScoredHistory:
    """The `events` of the earlier rows and of those to score, whose `places` are among them.

    Rows that are scored are history for each other, with any outcomes that they have.
    """

    history: History
    events: pd.DataFrame
    places: Positions

    @classmethod
    def read(
        cls,
        encoding: Encoding,
        rows: Given,
        earlier: Given | None,
        options: ReadOptions,
        columns: Sequence[str] = (),
    ) -> Self | None:
        """None if the model uses no history. `columns` name those of files without a header."""
        if (history := history_of(encoding)) is None:
            return None
        types = {name: encoding.inputs[name] for name in history.inputs} | {**history.outcome_types}

        def frame(given: Given, title: str, wanted: Sequence[str]) -> pd.DataFrame:
            request = Request(Path(title), options, (), wanted, history.outcomes, types=types)
            if isinstance(given, str | PathLike):
                request = replace(request, path=Path(given).expanduser(), columns=columns)
                reading = read_features(request, encoding)
            else:
                if (table := to_frame(given)).shape == (0, 0):
                    table = pd.DataFrame(columns=list(wanted))
                found = request.names([str(name) for name in table.columns])
                wanted = [name for name in types if name in found]
                reading = read_frame(table, replace(request, wanted=wanted))
            require_times(reading, history)
            return reading.frame

        frames = [] if earlier is None else [frame(earlier, "history", list(types))]
        return cls(history, *together(history, [*frames, frame(rows, "The input", history.inputs)]))

    def features(self) -> pd.DataFrame:
        """Those of the rows to score, in their order."""
        return features_of(self.history, self.events).take(self.places).reset_index(drop=True)

    def findings(self, rows: Positions | slice = slice(None)) -> list[Finding]:
        """What may have spoilt the features of these rows. Raises MissingHistory."""
        history, scored = self.history, self.places[rows]
        if not len(scored):
            return []
        assert history.reach and history.traffic
        times = self.events[history.time].to_numpy(TIME)
        told = history.reach.check(times[scored], np.delete(times, scored), history.windows[0])
        findings = [Finding(history.time, "history", message) for message in told]
        keys, span = self.events[history.key_columns], history.reach.needed
        unusual = history.traffic.check(keys, self.events[history.time], scored, span)
        findings += [Finding(name, "history", message) for name, message in unusual]
        delay = np.timedelta64(history.delay or 0, "us")
        start = times[scored].min() - delay - np.timedelta64(max(history.windows))
        due = (times >= start) & (times < times[scored].max() - delay)
        return [*findings, *self._unknown_outcomes(due, scored)]

    def _unknown_outcomes(self, due: NDArray[np.bool_], scored: Positions) -> Iterator[Finding]:
        """Outcomes that the scored rows' windows should know by now, and do not."""
        history, events = self.history, self.events
        for name in (name for name in history.late if due.any() and not events[name][due].count()):
            message = f"{name!r} is blank in every earlier row. Check the export that fills it."
            yield Finding(name, "history", message)
        if not history.label:
            return
        name, positive = history.label, (events[history.label] == 1).to_numpy()
        if due.any() and not positive.any():
            yield Finding(name, "history", f"No earlier row is positive by {name!r}. Check it.")
        if history.label_time:
            name, due, rows = history.label_time, due & positive, "positive row"
        elif history.blank_labels:
            return
        else:
            rows = "row"
        unknown = due & events[name].isna().to_numpy()
        told = (
            f"{name!r} is blank, or not written as in training, in {unknown.sum():,} of the "
            f"{counted(due.sum(), rows)} whose labels the scored rows would know."
        )
        if 2 * np.delete(unknown, scored).sum() > np.delete(due, scored).sum():
            raise MissingHistory(f"{told} The model counts each key's known positives.")
        if unknown.sum() > _MOST_UNKNOWN * due.sum():
            advice = "Their positives are not counted. Fill it in, or score a shorter span."
            yield Finding(name, "history", f"{told} {advice}")


def scoring_features(
    encoding: Encoding,
    rows: Given,
    earlier: Given | None,
    options: ReadOptions,
    columns: Sequence[str] = (),
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """The rows' history features and their findings. A model without history ignores `earlier`."""
    if (found := ScoredHistory.read(encoding, rows, earlier, options, columns)) is None:
        return None, []
    try:
        findings = found.findings()
    except MissingHistory as error:
        raise MissingHistory(
            f"{error} Give all earlier rows, with the labels known so far, as --history FILE or, "
            "in Python and in a request, as `history`."
        ) from None
    return found.features(), [*findings, *_misfits(encoding, found)]


def _misfits(encoding: Encoding, found: ScoredHistory) -> Iterator[Finding]:
    """The columns of `of` that are blank, recoded or in another unit in the earlier rows."""
    history, earlier = found.history, np.delete(np.arange(len(found.events)), found.places)
    if not (len(earlier) and len(found.places)):
        return
    names = [*history.numbers, *history.categories]
    features = tuple(f for f in encoding.features if f.name in history.categories)
    summarised = Encoding(features, {}, {n: encoding.inputs[n] for n in names}, encoding.counts)
    for each in check_rows(summarised, found.events, earlier):
        yield Finding(each.column, "history", f"In the earlier rows, {each.message}")


def with_features(parts: Iterable[Reading], features: pd.DataFrame | None) -> Iterator[Reading]:
    """A table's parts, in order, each with its rows of the features as further columns."""
    start = 0
    for part in parts:
        if features is not None:
            own = features[start : start + len(part.frame)].reset_index(drop=True)
            if len(own) < len(part.frame):
                raise BandgateError(f"{part.path}: it grew while it was being read. Try again.")
            start += len(own)
            part = replace(
                part, frame=pd.concat([part.frame, own.set_axis(part.frame.index)], axis=1)
            )
        yield part
