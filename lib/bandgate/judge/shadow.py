"""What can be said of a challenger before any label has arrived."""

from bandgate.budget import Budget
from bandgate.judge import summary
from bandgate.judge.alerts import Alerts, changes
from bandgate.judge.cases import Cases
from bandgate.judge.results import BASELINE, CHALLENGER, Scores, Shipped, Verdict
from bandgate.metrics import Floats
from bandgate.rows import Rows
from bandgate.study import Gate


def shadow(
    rows: Rows,
    baseline: Floats,
    challenger: Floats,
    *,
    budget: Budget,
    gate: Gate,
    shipped: Shipped | None = None,
) -> Verdict:
    """Alert overlap and volume, as an INCONCLUSIVE verdict. No row may be labelled positive."""
    test, cases = Scores.of_pair(rows, baseline, challenger), Cases.of(rows, budget)
    alerts = {arm: [Alerts.of(cases, seed) for seed in seeds] for arm, seeds in test.arms.items()}
    verdict = summary.blank(budget, gate, ())
    verdict = summary.with_arms(verdict, cases, test, alerts, [BASELINE], CHALLENGER)
    verdict = summary.with_shipped(verdict, cases, test.arms[CHALLENGER], shipped)
    found = changes(cases, alerts[CHALLENGER], alerts[BASELINE])
    reasons = (
        "There are no labels yet, so nothing is known of what either model catches. "
        "Compare again once they have matured.",
        f"Within the budget of {cases.slots.sum():,.0f} alerts, the two models share "
        f"{found.overlap:.0%}.",
    )
    return verdict.model_copy(update={"changes": found, "reasons": reasons})
