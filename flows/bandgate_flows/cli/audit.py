"""The command that draws an audit."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from bandgate.core.errors import BandgateError
from bandgate_flows.cli.console import Repeated, names, pairs, stdout_kept_clear

if TYPE_CHECKING:
    from bandgate.steps.audit import Audit


def audit(
    file: str,
    /,
    *,
    out: Path,
    id: str | None = None,
    baseline: str | None = None,
    challenger: str | None = None,
    budget: str | None = None,
    size: str | None = None,
    gain: str | None = None,
    label: str | None = None,
    positive: str | None = None,
    negative: str | None = None,
    unreviewed: str | None = None,
    reviewed: str | None = None,
    propensity: str | None = None,
    time: str | None = None,
    label_delay: str | None = None,
    label_time: str | None = None,
    as_of: str | None = None,
    group: str | None = None,
    weight: str | None = None,
    min_lift: str | None = None,
    min_relative_lift: str | None = None,
    non_inferiority: str | None = None,
    confidence: str | None = None,
    looks: str | None = None,
    query: str | None = None,
    columns: Repeated = (),
    read: Repeated = (),
) -> None:
    """Draw a blind sample of the unreviewed rows on which two models disagree, to be reviewed.

    Give the flags that `compare` gets. A study needs only --out, and perhaps --size or --gain.

    Args:
        file: A table with the scores, or a study, whose models are then trained.
        out: The file to write. In .xlsx, a spreadsheet keeps every id as text.
        id: The column that names each row.
        baseline: One score column, or a comma list with one per seed.
        challenger: One score column, or a comma list with one per seed.
        budget: A share (0.005, 0.5%, 50bps), or one per period (500/day, 1%/week).
        size: How many rows to draw. By default, enough to show --gain.
        gain: The gain to be shown, as a share of the baseline's catches. By default 10%.
        label: The label column. Rows that are known to be positive are not drawn.
        positive: The label's positive value, unless it is 1, true or yes.
        negative: Instead, the label's one negative value. Every other value is then positive.
        unreviewed: The label's value where nobody looked. By default, blank.
        reviewed: The column that says which rows were reviewed. They are not drawn.
        propensity: The column of each row's logged chance of being picked for review.
        time: The column that dates each row.
        label_delay: Drop the newest rows, whose labels have not matured, such as 60d.
        label_time: The column that says when each positive became known.
        as_of: When the labels were exported.
        group: The column whose rows move together.
        weight: The column that says how many rows each row stands for.
        min_lift: The smallest gain that is worth a change.
        min_relative_lift: Instead, that gain as a share of the baseline's catches.
        non_inferiority: Instead, the share of the baseline's catches that may be lost.
        confidence: The two-sided level of the intervals.
        looks: How many verdicts are planned on these rows.
        query: The SQL query, if FILE is a database or its URL.
        columns: A comma list of names, for a file without a header.
        read: KEY=VALUE, to settle how the file is read, such as decimal=,
    """
    from bandgate.steps import audit as steps
    from bandgate.steps.snapshots import local_table
    from bandgate.study.files import study_file, validate
    from bandgate.study.requests import AuditRequest, AuditSize, errors_in_flags

    gate = {
        "min_lift": min_lift,
        "min_relative_lift": min_relative_lift,
        "non_inferiority": non_inferiority,
        "confidence": confidence,
        "looks": looks,
    }
    flags = {
        "id": id,
        "baseline": names([baseline or ""]),
        "challenger": names([challenger or ""]),
        "budget": budget,
        "label": label,
        "positive": positive,
        "negative": negative,
        "unreviewed": unreviewed,
        "reviewed": reviewed,
        "propensity": propensity,
        "time": time,
        "label_delay": label_delay,
        "label_time": label_time,
        "as_of": as_of,
        "group": group,
        "weight": weight,
        "columns": names(columns),
        "read": pairs(read),
    }
    with errors_in_flags():
        wanted = validate(AuditSize, {"size": size, "gain": gain}, lambda _: "")
    steps.require_replaceable(out)
    given = [key for key, value in (flags | gate | {"query": query}).items() if value]
    if not given and study_file(Path(file)).suffix.lower() in (".yaml", ".yml"):
        from bandgate_tasks.in_process import draw_audit

        with stdout_kept_clear():
            drawn = draw_audit(file, wanted)
        then = f"add `audit: {out}` to the study, and run: bandgate run {shlex.quote(file)}"
    else:
        if not (id and baseline and challenger):
            raise BandgateError(
                f"{file}: for a table, name --id, --baseline and --challenger. For a study, give "
                "no flag but --out, --size and --gain."
            )
        with errors_in_flags():
            paths = {"file": Path(file), "audit": out, "gate": gate}
            request = validate(AuditRequest, flags | paths, lambda _: "")
            with local_table(file, query) as table:
                drawn = steps.from_file(request.model_copy(update={"file": Path(table)}), wanted)
        source = file if Path(file).exists() else "FILE"
        last = [*(["--query", query] if query else []), "--audit", str(out)]
        then = f"run:\n{request.command('compare', last, source)}"
    steps.write(drawn, out)
    print(*_summary(drawn, out, wanted.gain), sep="\n")
    print(f"\nHave `label` filled with 1 or 0 in every row, then {then}")


def _summary(drawn: "Audit", out: Path, gain: float) -> list[str]:
    plan = drawn.plan
    told = [
        f"Wrote {out}: {plan.size:,} of the {drawn.disagreements:,} rows without a label on which "
        "the models disagree.",
        f"If the challenger catches {100 * gain:g}% more (about {plan.extra:,.0f} positives), that "
        f"would be shown about {min(plan.power, 0.99):.0%} of the time.",
    ]
    if plan.is_weak:
        more = "test on more rows" if plan.size == drawn.disagreements else "raise --size"
        larger = f"It can show a gain of {plan.detectable:.0%}. " if plan.detectable else ""
        told.append(f"{larger}For better odds, {more}.")
    if not drawn.trusted:
        told.append(
            "Nothing says which rows were reviewed, so no negative label was trusted. Naming the "
            "`reviewed` column would save reviews."
        )
    if drawn.is_at_risk_in(out):
        told.append(
            f"warning: a spreadsheet that opens {out.name} would change some ids into numbers. "
            "Import that column as text, or write .xlsx, where they stay text."
        )
    return told


COMMANDS = (audit,)
