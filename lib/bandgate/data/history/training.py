"""A study's `history`: its definition, from the columns as they were read, and its features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from bandgate.core.checks import failures
from bandgate.core.errors import BandgateError
from bandgate.data.history.events import Events
from bandgate.data.history.reach import Reach
from bandgate.data.history.tables import events_of, features_of, together
from bandgate.data.history.timeline import TICK
from bandgate.data.history.traffic import Traffic
from bandgate.data.history.transform import History
from bandgate.data.roles import Table, label_keys
from bandgate.io.cells import is_text, is_time
from bandgate.io.column_types import ColumnType, TextType, fit_type
from bandgate.io.reader import Reading
from bandgate.io.request import Request
from bandgate.io.times import TIME
from bandgate.study import Study

MAX_FEATURES = 1000


def history_columns(study: Study) -> tuple[str, ...]:
    """The keys and the columns of `of`: what history reads of a row when that row is scored."""
    keys = study.history.key_columns if study.history else ()
    return tuple(dict.fromkeys([*keys, *study.summarised]))


def asking_for_history(request: Request, study: Study) -> Request:
    """The request, with the columns of the study's `history`. Keys stay as they are written."""
    if (options := study.history) is None:
        return request
    return replace(
        request,
        wanted=(*request.wanted, *history_columns(study)),
        text=(*request.text, *options.key_columns),
        numbers=(*request.numbers, *options.late),
    )


def define(study: Study, reading: Reading) -> History:
    """The study's history, for a table with all of its rows. It has no `reach` yet."""
    options, frame, summarised = study.history, reading.frame, study.summarised
    assert options and study.time
    reading.require_settled(summarised)
    for name in (name for name in summarised if is_time(frame[name])):
        raise BandgateError(f"history.of: {name!r} holds times. Name numbers or categories.")
    stated = study.label_delay is not None or study.label_time is not None
    labels = stated if options.labels is None else options.labels
    timed = bool(study.label_time and (labels or options.late))
    history = History(
        time=study.time,
        keys=options.by,
        windows=options.windows,
        lookback=options.lookback,
        numbers=tuple(name for name in summarised if not is_text(frame[name])),
        categories=tuple(name for name in summarised if is_text(frame[name])),
        label=study.label if labels else None,
        label_time=study.label_time if timed else None,
        delay=study.label_delay if labels or options.late else None,
        late=options.late,
        label_values=label_keys(frame[study.label], study) if labels else {},
    )
    if (count := len(history.names)) > MAX_FEATURES:
        raise BandgateError(
            f"history: it gives {count:,} features, and the limit is {MAX_FEATURES:,}. Name fewer "
            "keys, columns or windows."
        )
    for name in (name for name in history.names if name in frame):
        raise BandgateError(f"{reading.path}: `history` adds a column {name!r} too. Rename it.")

    def type_of(name: str) -> ColumnType:
        return TextType() if name == study.label else fit_type(frame[name], reading.types.get(name))

    return replace(history, outcome_types={name: type_of(name) for name in history.outcomes})


def study_features(history: History, frames: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The features of every row of the data, and of a `test:` file, which follows on from it."""
    events, places = together(history, frames)
    features = features_of(history, events)
    if len(frames) == 1:
        return [features]
    return [features[: len(frames[0])], features.take(places).reset_index(drop=True)]


def with_history(
    tables: Sequence[Table], history: History, whole: Sequence[pd.DataFrame]
) -> Sequence[Table]:
    """The tables with their features, which come from the `whole` files, dropped rows included."""
    if any(failures(table.checks) for table in tables):
        return tables
    history = _with_reach(history, tables[0], whole)
    found = []
    for table, features in zip(tables, study_features(history, whole), strict=True):
        if len(rows := table.file_rows) < len(features):
            kept = {name: features.pop(name).to_numpy()[rows] for name in list(features)}
            features = pd.DataFrame(kept, copy=False)
        found.append(replace(table, transforms=(history,), derived=features))
    return found


def _with_reach(history: History, data: Table, whole: Sequence[pd.DataFrame]) -> History:
    """With `label_time`, a positive that just became known is about one label delay old.

    The slowest is older, and a history is complete only if it reaches that one too.
    """
    wait = (data.label_delay if history.outcomes else None) or timedelta(0)
    times = np.concatenate([frame[history.time].to_numpy(TIME) for frame in whole])
    complete = history.lookback and history.lookback + max(wait, _longest_wait(history, whole[0]))
    reach = Reach.of(times, (history.lookback or max(history.windows)) + wait, complete)
    due = (
        events_of(history, whole[0])[history.label].take(data.file_rows) if history.label else None
    )
    keys = pd.concat([frame[history.key_columns] for frame in whole])
    return replace(
        history,
        reach=reach,
        traffic=Traffic.of(keys, times, reach.needed),
        blank_labels=due is not None and bool(due.hasnans),
    )


def _longest_wait(history: History, frame: pd.DataFrame) -> timedelta:
    """From a positive's row to its `label_time`, in whole days."""
    if not history.label_time:
        return timedelta(0)
    events = Events(events_of(history, frame), history)
    waits = np.maximum(events.known, events.clock.ticks) - events.clock.ticks
    return timedelta(math.ceil(int(waits.max(initial=0)) * TICK / timedelta(1)))
