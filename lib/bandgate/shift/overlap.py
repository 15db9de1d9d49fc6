"""Whether the source's rows can stand for the target's."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bandgate.core.checks import Check, Status
from bandgate.core.errors import listing
from bandgate.metrics import effective_count
from bandgate.shift.density_ratio import Importance, Ratios, Weights

_AUC_WARNS = 0.95
_POSITIVES_WARN, _POSITIVES_FAIL = 20, 5
_UNSUPPORTED_WARNS, _UNSUPPORTED_FAILS = 0.25, 0.9


def shift_checks(
    importance: Importance,
    labels_by_split: Mapping[str, NDArray[np.bool_]],
    sampling_weights: Mapping[str, Weights | None] | None = None,
) -> list[Check]:
    """The overlap of the test rows with the target, and the positives left after weighting.

    The thresholds are conventions. None of these can see a change in what makes a row positive.
    """
    test, counts = importance.splits["test"], {}
    for name, labels in labels_by_split.items():
        weights, sizes = importance.splits[name].weights, (sampling_weights or {}).get(name)
        of_positives = (weights if sizes is None else weights * sizes)[labels]
        counts[name] = effective_count(of_positives) if labels.any() else 0.0
    return [
        support_check(test),
        _columns(importance.unsupported_by_column),
        _domain_auc(test.domain_auc),
        positives_check(counts),
    ]


def support_check(ratios: Ratios) -> Check:
    """How much of the target lies where the source has next to no rows."""
    share = ratios.unsupported
    found = (
        f"{share:.0%} of the target's rows lie where the source is over {ratios.cap:.0f} times "
        "sparser."
    )
    remedy = "Exclude any column that identifies the domain, or label rows from the target."
    if share > _UNSUPPORTED_FAILS:
        status, message = Status.FAIL, f"The source and the target do not overlap: {found} {remedy}"
    elif share > _UNSUPPORTED_WARNS:
        status, message = Status.WARN, f"{found} Little can be shown about them. {remedy}"
    else:
        status, message = Status.PASS, found
    return Check("unsupported-share", status, message, share, _UNSUPPORTED_FAILS)


def positives_check(counts: Mapping[str, float]) -> Check:
    """Whether the weights leave enough positives in every split."""
    fewest = min(counts.values())
    each = ", ".join(f"{count:,.0f} in {name}" for name, count in counts.items())
    message, status = f"Under importance weights, the effective positives are {each}.", Status.PASS
    if fewest < _POSITIVES_WARN:
        status = Status.FAIL if fewest < _POSITIVES_FAIL else Status.WARN
        message += (
            f" A verdict needs {_POSITIVES_FAIL}, and a stable one {_POSITIVES_WARN}. "
            "Label more rows of the kinds that are common in the target."
        )
    return Check("effective-positives", status, message, fewest, _POSITIVES_FAIL)


def _domain_auc(auc: float) -> Check:
    found = f"A model tells target rows from source rows with an AUC of {auc:.3f}."
    if auc <= _AUC_WARNS:
        return Check("domain-auc", Status.PASS, found, auc, _AUC_WARNS)
    message = f"{found} A few source rows carry most of the weight. Label rows from the target."
    return Check("domain-auc", Status.WARN, message, auc, _AUC_WARNS)


def _columns(shares: Mapping[str, float]) -> Check:
    worst = max(shares.values(), default=0.0)
    named = [name for name, share in shares.items() if share > _UNSUPPORTED_WARNS]
    status, message = Status.PASS, "No column alone identifies the domain."
    if named:
        named.sort(key=shares.__getitem__, reverse=True)
        status = Status.WARN
        message = (
            f"The domain is identified by {listing(named)}: in one column alone, up to {worst:.0%} "
            "of the target has values that the source hardly has. Add such a column to `exclude` "
            "if it only marks the place or the period."
        )
    return Check("domain-columns", status, message, worst, _UNSUPPORTED_WARNS)
