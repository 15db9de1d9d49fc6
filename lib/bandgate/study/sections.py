"""The base class of a study's sections, and the sections `read`, `gate` and `arms`."""

import io
from datetime import timedelta
from operator import not_
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    WithJsonSchema,
    field_validator,
    model_serializer,
    model_validator,
)

from bandgate.core.confidence import DEFAULT_CONFIDENCE
from bandgate.core.errors import suggest
from bandgate.metrics.linear_fractional import UnknownMetric, Utility
from bandgate.study.quantities import CONTINUOUS, Duration, LooksField, Share, format_duration


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


SCALAR_TYPES = ["string", "number", "boolean"]
"""What an editor may take a name for, such as `007` or `true`. The loader keeps it as typed."""

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_as_list),
    WithJsonSchema({"type": ["array", *SCALAR_TYPES], "items": {"type": SCALAR_TYPES}}),
]
"""A list of names, where one name may stand without brackets."""


class UnknownKeyError(ValueError):
    """A key that its section does not have."""

    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"unknown key {key!r}. {suggest(key, known)}")
        self.key = key


class Section(BaseModel):
    """A frozen mapping that refuses unknown keys and reads an empty key as an absent one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                raise UnknownKeyError(str(key), known)
        return {key: value for key, value in given.items() if value is not None}


_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

TIME_UNITS = ("excel", "days", "hours", "minutes", "seconds", "milliseconds")
"""What `date_format` may say about a time column that holds numbers."""


class ReadOptions(Section):
    """Overrides for what the reader would otherwise work out from the file."""

    separator: str | None = None
    """One character, tab or space."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The text's encoding, such as cp1251 or shift_jis."""
    date_format: str | None = None
    """A pattern such as "%d/%m/%Y", or what times count: excel, days, seconds."""
    time_zone: str | None = None
    """The zone in which days are counted, such as Europe/Berlin."""
    sheet: str | None = None
    """The workbook's sheet that holds the table."""
    missing: Names = ()
    """Other values that mean missing, in any column."""
    text: Names = ()
    """Columns of codes that look like numbers or dates."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, value: str) -> str:
        separator = _SEPARATOR_NAMES.get(value, value)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError(f'{value!r} is no separator. Write one character, such as ";" or tab.')
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=value)
        except LookupError:
            raise ValueError(
                f"{value!r} is no text encoding. Write one such as utf-8, cp1252 or shift_jis."
            ) from None
        return value

    @field_validator("date_format")
    @classmethod
    def _pattern_or_unit(cls, value: str) -> str:
        if "%" not in value and value not in TIME_UNITS:
            raise ValueError(
                f'{value!r} is no date format. Write a pattern such as "%d/%m/%Y" or, for times '
                f"that are numbers, one of {', '.join(TIME_UNITS)}."
            )
        return value

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            ZoneInfo(value)
        except (KeyError, ValueError, OSError):
            raise ValueError(
                f"{value!r} is no time zone. Write one such as UTC or Europe/Berlin."
            ) from None
        return value


COVERAGE, VALUE, AUC = "coverage", "value", "auc"
WITHIN_BUDGET = (COVERAGE, VALUE)
_OF_RANKINGS = (*WITHIN_BUDGET, AUC)
DEFAULT_MIN_LIFT = 0.01
DEFAULT_MAX_DROP = 0.05
BATCH = timedelta(weeks=2)
_MARGINS = ("min_lift", "min_relative_lift", "non_inferiority")


def metric_name(value: object) -> str:
    """The one spelling of a metric that verdicts and resolved studies use."""
    if (name := str(value).strip().lower()) in _OF_RANKINGS:
        return name
    try:
        return Utility.parse(value).name
    except UnknownMetric:
        raise UnknownMetric(name, others=_OF_RANKINGS) from None


def utility_named(metric: str) -> Utility | None:
    """The linear-fractional metric of this name. Coverage, value and AUC are none."""
    return None if metric in _OF_RANKINGS else Utility.parse(metric)


class Gate(Section):
    """The decision rule, fixed before the test rows are read."""

    baselines: Names = ()
    """The arms to beat. By default the incumbent and the champion, or else ce."""
    metric: Annotated[str, BeforeValidator(metric_name)] = COVERAGE
    """What is judged: coverage, value, auc, f1, fbeta, jaccard and so on."""
    min_lift: Annotated[Share, Field(ge=0, lt=1)] = DEFAULT_MIN_LIFT
    """The smallest gain that is worth a change."""
    min_relative_lift: Annotated[Share, Field(ge=0, lt=1)] | None = None
    """Instead of min_lift: that gain as a share of the baseline's result, such as 5%."""
    non_inferiority: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """Instead of either: adopt if shown to lose less than this share of the baseline's result."""
    max_drop: Annotated[Share, Field(gt=0, lt=1)] = DEFAULT_MAX_DROP
    """What a segment, or the value caught, may lose."""
    confidence: Annotated[Share, Field(ge=0.5, lt=1)] = DEFAULT_CONFIDENCE
    """The two-sided level of the intervals."""
    looks: LooksField | None = None
    """How many verdicts are planned on the same test rows, or continuous, for a growing log."""
    batch: Duration | None = None
    """With continuous looks: the whole weeks that count as one observation. By default 14d."""

    @model_validator(mode="before")
    @classmethod
    def _beta_joins_the_metric(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "beta" not in given:
            return given
        rest = dict(given)
        if (beta := rest.pop("beta")) is None:
            return rest
        if str(rest.get("metric")).lower() != "fbeta":
            raise ValueError("`beta` belongs to `metric: fbeta`. Set that, or remove `beta`.")
        return rest | {"metric": f"fbeta:{beta}"}

    @model_validator(mode="before")
    @classmethod
    def _one_margin(cls, given: Any) -> Any:
        """Beside a relative margin, `min_lift` is zero."""
        if not isinstance(given, dict):
            return given
        named = [key for key in _MARGINS if given.get(key) is not None]
        if len(named) > 1:
            keys = " and ".join(f"`{key}`" for key in named)
            raise ValueError(f"{keys} each set the margin. Keep one of them.")
        return given | {"min_lift": 0.0} if named and "min_lift" not in named else given

    @model_validator(mode="after")
    def _looks_fit_the_rest(self) -> Self:
        if self.batch is not None and not self.is_continuous:
            raise ValueError("`batch` belongs to continuous `looks`. Set that, or remove `batch`.")
        if self.batch is not None and (self.batch % timedelta(weeks=1) or self.batch < BATCH):
            raise ValueError(
                f"`batch` is {format_duration(self.batch)}. Give two or more whole weeks, such as "
                "28d: shorter batches mistake a week's swing for a lift."
            )
        if self.is_continuous and not self.needs_budget:
            raise ValueError(
                f"continuous `looks` add up what is caught within a budget, which {self.metric} "
                "does not count. Use the metric coverage or value, or give `looks` a number."
            )
        return self

    @model_serializer(mode="wrap")
    def _only_the_margin_in_use(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """So that what is written loads again."""
        content: dict[str, Any] = dump(self)
        if self.relative_margin is not None:
            content.pop("min_lift", None)
        return content

    @property
    def relative_margin(self) -> float | None:
        """The margin as a share of the baseline's result: below zero for non-inferiority."""
        return self.min_relative_lift if self.non_inferiority is None else -self.non_inferiority

    @property
    def is_continuous(self) -> bool:
        """Whether the verdict must hold however often it is asked for."""
        return self.looks == CONTINUOUS

    @property
    def planned_looks(self) -> int | None:
        """How many looks share the error rate, if a number was planned."""
        return self.looks if isinstance(self.looks, int) else None

    @property
    def batch_days(self) -> int:
        """The length of a continuous look's batches."""
        return (self.batch or BATCH).days

    @property
    def utility(self) -> Utility | None:
        """The metric, if it judges each model's yes or no at a threshold."""
        return utility_named(self.metric)

    @property
    def needs_budget(self) -> bool:
        """Whether the metric means nothing without a budget."""
        return self.metric in WITHIN_BUDGET


INCUMBENT = "incumbent"
"""The name of the `incumbent:` column among the arms."""

DEFAULT_BASELINE = "ce"
BLEND = "blend"


class Arm(Section):
    """One recipe: a `learner`, an `estimator`, or a `loss` for the built-in network.

    Or else a column of `scores`, which is not trained.
    """

    loss: str | None = None
    """A loss for the built-in network, such as pauc, or your own as module:attribute."""
    learner: str | None = None
    """A learner such as lightgbm, or your own as module:attribute."""
    estimator: str | None = Field(default=None, exclude_if=not_)
    """A scikit-learn-compatible model as module:attribute, such as xgboost:XGBClassifier."""
    options: dict[str, JsonValue] = Field(default={}, alias="with")
    """Settings that are fixed instead of searched."""
    search: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        default={}, exclude_if=not_
    )
    """The values to try for each setting. The first trial takes the first of each."""
    exclude: Names = Field(default=(), exclude_if=not_)
    """Columns that this arm may not see."""
    history: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    """Whether it sees the study's history features. By default validation decides."""
    scores: str | None = None
    """A column of scores from an existing model, instead of a recipe: nothing is trained."""

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if self.scores is not None:
            if others := sorted(self.model_dump(exclude_defaults=True).keys() - {"scores"}):
                raise ValueError(
                    f"an arm with `scores` is not trained, so `{others[0]}` means nothing there. "
                    "Remove one of the two."
                )
            return self
        if [self.loss, self.learner, self.estimator].count(None) != 2:
            raise ValueError(
                "an arm needs either `loss` or `learner`, as in {loss: pairwise-pauc} or "
                "{learner: lightgbm}, or else an `estimator` or a column of `scores`."
            )
        for key in sorted(self.options.keys() & self.search.keys()):
            raise ValueError(f"{key!r} is under both `with` and `search`. Keep one of them.")
        return self

    @field_validator("estimator", mode="before")
    @classmethod
    def _named_not_given(cls, value: Any) -> Any:
        if hasattr(value, "fit"):
            raise ValueError(
                'name the estimator as text, such as "xgboost:XGBClassifier", with its settings '
                "under `with`. Put a pipeline in a file, and name it as in my_models:pipeline."
            )
        return value

    @property
    def recipe(self) -> str | None:
        """The loss, learner or estimator, as the study names it."""
        return self.loss or self.learner or self.estimator


def default_arms(gate: Gate, *, budgeted: bool, unlabeled: bool, shifted: bool) -> dict[str, Arm]:
    """Cross-entropy, LightGBM and the blend, and what each fact about the study adds to them."""
    losses = {DEFAULT_BASELINE: "cross-entropy"}
    learners = ["lightgbm", BLEND]
    if budgeted:
        losses |= {"pauc": "pauc", "hard-negatives": "hard-negatives"}
    if shifted:
        learners.append("two-step")
    if unlabeled or shifted:
        learners.append("pu-band" if budgeted else "two-step")
    if gate.utility:
        learners += ["cv-plug-in", "surrogate"] if gate.utility.stand_in else ["cv-plug-in"]
    arms = {name: Arm(loss=loss) for name, loss in losses.items()}
    return arms | {name: Arm(learner=name) for name in learners}
