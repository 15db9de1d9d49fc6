"""True AUCs in words: for `bandgate pu-auc`, and for a study's first screen and page."""

import math
import textwrap

from bandgate.judge.pu.notes import share, shares
from bandgate.judge.pu.results import ArmAuc, AtPrior, AucGap, AucInterval, PuAuc, Regime
from bandgate.judge.results import Verdict
from bandgate.report.formats import level

_WIDTH = 100
_LABEL_WIDTH = 14
_PLACES = 3


def describe(result: PuAuc) -> str:
    """The terminal text of `bandgate pu-auc`. It ends without a line break."""
    low, high = ends(result)
    if result.high < 1:
        reach = f"from {low} to {high}"
    else:
        reach = f"at least {low}" if result.low > 0 else "anywhere from 0 to 1"
    facts = {
        "Estimate": "" if result.estimate is None else f"{auc(result.estimate)}.",
        "Observed AUC": (
            f"{auc(result.observed)}, uncorrected: {result.positives:,} labelled positive against "
            f"{result.unlabeled:,} unlabeled."
        ),
        "Prior": _prior(result),
        "Method": f"{result.method}.",
        "Regime": _regime(result),
    }
    headline = f"The true AUC is {reach}, at {level(result.confidence)} confidence."
    if result.conflict:
        headline = f"CONFLICT: the scores contradict the prior. By it, the true AUC is {reach}."
    rows = [_hang(label.ljust(_LABEL_WIDTH), text) for label, text in facts.items() if text]
    return "\n\n".join([headline, "\n".join(rows), "\n".join(_hang("- ", n) for n in result.notes)])


def fact(verdict: Verdict) -> str:
    """The first screen's line. It is empty with confirmed negatives, where AUC needs no care."""
    study = verdict.pu_auc
    if not study or study.negatives == "confirmed":
        return ""
    gated = [(name, study.arms.get(name)) for name in (study.challenger, study.baseline) if name]
    said = [f"{bounds(arm)} for {name}" for name, arm in gated if arm]
    if not said:
        return ""
    gain = f"; the gain is {gap_bounds(study.difference)}" if study.difference else ""
    doubt = " The scores contradict the study's prior." if study.conflict else ""
    return f"{', '.join(said)}{gain}. Labelled positives must be a random sample.{doubt}"


def auc(value: float) -> str:
    """An AUC to three places."""
    return f"{value:.{_PLACES}f}"


def ends(found: AucInterval | AtPrior) -> tuple[str, str]:
    """An interval's ends, rounded outwards so that they claim no more than it does."""
    low, high = _outwards(found.low, found.high)
    return auc(low), auc(high)


def bounds(found: AucInterval | AtPrior) -> str:
    """`[0.863, 0.912]`."""
    return f"[{', '.join(ends(found))}]"


def gap_bounds(gap: AucGap) -> str:
    """`[-0.004, +0.012]`."""
    low, high = _outwards(gap.low, gap.high)
    return f"[{low:+.{_PLACES}f}, {high:+.{_PLACES}f}]"


def which_model(arm: ArmAuc) -> str:
    """`seed 2 of 5`, or nothing for an arm of one model."""
    return f"seed {arm.index + 1} of {len(arm.seeds)}" if len(arm.seeds) > 1 else ""


def priors_tried(arm: ArmAuc) -> list[str]:
    """The headings of the sensitivity table."""
    return [share(each.prior) for each in arm.sensitivity]


def _prior(result: PuAuc) -> str:
    given = f"{shares(result.prior)}, as supplied" if result.prior else "Not supplied"
    if result.prior_bound is None or result.prior_bound >= 1:
        return f"{given}; the scores set no limit."
    return f"{given}; the scores allow at most {share(result.prior_bound)} of the unlabeled rows."


def _regime(result: PuAuc) -> str:
    if result.regime is Regime.REGULAR:
        return "regular."
    if result.high < 1:
        return "singular: the scores say little about the prior."
    return "singular: the data give no ceiling below 1."


def _outwards(low: float, high: float) -> tuple[float, float]:
    scale = 10**_PLACES
    return math.floor(low * scale) / scale, math.ceil(high * scale) / scale


def _hang(label: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=label, subsequent_indent=" " * len(label))
