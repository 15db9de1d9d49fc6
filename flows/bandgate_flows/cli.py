"""The `bandgate` command. Each command imports what it needs, so that the others start quickly."""

import csv
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

from bandgate.errors import BandgateError
from bandgate.home import home
from bandgate_flows.console import Exit, announce, complain, guarded, stdout_kept_clear

app = App(
    name="bandgate",
    help="Decide whether a new model catches more within an alert budget, or was a lucky seed.",
    help_epilogue=(
        "Exit codes: 0 ADOPT or success, 1 crash, 2 wrong usage or unreadable input, 3 KEEP, "
        "4 INCONCLUSIVE, 5 data rejected."
    ),
    version=lambda: metadata.version("bandgate"),
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)

Repeated = Annotated[Sequence[str], Parameter(consume_multiple=False)]


@app.command
def init(folder: Path, /) -> None:
    """Write the example study and its table.

    Args:
        folder: Where to put study.yaml and the flights.
    """
    from bandgate.starting import write_example

    study = write_example(folder)
    print(f"Wrote {study}. Run it with: bandgate run {study}")


@app.command
def check(study: Path, /) -> int:
    """Check a study's data, pool sizes and power, without training.

    Args:
        study: The study's YAML file.
    """
    from bandgate.report.text import check_lines
    from bandgate_flows.launching import check_study

    with stdout_kept_clear():
        checked = check_study(study)
    if checked.rejected:
        return complain(f"{check_lines(checked.checks)}\n\nDATA_REJECTED", Exit.DATA_REJECTED)
    print(f"{check_lines(checked.checks)}\n\nNo check failed. Next: bandgate run {study}")
    return Exit.OK


@app.command
def run(study: Path, /, *, out: Path | None = None, json: bool = False, fresh: bool = False) -> int:
    """Run a study from its data to a verdict. It needs no server.

    Args:
        study: The study's YAML file.
        out: The folder for verdict.json, report.html, study.yaml and model/.
        json: Print only verdict.json's content on stdout.
        fresh: Fit everything again, even what the cache holds.
    """
    from bandgate.outputs import REPORT
    from bandgate_flows.launching import run_study
    from bandgate_flows.mlflow_ui import how_to_open

    with stdout_kept_clear():
        outcome = run_study(study, out, fresh=fresh)
    report = outcome.outputs.folder / REPORT
    return announce(outcome.verdict, as_json=json, Report=report, MLflow=how_to_open(home()))


@app.command
def compare(
    file: Path,
    /,
    *,
    baseline: str,
    challenger: str,
    budget: str,
    label: str | None = None,
    positive: str | None = None,
    time: str | None = None,
    label_delay: str | None = None,
    group: str | None = None,
    entity: str | None = None,
    weight: str | None = None,
    amount: str | None = None,
    segments: Repeated = (),
    shipped: str | None = None,
    threshold: str | None = None,
    metric: str | None = None,
    min_lift: str | None = None,
    max_drop: str | None = None,
    confidence: str | None = None,
    looks: str | None = None,
    seed: str | None = None,
    columns: Repeated = (),
    read: Repeated = (),
    out: Path | None = None,
    json: bool = False,
) -> int:
    """Gate scores that already exist. The flags mean what the study's keys do.

    Args:
        file: A table with the labels and the scores.
        baseline: One score column, or a comma list with one per seed.
        challenger: One score column, or a comma list with one per seed.
        budget: A share (0.005, 0.5%, 50bps), or one per period (500/day, 1%/week).
        label: The label column. Without one, only overlap and volume are given.
        positive: The label's positive value, unless it is 1, true or yes.
        time: The column that dates each row.
        label_delay: Drop the newest rows, whose labels have not matured, such as 60d.
        group: The column whose rows are resampled together.
        entity: The column whose values the budget counts, instead of rows.
        weight: The column that says how many rows each row stands for.
        amount: The column of values, to judge the value caught as well.
        segments: A comma list of columns whose segments must not get worse.
        shipped: The challenger's column for the model to be deployed, which must pass too.
        threshold: The score from which that model alerts, to check its volume.
        metric: What to judge.
        min_lift: The smallest gain that is worth a change.
        max_drop: What a segment, or the value caught, may lose.
        confidence: The two-sided level of the intervals.
        looks: How many verdicts are planned on these rows.
        seed: The seed of the resampling.
        columns: A comma list of names, for a file without a header.
        read: KEY=VALUE, to settle how the file is read, such as decimal=,
        out: A folder for verdict.json and report.html.
        json: Print only verdict.json's content on stdout.
    """
    from bandgate.comparing import compare_file
    from bandgate.outputs import REPORT, Outputs
    from bandgate.study.comparison import ScoreFile
    from bandgate.study.files import validate

    flags = {
        "file": file,
        "baseline": _names([baseline]),
        "challenger": _names([challenger]),
        "budget": budget,
        "label": label,
        "positive": positive,
        "time": time,
        "label_delay": label_delay,
        "group": group,
        "entity": entity,
        "weight": weight,
        "amount": amount,
        "segments": _names(segments),
        "shipped": shipped,
        "threshold": threshold,
        "seed": seed,
        "columns": _names(columns),
        "read": _pairs(read),
        "gate": {
            "metric": metric,
            "min_lift": min_lift,
            "max_drop": max_drop,
            "confidence": confidence,
            "looks": looks,
        },
    }
    request = validate(ScoreFile, flags, lambda _: "")
    if out is None:
        return announce(compare_file(request, home()), as_json=json)
    outputs = Outputs(out)
    outputs.require_usable(for_a_run=False)
    verdict = compare_file(request, home())
    outputs.write_verdict(verdict)
    return announce(verdict, as_json=json, Report=out / REPORT)


@app.command
def score(
    model: Path,
    file: Path,
    /,
    *,
    out: Path,
    keep: Repeated = (),
    columns: Repeated = (),
    read: Repeated = (),
) -> None:
    """Write `score` and `alert` for each row of a file, in its order.

    Args:
        model: A run's model/ folder.
        file: A table with the model's features.
        out: The file to write. Its suffix picks the format.
        keep: A comma list of columns to copy to the output, such as an identifier.
        columns: A comma list of names, for a file without a header.
        read: KEY=VALUE, to settle how the file is read, such as decimal=,
    """
    from bandgate.scoring import score_file
    from bandgate.serving import Model
    from bandgate.steps.opening import find_modules_in

    find_modules_in(Path.cwd())
    scored = score_file(
        Model.load(model), file, out, keep=_names(keep), columns=_names(columns), read=_pairs(read)
    )
    print(f"Wrote {out}: {len(scored):,} rows, {scored['alert'].sum():,} alerts.")


@app.command
def ui(*, port: Annotated[int, Parameter(show_default=True)] = 5000) -> None:
    """Open the MLflow UI on the store in use.

    Args:
        port: The port to serve on, for this machine only.
    """
    from bandgate_flows.mlflow_ui import open_ui

    open_ui(home(), port)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""

    def command() -> int | None:
        try:
            return app(arguments, exit_on_error=False, print_error=False)
        except CycloptsError as error:
            raise BandgateError(f"{error} See `bandgate --help`.") from None

    return guarded(command)


def _names(lists: Sequence[str]) -> list[str]:
    """Names from comma lists. One that holds a comma is put in double quotes, as in a CSV file."""
    rows = csv.reader((text.replace("\n", " ") for text in lists), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _pairs(settings: Sequence[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise BandgateError(f"--read {setting}: write it as KEY=VALUE, such as decimal=,")
    return dict(setting.split("=", 1) for setting in settings)
