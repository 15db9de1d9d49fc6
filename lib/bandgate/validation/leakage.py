"""Target leakage: features that seem to be derived from the outcome.

Each feature is tried with simple one-column rules, on training and validation rows only. An honest
feature may reach an AUC of 0.99, whereas a leak copies the label, or identifies some positives
and no other row. So strength alone only warns, and it takes near-perfect precision to fail.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from bandgate.core.checks import Check, Status
from bandgate.core.errors import listing
from bandgate.core.prior import Prior
from bandgate.data.dataset import Fold
from bandgate.data.encoding import MIN_CATEGORY_ROWS
from bandgate.data.folds import Positions
from bandgate.data.history.training import history_columns
from bandgate.data.loading import feature_columns
from bandgate.io.cells import is_text
from bandgate.study import Study

Mask = NDArray[np.bool_]

FEW_VALUES = 50
_NEIGHBOURS = 50
_MIN_TPR = 0.1
_CERTAIN, _NEARLY_CERTAIN = 0.98, 0.9
_MIN_POSITIVES = 15
_RARE = 0.2
_MAJORITY, _MISSING_RATIO = 0.5, 100
_HIDDEN_WITHOUT_PRIOR = 0.03
# Youden's J, which is TPR - FPR.
_COPY, _STRONG, _STRONG_MISSING = 0.9, 0.8, 0.25
_ALPHA = 1e-6
_SAMPLED_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 3_000_000, 10_000, 100_000
_DESCRIBED = 8


@dataclass(frozen=True, slots=True)
class Rates:
    """A rule's weighted true and false positive rates, and the weighted prevalence.

    `p_value` is the binomial chance that a random rule of its size matches as many `positives`.
    """

    tpr: float
    fpr: float
    prevalence: float
    positives: int
    p_value: float

    def precision(self, hidden: float) -> float:
        """The rule's precision, if a share `hidden` of the other rows is positive too.

        Hidden positives are assumed to match like known ones, within two standard errors.
        """
        known, others = self.tpr * self.prevalence, 1 - self.prevalence
        explained = min(self.fpr, hidden * self.tpr * (1 + 2 / math.sqrt(self.positives)))
        return (known + explained * others) / (known + self.fpr * others)


@dataclass(frozen=True, slots=True)
class LabelledRows:
    """Training and validation rows, by their positions in the table."""

    positions: Positions
    labels: Mask
    weights: NDArray[np.float64]
    validation: Mask

    @classmethod
    def of(cls, fold: Fold) -> "LabelledRows":
        names = ("train", "validation")
        rows = [fold.splits[name].rows for name in names]
        return cls(
            np.concatenate([fold.positions[name] for name in names]),
            np.concatenate([part.labels for part in rows]),
            np.concatenate([part.weigh() for part in rows]),
            np.repeat([False, True], [len(part) for part in rows]),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, kept: Mask | Positions) -> "LabelledRows":
        """Some of the rows."""
        return LabelledRows(
            self.positions[kept], self.labels[kept], self.weights[kept], self.validation[kept]
        )

    def subsample(self, most: int) -> "LabelledRows":
        """At most `most` rows of each class, weighted to stand for them all."""
        classes = [np.flatnonzero(self.labels), np.flatnonzero(~self.labels)]
        drawn = [rows[sample_positions(len(rows), most)] for rows in classes]
        sample = self.where(np.sort(np.concatenate(drawn)))
        scales = (len(rows) / len(kept) for rows, kept in zip(classes, drawn, strict=True))
        return replace(sample, weights=sample.weights * np.where(sample.labels, *scales))

    def rates(self, matched: Mask) -> Rates | None:
        """The rates of the matched rows; None if they hold no positive, or a class is absent."""
        found, positives = np.count_nonzero(matched & self.labels), np.count_nonzero(self.labels)
        if not found or positives == len(self):
            return None
        cells = 2 * matched.view(np.uint8) + self.labels
        tn, fn, fp, tp = np.bincount(cells, self.weights, 4).tolist()
        return Rates(
            tpr=tp / (tp + fn),
            fpr=fp / (fp + tn),
            prevalence=(tp + fn) / (tp + fn + fp + tn),
            positives=int(found),
            p_value=float(bdtrc(found - 1, positives, np.count_nonzero(matched) / len(self))),
        )


def sample_positions(count: int, most: int) -> Positions:
    """The positions, in order, of all `count` rows or of the same `most` random ones each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False, shuffle=False))


class RuleKind(Enum):
    """What a rule tests. The likelier an honest column is to fit it, the higher its bar."""

    MISSING = auto()  # whether the cell is filled
    SENTINEL = auto()  # one value among many, which may stand for a missing one
    CATEGORY = auto()  # one or a few values among few
    CODES = auto()  # many texts, which may be customers
    RANGE = auto()  # a range of numbers


@dataclass(frozen=True, slots=True)
class Rule:
    """A yes or no for each cell. A rule `fitted` on training rows is evaluated on validation."""

    kind: RuleKind
    description: str
    matches: Callable[[pd.Series], pd.Series]
    fitted: bool = False


_MISSING_KINDS = (RuleKind.MISSING, RuleKind.SENTINEL)
_MISSING_RULES = (
    Rule(RuleKind.MISSING, "is blank", pd.Series.isna),
    Rule(RuleKind.MISSING, "is not blank", pd.Series.notna),
)


@dataclass(frozen=True, slots=True)
class _ValueCounts:
    """A column's distinct values, with their rows and each class's weight. Numbers are sorted."""

    values: pd.Index
    rows: NDArray[np.intp]
    positive: NDArray[np.float64]
    negative: NDArray[np.float64]

    @classmethod
    def of(cls, column: pd.Series, rows: LabelledRows) -> "_ValueCounts":
        codes, values = pd.factorize(column, sort=not is_text(column))

        def totals(weights: NDArray[np.float64] | None) -> np.ndarray:
            return np.bincount(codes + 1, weights, len(values) + 1)[1:]

        positive = rows.weights * rows.labels
        return cls(values, totals(None), totals(positive), totals(rows.weights - positive))

    @property
    def share_difference(self) -> NDArray[np.float64]:
        """Each value's share of the positives, less its share of the other rows."""
        return _shares(self.positive) - _shares(self.negative)


def _value_rules(column: pd.Series, rows: LabelledRows) -> Iterator[Rule]:
    """Candidate rules on a column's values, chosen on these rows."""
    found = _ValueCounts.of(column, rows)
    if len(found.values) < 2:
        return
    text, few = is_text(column), len(found.values) <= FEW_VALUES
    kind = RuleKind.CATEGORY if few else RuleKind.SENTINEL
    frequent = found.positive >= _MIN_TPR * found.positive.sum()
    for at in np.flatnonzero(frequent & (found.share_difference > 0)).tolist():
        apart = text or _is_isolated(found, at)
        yield _membership_rule(
            kind if apart else RuleKind.RANGE, "has one value", found.values[[at]]
        )
    usual = found.values[found.negative.argmax()]
    yield Rule(kind, "differs from its usual value", lambda cells: cells.notna() & (cells != usual))
    if not text:
        yield from _threshold_rules(found)
    elif few:
        only_positive = (found.negative == 0) & (found.rows >= MIN_CATEGORY_ROWS)
        yield _membership_rule(kind, "has one of a few values", found.values[only_positive])
    else:
        yield _fitted_rule(RuleKind.CODES, "starts with certain words", column, rows, _first_word)
    yield _fitted_rule(
        RuleKind.CODES if text else RuleKind.RANGE, "has certain values", column, rows
    )


def _membership_rule(kind: RuleKind, description: str, values: pd.Index) -> Rule:
    return Rule(kind, description, lambda cells: cells.isin(values))


def _is_isolated(found: _ValueCounts, at: int) -> bool:
    """Whether the rows on each side of a number are mostly negative, unlike those in a tail."""
    for side in (np.arange(at + 1, len(found.rows)), np.arange(at - 1, -1, -1)):
        near = side[: np.searchsorted(found.rows[side].cumsum(), _NEIGHBOURS) + 1]
        if found.positive[near].sum() > found.negative[near].sum():
            return False
    return True


def _threshold_rules(found: _ValueCounts) -> Iterator[Rule]:
    """On each side, the cut with the fewest errors and the one with the largest TPR - FPR."""

    def beyond(at: int, high: bool) -> Rule:
        cut = found.values[at]
        if high:
            return Rule(RuleKind.RANGE, "is above some value", lambda cells: cells > cut)
        return Rule(RuleKind.RANGE, "is below some value", lambda cells: cells <= cut)

    for gains in (found.positive - found.negative, found.share_difference):
        below = gains.cumsum()[:-1]
        yield beyond(int(below.argmin()), high=True)
        yield beyond(int(below.argmax()), high=False)


def _fitted_rule(
    kind: RuleKind,
    description: str,
    column: pd.Series,
    rows: LabelledRows,
    view: Callable[[pd.Series], pd.Series] = lambda cells: cells,
) -> Rule:
    """The values that favour positives in training. Unseen ones follow those seen once."""
    training = ~rows.validation
    found = _ValueCounts.of(view(column[training]), rows.where(training))
    share_difference, once = found.share_difference, found.rows == 1
    unseen = bool(share_difference[once].sum() > _MIN_TPR)
    listed = found.values[(share_difference > 0) != unseen]

    def matches(cells: pd.Series) -> pd.Series:
        return cells.notna() & (view(cells).isin(listed) != unseen)

    return Rule(kind, description, matches, fitted=True)


def _first_word(text: pd.Series) -> pd.Series:
    return text.str.replace(r"[^A-Za-z][\s\S]*", "", regex=True)


def _shares(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return weights / (weights.sum() or 1)


@dataclass(frozen=True, slots=True)
class Suspect:
    """A column that predicts the label well. `evidence` completes "The column ..."."""

    column: str
    derived: bool
    evidence: str
    strength: float


def find_suspects(study: Study, fold: Fold) -> list[Suspect]:
    """Each feature that gives the label away or comes near it, the strongest first.

    Rules are searched on a sample, and those that flag a column are evaluated again on all rows.
    The columns that history reads are tried too. Of a key it shows only whether it is blank.
    """
    table = fold.tables[0]
    features, of_history = feature_columns(study, table.reading), history_columns(study)
    names, rows = list(dict.fromkeys([*features, *of_history])), LabelledRows.of(fold)
    shown = {*features, *study.summarised}
    sample = rows.subsample(min(max(_SAMPLED_CELLS // len(names), _FEWEST_SAMPLED), _MOST_SAMPLED))
    hidden = {kind: _hidden_share(kind, study.prior, study.unlabeled) for kind in RuleKind}
    found = []
    for name in names:
        column = table.frame[name].take(sample.positions)
        rules = [*_MISSING_RULES, *(_value_rules(column, sample) if name in shown else ())]
        flagged = _evaluate(rules, column, sample, hidden)
        if flagged and len(sample) < len(rows):
            rules = [rule for rule, _ in flagged]
            flagged = _evaluate(rules, table.frame[name].take(rows.positions), rows, hidden)
        if flagged:
            worst = max((suspect for _, suspect in flagged), key=_severity)
            also = ", and `history` reads it even if it is excluded" if name in of_history else ""
            found.append(replace(worst, evidence=worst.evidence + also))
    return sorted(found, key=_severity, reverse=True)


def check_outcome(suspects: Sequence[Suspect], allow: Collection[str]) -> Iterator[Check]:
    """Fail on derived columns, unless `allow` names them, and warn of strong ones."""
    derived = [one for one in suspects if one.derived and one.column not in allow]
    allowed = [one for one in suspects if one.derived and one.column in allow]
    strong = [one for one in suspects if not one.derived and one.column not in allow]
    if derived:
        advice = (
            "Such a column seems to be derived from the outcome, and would flatter any model that "
            "sees it. List it under `exclude:` or, if it is truly known when a row is scored, "
            "under `allow:`."
        )
        yield _check(Status.FAIL, derived, advice)
    if allowed:
        advice = (
            "Such a column seems to be derived from the outcome, but `allow:` names it. The "
            "verdict holds only if it is known when a row is scored."
        )
        yield _check(Status.WARN, allowed, advice)
    if strong:
        advice = (
            "An honest column can do that. If it is known when a row is scored, list it under "
            "`allow:`; otherwise under `exclude:`."
        )
        yield _check(Status.WARN, strong, advice)
    if not (derived or allowed or strong):
        but = ", apart from what `allow:` names" if suspects else ""
        yield Check("leaks", Status.PASS, f"No column comes near giving the label away{but}.", 0)


def _check(status: Status, suspects: Sequence[Suspect], advice: str) -> Check:
    sentences = [f"{one.column!r} {one.evidence}." for one in suspects[:_DESCRIBED]]
    if rest := suspects[_DESCRIBED:]:
        sentences.append(f"Likewise {listing(one.column for one in rest)}.")
    return Check("leaks", status, " ".join([*sentences, advice]), len(suspects), required=0)


def _evaluate(
    rules: Sequence[Rule],
    column: pd.Series,
    rows: LabelledRows,
    hidden: Mapping[RuleKind, float],
) -> list[tuple[Rule, Suspect]]:
    """The rules that flag the column. A few missing cells are ignored: they could hide a copy."""
    filled = column.notna().to_numpy()
    sparse = min(filled[rows.labels].mean(), filled[~rows.labels].mean()) < 0.5
    in_scope = np.ones(len(rows), bool) if sparse else filled
    scopes: dict[tuple[bool, bool], tuple[pd.Series, LabelledRows]] = {}
    flagged = []
    for rule in rules:
        with_missing = rule.kind is RuleKind.MISSING or bool(in_scope.all())
        if (scope := (with_missing, rule.fitted)) not in scopes:
            kept = (in_scope | with_missing) & (rows.validation | (not rule.fitted))
            scopes[scope] = (column, rows) if kept.all() else (column[kept], rows.where(kept))
        cells, judged = scopes[scope]
        rates = judged.rates(np.asarray(rule.matches(cells), bool))
        if rates is None or rates.tpr < _MIN_TPR or rates.p_value > _ALPHA:
            continue
        precision = rates.precision(hidden[rule.kind])
        derived = _is_derived(rule.kind, rates, precision)
        if derived or _is_strong(rule.kind, rates, precision):
            evidence = (
                f"{rule.description} in {_percent(rates.tpr)} of the positives and "
                f"{_percent(rates.fpr)} of the other rows{'' if with_missing else ', blanks aside'}"
            )
            flagged.append((rule, Suspect(column.name, derived, evidence, rates.tpr - rates.fpr)))
    return flagged


def _hidden_share(kind: RuleKind, prior: Prior | None, unlabeled: bool) -> float:
    """The share of the other rows that is assumed to be positive."""
    if prior:
        return prior.low if kind in (RuleKind.RANGE, RuleKind.CODES) else prior.high
    return _HIDDEN_WITHOUT_PRIOR if unlabeled and kind in _MISSING_KINDS else 0


def _is_derived(kind: RuleKind, rates: Rates, precision: float) -> bool:
    if kind is RuleKind.RANGE:
        return min(rates.tpr, precision) >= _CERTAIN
    if rates.tpr - rates.fpr >= _COPY:
        return True
    if kind in _MISSING_KINDS and rates.tpr >= max(_MAJORITY, _MISSING_RATIO * rates.fpr):
        return rates.positives >= _MIN_POSITIVES
    # Where positives are common, so are honest categories that hold nothing else.
    if kind is RuleKind.CODES or (kind is RuleKind.CATEGORY and rates.prevalence > _RARE):
        return False
    return rates.positives >= _MIN_POSITIVES and precision >= _CERTAIN


def _is_strong(kind: RuleKind, rates: Rates, precision: float) -> bool:
    if rates.tpr - rates.fpr >= (_STRONG_MISSING if kind is RuleKind.MISSING else _STRONG):
        return True
    return precision >= (_CERTAIN if rates.prevalence > _RARE else _NEARLY_CERTAIN)


def _severity(suspect: Suspect) -> tuple[bool, float]:
    return suspect.derived, suspect.strength


def _percent(share: float) -> str:
    if share in (0, 1):
        return "all" if share else "none"
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"
