"""History features against pandas' grouped rolling windows, and how their cost grows.

    python -m benchmarks.history.speed FOLDER [--scales 1 3 10] [--key-only]

FOLDER holds handbook_cards.parquet, with the columns time, customer, terminal, amount and fraud.
Times are CPU seconds, and memory is the peak of what the computation allocates.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bandgate.data.history.transform import History
from bandgate.study.history import DEFAULT_WINDOWS
from benchmarks.speed.timing import print_table

DELAY = timedelta(7)
DEFAULT = History(
    time="time",
    keys=(("customer",), ("terminal",)),
    windows=DEFAULT_WINDOWS,
    numbers=("amount",),
    label="fraud",
    delay=DELAY,
)
SPENDING = replace(DEFAULT, keys=(("customer",),), kinds=("counts", "means"))
RISK = replace(DEFAULT, keys=(("terminal",),), kinds=("labels",))
ONE_WINDOW = replace(SPENDING, windows=(DELAY,))

Rolling = Callable[[str, timedelta], pd.api.typing.Rolling]


def _spending(rolling: Rolling) -> dict[str, pd.Series]:
    found = {}
    for window in DEFAULT_WINDOWS:
        found[f"customer: rows in {window.days}d"] = rolling("amount", window).count().fillna(0)
        found[f"customer: mean amount in {window.days}d"] = rolling("amount", window).mean()
    return found


def _risk(rolling: Rolling) -> dict[str, pd.Series]:
    def totals(span: timedelta) -> tuple[pd.Series, pd.Series]:
        return rolling("fraud", span).sum().fillna(0), rolling("fraud", span).count().fillna(0)

    found, (too_new, too_new_rows) = {}, totals(DELAY)
    for window in DEFAULT_WINDOWS:
        positives, rows = totals(DELAY + window)
        found[f"terminal: positives in {window.days}d"] = positives - too_new
        found[f"terminal: rate in {window.days}d"] = (positives - too_new) / (rows - too_new_rows)
    return found


def grouped_rolling(table: pd.DataFrame) -> pd.DataFrame:
    """The Handbook's 12 features by `groupby().rolling()`, the quickest way in pandas."""
    parts = []
    for key, features in (("customer", _spending), ("terminal", _risk)):
        ordered = table.sort_values(key, kind="stable")
        groups = ordered.set_index("time").groupby(key)
        found = features(lambda name, span, by=groups: by[name].rolling(span, closed="left"))
        parts.append(pd.DataFrame({n: v.to_numpy() for n, v in found.items()}, ordered.index))
    return pd.concat(parts, axis=1).sort_index()


def group_by_group(table: pd.DataFrame) -> pd.DataFrame:
    """The same by `groupby().apply()` with rolling windows in each group, as the Handbook does."""

    def one(
        rows: pd.DataFrame, features: Callable[[Rolling], dict[str, pd.Series]]
    ) -> pd.DataFrame:
        dated = rows.set_index("time")
        found = features(lambda name, span: dated[name].rolling(span, closed="left"))
        return pd.DataFrame({name: each.to_numpy() for name, each in found.items()}, rows.index)

    pairs = (("customer", _spending), ("terminal", _risk))
    parts = [table.groupby(key, group_keys=False).apply(one, features) for key, features in pairs]
    return pd.concat(parts, axis=1).sort_index()


def like_the_handbook(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([SPENDING.apply(table), RISK.apply(table)], axis=1)


def timed(compute: Callable[[], pd.DataFrame], repeats: int = 3) -> tuple[float, pd.DataFrame]:
    """The least time of the repeats, as the first one also pays for fresh memory."""
    seconds = []
    for _ in range(repeats):
        start, features = time.process_time(), compute()
        seconds.append(time.process_time() - start)
    return min(seconds), features


def against_pandas(table: pd.DataFrame) -> None:
    """Features that both sides name alike must agree, so that the same job is timed."""
    seconds, ours = timed(partial(like_the_handbook, table))
    rows = {"bandgate": [ours.shape[1], f"{seconds:.2f}", "1.0"]}
    for name, compute in (
        ("pandas, groupby().rolling()", grouped_rolling),
        ("pandas, groupby().apply()", group_by_group),
        ("bandgate, every default feature", DEFAULT.apply),
    ):
        other, features = timed(partial(compute, table))
        for column in ours.columns.intersection(features.columns):
            np.testing.assert_allclose(features[column], ours[column], rtol=1e-5, atol=1e-6)
        rows[name] = [features.shape[1], f"{other:.2f}", f"{other / seconds:.1f}"]
    print_table(["Features", "Seconds", "Ratio"], rows)


def enlarged(table: pd.DataFrame, scale: int, *, skewed: bool) -> pd.DataFrame:
    """Each row so many times, under other keys. If `skewed`, every second row has one key."""
    columns = {name: table[name].to_numpy().repeat(scale) for name in table}
    for key in {"customer", "terminal"} & {*table}:
        own = pd.factorize(table[key])[0].astype(np.int32)[:, None] * scale
        columns[key] = (own + np.arange(scale, dtype=np.int32)).ravel()
        if skewed:
            columns[key][::2] = -1
    return pd.DataFrame(columns, copy=False)


def growth(table: pd.DataFrame, history: History, scales: list[int]) -> None:
    table, rows = table[[*history.inputs, *history.outcomes]], {}
    for skewed in (False, True):
        for scale in scales:
            large = enlarged(table, scale, skewed=skewed)
            tracemalloc.start()
            seconds = timed(partial(history.apply, large), repeats=1)[0]
            peak, count = tracemalloc.get_traced_memory()[1], len(large)
            tracemalloc.stop()
            name = f"{count:,} rows{', half under one key' if skewed else ''}"
            rows[name] = [f"{seconds:.1f}", f"{seconds / count * 1e6:.2f}", f"{peak / count:.0f}"]
    print(f"\n{len(history.names)} features")
    print_table(["Seconds", "Microseconds a row", "Bytes a row"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 3, 10])
    parser.add_argument("--key-only", action="store_true", help="growth of one key and window")
    options = parser.parse_args()
    table = pd.read_parquet(options.folder / "handbook_cards.parquet")
    if not options.key_only:
        against_pandas(table)
    history = replace(ONE_WINDOW, label=None, delay=None) if options.key_only else DEFAULT
    growth(table, history, options.scales)


if __name__ == "__main__":
    main()
