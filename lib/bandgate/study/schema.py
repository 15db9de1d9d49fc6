"""A study's keys and their defaults."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bandgate.core.budget import Budget
from bandgate.core.errors import BandgateError, suggest
from bandgate.study.history import HistoryOptions, check_history
from bandgate.study.quantities import BudgetField, DateText, Duration, PriorField, Share, SplitSize
from bandgate.study.remote import TableLocation
from bandgate.study.score_arms import check_score_arms
from bandgate.study.sections import (
    AUC,
    COVERAGE,
    DEFAULT_BASELINE,
    INCUMBENT,
    VALUE,
    Arm,
    Gate,
    Names,
    ReadOptions,
    Section,
    default_arms,
)

STUDY_FORMAT = 1
SCHEDULED_LOOKS = 12
TEST_SHARE = 0.2
CHAMPION = "champion"
BLANK = "blank"

Seed = Annotated[int, Field(ge=0, le=1_000_000)]


class SplitSizes(Section):
    """How much is held out: shares of the rows, or durations."""

    validation: SplitSize = 0.2
    """A share of the rows or, with time, a duration such as 28d."""
    test: SplitSize = TEST_SHARE
    """A share of the rows or, with time, a duration such as 28d. With folds, one window's."""


class Expectation(Section):
    """What one column's values must satisfy. `mostly` is the share of rows that must."""

    min: float | None = None
    """The smallest value allowed."""
    max: float | None = None
    """The largest value allowed."""
    values: Names = ()
    """The values allowed."""
    not_null: bool = False
    """No cell may be blank."""
    unique: bool = False
    """No value may occur twice."""
    mostly: Annotated[Share, Field(gt=0, le=1)] = 1.0
    """The share of the rows that must comply."""

    @model_validator(mode="after")
    def _can_pass_and_can_fail(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them.")
        bounded = self.min is not None or self.max is not None
        if not (bounded or self.values or self.not_null or self.unique):
            raise ValueError("nothing is expected. Give min, max, values, not_null or unique.")
        return self


_NEED_EVERY_LABEL = {
    "segments": "a segment's coverage is unknown. Remove it, or judge each on its own rows",
    "amount": "the share of value that is caught is unknown. Remove it",
    "entity": "an entity's label is unknown. Give one row for each, or name it as `group`",
    "target": "the error of both weightings together is unknown. Remove it",
}


def require_catches(gate: Gate, key: str, others: Sequence[str]) -> None:
    """Refuse a rule, or any of the `others` among the keys, beside a `key` of unreviewed rows."""
    if gate.metric != COVERAGE:
        raise BandgateError(
            f"{gate.metric} needs every label, so it cannot be combined with `{key}`. Use the "
            "metric coverage and a budget, which then compares catches."
        )
    if gate.is_continuous:
        raise BandgateError(
            f"continuous `looks` need every label, so they cannot be combined with `{key}`. Give "
            "`looks` a number, and audit the log once for each."
        )
    for other in others:
        raise BandgateError(
            f"`{other}` cannot be combined with `{key}`: {_NEED_EVERY_LABEL[other]}."
        )


class Layout(Section):
    """How to read a table, and the role that each named column plays."""

    label: str
    """The column that says which rows are positive."""
    positive: str | None = None
    """The label's positive value, unless it is 1, true or yes."""
    negative: str | None = None
    """Instead, the label's one negative value. Every other value is then positive."""
    columns: Names = ()
    """Names for a file without a header."""
    read: ReadOptions = ReadOptions()
    """Settles what a file leaves ambiguous."""
    id: str | None = None
    """The column that names each row. It fixes the split, and rows that share it are copies."""
    time: str | None = None
    """The column that dates each row. The latest rows are held out."""
    label_delay: Duration | None = None
    """Drop the newest rows, whose labels have not matured, such as 60d."""
    label_time: str | None = None
    """The column that says when each positive became known."""
    as_of: DateText | None = None
    """When the labels were exported, such as 2026-09-30. By default the last plausible time."""
    group: str | None = None
    """Rows that are resampled together, and kept together in a split without time."""
    entity: str | None = None
    """The column whose values the budget counts, instead of rows."""
    weight: str | None = None
    """The column that says how many rows each row stands for."""
    amount: str | None = None
    """The column of values, to judge the value caught as well."""
    review_cost: Annotated[float, Field(ge=0, le=1e15)] | None = None
    """What one alert costs to review, in the unit of `amount`."""
    segments: Names = ()
    """Columns whose segments must not get worse."""
    unreviewed: str | None = None
    """The label's value where nobody looked, or blank for an empty cell."""
    reviewed: str | None = None
    """The column that says which rows were reviewed, if the others are labelled negative."""
    propensity: str | None = None
    """The column of each row's logged chance of being picked for review."""

    @property
    def no_label(self) -> str | None:
        """The value of a label that is unknown, if any may be."""
        return self.unreviewed or (BLANK if self.review_key else None)

    @property
    def review_key(self) -> str | None:
        """The first key that says that some rows may be unreviewed."""
        keys = ("unreviewed", "reviewed", "propensity", "audit")
        return next((key for key in keys if getattr(self, key, None) is not None), None)

    @field_validator("positive", "negative", "unreviewed", mode="before")
    @classmethod
    def _truth_as_text(cls, value: Any) -> Any:
        return str(value).lower() if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _roles_fit_together(self) -> Self:
        for key in ("label_delay", "label_time", "as_of"):
            if getattr(self, key) is not None:
                self.require_time(f"`{key}`")
        others = (self.time, self.group, self.entity, self.weight, self.amount, *self.segments)
        if self.label in (*others, self.id, self.label_time):
            raise ValueError(
                f"{self.label!r} is the label, so it cannot have another role too. "
                "Name a different column."
            )
        if self.time and self.time in (self.weight, self.amount):
            raise ValueError(
                f"{self.time!r} is the time, so it cannot be the weight or the amount too. "
                "Name a column of numbers."
            )
        for role in ("reviewed", "propensity"):
            self.require_own_column(role, "label", "id", "time", "label_time", "group", "weight")
        self.require_own_column("reviewed", "propensity")
        if self.positive is not None and self.negative is not None:
            raise ValueError("`negative` replaces `positive`. Keep one of them.")
        for key in ("positive", "negative"):
            if self.unreviewed is not None and self.unreviewed == getattr(self, key):
                raise ValueError(f"`unreviewed` is the `{key}` value. Name the one for no review.")
        self.require_own_column("id", "time", "label_time", "weight", "amount", "segments")
        self.require_own_column(
            "label_time", "time", "group", "entity", "weight", "amount", "segments"
        )
        return self

    @field_validator("as_of")
    @classmethod
    def _a_date(cls, value: str, info: ValidationInfo) -> str:
        """With `read.date_format`, it may be written like the time column instead."""
        if not info.data.get("read", ReadOptions()).date_format:
            try:
                datetime.fromisoformat(value.strip())
            except ValueError:
                raise ValueError(
                    f"{value!r} is not a date. Write it as 2026-09-30 or 2026-09-30T14:05."
                ) from None
        return value.strip()

    def require_own_column(self, role: str, *others: str) -> None:
        """Refuse the column of `role` in any of the other roles."""
        name = getattr(self, role)
        for other in others if name else ():
            named = getattr(self, other)
            if name in (named if isinstance(named, tuple) else (named,)):
                raise ValueError(
                    f"{name!r} is named by both `{role}` and `{other}`. Name a different column "
                    "for one of them."
                )

    def require_judgeable(self, budget: Budget | None, gate: Gate) -> None:
        """Refuse a budget or a metric that these roles cannot serve."""
        if budget is None and gate.needs_budget:
            raise ValueError("the budget is missing. Say what can be alerted: 0.5% or 500/day.")
        self.require_reviewable(gate)
        if budget and budget.period:
            self.require_time(f"The budget {budget}")
        if gate.is_continuous:
            self.require_time("A continuous look")
        if self.amount is None and (gate.metric == VALUE or self.review_cost is not None):
            needs = "The metric value" if gate.metric == VALUE else "`review_cost`"
            raise ValueError(f"{needs} needs `amount`. Name the column of what each row is worth.")
        if self.review_cost is not None and not gate.needs_budget:
            raise ValueError(
                f"`review_cost` prices the alerts of a budget, which {gate.metric} does not fill. "
                "Use the metric coverage or value, or remove it."
            )
        if self.amount and gate.metric == AUC:
            raise ValueError("auc raises no alerts, so it has no value caught. Remove `amount`.")

    def require_reviewable(self, gate: Gate) -> None:
        """Refuse what cannot be judged, or not validly, where only some rows have a label."""
        if (key := self.review_key) is None:
            return
        require_catches(gate, key, [k for k in _NEED_EVERY_LABEL if getattr(self, k, None)])
        if getattr(self, "audit", None) and not self.id:
            raise ValueError("an `audit` names its rows by their `id`. Name that column.")

    def require_time(self, needed_by: str) -> None:
        """Refuse a setting that means nothing without a time column."""
        if self.time is None:
            raise ValueError(f"{needed_by} needs `time`. Name the column that dates each row.")


Expectations = Annotated[
    Annotated[dict[str, Expectation], Tag("<rules>")] | Annotated[Path, Tag("<suite>")],
    Discriminator(lambda value: "<suite>" if isinstance(value, str | Path) else "<rules>"),
]
"""Rules by column, or the path of a Great Expectations suite."""


class Study(Layout):
    """A question for the gate: a table, a budget, the arms and the rule."""

    format: int = STUDY_FORMAT
    """The version of the study format."""
    name: Annotated[str, Field(min_length=1, max_length=100)]
    """Names the MLflow experiment, the registered model and the folder of runs."""
    data: TableLocation
    """The table: a path relative to this file, a URL such as s3://bucket/key, or a query."""
    budget: BudgetField | None = None
    """What can be alerted: a share (0.005, 0.5%, 50bps) or one per period (500/day)."""
    test: TableLocation | None = None
    """A file of test rows, instead of splitting them off."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    """How many test sets to pool: rolling-origin windows with time, or else cross-fitting."""
    split: SplitSizes = SplitSizes()
    """How much is held out."""
    refit: bool = False
    """Ship the adopted recipe fitted again on the newest mature rows, which no test measures."""
    exclude: Names = ()
    """Columns that no model may see."""
    allow: Names = ()
    """Columns that nearly give the label away, but are known when a row is scored."""
    history: HistoryOptions | None = None
    """Point-in-time features, from the earlier rows that share a key with a row."""
    expect: Expectations = Field(default={})
    """Rules by column, or the path of a Great Expectations suite."""
    incumbent: str | None = None
    """In use today: a column of scores, or an MLflow model such as models:/fraud@production."""
    negatives: Literal["confirmed", "unlabeled"] = "confirmed"
    """unlabeled if a row that is not positive is merely unreviewed."""
    prior: PriorField | None = None
    """The share of the unlabeled rows that is positive, or a range such as [1%, 3%]."""
    target: TableLocation | None = None
    """A file of unlabeled rows from where the model will run."""
    audit: Path | None = None
    """The file that `bandgate audit` drew for this study, with its labels filled in."""
    seeds: Annotated[int, Field(ge=1, le=100)] = 5
    """Fits of each arm's best settings, with seeds that the search never used."""
    trials: Annotated[int, Field(ge=1, le=200)] = 4
    """Settings tried on validation, the same number for every arm."""
    seed: Seed = 0
    """Picks the trials, the seeds and the resamples."""
    schedule: str | None = None
    """The cron expression on which the study is rerun, such as "0 3 * * 1"."""
    gate: Gate = Field(default=Gate(), validate_default=True)
    """The decision rule, which is fixed before the test rows are read."""
    arms: dict[str, Arm] = Field(default={}, max_length=50, validate_default=True)
    """The recipes to train, by name, instead of the default ones."""

    @field_validator("gate")
    @classmethod
    def _complete_the_gate(cls, gate: Gate, info: ValidationInfo) -> Gate:
        incumbent = info.data.get("incumbent")
        named = [INCUMBENT if name == incumbent else name for name in gate.baselines]
        baselines = named or [INCUMBENT if incumbent else DEFAULT_BASELINE]
        looks = gate.looks or (SCHEDULED_LOOKS if info.data.get("schedule") else None)
        values: dict[str, Any] = dict(gate)
        values.update(baselines=tuple(dict.fromkeys(baselines)), looks=looks)
        # `with_champion` needs to know whether the baselines were named or filled in.
        return Gate.model_construct({*values} if named else {*values} - {"baselines"}, **values)

    @field_validator("arms")
    @classmethod
    def _complete_the_arms(cls, arms: dict[str, Arm], info: ValidationInfo) -> dict[str, Arm]:
        if INCUMBENT in arms:
            raise ValueError(f"the name {INCUMBENT!r} is kept for the live score. Rename the arm.")
        gate = info.data.get("gate", Gate())
        defaults = default_arms(
            gate,
            budgeted=info.data.get("budget") is not None,
            unlabeled=info.data.get("negatives") == "unlabeled",
            shifted=info.data.get("target") is not None,
        )
        if any(arm.scores is None for arm in arms.values()) and DEFAULT_BASELINE in gate.baselines:
            return {DEFAULT_BASELINE: defaults[DEFAULT_BASELINE]} | arms
        return arms or defaults

    @property
    def unlabeled(self) -> bool:
        """Whether a row that is not positive is merely unreviewed."""
        return self.negatives == "unlabeled"

    @property
    def incumbent_model(self) -> str | None:
        """The `incumbent`, if it is a model's URI and not a column."""
        return self.incumbent if (self.incumbent or "").startswith("models:/") else None

    @property
    def baselines(self) -> tuple[str, ...]:
        """The arms to beat."""
        return self.gate.baselines

    @property
    def champion(self) -> str:
        """The name of a registered champion among the arms."""
        name = CHAMPION
        while name in self.arms or name == self.incumbent:
            name = f"registered-{name}"
        return name

    def with_champion(self) -> Self:
        """The champion joins the baselines. Where `ce` was one by default, it now challenges."""
        stays = self.incumbent or "baselines" in self.gate.model_fields_set
        baselines = tuple(dict.fromkeys([*(self.baselines if stays else ()), self.champion]))
        gate = self.gate.model_copy(update={"baselines": baselines})
        return self.model_copy(update={"gate": gate})

    @property
    def challengers(self) -> tuple[str, ...]:
        """The arms that are no baselines. Of several, validation chooses one."""
        return tuple(name for name in self.arms if name not in self.baselines)

    @property
    def trained_arms(self) -> dict[str, Arm]:
        """The arms that are recipes. Without any, nothing is split off, and every row is judged."""
        return {name: arm for name, arm in self.arms.items() if arm.scores is None}

    @property
    def score_arms(self) -> dict[str, str]:
        """The column of each other arm."""
        return {name: arm.scores for name, arm in self.arms.items() if arm.scores is not None}

    @property
    def never_features(self) -> frozenset[str]:
        """The columns that no model may see."""
        roles = (self.label, self.time, self.group, self.entity, self.weight, self.incumbent)
        names = (
            *roles,
            self.id,
            self.label_time,
            self.reviewed,
            self.propensity,
            *self.exclude,
            *self.score_arms.values(),
        )
        of_history = self.history.never_features if self.history else ()
        return frozenset(name for name in (*names, *of_history) if name is not None)

    @property
    def summarised(self) -> Names:
        """The columns that history summarises: those of `of`, or the amount if it is a feature."""
        if self.history is None:
            return ()
        if self.history.of is not None:
            return self.history.of
        return (self.amount,) if self.amount and self.amount not in self.never_features else ()

    @model_validator(mode="after")
    def _arms_and_history_fit_the_rest(self) -> Self:
        check_score_arms(self)
        check_history(self)
        return self

    @model_validator(mode="after")
    def _folds_fit_the_rest(self) -> Self:
        for key in ("test", "target"):
            if self.folds and getattr(self, key):
                raise ValueError(
                    f"`folds` tests on several parts of `data`, which cannot be combined with a "
                    f"`{key}` file. Remove one of the two keys."
                )
        if self.folds and isinstance(self.split.test, float) and self.split.test != TEST_SHARE:
            raise ValueError(
                "`folds` decides what share of the rows is tested, so `split.test` cannot. Remove "
                "it or, with `time`, give each window's length, such as 28d."
            )
        return self

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        self.require_judgeable(self.budget, self.gate)
        sizes = [self.split.validation, *([] if self.test else [self.split.test])]
        if any(isinstance(size, timedelta) for size in sizes):
            self.require_time("A split by duration")
        if sum(size for size in sizes if isinstance(size, float)) >= 1:
            raise ValueError("`split` leaves no training rows. Make its shares add up to below 1.")
        if self.entity and self.target:
            raise ValueError(
                "`target` weighs rows, so the budget cannot count `entity`. Name that column as "
                "`group`, or give one row for each entity."
            )
        if self.prior and not self.unlabeled:
            raise ValueError("`prior` needs `negatives: unlabeled`. Set that, or remove `prior`.")
        if self.unlabeled and self.gate.utility:
            raise ValueError(
                f"{self.gate.metric} cannot be judged without confirmed negatives, since a hidden "
                "positive would count as a false alarm. Use the metric coverage or auc."
            )
        known = [*self.arms, *([INCUMBENT] if self.incumbent else []), self.champion]
        for name in self.baselines:
            if name not in known:
                raise ValueError(
                    f"gate.baselines: no arm is named {name!r}. {suggest(name, known)}"
                )
        if not self.challengers:
            raise ValueError("every arm is a baseline. Add a challenger to `arms`.")
        if self.incumbent_model and re.fullmatch(r"(?i)1\.?0*|true|yes", self.negative or ""):
            raise ValueError(
                f"the `incumbent` model would be read as scoring the class {self.negative}, which "
                "is the `negative`. Name the class to catch as `positive` instead."
            )
        if self.incumbent == self.label:
            raise ValueError("`incumbent` names the label. Name the column of live scores.")
        self.require_own_column("incumbent", "id", "label_time")
        return self
