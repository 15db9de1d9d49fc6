"""The study's `history` section, and which other settings go with it."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema, field_validator

from bandgate.study.quantities import Duration, format_duration
from bandgate.study.sections import SCALAR_TYPES, Names, Section

if TYPE_CHECKING:
    from bandgate.study.schema import Study

DEFAULT_WINDOWS = (timedelta(1), timedelta(7), timedelta(30))
MAX_KEYS, MAX_COLUMNS, MAX_WINDOWS = 10, 20, 8
LONGEST_WINDOW = timedelta(3650)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


_ONE_OR_MORE = {"type": ["array", *SCALAR_TYPES]}
_KEYS = WithJsonSchema(_ONE_OR_MORE | {"items": _ONE_OR_MORE | {"items": {"type": SCALAR_TYPES}}})
_WINDOWS = WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}})


class HistoryOptions(Section):
    """Which keys, columns and windows the history features are made from."""

    by: Annotated[tuple[Names, ...], BeforeValidator(_listed), _KEYS]
    """The keys, such as [card, [card, merchant]]. They are not features themselves."""
    of: Names | None = None
    """Numbers to average, and categories to count. By default the amount, unless it is excluded."""
    windows: Annotated[tuple[Duration, ...], BeforeValidator(_listed), _WINDOWS] = DEFAULT_WINDOWS
    """How far back to look. By default [1d, 7d, 30d]."""
    lookback: Duration | None = None
    """How far back the features without a window look. By default to the first row."""
    labels: bool | None = None
    """Count each key's known positives. By default if label_delay or label_time is given."""
    late: Names = ()
    """Numbers that are known only when the label is, and so serve as history alone."""
    keep: Names = ()
    """Keys with few values that stay features as well, such as a country."""

    @field_validator("by")
    @classmethod
    def _distinct_keys(cls, keys: tuple[Names, ...]) -> tuple[Names, ...]:
        if not keys or not all(keys):
            raise ValueError("a key is empty. Name columns, as in [card, [card, merchant]].")
        _require_few(keys, MAX_KEYS, "keys")
        _require_few(max(keys, key=len), MAX_COLUMNS, "columns in one key")
        distinct = {frozenset(key): tuple(dict.fromkeys(key)) for key in keys}
        return tuple(distinct.values())

    @field_validator("of", "late")
    @classmethod
    def _distinct_columns(cls, names: Names) -> Names:
        _require_few(names, MAX_COLUMNS, "columns")
        return tuple(dict.fromkeys(names))

    @field_validator("windows")
    @classmethod
    def _usable_windows(cls, windows: tuple[timedelta, ...]) -> tuple[timedelta, ...]:
        if not windows:
            raise ValueError("there is no window. Give some, such as [1d, 7d, 30d].")
        _require_few(windows, MAX_WINDOWS, "windows")
        return tuple(sorted(set(map(cls._usable_window, windows))))

    @field_validator("lookback")
    @classmethod
    def _usable_window(cls, window: timedelta) -> timedelta:
        if not timedelta(hours=1) <= window <= LONGEST_WINDOW:
            raise ValueError(
                f"{format_duration(window)} is outside the limits of 1h to "
                f"{format_duration(LONGEST_WINDOW)}. Give a duration between them."
            )
        return window

    @property
    def key_columns(self) -> Names:
        """Every column that is a key, or a part of one."""
        return tuple(dict.fromkeys(name for key in self.by for name in key))

    @property
    def never_features(self) -> Names:
        """The columns that serve as history alone."""
        return (*(name for name in self.key_columns if name not in self.keep), *self.late)


def check_history(study: "Study") -> None:
    """Refuse a `history` that could leak an outcome, or that the study cannot serve."""
    if (history := study.history) is None:
        for name in (name for name, arm in study.arms.items() if arm.history):
            raise ValueError(
                f"arms.{name} asks for history, and the study has none. Add `history`."
            )
        return
    study.require_time("`history`")
    if study.target:
        raise ValueError(
            "`history` cannot be combined with a `target` file, whose rows have no earlier rows "
            "with labels. Remove one of the two keys."
        )
    if history.labels and study.label_delay is None and not study.label_time:
        raise ValueError(
            "history.labels needs `label_delay` or `label_time`, or else a row would see labels "
            "that were not known yet. Say how long a label takes, such as `label_delay: 30d`."
        )
    if history.late and study.label_delay is None:
        raise ValueError(
            "history.late needs `label_delay`, or else a row would see values that were not known "
            "yet. Say how long they take, such as `label_delay: 30d`."
        )
    if history.lookback and history.lookback < max(history.windows):
        raise ValueError("history.lookback is shorter than the longest window. Lengthen it.")
    for name in (name for name in history.keep if name not in history.key_columns):
        raise ValueError(f"history.keep: {name!r} is not among the keys of `by`. Remove it.")
    _require_own_columns(study, history)


def _require_own_columns(study: "Study", history: HistoryOptions) -> None:
    roles = ("label", "label_time", "time", "id", "weight", "incumbent", "reviewed", "propensity")
    taken = {getattr(study, role): f"the `{role}`" for role in roles}
    taken |= dict.fromkeys(study.score_arms.values(), "a column of `scores`")
    late = dict.fromkeys(history.late, "under `late`, and so not known when its row is scored")
    for key, names, others in (
        ("by", history.key_columns, taken | late | {study.amount: "the `amount`"}),
        ("of", history.of or (), taken | late),
        ("late", history.late, taken),
    ):
        for name in (name for name in names if name in others):
            raise ValueError(f"history.{key}: {name!r} is {others[name]}. Name another column.")


def _require_few(items: tuple[object, ...], most: int, what: str) -> None:
    if len(items) > most:
        raise ValueError(f"there are {len(items):,} {what}, and the limit is {most}. Name fewer.")
